"""Files gathered into requests, several of which are kept in flight."""

import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from fogsieve import limits, wire_names
from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError

BATCH_FILES = 64
BATCH_BYTES = 16 * 2**20
IN_FLIGHT = 3  # one being decoded, one being written, one arriving

T = TypeVar("T")


@dataclass
class Batch:
    """Files read into memory; or a single one that failed, or that is to be streamed from disk."""

    files: list[Source] = field(default_factory=list)
    size: int = 0
    checksums: set[int] = field(default_factory=set)  # of the labelled files
    opaque: bool = False  # it may hold any image under any label

    def add(self, file: Source) -> None:
        self.files.append(file)
        self.size += len(file.data or b"")
        if file.label and file.data is not None:
            self.checksums.add(zlib.crc32(file.data))
        elif not file.error:
            self.opaque = True

    def must_follow(self, earlier: "Batch") -> bool:
        """Whether the two may hold the same image, whose later label must win."""
        return self.opaque or earlier.opaque or not self.checksums.isdisjoint(earlier.checksums)

    def wire_name(self, index: int) -> str:
        return wire_names.encode(index, self.files[index].name)

    def own_name(self, wire_name: str) -> str:
        index, entry = wire_names.split(wire_name)
        return self.files[index].name + entry


def gather(sources: Iterable[Source], *, labelled: bool) -> Iterator[Batch]:
    batch = Batch()
    for file in map(_read, sources):
        # A request's labels go to all of its files or to none.
        alone = file.data is None or (labelled and file.label is None)
        if batch.files and (alone or batch.size + len(file.data or b"") > BATCH_BYTES):
            yield batch
            batch = Batch()
        batch.add(file)
        if alone or len(batch.files) == BATCH_FILES:
            yield batch
            batch = Batch()
    if batch.files:
        yield batch


def pipeline(
    files: Iterable[Source], send: Callable[[Batch], T], *, labelled: bool
) -> Iterator[tuple[Batch, T]]:
    """Each batch with its reply, in order. Corrections also reach the node in order."""
    flying: deque[tuple[Batch, Future[T]]] = deque()
    pool = ThreadPoolExecutor(IN_FLIGHT)
    try:
        for batch in gather(files, labelled=labelled):
            while len(flying) == IN_FLIGHT or (
                labelled and any(batch.must_follow(earlier) for earlier, _ in flying)
            ):
                landed, reply = flying.popleft()
                yield landed, reply.result()
            flying.append((batch, pool.submit(send, batch)))
        for landed, reply in flying:
            yield landed, reply.result()
    finally:
        pool.shutdown(wait=False)  # Ctrl-C must not wait for a slow node


def _read(file: Source) -> Source:
    if file.data is not None or file.error:
        return file
    try:
        if file.load:
            return Source(file.name, file.load(), file.label)
        with open(file.name, "rb", buffering=0) as content:  # noqa: PTH123 (a Path a file is slow)
            size = os.fstat(content.fileno()).st_size
            if size > limits.REQUEST_BYTES:
                return file._replace(
                    error=f"it is over {limits.REQUEST_BYTES >> 30} GiB; "
                    "if it is an archive, unpack it and give the folder"
                )
            return file if size > BATCH_BYTES else Source(file.name, content.read(), file.label)
    except InvalidError as error:
        return file._replace(error=str(error))
    except OSError as error:
        return file._replace(error=f"it cannot be read: {error.strerror}")
