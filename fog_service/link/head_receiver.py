"""Head updates: put together as they arrive, and installed beside the link, never in its way."""

import asyncio
from contextlib import suppress

from fog_service.node import Node
from fogsieve.coding import head_updates
from fogsieve.errors import InvalidError
from fogsieve.link.chunks import Assembler
from fogsieve.v1 import link_pb2 as pb


class HeadReceiver:
    """It outlives streams, so a broken download resumes, and a slow install is never repeated."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._arriving = Assembler()
        self._updates = asyncio.Queue[tuple[bytes, bool, asyncio.Future[None]]]()
        # The head that the next update must build on: none, if the last one did not fit.
        self.digest = node.head.digest

    @property
    def busy(self) -> bool:
        """An update is on its way."""
        return bool(self._arriving.data)

    @property
    def partial(self) -> pb.Partial:
        return self._arriving.partial

    def add(self, chunk: pb.Chunk) -> asyncio.Future[None] | None:
        """Once an update is whole: a future that ends when it is installed, or with why not."""
        try:
            update = self._arriving.add(chunk)
        except InvalidError:
            self._arriving = Assembler()
            raise
        if update is None:
            return None
        installed = asyncio.get_running_loop().create_future()
        self._updates.put_nowait((update, bool(self.digest), installed))
        self.digest = self._arriving.head
        return installed

    async def run(self) -> None:
        node = self._node
        while True:
            update, on_base, installed = await self._updates.get()
            old = node.head.classifier
            try:
                base = old.head if old and on_base else None
                head = await asyncio.to_thread(head_updates.patch, base, update) if update else None
                await node.head.install(head)
            except Exception as error:
                self._arriving = Assembler()
                self.digest = b"" if isinstance(error, InvalidError) else node.head.digest
                with suppress(asyncio.InvalidStateError):  # its stream has ended
                    installed.set_exception(error)
                continue
            with suppress(asyncio.InvalidStateError):
                installed.set_result(None)
            await node.head.assess(old)
