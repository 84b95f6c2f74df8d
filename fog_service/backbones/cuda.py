"""Running a backbone on a GPU, through torch."""

import threading
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from fog_service.backbones.cache import Export
from fog_service.backbones.network import Network

_TYPES = {"float16": torch.float16, "bf16": torch.bfloat16, "float32": None}
_SIZES = (64, 32, 16, 4)  # largest first, so that the others fit in its memory


@dataclass
class _Call:
    pixels: NDArray[np.uint8]
    vectors: NDArray[np.float32] | None = None


class CudaRunner:
    """Whichever thread gets the GPU runs, as one batch, what all the others are waiting with."""

    batch = 4

    def __init__(self, export: Export, precision: str, device: str) -> None:
        self.precision = "float16" if precision == "auto" else precision
        self._network = Network(export.space.backbone)
        export.space.require(self._network.space())
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        shape = (_SIZES[0], export.side, export.side, 3)
        self._staged = torch.zeros(shape, dtype=torch.uint8, pin_memory=True)
        self._pixels = self._staged.to(device)
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs = {size: self._record(size) for size in _SIZES}
        self._waiting: deque[_Call] = deque()
        self._gpu = threading.Lock()

    def _record(self, size: int) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
        """Launching a small network's layers one by one takes longer than running them."""
        graph, half = torch.cuda.CUDAGraph(), _TYPES[self.precision]
        with (
            torch.cuda.stream(self._stream),
            torch.autocast("cuda", half, enabled=half is not None, cache_enabled=False),
        ):
            self._network(self._pixels[:size])  # chooses the kernels
            with torch.cuda.graph(graph, self._pool, self._stream):
                return graph, self._network(self._pixels[:size])

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        call = _Call(pixels)
        self._waiting.append(call)
        with self._gpu:
            while call.vectors is None:
                self._run_waiting()
        return call.vectors

    def _run_waiting(self) -> None:
        count = min(len(self._waiting), _SIZES[0] // self.batch)
        calls = [self._waiting.popleft() for _ in range(count)]
        ends = np.cumsum([len(call.pixels) for call in calls]).tolist()
        images = ends[-1]
        np.concatenate([call.pixels for call in calls], out=self._staged.numpy()[:images])
        graph, output = self._graphs[min(size for size in _SIZES if size >= images)]
        with torch.cuda.stream(self._stream):
            self._pixels[:images].copy_(self._staged[:images], non_blocking=True)
            graph.replay()
            vectors = output[:images].cpu().numpy()
        for call, own in zip(calls, np.split(vectors, ends[:-1]), strict=True):
            call.vectors = own
