"""The server and its clients share one event loop, so a loaded machine slows both alike."""

import asyncio
from contextlib import suppress

import pytest
import uvicorn
from fastapi import FastAPI, Request

from fogsieve.service import rest, silence
from fogsieve.service.settings import ServiceSettings

POST = b"POST /%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n"
CLOSE = b"Connection: close\r\n"


async def ticks(count):
    for _ in range(count):
        await asyncio.sleep(silence.TICK_SECONDS)


app = FastAPI()


@app.post("/{pause}")
async def measure(pause: str, request: Request):
    await ticks(2 * silence.SILENT_TICKS * (pause == "before"))
    size = 0
    with suppress(rest.ClientDisconnect):
        size = len(await request.body())
    await ticks(2 * silence.SILENT_TICKS * (pause == "after"))
    return size


@pytest.fixture
def exchange(monkeypatch):
    """Sends bytes, and waits where a step is a number of ticks. Returns all that came back."""
    monkeypatch.setattr(silence, "TICK_SECONDS", 0.005)

    async def run(steps):
        server = uvicorn.Server(rest.configure(app, ServiceSettings()))
        listener = rest.listen("127.0.0.1", 0, "")
        serving = asyncio.create_task(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        try:
            for step in steps:
                await ticks(step) if isinstance(step, int) else writer.write(step)
            return await asyncio.wait_for(reader.read(), 30)
        finally:
            writer.close()
            server.should_exit = True
            await serving

    return lambda *steps: asyncio.run(run(steps))


@pytest.mark.parametrize("sent", [b"", b"POST /now HTTP/1.1\r\nHo", POST % (b"now", 9, b"") + b"x"])
def test_a_silent_request_is_dropped(exchange, sent):
    assert exchange(sent) == b""


@pytest.mark.parametrize("more", [b"\r\n", b"POST /no", POST % (b"no/route", 9, b"")])
def test_silence_on_a_used_connection_is_dropped_too(exchange, more):
    assert exchange(POST % (b"now", 0, b""), 20, more).startswith(b"HTTP/1.1 200")


def test_a_slow_and_steady_request_is_answered(exchange):
    request = POST % (b"now", 40, CLOSE) + bytes(40)
    steps = [step for at in range(0, len(request), 10) for step in (request[at : at + 10], 10)]
    assert exchange(*steps).endswith(b"\r\n40")


def test_a_client_may_wait_for_a_long_reply(exchange):
    assert exchange(POST % (b"after", 1, CLOSE) + b"x").endswith(b"\r\n1")


def test_a_connection_may_rest_between_requests(exchange):
    reply = exchange(POST % (b"now", 0, b""), 2 * silence.SILENT_TICKS, POST % (b"now", 0, CLOSE))
    assert reply.count(b"200 OK") == 2


def test_a_client_that_we_hold_back_is_not_silent(exchange):
    assert exchange(POST % (b"before", 10**6, CLOSE) + bytes(10**6)).endswith(b"\r\n1000000")
    asking = POST % (b"before", 1, CLOSE + b"Expect: 100-continue\r\n")
    assert exchange(asking, 2 * silence.SILENT_TICKS, b"x").endswith(b"\r\n1")
