import io
import json
import os
import signal
import sys
from typing import NamedTuple

import pytest

from fogsieve_cli.main import UNUSED, main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `fogsieve ARGS` in this process, which spares each call an interpreter's start."""
    for name in list(os.environ):
        if name.startswith("FOGSIEVE_") and name != "FOGSIEVE_CACHE":
            monkeypatch.delenv(name)

    for name in UNUSED:  # so that main's block on them ends with the test
        monkeypatch.setitem(sys.modules, name, sys.modules.get(name))

    def run(*args, typed=""):
        monkeypatch.setattr(sys, "argv", ["fogsieve", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as ending:
            main()
        return Ran(ending.value.code, *capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def fogsieve(command, fleet, monkeypatch):
    """The same, aimed at the shared fleet."""
    monkeypatch.setenv("FOGSIEVE_FOG", fleet.node.url)
    monkeypatch.setenv("FOGSIEVE_SERVER", fleet.server.url)
    return command
