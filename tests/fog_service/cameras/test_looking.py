"""What makes a change of state, and what it costs, in a stream's own time and not the clock's."""

import asyncio
import io
import random
from collections import Counter
from types import SimpleNamespace

import av
import numpy as np
import pytest

from fog_service.cameras.looking import Looker
from fog_service.cameras.region import Region
from fog_service.cameras.sources.held_packets import HeldPackets, Packet
from fog_service.cameras.turns import Turns
from fog_service.cameras.view import View
from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fog_service.pictures import Box, Origin
from fogsieve.head import Head
from fogsieve.imaging.video_damage import Codec
from tests.cameras import ENCODERS, FPS, LEFT, RIGHT, clip, lessons, scene

FRAMES = {
    kind: [scene(kind, seed=seed) for seed in range(3)] for kind in ("open", "shut", "odd", None)
}


@pytest.fixture(scope="module")
def parts(running_fleet):
    running_fleet.clear()
    version = running_fleet.node.teach(lessons("open", "shut", "wall"))["head"]
    head = Head.from_bytes(
        running_fleet.server.http.get(f"/v1/heads/{version}/safetensors").content
    )
    extractor = Extractor("default", cache=default_cache(), device="cpu")

    async def judge():
        return Judge(Classifier(head), head.space.fingerprint)

    yield {
        "backbone": SimpleNamespace(extractor=extractor, space=extractor.space),
        "judge": SimpleNamespace(get=judge),
    }
    extractor.close()


def film(*shots):
    """Frames, from pairs of a kind and its seconds."""
    kinds = [kind for kind, seconds in shots for _ in range(round(seconds * FPS))]
    return [FRAMES[kind][number % 3] for number, kind in enumerate(kinds)]


def watch(parts, frames, *encoding, damaged=(), turn_every=1, hold=None):
    """The gate's states as (time, label), and counts of the work done."""
    counts, states = Counter(), []
    node = SimpleNamespace(**parts, totals=SimpleNamespace(add=counts.update))
    looker = Looker(node, SimpleNamespace(notice=len))
    gate, yard = Region(Origin("", ""), Box(*LEFT), hold), Region(Origin("", ""), Box(*RIGHT))
    view = View()

    def wants_every_frame():
        return gate.wants_every_frame or yard.wants_every_frame

    async def play(container):
        stream = container.streams.video[0]
        new_decoder = Codec(stream.codec_context).new_decoder

        def counting_decoder():
            decoder = new_decoder()

            def decode(packet):
                counts["decoded"] += packet is not None
                return decoder.decode(packet)

            return SimpleNamespace(decode=decode)

        held, state = HeldPackets(counting_decoder), None
        for number, packet in zip(range(len(frames)), container.demux(stream), strict=False):
            time, key = float(packet.pts * stream.time_base), packet.is_keyframe
            if number in damaged:
                packet.update(bytes(packet)[:8].ljust(packet.size, b"\xff"))
            packet.pts, packet.dts = round(1000 * time), None
            held.add(Packet(packet, time, key))
            while number % turn_every == 0 and held.is_due(wants_every_frame()):
                if frame := held.take(wants_every_frame()):
                    await looker.look(frame, view, [gate, yard])
                    counts["most behind"] = max(counts["most behind"], number / FPS - frame.time)
                if gate.since != state:
                    state = gate.since
                    states.append((number / FPS, gate.state.label))

    with av.open(io.BytesIO(clip(frames, *encoding))) as container:
        asyncio.run(play(container))
    return states, counts


