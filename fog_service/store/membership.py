"""The node's place in a fleet: whom it dials, on what terms, and in which feature space.

It is kept in a file of its own, so that the node finds its server whatever befalls its database.
"""

import threading
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel

from fog_service.store import files
from fog_service.store.schema import groups, link
from fogsieve import labels
from fogsieve.addresses import split_address
from fogsieve.errors import ConflictError, FullError, InvalidError
from fogsieve.link import messages
from fogsieve.link.tokens import JoinToken, from_token
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb


class Stored(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    token: str = ""  # as it was given
    address: str = ""
    terms: bytes = b""  # the Terms message last heard
    spaces: bytes = b""  # and the Spaces message
    keeps_pictures: bool = True
    held: bool = False  # the fleet is rolled back
    first_name: str = ""  # that this folder had in a fleet


class Names(NamedTuple):
    """As keys. They differ in a clone that has joined under a name of its own."""

    first: str
    present: str


class Membership:
    def __init__(self, db: Sqlite) -> None:
        self._db, self._folder = db, db.path.parent
        found = files.read(self._folder / files.MEMBERSHIP, Stored.model_validate_json)
        self._stored = found or Stored()
        self._changing = threading.Lock()

    def join(self, token: str) -> None:
        """Take up a token. The one in use changes nothing, so an address given since then holds."""
        invitation, token, known = from_token(token), "".join(token.split()), self._stored.token
        if token == known:
            return
        if known and from_token(known).certificate != invitation.certificate:
            self._leave_fleet(invitation.terms)
        terms = messages.terms_to_proto(invitation.terms).SerializeToString()
        first_name = self._stored.first_name or (known and from_token(known).name)
        self._change(token=token, address=invitation.address, terms=terms, first_name=first_name)

    def note_name(self, name: str) -> None:
        """The server has given it, which a token of the first release does not."""
        with suppress(FullError):
            self._change(first_name=self._stored.first_name or name)

    def names(self) -> Names:
        first, present = self._stored.first_name, from_token(self._stored.token).name
        return Names(labels.key(first or present), labels.key(present or first))

    def move(self, address: str) -> None:
        split_address(address)
        self._change(address=address)

    @property
    def keeps_pictures(self) -> bool:
        return self._stored.keeps_pictures

    def keep_pictures(self, keep: bool) -> None:
        self._change(keeps_pictures=keep)

    @property
    def held(self) -> bool:
        return self._stored.held

    def hold(self, held: bool) -> None:
        self._change(held=held)

    def load(self) -> tuple[JoinToken, int]:
        """The invitation as it stands now, and this disk's id."""
        if not (stored := self._stored).token:
            raise InvalidError(
                "this node has not joined a server: run `fogsieve invite NAME` there,"
                " and give the token with --join"
            )
        terms = messages.terms_from_proto(pb.Terms.FromString(stored.terms))
        with self._db.read() as connection:
            disk = connection.execute(sa.select(link.c.disk)).scalar_one()
        return replace(from_token(stored.token), address=stored.address, terms=terms), disk

    def spaces(self) -> messages.Spaces:
        if (stored := self._stored).spaces:
            return messages.spaces_from_proto(pb.Spaces.FromString(stored.spaces))
        return messages.Spaces(messages.unfixed(pb.Terms.FromString(stored.terms).backbone))

    def adopt(self, terms: messages.Terms, spaces: messages.Spaces) -> None:
        self._change(
            terms=messages.terms_to_proto(terms).SerializeToString(),
            spaces=messages.spaces_to_proto(spaces).SerializeToString(),
        )

    def _leave_fleet(self, terms: messages.Terms) -> None:
        """Another server gets all that the node holds, if it uses the same backbone."""
        if (held := self.spaces().active).backbone == terms.backbone:
            return
        with self._db.read() as connection:
            if connection.scalar(sa.exists().where(groups.c.images > 0).select()):
                raise ConflictError(
                    f"this node holds images in feature space {held}, and that server uses"
                    f" {terms.backbone}: join it with a new --data folder and teach them again"
                )
        files.write(self._folder / files.HEAD, None)
        self._change(spaces=b"")

    def _change(self, **values: object) -> None:
        """Writing nothing, where nothing changes, lets a node start on a full disk."""
        with self._changing:
            if (new := self._stored.model_copy(update=values)) != self._stored:
                files.write(self._folder / files.MEMBERSHIP, new.model_dump_json().encode())
                self._stored = new
