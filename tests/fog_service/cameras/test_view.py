"""Knocks, dark lenses and frozen snapshots, on drawn scenery."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fog_service.cameras import view as views
from fog_service.cameras.frames import Still
from fog_service.cameras.region import Region
from fog_service.cameras.view import View
from fog_service.features.likeness import is_blank
from fog_service.pictures import Box, Origin
from tests.scenery import HEIGHT, WIDTH, dusk, framed, snow

BOX = Box(0.4, 0.4, 0.6, 0.6)
GATE = Region(Origin("door", "gate"), BOX)


def after(*frames):
    view = View()
    for frame in frames:
        asyncio.run(view.inspect(frame, follow=True))
    return view


@settings(max_examples=25)
@given(st.integers(0, 99), st.floats(-0.1, 0.1), st.floats(-0.1, 0.1))
def test_a_region_follows_a_shift_of_up_to_a_tenth_whatever_the_light(seed, right, down):
    view = after(framed(seed), dusk(framed(seed, right, down)))
    assert not GATE.has_moved(view.shift)
    assert GATE.place(view.shift) == pytest.approx(np.add(BOX, 2 * [right, down]), abs=0.018)


@pytest.mark.parametrize("shift", [(0.13, 0), (0, -0.2), (-0.25, 0.15)])
def test_a_larger_shift_is_a_move_until_the_camera_is_put_back(shift):
    frames = framed(1), framed(1, *shift), framed(2)
    assert GATE.has_moved(moved := after(*frames).shift) and GATE.place(moved) == BOX
    assert not GATE.has_moved(after(*frames, framed(1)).shift)


@settings(max_examples=15)
@given(st.integers(0, 99))
def test_dusk_snow_a_sliding_door_and_other_pictures_move_nothing(seed):
    def door(slid):
        frame, inner = framed(seed).copy(), np.s_[25:-25, 45:-45]
        frame[inner] = framed(seed + 1, slid)[inner]
        return frame

    for later in (dusk(framed(seed)), snow(framed(seed)), framed(seed + 1), framed(seed) * 0):
        assert after(framed(seed), later).shift == (0, 0)
    assert after(door(0), door(0.07)).shift == after(door(0), door(0.2)).shift == (0, 0)


def test_a_stream_follows_a_small_shift_that_stays_and_none_that_sways():
    view, shifts = View(), []
    for right in (0, 0.014, 0, 0.014, 0, 0.014, 0.014, 0.08):
        asyncio.run(view.inspect(framed(1, right), follow=True, in_stream=True))
        shifts.append(GATE.followed(view.shift)[0])
    assert shifts == pytest.approx([0] * 6 + [0.014, 0.08], abs=0.004)


def test_a_region_that_is_pushed_mostly_out_of_the_frame_is_not_shown():
    view = after(framed(1), framed(1, down=-0.09))
    tops = (0.0, 0.02, 0.06, 0.5)
    assert [
        Region(GATE.origin, Box(0.4, top, 0.6, top + 0.08)).is_in_view(view.shift) for top in tops
    ] == [
        False,
        False,
        True,
        True,
    ]


def test_a_node_that_stores_no_reference_keeps_its_shift_and_follows_the_next():
    view = View(shift=after(framed(3), framed(3, 0.05)).shift)
    for frame, right in ((framed(3, 0.05), 0.05), (framed(3, -0.04), -0.04)):
        asyncio.run(view.inspect(frame, follow=True))
        assert GATE.followed(view.shift) == pytest.approx([right, 0], abs=0.005)


@pytest.mark.parametrize(
    ("level", "grain", "shading", "blank"),
    [(0, 0, 0, True), (12, 6, 5, True), (128, 0, 0, True), (128, 3, 0, False), (200, 0, 9, False)],
)
def test_a_lens_that_shows_nothing_is_blank_and_a_plain_surface_is_not(
    level, grain, shading, blank
):
    noise = np.random.default_rng(0).normal(0, grain, (HEIGHT, WIDTH, 3))
    frame = np.clip(level + noise + np.linspace(0, shading, WIDTH)[:, None], 0, 255).astype("u1")
    frame[5:15, 5:120:2] = 255  # a time stamp
    assert (is_blank(frame), is_blank(dusk(framed(0)))) == (blank, False)


def test_only_the_very_same_file_for_ten_minutes_is_frozen(monkeypatch):
    view = View()
    for minute, file, frozen in [(0, b"a", 0), (9, b"a", 0), (10, b"a", 1), (11, b"b", 0)]:
        monkeypatch.setattr(views.time, "monotonic", lambda minute=minute: 60 * minute)
        view.note(Still(file, 0))
        assert view.is_frozen == frozen
