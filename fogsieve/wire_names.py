"""The name under which the client sends a file, and the way back to the name that its user gave.

A real path may not survive a header, may look like junk, and may occur twice in one request.
"""

import os
import re
from urllib.parse import quote, unquote

LONGEST = 200  # characters of a path, from its end

_WIRE_NAME = re.compile(r"@(\d+):([^/]*)(.*)", re.S)


def encode(index: int, name: str) -> str:
    return f"@{index}:{quote(os.fsencode(name[-LONGEST:]), safe='')}"


def split(wire_name: str) -> tuple[int, str]:
    """The file's index, and for an archive's entry, which the node calls ARCHIVE/PATH, /PATH."""
    match = _WIRE_NAME.fullmatch(wire_name)
    assert match
    return int(match[1]), match[3]


def shown(name: str) -> str:
    """What to store and show of a name. One that the client did not make stays as it is."""
    match = _WIRE_NAME.fullmatch(name)
    return unquote(match[2]) + match[3] if match else name
