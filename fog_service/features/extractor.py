"""Pictures in, vectors out, with every core busy and predictions ahead of bulk work."""

import asyncio
import io
import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import PriorityQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fog_service.features import backbones, malloc_tuning
from fog_service.features.backbones import runners
from fog_service.features.copies import small_copy
from fog_service.pictures import Content, Item, Picture, Rejected, hash_of
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.service.cores import cores

Vector = NDArray[np.float32]
Result = Vector | InvalidError

# Work is done in the order of these deadlines: small and urgent jobs go first, and none starves.
_SECONDS_AN_IMAGE = 0.01
_BULK_SECONDS = 2.0
_EXPRESS_IMAGES = 2
_OVERFLOW = "the backbone overflowed on this image; start the node with --precision float32"


class _Job:
    def __init__(
        self, items: Sequence[Item], with_copies: bool, keep: Callable[[Item], Any] = lambda x: x
    ) -> None:
        self.items, self.with_copies, self._keep = items, with_copies, keep
        self.future: Future[list[Any]] = Future()
        self._results: dict[int, Item] = {}
        self._lock = threading.Lock()

    def deliver(self, results: dict[int, Item]) -> None:
        with self._lock:
            self._results |= results
            if len(self._results) < len(self.items):
                return
        self.future.set_result([self._keep(self._results[n]) for n in range(len(self.items))])


_Lane = PriorityQueue[tuple[float, int, _Job | None, range]]  # deadline, order, job, its images


class Extractor:
    """Each thread decodes a few images and runs the backbone on them, while they are in cache."""

    def __init__(
        self,
        backbone: str | backbones.Export,
        *,
        cache: Path | None = None,
        device: str = "auto",
        precision: str = "auto",
        observe: Callable[[str, float], None] = lambda stage, seconds: None,
    ) -> None:
        malloc_tuning.limit_hoarding()
        if isinstance(backbone, str):
            backbone = backbones.export(backbone, cache or backbones.default_cache())
        export, threads = backbone, cores()
        self.space, self.onnx = export.space, export.onnx
        self._run = runners.start(export, device, precision, threads)
        self._run(self._run.decode([_sample()]))  # so that the first request is not the slow one
        self.precision = self._run.precision
        self._observe = observe
        self._order = itertools.count()
        self._closing = threading.Lock()
        # The express lane's threads spare a camera's frame the wait for a batch to end.
        self._express: _Lane = PriorityQueue()
        self._main: _Lane = PriorityQueue()
        # One more thread than cores, to use the moments in which the others wait for the GIL.
        self._lanes = [self._express] * threads + [self._main] * (threads + 1)
        self._threads = [
            threading.Thread(target=self._work, args=[lane], name="extractor", daemon=True)
            for lane in self._lanes
        ]
        for thread in self._threads:
            thread.start()

    async def see(
        self, items: Sequence[Item], *, with_copies: bool = False, urgent: bool = False
    ) -> list[Item]:
        """Each picture with its vector, or why it has none, in order.

        `with_copies` adds a small copy and the hash, which are all that storing a picture needs.
        """
        return await asyncio.wrap_future(self._submit(_Job(items, with_copies), urgent))

    def submit(self, images: Sequence[Content], *, urgent: bool = False) -> Future[list[Result]]:
        """The vectors alone, for a caller with no event loop. Cancelling drops the work left."""
        pictures = [Picture("", image) for image in images]
        return self._submit(_Job(pictures, with_copies=False, keep=_vector), urgent)

    def _submit(self, job: _Job, urgent: bool) -> Future[list[Any]]:
        images, indices = job.items, range(len(job.items))
        due = time.monotonic() + len(images) * _SECONDS_AN_IMAGE + (0 if urgent else _BULK_SECONDS)
        lane = self._express if urgent and len(images) <= _EXPRESS_IMAGES else self._main
        step = max(1, min(self._run.batch, len(images) // self._run.spread))
        with self._closing:
            if not self._threads:
                raise UnavailableError("the node is stopping; try again when it is back")
            for start in indices[::step]:
                lane.put((due, next(self._order), job, indices[start : start + step]))
        if not images:
            job.deliver({})
        return job.future

    def close(self) -> None:
        """Finish the work submitted so far, and end the threads."""
        with self._closing:
            threads, self._threads = self._threads, []
        for lane in self._lanes:
            lane.put((math.inf, next(self._order), None, range(0)))
        for thread in threads:
            thread.join()

    def _work(self, lane: _Lane) -> None:
        while self._step(*lane.get()[2:]):
            pass

    def _step(self, job: _Job | None, indices: range) -> bool:
        if job and not job.future.done():
            with suppress(InvalidStateError):  # cancelled meanwhile
                try:
                    job.deliver(self._extract(job, indices))
                except Exception as error:
                    job.future.set_exception(error)
        return job is not None

    def _extract(self, job: _Job, indices: range) -> dict[int, Item]:
        results = {index: job.items[index] for index in indices}
        pictures = {n: item for n, item in results.items() if isinstance(item, Picture)}
        decoded = self._timed("decode", self._run.decode, [p.data for p in pictures.values()])
        frames = {}
        for n, frame in zip(pictures, decoded, strict=True):
            if isinstance(frame, InvalidError):
                results[n] = Rejected(pictures[n].name, str(frame))
            else:
                frames[n] = frame
        for n, vector in zip(
            frames, self._timed("cnn", self._run, [*frames.values()]), strict=True
        ):
            picture = _copied(pictures[n], frames[n]) if job.with_copies else pictures[n]
            results[n] = (
                replace(picture, data=b"", vector=vector.copy(), space=self.space.fingerprint)
                if np.isfinite(vector).all()
                else Rejected(picture.name, _OVERFLOW)
            )
        return results

    def _timed(self, stage: str, work: Callable[[list[Any]], Any], items: list[Any]) -> Any:
        if not items:
            return []
        start = time.perf_counter()
        result = work(items)
        seconds = (time.perf_counter() - start) / len(items)
        for _ in items:
            self._observe(stage, seconds)
        return result


def _copied(picture: Picture, frame: Any) -> Picture:
    """Made while the pixels are at hand."""
    data = picture.data
    copy = small_copy(data, frame if isinstance(frame, np.ndarray) else frame.cpu().numpy())
    # Pixels are known by their copy and their name, since two regions may show the very same.
    known_by = data if isinstance(data, bytes) else picture.name.encode() + copy
    return replace(picture, copy=copy, hash=picture.hash or hash_of(known_by))


def _vector(item: Item) -> Result:
    return InvalidError(item.reason) if isinstance(item, Rejected) else np.asarray(item.vector)


def _sample() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (256, 256)).save(file, "JPEG")
    return file.getvalue()
