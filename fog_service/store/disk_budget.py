"""The disk budget.

It gives up events' pictures, the inbox, copies and delivered vectors in turn, and refuses last.
"""

import logging
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from fog_service.store import catalogue, event_pictures, waiting
from fog_service.store.catalogue import Which, has_copy, has_vector
from fog_service.store.membership import Membership
from fog_service.store.schema import (
    copies,
    groups,
    images,
    members,
    repeats,
    rounds,
    summaries,
    vectors,
)
from fog_service.store.sending import outbox
from fog_service.store.totals import commit_counts
from fogsieve.errors import FullError
from fogsieve.files import replacing
from fogsieve.service.database import Sqlite

log = logging.getLogger(__name__)

COPIES_AT_ONCE, VECTORS_AT_ONCE = 16, 256
# The newest events' pictures outlast the inbox, since someone may be about to look at them.
SPARED_EVENTS = 16
# Left free on the disk, so that what was accepted can still be packed and acknowledged.
RESERVE_BYTES = 128 * 2**20
RESERVE_SHARE = 0.2  # of a very small disk
# Events are outside the budget, since they never give way. One takes about 100 bytes.
_PAGES = sa.text(
    "SELECT (page_count - freelist_count) * page_size - 100 * (SELECT count(*) FROM events),"
    " freelist_count * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_UNDELIVERED = (groups.c.due > 0) | (groups.c.parcel > 0)
BALLAST_BYTES = 2**20  # more than SQLite needs to open the database


def keep_ballast(folder: Path) -> None:
    """Hold a little of the disk, and give it up when the node could not start without it."""
    ballast = folder / "ballast"
    with suppress(OSError):
        if shutil.disk_usage(folder).free < 2 * BALLAST_BYTES:
            ballast.unlink()
        elif not ballast.exists():
            with replacing(ballast) as file:
                file.write(os.urandom(BALLAST_BYTES))  # which no file system can compress


class DiskBudget:
    """Any thread may call it."""

    def __init__(self, db: Sqlite, membership: Membership, size: int) -> None:
        self._db, self._membership, self.size = db, membership, size
        self._warned = False

    def room(self) -> int:
        """How many more bytes may be stored without giving anything up."""
        with self._db.read() as connection:
            used, reusable = connection.execute(_PAGES).one()
        disk = shutil.disk_usage(self._db.path.parent)
        if disk.free + reusable < min(RESERVE_BYTES, disk.total * RESERVE_SHARE):
            raise FullError("the node's disk is full: free some space, and uploads work again")
        return max(0, int(self.size - used))

    def make_room(self) -> None:
        """Return once there is room for another batch of images."""
        while not self._shed_for_room():
            if not self._forget():
                raise FullError(
                    "the node's outbox is full: uploads work again once it has delivered what it"
                    " holds, or with a larger --disk-budget"
                )

    def fit_unlabelled(self) -> None:
        """New pictures without a label take the places of older ones, and of nothing else."""
        if not self._shed_for_room():
            raise FullError("there is no room for an inbox: raise --disk-budget")

    def _shed_for_room(self) -> bool:
        """Give up pictures that have no label until there is room. False if that is not enough."""
        while True:
            try:
                if self.room():
                    return True
            except FullError:  # events come by themselves, so they must not fill a small disk
                if not self._shed(_shed_old_events):
                    raise
            else:
                if not self._shed(_shed_unlabelled):
                    return False

    def _shed(self, some: Callable[[sa.Connection], bool]) -> bool:
        with self._db.write() as connection:
            return some(connection)

    def _forget(self) -> bool:
        """Regions' lessons go last."""
        fleet = self._membership.spaces()
        wanted = [space.fingerprint for space in (fleet.active, fleet.next) if space]
        with self._db.write() as connection:
            if _forget_unused_vectors(connection, fleet.kept):
                return True
            for which in (images.c.camera.is_(None), images.c.camera.is_not(None)):
                if count := _forget_copies(connection, wanted, which):
                    commit_counts(connection, {"copies.forgotten": count})
                    self._warn()
                if count or _forget_vectors(connection, wanted, which):
                    return True
            return _forget_round(connection)

    def _warn(self) -> None:
        if not self._warned:
            log.warning("the disk budget is spent: the oldest pictures' copies make room")
        self._warned = True


def _shed_old_events(connection: sa.Connection) -> bool:
    return event_pictures.shed(connection, COPIES_AT_ONCE, SPARED_EVENTS)


def _shed_unlabelled(connection: sa.Connection) -> bool:
    return (
        _shed_old_events(connection)
        or waiting.shed(connection, COPIES_AT_ONCE)
        or event_pictures.shed(connection, 1)
    )


def _forget_unused_vectors(connection: sa.Connection, spaces: Collection[str]) -> bool:
    """Some of another backbone's, which copies can give again."""
    unused = vectors.c.space.in_(spaces) & has_copy(vectors.c.image)
    some = sa.select(vectors.c.image).where(unused).limit(VECTORS_AT_ONCE)
    forget = vectors.delete().where(unused, vectors.c.image.in_(some))
    return bool(spaces and connection.execute(forget).rowcount)


def _forget_copies(connection: sa.Connection, wanted: Collection[str], which: Which) -> int:
    """The oldest, but none from which a vector is still to be made."""
    waited_for = sa.exists().where(
        members.c.image == copies.c.image,
        summaries.c.group == members.c.group,
        summaries.c.space.in_(wanted),
        summaries.c.stale + 0 > 0,
        ~has_vector(members.c.image, summaries.c.space),
    )
    query = sa.select(copies.c.image).join(images).where(which, ~waited_for)
    oldest = connection.scalars(query.order_by(copies.c.image).limit(COPIES_AT_ONCE)).all()
    catalogue.forget_copies(connection, oldest)
    return len(oldest)


def _forget_vectors(connection: sa.Connection, wanted: Collection[str], which: Which) -> bool:
    """Those of the oldest delivered group. Its pictures stay known, and can still be corrected."""
    delivered = (groups.c.due + 0 == 0) & (groups.c.parcel + 0).is_(None)  # + 0: by no index
    unsent = sa.exists().where(
        summaries.c.group == groups.c.number,
        summaries.c.space == vectors.c.space,
        summaries.c.space.in_(wanted),
        summaries.c.stale + 0 > 0,
    )
    not_repeated = vectors.c.image.not_in(sa.select(repeats.c.image))
    query = sa.select(images.c.group, vectors.c.space).select_from(
        vectors.join(images).join(groups)
    )
    query = query.where(which, delivered, ~unsent, not_repeated).order_by(vectors.c.image).limit(1)
    if (oldest := connection.execute(query).first()) is None:
        return False
    pictures = sa.select(images.c.number).where(which, images.c.group == oldest.group)
    theirs = vectors.c.image.in_(pictures) & (vectors.c.space == oldest.space)
    return bool(connection.execute(vectors.delete().where(theirs, not_repeated)).rowcount)


def _forget_round(connection: sa.Connection) -> bool:
    """The oldest round itself, where no vectors are left and the records alone fill the budget."""
    if connection.scalar(sa.exists(vectors.join(images).join(groups).select()).select()):
        return False
    busy = sa.exists().where(groups.c.round == rounds.c.number, _UNDELIVERED)
    oldest = sa.select(rounds.c.number).where(rounds.c.learned, ~busy).order_by("rank").limit(1)
    return bool(connection.execute(rounds.delete().where(rounds.c.number.in_(oldest))).rowcount)


def undelivered_bytes(connection: sa.Connection, dimensions: int) -> int:
    """What cannot be forgotten yet."""
    count = connection.scalar(sa.select(sa.func.total(groups.c.images)).where(_UNDELIVERED))
    return int(count or 0) * 4 * dimensions + outbox.backlog(connection).size
