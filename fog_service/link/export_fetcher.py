"""Fetching a backbone that the node lacks from its server, in the link's spare time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from fog_service.link.byte_meter import ByteMeter
from fog_service.link.head_receiver import HeadReceiver
from fog_service.node import Node
from fogsieve.errors import FogsieveError
from fogsieve.feature_space import FeatureSpace
from fogsieve.v1 import link_pb2 as pb

log = logging.getLogger(__name__)

# A piece is sized to take about this long, which is the most that a parcel or a head waits for it.
PIECE_SECONDS = 2
SMALLEST_PIECE, LARGEST_PIECE = 2 * 1024, 1024 * 1024
BUDGET_SHARE = 0.8  # of a day's; the rest is left to lessons
EXPORTING_SECONDS, FAILED_SECONDS = 2, 30  # between questions to a server that has no export yet


class ExportFetcher:
    def __init__(
        self,
        node: Node,
        meter: ByteMeter,
        heads: HeadReceiver,
        ask: Callable[[pb.Want], Awaitable[pb.Piece]],
    ) -> None:
        self._node, self._meter, self._heads, self._ask = node, meter, heads, ask
        self._length = SMALLEST_PIECE
        self._percent = 0

    @property
    def state(self) -> pb.Fetching:
        """In steps of 5%, since each change costs a report."""
        if (backbone := self._node.backbone).lacking is None:
            return pb.Fetching()
        return pb.Fetching(lacks=True, percent=self._percent // 5 * 5, error=backbone.error or "")

    async def run(self) -> None:
        backbone, bell = self._node.backbone, self._node.bell
        while True:
            await bell.until(lambda: backbone.lacking)
            space, self._percent = backbone.lacking, 0
            assert space
            pause = await self._fetch(space)
            await bell.until_changed(lambda: backbone.lacking, space, pause)

    async def _fetch(self, space: FeatureSpace) -> float:
        """Returns how long to wait before looking again."""
        backbone = self._node.backbone
        if await self._is_here(space):
            return EXPORTING_SECONDS
        header = await self._ask(pb.Want(backbone=space.backbone))
        if header.error:
            backbone.could_not_fetch(space, header.error)
            return FAILED_SECONDS
        if not header.size or await self._is_here(space):  # the two may share a cache
            return EXPORTING_SECONDS
        offset = backbone.received.arrived(header)
        log.info(
            "fetching %s from the server: %.1f MB to go",
            space.backbone,
            (header.size - offset) / 1e6,
        )
        while backbone.lacking == space:
            if not self._may_go_on():
                await self._node.bell.until(self._may_go_on, 1)
                continue
            piece = await self._piece(space, offset)
            if piece.digest != header.digest:
                break
            try:
                await asyncio.to_thread(backbone.received.add, piece)
            except FogsieveError as error:
                backbone.could_not_fetch(space, str(error))
                return FAILED_SECONDS
            offset += len(piece.data)
            self._percent = 100 * offset // header.size
            self._node.bell.ring()
            if offset >= header.size:
                break
        return EXPORTING_SECONDS

    async def _is_here(self, space: FeatureSpace) -> bool:
        return await asyncio.to_thread(self._node.backbone.find, space) is not None

    def _may_go_on(self) -> bool:
        idle = not (self._node.outbox.has_parcels or self._heads.busy)
        return idle and self._meter.left_of(BUDGET_SHARE) >= SMALLEST_PIECE

    async def _piece(self, space: FeatureSpace, offset: int) -> pb.Piece:
        length = int(min(self._length, self._meter.left_of(BUDGET_SHARE)))
        began = time.monotonic()
        with self._meter.carrying_backbone(length):
            piece = await self._ask(pb.Want(backbone=space.backbone, offset=offset, length=length))
        fitting = length * PIECE_SECONDS / (time.monotonic() - began)
        self._length = int(max(SMALLEST_PIECE, min(fitting, 4 * length, LARGEST_PIECE)))
        return piece
