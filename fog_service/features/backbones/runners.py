"""Choosing where a backbone runs."""

import ctypes
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fog_service.features.backbones.cache import Export
from fogsieve.errors import InvalidError

PRECISIONS = ("auto", "float32", "bf16", "float16")


class Runner(Protocol):
    """Any thread may call it. A frame is a decoded image, in the runner's own form."""

    batch: int  # the most images that one call takes
    spread: int  # the calls that a small job is best split into
    precision: str

    def decode(self, files: Sequence[bytes]) -> Sequence[Any]:
        """Each file's frame, or an InvalidError."""

    def __call__(self, frames: Sequence[Any]) -> NDArray[np.float32]:
        """-> (frames, dimensions)"""


def start(export: Export, device: str, precision: str, threads: int) -> Runner:
    if precision not in PRECISIONS:
        raise InvalidError(f"there is no precision {precision!r}; give {', '.join(PRECISIONS)}")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InvalidError(f"there is no device {device!r}; give auto, cpu, cuda or cuda:N")
    if device != "cpu" and int(device.partition(":")[2] or 0) < _gpus():
        from fog_service.features.backbones.cuda import CudaRunner

        return CudaRunner(export, precision, "cuda" if device == "auto" else device)
    if device.startswith("cuda"):
        raise InvalidError(f"torch finds no GPU {device!r}; install its CUDA build, or use cpu")
    from fog_service.features.backbones.cpu import CpuRunner

    return CpuRunner(export, precision, threads)


def _gpus() -> int:
    # Asking the driver first spares a machine without one the import of torch.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    if not find_spec("torch"):
        return 0
    import torch

    return torch.cuda.device_count()
