"""A picture on its way through the node, whatever its source."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # upright RGB, (height, width, 3)
Content = bytes | Pixels  # an image file, or one that is decoded already


@dataclass(eq=False)
class Picture:
    name: str
    data: Content
    label: str | None = None
    hash: bytes | None = None  # of the original, where `data` is only a copy of it

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.nbytes


@dataclass
class Rejected:
    """Stands in a batch for a file that will not be looked at, so that replies keep their order."""

    name: str
    reason: str


Item = Picture | Rejected
