"""Running an export on the CPU, through OpenVINO."""

import sys
from collections.abc import Sequence
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from fog_service.features.backbones.cache import Export
from fog_service.features.decoding import IS_X86, decode_all
from fog_service.pictures import Content, Pixels
from fogsieve.errors import InvalidError

# OpenVINO reports its own import to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


def choose_precision(core: openvino.Core, asked: str) -> str:
    """bf16 where OpenVINO would itself choose it: some CPUs that have it are slower with it.

    ARM keeps float32, since OpenVINO's half precision there has not been checked against x86's.
    """
    has_bf16 = IS_X86 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if asked == "auto":
        its_own = core.get_property("CPU", "INFERENCE_PRECISION_HINT")
        return "bf16" if has_bf16 and its_own == openvino.Type.bf16 else "float32"
    if asked == "float32" or (asked == "bf16" and has_bf16):
        return asked
    raise InvalidError(f"this CPU cannot compute in {asked}; use --precision auto")


def options(precision: str, threads: int) -> dict[str, object]:
    """An inference stream for each core."""
    return {
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "ENABLE_CPU_PINNING": False,
    }


class CpuRunner:
    """It compiles for fixed shapes, which are a fifth faster than dynamic ones."""

    batch = 4

    def __init__(self, export: Export, precision: str, threads: int) -> None:
        self.spread, self._side = threads, export.side
        core = openvino.Core()
        self.precision = choose_precision(core, precision)
        model = core.read_model(export.onnx)
        self._idle: dict[int, SimpleQueue[openvino.InferRequest]] = {}
        for size in (1, self.batch):
            model.reshape([size, export.side, export.side, 3])
            compiled = core.compile_model(model, "CPU", options(self.precision, threads))
            self._idle[size] = SimpleQueue()
            for _ in range(threads):
                self._idle[size].put(compiled.create_infer_request())

    def decode(self, files: Sequence[Content]) -> list[Pixels | InvalidError]:
        return decode_all(files, self._side)

    def __call__(self, frames: Sequence[Pixels]) -> NDArray[np.float32]:
        if len(frames) not in self._idle:
            return np.concatenate([self([frame]) for frame in frames])
        idle, pixels = self._idle[len(frames)], np.stack(frames)
        request = idle.get()
        try:
            vectors: NDArray[np.float32] = request.infer(pixels, share_inputs=True)[0]
        finally:
            idle.put(request)
        return vectors
