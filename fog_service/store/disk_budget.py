"""The disk budget: forget the oldest delivered groups first, and refuse uploads last."""

import shutil

import sqlalchemy as sa

from fog_service.store import outbox, schema
from fog_service.store.schema import groups, parcels
from fogsieve.errors import FullError
from fogsieve.service.database import Sqlite

# Left free on the disk, so that what was accepted can still be packed and acknowledged.
RESERVE_BYTES = 128 * 2**20
RESERVE_SHARE = 0.2  # of a very small disk
_PAGES = sa.text(
    "SELECT (page_count - freelist_count) * page_size, freelist_count * page_size"
    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_WAITING = sa.select(schema.outbox.c.parcel)


def make_room(db: Sqlite, budget: int) -> None:
    """Return once there is room for another batch of images."""
    with db.read() as connection:
        used, reusable = connection.execute(_PAGES).one()
    disk = shutil.disk_usage(db.path.parent)
    if disk.free + reusable < min(RESERVE_BYTES, disk.total * RESERVE_SHARE):
        raise FullError("the node's disk is full: free some space, and uploads work again")
    while used >= budget:
        with db.write() as connection:
            if not _forget_oldest(connection):
                raise FullError(
                    "the node's outbox is full: uploads work again once it has delivered what it"
                    " holds, or with a larger --disk-budget"
                )
            used, _ = connection.execute(_PAGES).one()


def _forget_oldest(connection: sa.Connection) -> bool:
    delivered = parcels.c.number.not_in(_WAITING) & parcels.c.refusal.is_(None)
    oldest = connection.scalar(
        sa.select(parcels.c.number).where(delivered).order_by("number").limit(1)
    )
    if oldest is None:
        return False
    unchanged = groups.c.packed == groups.c.revision
    connection.execute(groups.delete().where(groups.c.parcel == oldest, unchanged))
    connection.execute(parcels.delete().where(parcels.c.number == oldest))
    return True


def undelivered_bytes(connection: sa.Connection, dimensions: int) -> int:
    """What cannot be forgotten yet."""
    waiting = groups.c.parcel.is_(None) | groups.c.parcel.in_(_WAITING)
    images = connection.scalar(sa.select(sa.func.total(groups.c.images)).where(waiting))
    return int(images or 0) * 4 * dimensions + outbox.backlog(connection).size
