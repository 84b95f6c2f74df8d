"""The node's place in a fleet: whom it dials, on what terms, and in which feature space."""

import secrets
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from fog_service.store.schema import copies, images, membership
from fogsieve.addresses import split_address
from fogsieve.errors import ConflictError, InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.link.tokens import JoinToken, from_token
from fogsieve.service.database import Database
from fogsieve.v1 import link_pb2 as pb


class Membership:
    def __init__(self, db: Database) -> None:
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
            known = connection.scalar(sa.select(membership.c.token))
            if known is None:
                connection.execute(membership.insert().values(disk=secrets.randbits(63)), values)
            elif known != values["token"]:
                self._require_same_backbone(connection, invitation.terms)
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
            if not keeps:
                connection.execute(copies.delete().where(copies.c.image > 0))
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

    def adopt(self, terms: messages.Terms) -> None:
        with self._db.write() as connection:
            self._require_same_backbone(connection, terms)
            stored = messages.terms_to_proto(terms).SerializeToString()
            connection.execute(_update_if_changed(membership.c.terms, stored))

    def settle(self, space: FeatureSpace) -> None:
        """Declare the space of the vectors to come, which must be that of the ones held."""
        with self._db.write() as connection:
            if held := self._held_space(connection):
                held.require(space)
            stored = messages.space_to_proto(space).SerializeToString()
            connection.execute(_update_if_changed(membership.c.space, stored))

    def _require_same_backbone(self, connection: sa.Connection, terms: messages.Terms) -> None:
        held = self._held_space(connection)
        if held and held.backbone != terms.backbone:
            raise ConflictError(
                f"this node holds images in feature space {held}, and the server uses"
                f" {terms.backbone}: join it with a new --data folder and teach the images again"
            )

    def _held_space(self, connection: sa.Connection) -> FeatureSpace | None:
        query = sa.select(membership.c.space).where(sa.exists(images.select()))
        stored = connection.scalar(query)
        return messages.space_from_proto(pb.Space.FromString(stored)) if stored else None


def _update_if_changed(column: sa.Column[Any], value: object) -> sa.Update:
    """Writing nothing lets a node start on a full disk."""
    return membership.update().where(column.is_distinct_from(value)).values({column: value})
