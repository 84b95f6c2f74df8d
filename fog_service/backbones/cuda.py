"""Running a backbone on a GPU, through torch."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray

from fog_service.backbones.cache import Export
from fog_service.backbones.network import Network

_TYPES = {"auto": torch.float16, "float16": torch.float16, "bf16": torch.bfloat16}


class CudaRunner:
    batch = 32

    def __init__(self, export: Export, precision: str, device: str) -> None:
        self.precision = "float16" if precision == "auto" else precision
        self._network = Network(export.space.backbone).to(device)
        self._device, self._type = device, _TYPES.get(precision)
        self._lock = threading.Lock()

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        half = torch.autocast("cuda", self._type, enabled=self._type is not None)
        with self._lock, torch.inference_mode(), half:
            vectors: torch.Tensor = self._network(torch.from_numpy(pixels).to(self._device))
            return vectors.cpu().numpy()
