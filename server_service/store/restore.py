"""Putting a backup in a server's folder without losing the store that is there."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from fogsieve.errors import InvalidError, NotFoundError
from fogsieve.files import replacing
from fogsieve.service.database import Sqlite
from server_service.store import schema
from server_service.store.backends import STORE_FILE


def has_store(folder: Path) -> bool:
    return (folder / STORE_FILE).exists()


def server_folder(data: Path) -> Path:
    """`fogsieve up --data DIR` keeps its server in DIR/server."""
    return data / "server" if has_store(data / "server") and not has_store(data) else data


def restore(backup: Path, folder: Path) -> Path | None:
    """Returns where the former store went, if there was one."""
    _check(backup)
    store, former = folder / STORE_FILE, None
    # Opening takes the folder's lock, so a running server is never touched.
    with closing(Sqlite(store)), replacing(store) as copy, backup.open("rb") as source:
        shutil.copyfileobj(source, copy)
        copy.flush()  # a full disk shows before the former store is moved
        if store.stat().st_size:
            former = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%F-"), dir=folder))
        # A log left by a crash belongs to the old store, and would corrupt the new one.
        for name in (STORE_FILE, f"{STORE_FILE}-wal", f"{STORE_FILE}-shm"):
            if former and (folder / name).exists():
                (folder / name).replace(former / name)
            (folder / name).unlink(missing_ok=True)
    return former


def _check(backup: Path) -> None:
    if not backup.is_file():
        raise NotFoundError(f"there is no file {backup}")
    try:
        uri = f"{backup.resolve().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            whole = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            if whole and database.execute(f"SELECT 1 FROM {schema.store.name}").fetchone():
                return
    except sqlite3.Error:
        pass
    raise InvalidError(f"{backup} is damaged, or did not come from `fogsieve backup`")
