"""No frame that damage has reached is looked at, in a stream or in a file."""

import functools
import io
import random
from itertools import islice

import av
import numpy as np
import pytest

from fog_service.cameras.sources.held_packets import HeldPackets, Packet
from fogsieve.imaging import video_files
from fogsieve.imaging.video_damage import Codec
from tests.cameras import FPS, clip, scene

FRAMES = [scene("shut", seed=number % 3) for number in range(12 * FPS)]
KEY_SECONDS = 4


@functools.cache
def sound_clip(codec):
    return clip(FRAMES, codec, KEY_SECONDS, "matroska")


def damaged_clips(codec, is_key):
    """The second key frame, or the largest frame after it, has noise in it.

    They are the first three in which FFmpeg can tell, as with H.265 it often cannot.
    """
    data, generator = sound_clip(codec), random.Random(0)
    with av.open(io.BytesIO(data)) as container:
        key, *others = list(container.demux())[KEY_SECONDS * FPS : 2 * KEY_SECONDS * FPS - FPS]
    packet = key if is_key else max(others, key=lambda each: each.size)
    start, length = data.index(bytes(packet), packet.pos), packet.size // 4

    def damaged():
        place = start + generator.randrange(length, 2 * length)
        return data[:place] + generator.randbytes(length) + data[place + length :]

    clips = list(islice(filter(is_noticed, (damaged() for _ in range(200))), 3))
    assert len(clips) == 3
    return clips


def is_noticed(data):
    with av.open(io.BytesIO(data)) as container:
        context = container.streams.video[0].codec_context
        context.thread_count, context.options = 1, {"err_detect": "explode"}
        try:
            return any(frame.is_corrupt for frame in container.decode())
        except av.InvalidDataError:
            return True


def streamed(data, every_frame, change=lambda packet: packet):
    """{frame's number: pixels}"""
    seen = {}
    with av.open(io.BytesIO(data)) as container:
        held = HeldPackets(Codec(container.streams.video[0].codec_context).new_decoder)
        for packet in container.demux():
            if packet.size:  # Matroska's timestamps are milliseconds
                held.add(Packet(change(packet), packet.pts / 1000, packet.is_keyframe))
            while held.is_due(every_frame):
                if frame := held.take(every_frame):
                    seen[round(frame.time * FPS)] = frame.pixels()
    return seen


@functools.cache
def right_frames(codec):
    with av.open(io.BytesIO(sound_clip(codec))) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode()]


def check(seen, codec):
    """All are as the sound clip has them, but for any that a decoder gives before the damage."""
    right = right_frames(codec)
    wrong = [number for number, pixels in seen.items() if not np.array_equal(pixels, right[number])]
    assert len(wrong) <= 2 * ("B-frames" in codec)
    assert min(seen) == 0 and max(seen) >= 2 * KEY_SECONDS * FPS


@pytest.mark.parametrize("is_key", [True, False])
@pytest.mark.parametrize("codec", ["h264", "h264 with B-frames", "h265"])
def test_the_frames_that_depend_on_a_damaged_one_are_passed_over(tmp_path, codec, is_key):
    for data in damaged_clips(codec, is_key):
        check(streamed(data, every_frame=False), codec)
        check(streamed(data, every_frame=True), codec)
        (path := tmp_path / "clip.mkv").write_bytes(data)
        shown = video_files.frames(str(path))
        check({round(t * FPS): frame.to_ndarray(format="rgb24") for frame, t, _ in shown}, codec)


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_flaw_that_a_camera_always_has_is_no_damage(codec):
    def with_broken_note(packet):
        note = {"h264": b"\x06", "h265": b"\x4e\x01"}[codec] + b"\x05\xf0" + noise
        flawed = av.Packet(len(note).to_bytes(4) + note + bytes(packet))
        flawed.pts, flawed.is_keyframe = packet.pts, packet.is_keyframe
        return flawed

    noise = random.Random(0).randbytes(20)
    seen = streamed(sound_clip(codec), True, with_broken_note)
    check(seen, codec)
    assert len(seen) == len(FRAMES)
