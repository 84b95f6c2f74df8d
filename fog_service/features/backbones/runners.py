"""Choosing where a backbone runs."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fog_service.features.backbones.cache import Export
from fog_service.pictures import Content
from fogsieve.errors import InvalidError
from fogsieve.service import devices

PRECISIONS = ("auto", "float32", "bf16", "float16")


class Runner(Protocol):
    """Any thread may call it. A frame is a decoded image, in the runner's own form."""

    batch: int  # the most images that one call takes
    spread: int  # the calls that a small job is best split into
    precision: str

    def decode(self, files: Sequence[Content]) -> Sequence[Any]:
        """Each file's frame, or an InvalidError."""

    def __call__(self, frames: Sequence[Any]) -> NDArray[np.float32]:
        """-> (frames, dimensions)"""


def start(export: Export, device: str, precision: str, threads: int) -> Runner:
    if precision not in PRECISIONS:
        raise InvalidError(f"there is no precision {precision!r}; give {', '.join(PRECISIONS)}")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InvalidError(f"there is no device {device!r}; give auto, cpu, cuda or cuda:N")
    if (chosen := devices.choose(device)) != "cpu":
        from fog_service.features.backbones.cuda import CudaRunner

        return CudaRunner(export, precision, chosen)
    from fog_service.features.backbones.cpu import CpuRunner

    return CpuRunner(export, precision, threads)
