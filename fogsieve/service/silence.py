"""Dropping a request whose sender has gone silent, as a camera does when it loses power."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than TCP needs to get over several lost packets in a row, and within the promised 30 s.
SILENT_TICKS = 25
TICK_SECONDS = 1.0


class DropSilentRequests(HttpToolsProtocol):
    """uvicorn's HTTP connection, closed once the client has owed us bytes for too long.

    Silence is counted in ticks, so that time in which this process was stuck is not held against
    the client. A request may take any time in all, and so may its reply.
    """

    _mid_request = False
    _silent_ticks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(TICK_SECONDS, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._mid_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._mid_request = False
        super().on_message_complete()

    def _is_clients_turn(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            # Between requests uvicorn has a timer of its own, which any stray byte cancels.
            return self._mid_request or self.timeout_keep_alive_task is None
        held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue
        return self._mid_request and not held_back

    def _tick(self) -> None:
        self._silent_ticks = self._silent_ticks + 1 if self._is_clients_turn() else 0
        if self._silent_ticks < SILENT_TICKS:
            self._timer = self.loop.call_later(TICK_SECONDS, self._tick)
        else:
            self.transport.abort()
