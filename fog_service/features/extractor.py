"""Pictures in, vectors out, with every core busy and predictions ahead of bulk work."""

import io
import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from queue import PriorityQueue
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fog_service.features import backbones, malloc_tuning
from fog_service.features.backbones import runners
from fog_service.features.copies import small_copy
from fog_service.pictures import Content
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.service.cores import cores

T = TypeVar("T")
Vector = NDArray[np.float32]
Result = Vector | InvalidError
Finish = Callable[[Content, Any, Vector], Any]  # a picture's result, from its frame and its vector


class Copied(NamedTuple):
    vector: Vector
    copy: bytes  # see copies.py


# Work is done in the order of these deadlines: small and urgent jobs go first, and none starves.
_SECONDS_AN_IMAGE = 0.01
_BULK_SECONDS = 2.0
_EXPRESS_IMAGES = 2
_OVERFLOW = "the backbone overflowed on this image; start the node with --precision float32"


class _Job:
    def __init__(self, images: Sequence[Content], finish: Finish) -> None:
        self.images, self.finish = images, finish
        self.future: Future[list[Any]] = Future()
        self._results: dict[int, Any] = {}
        self._lock = threading.Lock()

    def deliver(self, results: dict[int, Any]) -> None:
        with self._lock:
            self._results |= results
            if len(self._results) < len(self.images):
                return
        self.future.set_result([self._results[index] for index in range(len(self.images))])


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

    def submit(self, images: Sequence[Content], *, urgent: bool = False) -> Future[list[Result]]:
        """Each image's vector, or why it has none, in order. Cancelling drops the work left."""
        return self._submit(_Job(images, lambda data, frame, vector: vector), urgent)

    def submit_with_copies(
        self, images: Sequence[Content], *, urgent: bool = False
    ) -> Future[list[Copied | InvalidError]]:
        """The same, with a small copy of each image, made while its pixels are at hand."""
        return self._submit(_Job(images, _copied), urgent)

    def _submit(self, job: _Job, urgent: bool) -> Future[list[Any]]:
        images, indices = job.images, range(len(job.images))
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

    def _extract(self, job: _Job, indices: range) -> dict[int, Any]:
        frames = self._timed("decode", self._run.decode, [job.images[index] for index in indices])
        results = dict(zip(indices, frames, strict=True))
        if good := [index for index in indices if not isinstance(results[index], InvalidError)]:
            vectors = self._timed("cnn", self._run, [results[index] for index in good])
            for index, vector in zip(good, vectors, strict=True):
                results[index] = (
                    job.finish(job.images[index], results[index], vector)
                    if np.isfinite(vector).all()
                    else InvalidError(_OVERFLOW)
                )
        return results

    def _timed(self, stage: str, work: Callable[[list[Any]], T], items: list[Any]) -> T:
        start = time.perf_counter()
        result = work(items)
        seconds = (time.perf_counter() - start) / len(items)
        for _ in items:
            self._observe(stage, seconds)
        return result


def _copied(data: Content, frame: Any, vector: Vector) -> Copied:
    pixels = frame if isinstance(frame, np.ndarray) else frame.cpu().numpy()
    return Copied(vector, small_copy(data, pixels))


def _sample() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (256, 256)).save(file, "JPEG")
    return file.getvalue()
