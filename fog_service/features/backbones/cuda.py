"""Running a backbone on a GPU, through torch."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fog_service.features import decoding
from fog_service.features.backbones.cache import Export
from fog_service.features.backbones.network import Network
from fog_service.pictures import Content
from fogsieve.errors import InvalidError

_TYPES = {"float16": torch.float16, "bf16": torch.bfloat16, "float32": None}
# The GPU decodes at full scale. Past 1080p that takes more memory than it saves time.
_JPEG_PIXELS = 2_200_000


class CudaRunner:
    """One thread decodes JPEG files on the GPU while another runs the network there."""

    batch, spread = 32, 1

    def __init__(self, export: Export, precision: str, device: str) -> None:
        self.precision = "float16" if precision == "auto" else precision
        self._network = Network(export.space.backbone)
        export.space.require(self._network.space())
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._side = device, export.side
        shape = (self.batch, export.side, export.side, 3)
        self._pixels = torch.zeros(shape, dtype=torch.uint8, device=device)
        self._decoding, self._running = threading.Lock(), threading.Lock()
        self._decode_stream, self._run_stream = torch.cuda.Stream(device), torch.cuda.Stream(device)
        torch.cuda.synchronize(device)
        self._graphs = {size: self._record(size) for size in (self.batch, 4)}

    def _record(self, size: int) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Launching a small network's layers one by one takes longer than running them."""
        graph, half = torch.cuda.CUDAGraph(), _TYPES[self.precision]
        with (
            torch.cuda.stream(self._run_stream),
            torch.autocast("cuda", half, enabled=half is not None, cache_enabled=False),
        ):
            self._network(self._pixels[:size])  # chooses the kernels
            with torch.cuda.graph(graph, None, self._run_stream, "thread_local"):
                return graph, self._network(self._pixels[:size])

    def decode(self, files: Sequence[Content]) -> list[Tensor | InvalidError]:
        frames: dict[int, Tensor | InvalidError] = {}
        plain = {
            n: data
            for n, data in enumerate(files)
            if isinstance(data, bytes) and decoding.is_plain(data, _JPEG_PIXELS)
        }
        if plain:
            # The CPU takes over from one flawed file, or a torchvision that has dropped this.
            with suppress(RuntimeError, AttributeError):
                frames.update(zip(plain, self._decode_jpegs(list(plain.values())), strict=True))
        rest = [n for n in range(len(files)) if n not in frames]
        for n, frame in zip(
            rest, decoding.decode_all([files[n] for n in rest], self._side), strict=True
        ):
            frames[n] = frame if isinstance(frame, InvalidError) else torch.tensor(frame)
        return [frames[n] for n in range(len(files))]

    def _decode_jpegs(self, files: list[bytes]) -> list[Tensor]:
        data = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files]
        frames: list[Tensor] = []
        with self._decoding, torch.cuda.stream(self._decode_stream):
            wholes = torchvision.io.decode_jpeg(data, device=self._device)
            for _, alike in groupby(wholes, key=lambda whole: whole.shape):
                for some in torch.stack(list(alike)).split(8):  # as floats they are 25 MB each
                    small = functional.interpolate(
                        some.float(), self._side, mode="bicubic", antialias=True
                    )
                    frames += small.round_().clamp_(0, 255).byte().permute(0, 2, 3, 1).unbind()
            self._decode_stream.synchronize()
        return frames

    def __call__(self, frames: Sequence[Tensor]) -> NDArray[np.float32]:
        graph, vectors = self._graphs[min(size for size in self._graphs if size >= len(frames))]
        with self._running, torch.cuda.stream(self._run_stream):
            here = [frame if frame.is_cuda else frame.to(self._device) for frame in frames]
            torch.stack(here, out=self._pixels[: len(frames)])
            graph.replay()
            return vectors[: len(frames)].cpu().numpy()
