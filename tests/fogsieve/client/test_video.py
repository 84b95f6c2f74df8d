import io
from fractions import Fraction
from tempfile import NamedTemporaryFile

import av
import numpy as np
import pytest
from PIL import Image

from fogsieve.client.video import changes, samples
from fogsieve.errors import InvalidError
from tests.cameras import FPS, add_stream, scene, video_frame

CONTAINERS = {
    "mp4": {"movflags": "faststart"},
    "mov": {"movflags": "frag_keyframe+empty_moov"},
    **{format: {} for format in ("matroska", "avi", "flv", "asf", "mpegts", "h264")},
}
DOOR = [(0, "shut"), (10, "open"), (20, "shut")]


def film(format, times=None, rate=5, restamp=lambda number, stamp: stamp, door=DOOR):
    """The door, with B-frames, in frames at these times. It is bright while open."""
    file, noise = NamedTemporaryFile(), np.random.default_rng(0)  # noqa: SIM115
    with av.open(file.name, "w", format, container_options=CONTAINERS[format]) as container:
        stream = add_stream(container, (32, 32), "h264 with B-frames")
        stream.codec_context.framerate = rate
        stream.codec_context.time_base = stream.time_base = tick = Fraction(1, 5)
        packets = []
        for time in np.arange(0, 30, float(1 / rate)) if times is None else times:
            state = [state for start, state in door if start <= time + 1e-6][-1]
            pixels = noise.integers(0, 60, (32, 32, 3), np.uint8) + np.uint8(
                180 * (state == "open")
            )
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = round(time / tick), tick
            packets += stream.encode(frame)
        for number, packet in enumerate(packets + stream.encode()):
            packet.pts, packet.dts = (restamp(number, each) for each in (packet.pts, packet.dts))
            container.mux(packet)
    with file:
        return file.read()


@pytest.fixture
def read(tmp_path):
    """The changes in a file's bytes, as (time, label)."""

    def predict(pictures):
        levels = [np.mean(Image.open(io.BytesIO(picture))) for picture in pictures]
        return [{"label": "open" if level > 128 else "shut", "unknown": False} for level in levels]

    def read(data):
        (tmp_path / "clip").write_bytes(data)
        return ((each["time"], each["label"]) for each in changes(str(tmp_path / "clip"), predict))

    return read


def about(expected):
    return [(pytest.approx(time, abs=0.45), label) for time, label in expected]


@pytest.mark.parametrize("format", CONTAINERS)
def test_changes_have_their_times_in_any_container(read, format):
    assert list(read(film(format))) == about(DOOR)


def test_a_copy_of_an_avi_file_has_its_times_too(read):
    file = io.BytesIO()
    with av.open(io.BytesIO(film("avi"))) as source, av.open(file, "w", "matroska") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream, packet.pts = stream, packet.dts
                copy.mux(packet)
    assert list(read(file.getvalue())) == about(DOOR)


@pytest.mark.parametrize("format", ["mp4", "matroska", "avi", "mpegts"])
@pytest.mark.parametrize("seconds", [2, 10])
def test_a_frame_holds_until_the_next(read, format, seconds):
    assert list(read(film(format, rate=Fraction(1, seconds)))) == about(DOOR)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_frames_may_come_only_while_something_moves(read, format):
    times = [0, 5, 5.2, 5.4, 10, 10.2, 19.8, 20, 300, 300.2]
    glimpse = [(5.2, "open"), (5.4, "shut")]
    assert list(read(film(format, times, door=sorted(DOOR + glimpse)))) == about(DOOR)


def test_joined_recordings_follow_each_other(read):
    first, later = film("mpegts"), film("mpegts", restamp=lambda _, stamp: stamp + 50_000)
    expected = [DOOR[0], *((start + time, s) for start in (0, 30, 60) for time, s in DOOR[1:])]
    assert list(read(first + later + first)) == about(expected)


def test_one_wild_timestamp_moves_no_other(read):
    data, packets = bytearray(film("flv")), av.open(io.BytesIO(film("flv"))).demux()
    data[list(packets)[20].pos + 4] = 0x40  # the high byte of a tag's time
    assert list(read(data)) == about(DOOR)


@pytest.mark.parametrize("format", sorted(set(CONTAINERS) - {"h264"}))
@pytest.mark.parametrize("share", [0.53, 0.61, 0.97])
def test_a_half_copied_file_gives_what_it_has_and_then_says_so(read, format, share):
    data, found = film(format), []
    with pytest.raises(InvalidError, match="cut short"):
        found.extend(read(data[: int(len(data) * share) | 1]))
    assert found[:2] == about(DOOR[:2])


@pytest.mark.parametrize("format", ["mp4", "matroska", "avi"])
def test_a_copy_that_is_yet_to_be_filled_in_is_cut_short(read, format):
    data = film(format)
    with pytest.raises(InvalidError, match="cut short"):
        list(read(data[: len(data) // 2].ljust(len(data), b"\0")))


@pytest.mark.parametrize("format", ["mp4", "matroska", "avi"])
@pytest.mark.parametrize("ending", [bytes(9999), b"a recorder's notes" * 9], ids=len)
def test_a_whole_file_may_have_more_at_its_end(read, format, ending):
    assert list(read(film(format) + ending)) == about(DOOR)


def test_a_title_that_is_not_utf_8_does_not_stop_a_video(tmp_path):
    file, frame = io.BytesIO(), scene("open")
    with av.open(file, "w", "matroska") as container:
        container.metadata["title"] = "TITLE!"
        stream = add_stream(container, frame.shape[:2])
        for number in range(FPS):
            container.mux(stream.encode(video_frame(frame, number)))
        container.mux(stream.encode())
    assert b"TITLE!" in file.getvalue()
    path = tmp_path / "clip.mkv"
    path.write_bytes(file.getvalue().replace(b"TITLE!", "摄像头".encode("gbk")))
    assert [round(sample.time, 1) for sample in samples(str(path), every=0.45)] == [0, 0.5, 0.9]
