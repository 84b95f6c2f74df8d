"""A throw-away PostgreSQL on loopback, from the machine's own packages."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from fogsieve_cli.local_fleet import free_ports

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


@contextmanager
def running():
    """Yields a function that makes an empty database and returns its URL."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    (port,), numbers = free_ports(1), itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *args):
            command = [PROGRAMS / program, "-D", "data", *args]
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
