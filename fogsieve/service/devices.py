"""Which device `--device` means on this machine."""

import ctypes
import logging
import sys
from importlib.util import find_spec

from fogsieve.errors import InvalidError

log = logging.getLogger(__name__)


def choose(device: str) -> str:
    """The name of a torch device that works. `auto` is the GPU if it works, and else the CPU."""
    if device == "cpu" or (device == "auto" and not _has_nvidia_driver()):
        return "cpu"
    wanted = "cuda" if device == "auto" else device
    fault = _fault(wanted)
    if fault is None:
        return wanted
    if device != "auto":
        raise InvalidError(f"cannot compute on --device {device} ({fault}); use --device cpu")
    log.warning("the GPU cannot be used (%s), so the CPU is", fault)
    return "cpu"


def _has_nvidia_driver() -> bool:
    """Asking this first spares a machine without one the import of torch."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _fault(device: str) -> str | None:
    """torch counts cards that its build or the driver is too old for, so only running tells."""
    if not find_spec("torch"):
        return "torch is not installed"
    import torch

    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        (torch.conv2d(ones, ones) + ones @ ones).sum().item()  # cuDNN, cuBLAS and torch's own
    except Exception as error:  # torch has a type for each way to fail
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None
