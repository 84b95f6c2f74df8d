"""A TCP relay on loopback that counts the link's bytes and breaks it on request."""

import asyncio
import contextlib
import socket
import threading
import time

from fogsieve.service.rest import listen


class Relay:
    """Nodes dial `address`. `mode` may be changed at any time:

    pass: carry everything            cut: reset connections, old and new
    stall: hold bytes until later     blackhole: swallow a connection's bytes, for good
    deaf: swallow only what the server says, acknowledgements included
    """

    def __init__(self, port, rate=None, delay=0.0):
        self.port, self.rate, self.delay = port, rate, delay  # rate: bytes a second, each way
        self.up = self.down = self.connections = 0
        self._mode = "pass"
        self._writers = set()
        self._listener = listen("127.0.0.1", 0, "")
        if rate:  # a real thin link has no megabytes of buffer
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def mode(self):
        return self._mode

    @mode.setter
    def mode(self, mode):
        self._mode = mode
        if mode == "cut":
            self.reset()

    def reset(self):
        """Break the connections that are open now."""

        async def abort():
            for writer in list(self._writers):
                writer.transport.abort()

        asyncio.run_coroutine_threadsafe(abort(), self._loop).result()

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self):
        async def serve():
            server = await asyncio.start_server(
                self._carry, sock=self._listener, limit=4096 if self.rate else 2**18
            )
            await self._stop.wait()
            server.close()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(serve())

    async def _carry(self, near_reader, near_writer):
        self.connections += 1
        ends, lost = [near_writer], set()
        with contextlib.suppress(OSError, asyncio.CancelledError):
            if self._mode != "cut":
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
                ends.append(far_writer)
                self._writers.update(ends)
                await asyncio.gather(
                    self._pump(near_reader, far_writer, "up", lost),
                    self._pump(far_reader, near_writer, "down", lost),
                )
        for writer in ends:
            self._writers.discard(writer)
            writer.transport.abort()

    async def _pump(self, reader, writer, direction, lost):
        flight = asyncio.Queue(256)

        async def land():
            while (item := await flight.get()) is not None:
                await asyncio.sleep(item[0] - time.monotonic())
                if not writer.is_closing():
                    writer.write(item[1])
                    with contextlib.suppress(OSError):
                        await writer.drain()
            if direction not in lost:
                writer.close()

        landing = asyncio.create_task(land())
        try:
            while data := await reader.read(1024 if self.rate else 2**18):
                while self._mode == "stall":
                    await asyncio.sleep(0.05)
                if self._mode == "blackhole" or (self._mode, direction) == ("deaf", "down"):
                    lost.add(direction)
                if self.rate:
                    await asyncio.sleep(len(data) / self.rate)
                if writer.is_closing():
                    break
                setattr(self, direction, getattr(self, direction) + len(data))
                if direction not in lost:
                    await flight.put((time.monotonic() + self.delay, data))
            await flight.put(None)
            await landing
        finally:
            landing.cancel()
