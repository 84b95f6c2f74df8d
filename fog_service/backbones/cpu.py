"""Running an export on the CPU, through OpenVINO."""

import sys
import threading

import numpy as np
from numpy.typing import NDArray

from fog_service.backbones.cache import Export
from fogsieve.errors import InvalidError

# OpenVINO reports its own import to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


class CpuRunner:
    """One inference stream for each calling thread."""

    batch = 1

    def __init__(self, export: Export, precision: str, threads: int) -> None:
        core = openvino.Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision not in ("auto", "float32") and not (precision == "bf16" and has_bf16):
            raise InvalidError(f"this CPU cannot compute in {precision}; use --precision auto")
        self.precision = "bf16" if has_bf16 and precision != "float32" else "float32"
        model = core.read_model(export.onnx)
        model.reshape([self.batch, export.side, export.side, 3])
        options = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            "ENABLE_CPU_PINNING": False,
        }
        self._model = core.compile_model(model, "CPU", options)
        self._thread = threading.local()

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        vectors: NDArray[np.float32] = self._thread.request.infer(pixels, share_inputs=True)[0]
        return vectors
