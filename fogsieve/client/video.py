"""Video files: sampled on this side, so that the node only ever opens pictures."""

import io
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fogsieve.errors import InvalidError
from fogsieve.replies import Result
from fogsieve.steadiness import Steadiness

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".dav"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc"),
)
# Not a round number, so that nothing which blinks is caught in the same phase every time.
SAMPLE_SECONDS = 0.23
LONGEST_SIDE = 1024  # over twice what any backbone looks at
JPEG_QUALITY = 95
BATCH_SAMPLES = 32
MOST_LOOKS = 100  # at one frame, however long it is shown


class Sample(NamedTuple):
    time: float  # seconds from the first frame
    until: float  # when the next frame replaces it
    jpeg: bytes


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def changes(path: str, predict: Callable[[list[bytes]], list[Result]]) -> Iterator[Result]:
    """The first answer that holds, and each later change, with the `time` at which it began.

    A file that is cut short gives the changes that it has, and then an InvalidError.
    """
    steadiness, result = Steadiness(), None
    has_state, state = False, None  # a state of None is "unknown"
    for batch in _batches(samples(path)):
        for sample, result in zip(batch, predict([each.jpeg for each in batch]), strict=True):
            if "error" in result:
                continue
            answer = None if result["unknown"] else result["label"]
            for time in _looks(sample):
                if has_state and answer == state:
                    steadiness.same(time)
                elif steadiness.different(answer, time):
                    has_state, state = True, answer
                    yield {**result, "name": path, "time": round(steadiness.since, 2)}
    if result is None:
        raise InvalidError(f"{path} holds no frame that can be decoded")
    if not has_state:  # too short for any answer to hold
        yield {**result, "name": path, "time": round(sample.time, 2)}


def samples(path: str, every: float = SAMPLE_SECONDS) -> Iterator[Sample]:
    """Upright frames, about `every` seconds apart, and each one that is shown for longer."""
    from fogsieve.imaging import video_files  # slow to import

    due = 0.0
    for frame, time, until in video_files.frames(path):
        if time >= due or until > due + every:
            due = (math.floor(time / every) + 1) * every
            image, jpeg = frame.to_image(), io.BytesIO()
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            image.rotate(frame.rotation, expand=True).save(jpeg, "JPEG", quality=JPEG_QUALITY)
            yield Sample(time, until, jpeg.getvalue())


def _batches(samples: Iterator[Sample]) -> Iterator[list[Sample]]:
    """If the samples end with an error, it comes after the last of them."""
    batch: list[Sample] = []
    try:
        for sample in samples:
            batch.append(sample)
            if len(batch) == BATCH_SAMPLES:
                yield batch
                batch = []
    except InvalidError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _looks(sample: Sample) -> list[float]:
    """The times at which a viewer would see it: several, where frames are far apart."""
    seconds = sample.until - sample.time
    count = min(max(1, int(seconds / SAMPLE_SECONDS)), MOST_LOOKS)
    return [sample.time + seconds * number / count for number in range(count)]
