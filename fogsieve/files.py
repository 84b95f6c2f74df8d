"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path, private: bool = True) -> Iterator[IO[bytes]]:
    """A file to write, which becomes `target` once the block ends well and it is on disk.

    Only its owner can read a `private` file.
    """
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".fogsieve-") as scratch:
        draft = Path(scratch, "draft")
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
