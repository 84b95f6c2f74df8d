"""When a camera that refuses the login is tried again."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from fog_service.cameras import watching
from fog_service.cameras.sources import hosts
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.turns import Turns
from fogsieve import Client
from tests.cameras import LEFT, ScriptedCamera, has_digest, jpeg, lessons, scene
from tests.fleet import eventually

PICTURE = jpeg(scene("open"))
QUICK_TRIES = """
from fog_service.cameras.sources import hosts
hosts.DOUBTED_PAUSE_SECONDS = (0.1, 0.2)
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


class Recorder(ScriptedCamera):
    """Its channels share one password, and those called `forbidden` refuse even that."""

    def __init__(self, password):
        self.password, self.wrong = password, []
        super().__init__(self._answer)

    def _answer(self, request):
        in_query = request.path.partition("&password=")[2]
        is_right = in_query == self.password or has_digest(request, self.password)
        if is_right and "forbidden" not in request.path:
            request.reply(200, PICTURE)
            return
        if in_query or "Authorization" in request.headers:
            self.wrong.append(hosts.time.monotonic())
        request.reply(401, WWW_Authenticate='Digest realm="camera", nonce="n", qop="auth"')


class Channel:
    def __init__(self, name, source, **options):
        self.name, self.frames, self.error = name, 0, None
        viewer = Viewer(Turns(), bool, lambda _: None)
        self.watch = watching.Watch(Source(source), viewer, self, **options)

    async def start_afresh(self):
        pass

    async def look(self, _frame):
        self.frames, self.error = self.frames + 1, None

    async def go_offline(self, reason):
        self.error = reason


async def until(condition):
    await asyncio.to_thread(eventually, condition)


@pytest.mark.parametrize("has_worked", [False, True])
@pytest.mark.parametrize(
    "source",
    ["admin:old@{}/{}", "admin:%41@{}/{}", "{}/snap?channel={}&password=old"],
)
def test_a_recorders_channels_share_its_wrong_logins(monkeypatch, source, has_worked):
    """The clock leaps whenever no channel is connecting."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    sleepers = {}

    async def sleep(seconds):
        sleepers[asyncio.current_task()] = until = clock.now + max(seconds, 5)
        while clock.now < until:
            await asyncio.sleep(0)

    async def watch(address):
        sources = [f"http://{source.format(address, n)}" for n in range(8)]
        channels = [Channel(each, each, has_worked=has_worked) for each in sources]
        while clock.now < 3 * 1800:
            await asyncio.sleep(0)
            waking = min(sleepers.get(each.watch._watching, 0) for each in channels)
            clock.now = max(clock.now, waking)
        return [each.error for each in channels]

    for module in (hosts, watching):
        monkeypatch.setattr(module, "time", clock)
    tasks = SimpleNamespace(sleep=sleep, create_task=asyncio.create_task)
    monkeypatch.setattr(watching, "asyncio", tasks)
    with Recorder("new") as recorder:
        errors = asyncio.run(watch(recorder.address))
    wrong = recorder.wrong
    assert max(sum(start <= each < start + 1800 for each in wrong) for start in wrong) < 5
    assert wrong[-1] > 3600
    assert all("refused the user name or password" in error for error in errors)


def test_a_changed_password_stops_all_snapshots_and_a_source_given_again_starts_them():
    async def watch(recorder):
        sources = [f"http://admin:old@{recorder.address}/{n}" for n in range(8)]
        channels = [Channel(each, each) for each in sources]
        await until(lambda: all(each.frames for each in channels))
        recorder.password = "new"
        await until(lambda: all(each.watch._giving_up for each in channels))
        assert len(recorder.wrong) < 5

        recorder.password, before = "old", [each.frames for each in channels]
        channels[0].watch.stop()
        again = Channel(sources[0], sources[0], at_once=True)
        await until(lambda: again.frames)
        await until(lambda: any(a.frames > b for a, b in zip(channels, before, strict=True)))

    with Recorder("old") as recorder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(hosts, "DOUBTED_PAUSE_SECONDS", (300, 300))
        asyncio.run(watch(recorder))


def test_forbidden_channels_and_other_logins_hold_up_no_channel_that_works():
    async def watch(address):
        paths = [f"right@{address}/forbidden{n}" for n in range(4)]
        paths += [f"wrong@{address}/{n}" for n in range(4)]
        refused = [Channel(path, f"http://admin:{path}") for path in paths]
        await until(lambda: all(each.error for each in refused))
        working = Channel("gate", f"http://admin:right@{address}/gate", has_worked=True)
        await until(lambda: working.frames > 1)
        assert working.error is None

    with Recorder("right") as recorder:
        asyncio.run(watch(recorder.address))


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