@pytest.mark.parametrize(
    "encoding",
    [*((codec, 2) for codec in ENCODERS), ("h264", 1), ("h264", 5), ("h264", 30)],
    ids=str,
)
def test_three_seconds_make_one_event_within_three_and_flicker_makes_none(parts, encoding):
    generator = random.Random(str(encoding))
    shots, expected, state, other = [("open", 4.1)], [], "open", "shut"
    for _ in range(5):
        # A glimpse of another class, of something strange, or of darkness; then a true change.
        glimpse = generator.choice([other, other, "odd", None]), generator.randint(1, 6) / FPS
        shots += [glimpse, (state, generator.randint(3, 22) / FPS)]
        state, other = other, state
        expected.append((sum(seconds for _, seconds in shots), state))
        shots.append((state, generator.choice([3, 3.7])))
    (first, *changes), _ = watch(parts, film(*shots, (state, 1)), *encoding)
    assert first[1] == "open"
    assert [label for _, label in changes] == [label for _, label in expected]
    # A stream with B-frames reaches any decoder a few frames late.
    allowed = 3 + 0.3 * ("B-frames" in encoding[0])
    delays = [seen - began for (seen, _), (began, _) in zip(changes, expected, strict=True)]
    assert max(delays) <= allowed + 1e-6


@pytest.mark.parametrize("period", [2, 4, 8])
def test_blinking_in_step_with_the_key_frames_makes_no_event(parts, period):
    blinks = [("shut", period / 2 / FPS), ("open", period / 2 / FPS)] * (80 // period)
    states, _ = watch(parts, film(("open", 4), *blinks))
    assert [label for _, label in states] == ["open"]


@pytest.mark.parametrize("hold", [0, 0.5, 1.5, 5])
def test_a_change_counts_once_it_has_lasted_its_regions_hold(parts, hold):
    generator, shots, expected = random.Random(hold), [("open", 7.3)], ["open"]
    late = 0 if hold < 3 else 2  # a long hold begins at a key frame
    for _ in range(3):
        if hold:
            shots += [("shut", hold - 0.2), ("open", hold + generator.randint(25, 45) / FPS)]
        shots += [("shut", hold + late + 0.1), ("open", hold + generator.randint(25, 45) / FPS)]
        expected += ["shut", "open"]
    states, _ = watch(parts, film(*shots), hold=hold)
    assert [label for _, label in states] == expected


def test_a_state_ends_although_no_other_answer_holds(parts):
    states, _ = watch(parts, film(("open", 4), *[("shut", 0.6), (None, 0.3)] * 12))
    assert [label for _, label in states] == ["open", "shut"]


def test_a_still_scene_costs_its_key_frames_and_hardly_any_cnn(parts):
    _, counts = watch(parts, film(("open", 24)))
    assert counts["decoded"] <= 12 + 1.6 * FPS  # and the frames that confirm the first state
    assert counts["cameras.answers"] <= 4


def test_drift_too_slow_to_see_between_frames_is_noticed(parts):
    start, end = FRAMES["open"][0], FRAMES["shut"][0]
    fade = [np.uint8(start * (1 - share) + end * share) for share in np.linspace(0, 1, 40 * FPS)]
    states, _ = watch(parts, fade + film(("shut", 4)))
    assert [label for _, label in states] in (["open", "shut"], ["open", None, "shut"])


def test_a_covered_lens_is_unknown_and_damaged_packets_are_nothing(parts):
    frames = film(("open", 9), (None, 4), ("open", 4))
    states, _ = watch(parts, frames, damaged={40, 43, 60, 61})
    assert [label for _, label in states] == ["open", None, "open"]


def test_a_camera_that_seldom_gets_a_turn_looks_at_the_present(parts):
    states, counts = watch(parts, film(("open", 20), ("shut", 20)), turn_every=7 * FPS)
    assert [label for _, label in states] == ["open", "shut"]
    assert counts["most behind"] <= 4.2 and counts["decoded"] < 120


def test_a_late_turn_is_reported_as_overload(monkeypatch, caplog):
    async def turn():
        async with turns.take():
            await asyncio.sleep(0.01)

    turns = Turns()
    monkeypatch.setattr("fog_service.cameras.turns.LATE_SECONDS", 600)
    asyncio.run(turn())
    assert not turns.overloaded
    monkeypatch.setattr("fog_service.cameras.turns.LATE_SECONDS", 0.005)
    asyncio.run(turn())
    assert turns.overloaded and "overloaded" in caplog.text
