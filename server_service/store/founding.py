"""Opening the store, founding it if it is new, and the terms that it keeps."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from fogsieve import profiles
from fogsieve.errors import ConflictError, InvalidError
from fogsieve.feature_space import DEFAULT_BACKBONE, fleet_backbone
from fogsieve.link.messages import Terms
from server_service.settings import ServerSettings
from server_service.store import certificates, schema
from server_service.store.backends import Backend, open_backend
from server_service.store.marks import marks


@dataclass(frozen=True)
class Store:
    db: Backend
    terms: Terms
    certificate: bytes  # DER
    private_key: bytes  # PEM

    def terms_now(self, connection: sa.Connection) -> Terms:
        """`terms` are as the server started with them, and a move changes the backbone."""
        return replace(self.terms, backbone=marks(connection).backbone)


def open_store(settings: ServerSettings) -> Store:
    db = open_backend(settings.data, settings.database_url)
    try:
        db.migrate(schema.FORMAT)
        with db.write() as connection:
            row = connection.execute(schema.store.select()).first()
            former = sa.select(schema.other_spaces.c.backbone)
            terms = _agree(row, settings, connection.scalars(former).all())
            if row is None:
                certificate, key = certificates.create()
                found = schema.store.insert().values(certificate=certificate, private_key=key)
                connection.execute(found, asdict(terms))
            else:
                certificate, key = row.certificate, row.private_key
                connection.execute(schema.store.update(), asdict(terms))
            if settings.database_url is None:  # no other replica can have a node's stream
                connection.execute(schema.nodes.update().values(online_until=0))
    except BaseException:
        db.close()
        raise
    return Store(db, terms, certificate, key)


def _agree(row: sa.Row[Any] | None, settings: ServerSettings, former: Sequence[str]) -> Terms:
    """What the store has, changed by what was asked for where that mixes nothing."""
    if settings.seed is not None and not 0 <= settings.seed < 2**63:
        raise InvalidError("the seed must be a whole number from 0 up")
    if row is None:
        kept = Terms(DEFAULT_BACKBONE, profiles.profile(), secrets.randbits(32))
    else:
        kept = Terms(row.backbone, profiles.from_json(row.profile), row.seed)
    name = settings.profile or kept.profile.name
    base = kept.profile if name == kept.profile.name else profiles.profile(name)
    choices = {key: getattr(settings, key) for key in ("keep", "selector", "survival")}
    choices["head"] = settings.head or base.head  # named again, so that its coreset follows
    asked = settings.backbone
    if any(fleet_backbone(asked, each, name) == each for each in former):
        asked = None  # the option is from before a move
    terms = Terms(
        fleet_backbone(asked, row.backbone if row else None, name),
        profiles.overridden(base, **choices),
        kept.seed if settings.seed is None else settings.seed,
    )
    if row is not None and row.space is not None:
        for option, old, new in (
            ("backbone", kept.backbone, terms.backbone),
            ("profile", kept.profile.name, terms.profile.name),
            ("head", kept.profile.head, terms.profile.head),
        ):
            advice = (
                "use `fogsieve backbone`"
                if option == "backbone"
                else "start anew in another --data folder"
            )
            if old != new:
                raise ConflictError(
                    f"this store was taught with --{option} {old} and cannot change to {new}:"
                    f" leave the option out, or {advice}"
                )
    return terms
