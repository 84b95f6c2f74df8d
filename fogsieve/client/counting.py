"""The client's calls for counting regions: marking things, and seeing and undoing marks."""

import os
import secrets
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from fogsieve.client import inputs
from fogsieve.client.cameras import path_of
from fogsieve.client.connection import Connection
from fogsieve.client.inputs import Images, Source
from fogsieve.datasets.hints import Columns
from fogsieve.errors import InvalidError, TooLargeError
from fogsieve.replies import Mark, MarkedFrame, MarksLesson, Rejection, Upload
from fogsieve.replies.teaching import add_upload, no_upload


class ExportedFrame(NamedTuple):
    name: str
    data: bytes
    things: list[Mark]


class CountingMethods(Connection):
    """A `frame` is an id from `camera_frame`, `show_frame`, `marked_frames` or the inbox, or it is
    `event-ID`. Boxes are fractions of the whole frame.
    """

    def mark_things(
        self,
        camera: str,
        region: str,
        things: Sequence[Mark],
        *,
        round: str | None = None,
        frame: str | None = None,
    ) -> MarksLesson:
        """Teach all the things in the region, in that frame or now. They replace its old marks.

        Their crops join that round or the shared one, for the fleet; `close_round` follows.
        """
        marks = [{"label": thing["label"], "box": list(thing["box"])} for thing in things]
        lesson: MarksLesson = self._call(
            "POST",
            f"{path_of(camera, region)}/teach",
            json={"things": marks, "frame": frame},
            params={"round": round} if round else {},
        )
        return lesson

    def mark_export(
        self,
        camera: str,
        region: str,
        images: Images,
        *,
        labels: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
        columns: Columns = None,
    ) -> Upload:
        """Teach whole frames of this camera with their boxes, from a COCO, YOLO or CSV export.

        Things outside the region are left out. `close_round` follows, with the reply's `round`.
        """
        reply = no_upload(secrets.token_hex(8))
        sources = inputs.labelled(
            images,
            labels_file=labels,
            encoding=encoding,
            columns=columns,
            command=shlex.join(["count", "learn", camera, region]),
        )
        for name, data, things in _frames(list(sources), reply["rejected"]):
            try:
                shown = self.show_frame(camera, region, data)
                inside = [thing for thing in things if _is_inside(thing["box"], shown["box"])]
                lesson = self.mark_things(
                    camera, region, inside, round=reply["round"], frame=shown["frame"]
                )
                add_upload(reply, lesson)
            except (InvalidError, TooLargeError) as error:
                reply["rejected"].append(Rejection(name=name, reason=str(error)))
        return reply

    def show_frame(self, camera: str, region: str, image: inputs.Item) -> MarkedFrame:
        """Hand the node a saved frame of this camera, to be marked. It changes no state."""
        data = inputs.frame_data(image)
        shown: MarkedFrame = self._call("POST", _path(camera, region), content=data)
        return shown

    def marked_frames(self, camera: str, region: str) -> list[MarkedFrame]:
        """The newest first."""
        frames: list[MarkedFrame] = self._call("GET", _path(camera, region))
        return frames

    def frame_things(self, camera: str, region: str, frame: str) -> MarkedFrame:
        """A frame's marks, or the ones that the node proposes if it has none."""
        found: MarkedFrame = self._call("GET", _path(camera, region, frame))
        return found

    def frame_picture(self, camera: str, region: str, frame: str) -> bytes:
        """The region in that frame, as a JPEG."""
        response = self._send(self._request("GET", f"{_path(camera, region, frame)}/picture"))
        if not response.is_success:
            raise self._refusal(response)
        return response.content

    def unmark_frame(
        self, camera: str, region: str, frame: str, *, round: str | None = None
    ) -> Upload:
        """Take a marked frame back, and its things out of their classes."""
        params = {"round": round} if round else {}
        reply: Upload = self._call("DELETE", _path(camera, region, frame), params=params)
        return reply


def _path(camera: str, region: str, frame: str | None = None) -> str:
    if frame is not None and not frame.replace("-", "").isalnum():
        raise InvalidError(f"{frame!r} is not the id of a frame")
    return f"{path_of(camera, region)}/frames" + (f"/{quote(frame)}" if frame else "")


def _frames(sources: Sequence[Source], rejected: list[Rejection]) -> Iterator[ExportedFrame]:
    """Each picture that has boxes. What cannot be used is added to `rejected`."""
    from fogsieve.imaging import reading  # NumPy and Pillow are slow to import

    by_picture = defaultdict(list)
    for source in sources:
        if source.whole and source.label and not source.error:
            by_picture[source.whole.name].append((source.name, source.label, source.whole))
        else:
            rejected.append(Rejection(name=source.name, reason=source.error or "it has no box"))
    if not by_picture:
        raise InvalidError("there are no boxes there; give a COCO, YOLO or CSV export with boxes")
    for picture, boxes in by_picture.items():
        try:
            data = boxes[0][2].read()
            width, height = reading.whole(data).size
        except InvalidError as error:
            rejected.append(Rejection(name=picture, reason=str(error)))
            continue
        things = list[Mark]()
        for name, label, whole in boxes:
            try:
                left, top, right, bottom = whole.box.in_pixels(width, height)
                box = [left / width, top / height, right / width, bottom / height]
                things.append({"label": label, "box": box})
            except InvalidError as error:
                rejected.append(Rejection(name=name, reason=str(error)))
        if things:
            yield ExportedFrame(picture, data, things)


def _is_inside(box: Sequence[float], region: Sequence[float]) -> bool:
    return all(region[n] <= (box[n] + box[n + 2]) / 2 <= region[n + 2] for n in (0, 1))
