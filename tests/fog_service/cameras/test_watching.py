"""When a camera that refuses the login is tried again."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from fog_service.cameras import watching
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.turns import Turns
from fogsieve import Client
from tests.cameras import LEFT, ScriptedCamera, has_digest, jpeg, lessons, scene
from tests.fleet import eventually

QUICK_TRIES = """
from fog_service.cameras import watching
watching.DOUBTED_PAUSE_SECONDS = (0.1, 0.2)
"""


@pytest.mark.parametrize(
    ("worked_before", "worked_before_restart"), [(False, False), (True, False), (False, True)]
)
def test_no_half_hour_holds_five_wrong_logins(monkeypatch, worked_before, worked_before_restart):
    """The password can be read in two ways, and the watch's pauses pass at once."""
    state = SimpleNamespace(now=0, password="%41" if worked_before else "new")
    wrong, errors = [], []

    def answer(request):
        if has_digest(request, state.password):
            request.reply(200, jpeg(scene("open")))
            return
        if "Authorization" in request.headers:
            wrong.append(state.now)
        request.reply(401, WWW_Authenticate='Digest realm="camera", nonce="n", qop="auth"')

    async def watch(source):
        async def sleep(seconds):
            if asyncio.current_task() is watch._watching:
                state.now += seconds
            if state.now > 2 * 3600:
                raise asyncio.CancelledError

        async def look(_frame):
            if state.password != "new":
                state.password = "new"
                wrong.clear()

        async def nothing():
            pass

        async def go_offline(reason):
            errors.append(reason)

        tasks = SimpleNamespace(sleep=sleep, create_task=asyncio.create_task)
        monkeypatch.setattr(watching, "asyncio", tasks)
        camera = SimpleNamespace(name="", start_afresh=nothing, look=look, go_offline=go_offline)
        viewer = Viewer(Turns(), bool, lambda _: None)
        watch = watching.Watch(source, viewer, camera, worked_before_restart)
        with suppress(asyncio.CancelledError):
            await watch._watching

    with ScriptedCamera(answer) as camera:
        asyncio.run(watch(Source(f"http://admin:%41@{camera.address}/")))
    assert max(sum(start <= each < start + 1800 for each in wrong) for start in wrong) < 5
    assert wrong[-1] > 3600 and (15 in wrong) == worked_before
    assert (300 in wrong) == worked_before_restart
    assert "after 30 minutes, or at once when you change the source" in errors[-1]


def test_after_a_power_cut_a_camera_that_refuses_logins_as_it_starts_is_soon_back(own_fleet):
    own_fleet.start_server()
    node = own_fleet.start_node()
    node.teach(lessons("open", "shut"))
    refusals = []

    def answer(request):
        if request.path == "/typo":
            request.reply(403)
        elif refusals:
            request.reply(refusals.pop())
        else:
            request.reply(200, jpeg(scene("open")))

    with ScriptedCamera(answer) as camera, Client(node.url) as client:
        for name in ("gate", "typo"):
            source = f"http://admin:secret@{camera.address}/{name}"
            client.set_camera(name, source, regions={"gate": {"box": LEFT}})
        eventually(lambda: client.events())
        node.kill()
        refusals += [403, 403]
        node.prelude = QUICK_TRIES
        node.start()
        eventually(lambda: client.cameras()[0]["online"])
        assert not refusals
        assert "after 30 minutes" in eventually(lambda: client.cameras()[1]["error"])
