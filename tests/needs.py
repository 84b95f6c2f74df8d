"""What some tests need beyond Python's libraries, and how to get it."""

import os
import shutil
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(sys.prefix, "programs")  # where `make programs` puts them
FOLDERS = [
    *os.get_exec_path(),
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    PROGRAMS / "bin",
    PROGRAMS / "sbin",
]


def require(found, what):
    """Skip the test on a machine that lacks something; in CI, fail. `what` says how to get it."""
    if not found:
        assert not os.environ.get("CI"), f"CI must provide {what}"
        pytest.skip(f"needs {what}")
    return found


def program(name, supplied_by="make programs"):
    """The path of a program that the test cannot do without."""
    found = shutil.which(name, path=os.pathsep.join(map(str, FOLDERS)))
    return require(found, f"{name}: run `{supplied_by}`")
