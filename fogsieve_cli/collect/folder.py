"""A class folder on disk, with its side folder and the record of where each file came from.

A download waits in the side folder until it is judged, so `learn` never meets an unjudged one.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from fogsieve import labels
from fogsieve.client import inputs
from fogsieve.datasets.files import is_junk
from fogsieve.errors import ConflictError, InvalidError
from fogsieve.files import replacing

UNSORTED = "unsorted"


@dataclass(frozen=True)
class Origin:
    url: str
    page: str | None = None
    licence: str | None = None
    licence_url: str | None = None
    author: str | None = None


class Folder:
    def __init__(self, out: Path, label: str) -> None:
        name = labels.clean(label)
        if "/" in name or "\\" in name or name in (".", "..") or is_junk(name):
            raise InvalidError(f"{name!r} cannot name a class folder: no slashes or leading dot")
        self.path = out / name
        self.aside = out / ".set-aside" / name
        self.ledger = self.path / ".sources.jsonl"
        self._lock = FileLock(self.aside / ".lock", blocking=False)
        self._records: dict[str, dict[str, Any]] = {}  # by the file's stem

    def __enter__(self) -> Self:
        for folder in (self.path, self.aside / UNSORTED):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise ConflictError(f"another fogsieve is collecting into {self.path}") from None
        self.ledger.touch()
        for line in self.ledger.read_bytes().splitlines():
            with suppress(ValueError, LookupError, TypeError):  # cut short by a crash
                record = json.loads(line)
                self._records[_stem(record["url"])] = record
        self._rewrite()
        return self

    def __exit__(self, *_: object) -> None:
        self._rewrite()
        self._lock.release()

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, url: object) -> bool:
        return _stem(str(url)) in self._records

    def add(self, origin: Origin, data: bytes, suffix: str) -> None:
        """A name of our own is used, so that no site chooses a path."""
        file = self.aside / UNSORTED / (_stem(origin.url) + suffix)
        _write(file, data)
        retrieved = datetime.now(UTC).isoformat(timespec="seconds")
        self._note({"file": file.name, **asdict(origin), "retrieved": retrieved})

    def kept(self) -> list[Path]:
        return [Path(path) for path in inputs.walk(str(self.path))]

    def unsorted(self) -> list[Path]:
        """In the order of their download."""
        files = (self.aside / UNSORTED / Path(each["file"]).name for each in self._records.values())
        return [file for file in files if file.is_file()]

    def keep(self, file: Path) -> None:
        file.replace(self.path / file.name)

    def set_aside(self, file: Path, reason: str, detail: str) -> None:
        self._note(self._records[file.stem] | {"set_aside": reason, "detail": detail})
        (self.aside / reason).mkdir(exist_ok=True)
        file.replace(self.aside / reason / file.name)

    def set_aside_counts(self) -> dict[str, int]:
        folders = sorted(self.aside.glob("*/"))
        counts = {each.name: len(list(inputs.walk(str(each)))) for each in folders}
        return {reason: number for reason, number in counts.items() if number}

    def _note(self, record: dict[str, Any]) -> None:
        self._records[_stem(record["url"])] = record
        with self.ledger.open("a") as ledger:
            print(json.dumps(record), file=ledger)

    def _rewrite(self) -> None:
        """One whole line for each file."""
        lines = (json.dumps(record) + "\n" for record in self._records.values())
        _write(self.ledger, "".join(lines).encode())


def _stem(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


def _write(file: Path, data: bytes) -> None:
    with replacing(file, private=False) as out:
        out.write(data)
