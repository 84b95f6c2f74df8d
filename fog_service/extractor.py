"""Image files in, vectors out, with every core busy and predictions ahead of bulk work."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path
from queue import PriorityQueue

import numpy as np
from numpy.typing import NDArray

from fog_service import backbones
from fog_service.backbones import runners
from fog_service.images import decode
from fogsieve.cores import cores
from fogsieve.errors import InvalidError, UnavailableError

Result = NDArray[np.float32] | InvalidError

# Work is done in the order of these deadlines: small and urgent jobs go first, and none starves.
_SECONDS_AN_IMAGE = 0.01
_BULK_SECONDS = 2.0
_EXPRESS_IMAGES = 2
_OVERFLOW = "the backbone overflowed on this image; start the node with --precision float32"


class _Job:
    def __init__(self, images: Sequence[bytes]) -> None:
        self.images = images
        self.future: Future[list[Result]] = Future()
        self._results: dict[int, Result] = {}
        self._lock = threading.Lock()

    def deliver(self, results: dict[int, Result]) -> None:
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
        backbone: str,
        *,
        cache: Path,
        device: str = "auto",
        precision: str = "auto",
        observe: Callable[[str, float], None] = lambda stage, seconds: None,
    ) -> None:
        export, threads = backbones.export(backbone, cache), cores()
        self.space, self.onnx, self._side = export.space, export.onnx, export.side
        self._run = runners.start(export, device, precision, threads)
        self._run(np.zeros((1, self._side, self._side, 3), np.uint8))
        self.precision = self._run.precision
        self._observe = observe
        self._cores = threads
        self._order = itertools.count()
        self._closing = threading.Lock()
        # The express lane's threads spare a camera's frame the wait for a batch to end.
        self._express: _Lane = PriorityQueue()
        self._main: _Lane = PriorityQueue()
        self._threads = [
            threading.Thread(target=self._work, args=[lane], name="extractor", daemon=True)
            for lane in (self._express, self._main) * threads
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, images: Sequence[bytes], *, urgent: bool = False) -> Future[list[Result]]:
        """Each image's vector, or why it has none, in order. Cancelling drops the work left."""
        job, indices = _Job(images), range(len(images))
        due = time.monotonic() + len(images) * _SECONDS_AN_IMAGE + (0 if urgent else _BULK_SECONDS)
        lane = self._express if urgent and len(images) <= _EXPRESS_IMAGES else self._main
        step = max(1, min(self._run.batch, len(images) // self._cores))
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
        for lane in (self._express, self._main) * self._cores:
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
                    job.deliver(self._extract(job.images, indices))
                except Exception as error:
                    job.future.set_exception(error)
        return job is not None

    def _extract(self, images: Sequence[bytes], indices: range) -> dict[int, Result]:
        results: dict[int, Result] = {}
        frames = {}
        for index in indices:
            start = time.perf_counter()
            try:
                frames[index] = decode(images[index], self._side)
            except InvalidError as error:
                results[index] = error.with_traceback(None)
            self._observe("decode", time.perf_counter() - start)
        if frames:
            start = time.perf_counter()
            vectors = self._run(np.stack(list(frames.values())))
            seconds = (time.perf_counter() - start) / len(frames)
            for index, vector in zip(frames, vectors, strict=True):
                finite = np.isfinite(vector).all()
                results[index] = vector if finite else InvalidError(_OVERFLOW)
                self._observe("cnn", seconds)
        return results
