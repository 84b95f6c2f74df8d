"""A throw-away PostgreSQL on loopback."""

import itertools
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from fogsieve_cli.local_fleet import free_ports
from tests.needs import program, require


@contextmanager
def running():
    """Yields a function that makes an empty database and returns its URL."""
    programs = Path(program("initdb")).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    require(
        not user or all(folder.stat().st_mode & stat.S_IXOTH for folder in programs.parents),
        "a PostgreSQL outside root's private folders: run `apt-get install postgresql`",
    )
    (port,), numbers = free_ports(1), itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(name, *args):
            command = [programs / name, "-D", "data", *args]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        def new_database():
            name, server = f"store{next(numbers)}", f"postgresql://test@127.0.0.1:{port}"
            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{server}/{name}"

        call("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -k {folder} -h 127.0.0.1 -F")
        try:
            yield new_database
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
