"""Making the node's database ready: mending damage, and bringing older formats up to date."""

import secrets
import shutil
from pathlib import Path

import sqlalchemy as sa

from fog_service.store import catalogue, files, former_files, salvage, schema
from fog_service.store.schema import groups, images, inbox, link, members, parcels
from fogsieve.service.database import Sqlite

ROOM_TO_MEND = 1.1  # times the size of the damaged file
# What the user is told when these tables have lost rows.
LOSSES = {
    ("cameras", "regions"): "Cameras or regions were lost: add them again.",
    ("events",): "Some past events were lost.",
    ("outlets", "set_aside"): "Events that waited for the broker or the webhook may not be sent.",
    ("recipients", "rules", "messages"): "Check the recipients and rules of messages.",
    ("images", "inbox", "items", "copies", "vectors"): "Some pictures were lost.",
    ("images", "members", "groups", "rounds"): (
        "The server keeps all that it has learned; teach again what it had yet to receive."
    ),
}
HELD_BY = {"inbox.db": {"items"}, "cameras.db": {"cameras", "events", "outlets"}}


def prepare(db: Sqlite) -> None:
    """Safe to repeat, wherever a crash may have stopped it."""
    folder = db.path.parent
    db.engine.dispose()  # since the file may be replaced
    is_emptied = (folder / files.MEMBERSHIP).exists() and not db.path.stat().st_size
    db.damaged = not _mend(folder, db.path, db.damaged or is_emptied)
    with db.write() as connection:
        if was_mended := connection.exec_driver_sql("PRAGMA user_version").scalar():  # see salvage
            _name_format(connection)
    db.migrate(schema.FORMAT)
    with db.write() as connection:
        if was_mended:
            schema.metadata.create_all(connection)  # any table that was lost whole
            _distrust_ledger(connection)
            connection.exec_driver_sql("PRAGMA user_version=0")
        if connection.execute(link.select()).first() is None:
            connection.execute(link.insert().values(disk=secrets.randbits(63)))
    for name, script in former_files.SCRIPTS.items():
        if (path := folder / name).parent.exists():
            _mend(folder, path)
            former_files.take_in(db.path, path, script)
            path.unlink(missing_ok=True)
            shutil.rmtree(path.parent)


def can_mend(db: Sqlite) -> bool:
    return db.damaged and _has_room_to_mend(db.path)


def _has_room_to_mend(path: Path) -> bool:
    return shutil.disk_usage(path.parent).free > ROOM_TO_MEND * path.stat().st_size


def _mend(folder: Path, path: Path, is_damaged: bool = False) -> bool:
    """Replace a damaged file with the rows that can be read. False if there is no room to."""
    draft, size = path.with_suffix(".draft"), path.stat().st_size if path.exists() else 0
    was_set_aside = draft.exists() and not size  # and then the node was killed
    if not was_set_aside:
        # A draft beside the file is half written, and shows that damage was found.
        if not (is_damaged or draft.exists() or salvage.is_damaged(path)):
            return True
        for stale in path.parent.glob(f"{draft.name}?*"):  # its journal
            stale.unlink()
        draft.touch(0o600)
        draft.write_bytes(b"")
        if not _has_room_to_mend(path):
            return False
        files.set_aside(folder, path, _advice(path, salvage.copy_rows(path, draft)))
    draft.replace(path)
    return True


def _advice(path: Path, lost: set[str] | None) -> str:
    if lost is None:
        lost = HELD_BY.get(path.name, set(schema.metadata.tables))
    losses = [sentence for tables, sentence in LOSSES.items() if lost.intersection(tables)]
    return " ".join(["All that could be read was copied out of it.", *losses])


def _name_format(connection: sa.Connection) -> None:
    """The row that names it may be lost or garbled, and the tables tell it too."""
    tables = sa.inspect(connection).get_table_names()
    version = "node_1" if "outbox" in tables else "node_2" if "membership" in tables else "node_3"
    connection.exec_driver_sql("DROP TABLE IF EXISTS alembic_version")
    connection.exec_driver_sql(f"CREATE TABLE alembic_version AS SELECT '{version}' AS version_num")


def _distrust_ledger(connection: sa.Connection) -> None:
    """Rows may be gone, so have the node compare every group with its server's, as if restored."""
    size = sa.select(sa.func.count()).where(images.c.group == groups.c.number)
    enrolled = size.join_from(images, members).where(members.c.group == groups.c.number)
    short = groups.update().where(groups.c.images != enrolled.scalar_subquery())
    # No roster has the revision 0, so the server sends its own.
    connection.execute(short.values(images=size.scalar_subquery(), revision=groups.c.revision * 0))
    connection.execute(parcels.delete())
    connection.execute(schema.directions.delete())
    connection.execute(link.update().values(last=None))
    connection.execute(inbox.delete().where(~catalogue.has_copy(inbox.c.image)))
    # The pictures of lost events would else stay for ever.
    catalogue.discard(connection, images.c.camera.is_not(None) & images.c.group.is_(None))
