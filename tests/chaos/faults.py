"""What breaks by itself: links and processes."""

import threading
import time
from contextlib import suppress

import httpx

from tests.fleet import eventually

LINK_FAULTS = ["cut", "stall", "blackhole", "deaf"]


def close_round(node):
    with suppress(httpx.TransportError):
        node.http.post("/v1/rounds")


def await_sign(sign, seconds=5):
    """Hold a kill back for a while, so that it lands in the middle of something."""
    with suppress(AssertionError, httpx.TransportError):
        eventually(sign, seconds)


def strike(fleet, links, rng):
    """One fault, by name."""
    name = rng.choice(sorted(links))
    node, link, server = fleet.nodes[name], links[name], fleet.server
    fault = rng.choices(["link", "node", "server"], [6, 3, 1])[0]
    if fault == "link":
        link.mode = mode = rng.choice(LINK_FAULTS)
        close_round(node)
        time.sleep(rng.uniform(0, 1.5))
        link.mode = "pass"
        return mode

    victim = node if fault == "node" else server
    moment = rng.choice(
        ["any time", "mid-stream", "mid-close" if victim is node else "mid-training"]
    )
    delay = rng.uniform(0, 0.02)
    if moment != "any time":
        victim.wait()
        crossed = link.up
        threading.Thread(target=close_round, args=(node,)).start()
    if moment == "mid-stream":
        await_sign(lambda: link.up > crossed + 4096, 2)
    elif moment == "mid-training":
        await_sign(lambda: server.status()["training"]["pending"])
    time.sleep(delay)
    victim.kill()
    victim.start(wait=False)
    return f"{fault} killed {moment}"
