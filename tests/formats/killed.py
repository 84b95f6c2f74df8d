"""Upgrades a node's folder again and again, and is killed one step later each time.

A step is a SQL statement or a change to a file. Usage: FOLDER SCRATCH EVERY
"""

import itertools
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import alembic.command  # noqa: F401  (once, and not in every child)

from fog_service.store import opening
from fogsieve.service.database import Sqlite

KILLED = 9


def upgrade(folder):
    with closing(Sqlite(folder / "node.db")) as db:
        opening.prepare(db)


def upgrade_until(folder, last_step):
    steps, connect = itertools.count(), sqlite3.connect

    def step(*_):
        if next(steps) == last_step:
            os._exit(KILLED)

    def traced(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(lambda sql: sql.startswith(("SELECT", "--")) or step())
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = traced
    sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove", "os.rmdir") and step())
    upgrade(folder)
    os._exit(0)


def main(original, scratch, every):
    for last_step in itertools.count(0, every):
        folder = shutil.copytree(original, scratch / str(last_step))
        if not (child := os.fork()):
            upgrade_until(folder, last_step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, KILLED)
        upgrade(folder)
        if not status:
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
