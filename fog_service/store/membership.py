"""The node's place in a fleet: whom it dials, on what terms, and in which feature space."""

import secrets
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from fog_service.store.schema import copies, head, images, membership
from fogsieve.addresses import split_address
from fogsieve.errors import ConflictError, InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.link.tokens import JoinToken, from_token
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb

_EVERY_COPY = copies.delete().where(copies.c.image > 0)


class Membership:
    def __init__(self, db: Sqlite) -> None:
        self._db = db

    def join(self, token: str) -> None:
        """Take up a token. The one in use changes nothing, so an address given since then holds."""
        invitation = from_token(token)
        values = {
            "token": "".join(token.split()),
            "address": invitation.address,
            "terms": messages.terms_to_proto(invitation.terms).SerializeToString(),
        }
        with self._db.write() as connection:
            known = connection.execute(membership.select()).first()
            if known is None:
                connection.execute(membership.insert().values(disk=secrets.randbits(63)), values)
            elif known.token != values["token"]:
                if from_token(known.token).certificate != invitation.certificate:
                    _leave_fleet(connection, _spaces(known).active, invitation.terms)
                connection.execute(membership.update(), values)

    def move(self, address: str) -> None:
        split_address(address)
        with self._db.write() as connection:
            connection.execute(_update_if_changed(membership.c.address, address))

    def keeps_pictures(self, asked: bool | None) -> bool:
        """Whether copies are kept: as `asked`, which is remembered. Turning it off deletes them."""
        with self._db.write() as connection:
            if asked is not None:
                connection.execute(_update_if_changed(membership.c.keeps_pictures, asked))
            keeps = connection.scalar(sa.select(membership.c.keeps_pictures))
            deleted = not keeps and connection.execute(_EVERY_COPY).rowcount
        if deleted:
            self._db.wipe_log()
        return bool(keeps)

    def load(self) -> tuple[JoinToken, int]:
        """The invitation as it stands now, and this disk's id."""
        with self._db.read() as connection:
            row = connection.execute(membership.select()).first()
        if row is None:
            raise InvalidError(
                "this node has not joined a server: run `fogsieve invite NAME` there,"
                " and give the token with --join"
            )
        terms = messages.terms_from_proto(pb.Terms.FromString(row.terms))
        return replace(from_token(row.token), address=row.address, terms=terms), row.disk

    def spaces(self) -> messages.Spaces:
        with self._db.read() as connection:
            return fleet_spaces(connection)

    def adopt(self, terms: messages.Terms, spaces: messages.Spaces) -> None:
        with self._db.write() as connection:
            for column, message in (
                (membership.c.terms, messages.terms_to_proto(terms)),
                (membership.c.spaces, messages.spaces_to_proto(spaces)),
            ):
                connection.execute(_update_if_changed(column, message.SerializeToString()))


def fleet_spaces(connection: sa.Connection) -> messages.Spaces:
    return _spaces(connection.execute(membership.select()).one())


def _spaces(row: sa.Row[Any]) -> messages.Spaces:
    if row.spaces:
        return messages.spaces_from_proto(pb.Spaces.FromString(row.spaces))
    return messages.Spaces(messages.unfixed(pb.Terms.FromString(row.terms).backbone))


def _leave_fleet(connection: sa.Connection, held: FeatureSpace, terms: messages.Terms) -> None:
    """Another server gets all that the node holds, if it uses the same backbone."""
    if held.backbone == terms.backbone:
        return
    if connection.scalar(sa.exists(images.select()).select()):
        raise ConflictError(
            f"this node holds images in feature space {held}, and that server uses"
            f" {terms.backbone}: join it with a new --data folder and teach the images again"
        )
    connection.execute(membership.update().values(spaces=None))
    connection.execute(head.delete())


def _update_if_changed(column: sa.Column[Any], value: object) -> sa.Update:
    """Writing nothing lets a node start on a full disk."""
    return membership.update().where(column.is_distinct_from(value)).values({column: value})
