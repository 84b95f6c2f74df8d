"""Video files: sampled on this side, so that the node only ever opens pictures."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fogsieve.errors import InvalidError, NotFoundError
from fogsieve.replies import Result
from fogsieve.steadiness import Steadiness

if TYPE_CHECKING:
    import av

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".dav"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc"),
)
# Not a round number, so that nothing which blinks is caught in the same phase every time.
SAMPLE_SECONDS = 0.23
LONGEST_SIDE = 1024  # over twice what any backbone looks at
JPEG_QUALITY = 95
BATCH_SAMPLES = 32


class Sample(NamedTuple):
    time: float  # seconds from the first frame
    jpeg: bytes


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def changes(path: str, predict: Callable[[list[bytes]], list[Result]]) -> Iterator[Result]:
    """The first answer that holds, and each later change, with the `time` at which it began."""
    steadiness, result = Steadiness(), None
    has_state, state = False, None  # a state of None is "unknown"
    frames = samples(path)
    while batch := list(islice(frames, BATCH_SAMPLES)):
        for (time, _), result in zip(batch, predict([each.jpeg for each in batch]), strict=True):
            if "error" in result:
                continue
            answer = None if result["unknown"] else result["label"]
            if has_state and answer == state:
                steadiness.same(time)
            elif steadiness.different(answer, time):
                has_state, state = True, answer
                yield {**result, "name": path, "time": round(steadiness.since, 2)}
    if result is None:
        raise InvalidError(f"{path} holds no frame that can be decoded")
    if not has_state:  # too short for any answer to hold
        yield {**result, "name": path, "time": round(time, 2)}


def samples(path: str, every: float = SAMPLE_SECONDS) -> Iterator[Sample]:
    """Upright frames, about `every` seconds apart."""
    due = 0.0
    for time, frame in _frames(path):
        if time >= due:
            due = (math.floor(time / every) + 1) * every
            image, jpeg = frame.to_image(), io.BytesIO()
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            image.rotate(frame.rotation, expand=True).save(jpeg, "JPEG", quality=JPEG_QUALITY)
            yield Sample(time, jpeg.getvalue())


def _frames(path: str) -> Iterator[tuple[float, "av.VideoFrame"]]:
    """With their times from the first. Damaged stretches are passed over."""
    import av  # slow to import

    from fogsieve.imaging.video import open_video

    if not Path(path).exists():
        raise NotFoundError(f"there is no file {path}")
    # With no protocol but the open file, a playlist in disguise leads nowhere.
    options = {"protocol_whitelist": "none"}
    try:
        with (
            Path(path).open("rb") as file,
            open_video(file, container_options=options) as container,
        ):
            if not container.streams.video:
                raise InvalidError(f"{path} holds no video")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            usual_step, time, stamp = 1 / float(stream.guessed_rate or 25), None, math.nan
            for packet in container.demux(stream):
                with suppress(av.InvalidDataError):
                    for frame in packet.decode():
                        # A raw stream has no timestamps, and joined recordings start theirs again.
                        before, stamp = stamp, math.nan if frame.time is None else frame.time
                        step = stamp - before if stamp > before else usual_step
                        time = 0.0 if time is None else time + step
                        yield time, frame
    except av.FFmpegError as error:
        raise InvalidError(f"{path} is not a video, or is cut short ({error.strerror})") from None
