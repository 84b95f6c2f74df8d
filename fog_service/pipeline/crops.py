"""Showing the CNN many parts of one frame, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from fog_service.node import Node
from fog_service.pictures import Picture, sort_out
from fogsieve.errors import InvalidError

PIXELS_AT_ONCE = 32_000_000  # since the CNN's threads each copy them


async def see_crops(node: Node, crops: Sequence[Picture], with_copies: bool) -> list[Picture]:
    """Their data are pixels."""
    largest = max((np.asarray(crop.data)[..., 0].size for crop in crops), default=1)
    step, items = max(1, PIXELS_AT_ONCE // largest), []
    for start in range(0, len(crops), step):
        some = crops[start : start + step]
        items += await node.backbone.extractor.see(some, with_copies=with_copies, urgent=True)
    seen, rejections = sort_out(items)
    if rejections:
        raise InvalidError(rejections[0]["reason"])
    return seen
