"""The client's calls for cameras."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from urllib.parse import quote

from fogsieve.client import inputs
from fogsieve.client.connection import Connection
from fogsieve.errors import InvalidError
from fogsieve.replies import (
    CameraRow,
    CameraSpec,
    FrameAnswers,
    RegionEdit,
    RegionLesson,
    RegionSpec,
)


class CameraMethods(Connection):
    def cameras(self) -> list[CameraRow]:
        """Each camera, with whether it is online and its regions' states."""
        rows: list[CameraRow] = self._call("GET", "/v1/cameras")
        return rows

    def set_camera(
        self,
        name: str,
        source: str | EllipsisType | None = ...,
        *,
        regions: Mapping[str, RegionSpec] | None = None,
        longest_silence: float | EllipsisType | None = ...,
    ) -> CameraRow:
        """Add or change a camera. What is left out stays; a source of None means that it posts.

        A camera that cannot be read is kept and tried again, and the reply's `error` says why.
        """
        spec: CameraSpec = {} if source is ... else {"source": source}
        if regions is not None:
            spec["regions"] = dict(regions)
        if longest_silence is not ...:
            spec["longest_silence"] = longest_silence
        row: CameraRow = self._call("PUT", path_of(name), json=spec)
        return row

    def set_region(
        self,
        camera: str,
        name: str,
        box: Sequence[float] | None = None,
        classes: Sequence[str] | None = None,
        *,
        hold: float | EllipsisType | None = ...,
        count: bool | None = None,
        rename: str | None = None,
    ) -> CameraRow:
        """Add or change one region, and keep the others. An empty `classes` allows every class.

        The first region replaces the whole `frame` that a camera starts with. `hold` is the seconds
        that a change must last, or None for the default. With `count` it counts things. A renamed
        region keeps its lessons.
        """
        spec: RegionEdit = {} if box is None else {"box": list(box)}
        if classes is not None:
            spec["classes"] = list(classes)
        if hold is not ...:
            spec["hold"] = hold
        if count is not None:
            spec["count"] = count
        if rename is not None:
            spec["name"] = rename
        row: CameraRow = self._call("PUT", path_of(camera, name), json=spec)
        return row

    def confirm_regions(self, camera: str) -> CameraRow:
        """Say that the regions of a camera that has moved are right as they are drawn."""
        row: CameraRow = self._call("PUT", f"{path_of(camera)}/confirmed")
        return row

    def remove_region(self, camera: str, name: str) -> CameraRow:
        """A camera whose last region is removed looks at its whole frame again."""
        row: CameraRow = self._call("DELETE", path_of(camera, name))
        return row

    def remove_camera(self, name: str) -> None:
        """Forget a camera and its regions. Its events and its pictures stay."""
        self._call("DELETE", path_of(name))

    def post_frame(self, camera: str, image: inputs.Item) -> FrameAnswers:
        """Give a camera that posts one picture: a file, bytes, a PIL image or an array."""
        data = inputs.frame_data(image)
        answers: FrameAnswers = self._call("POST", f"{path_of(camera)}/frames", content=data)
        return answers

    def camera_picture(self, camera: str, region: str | None = None) -> bytes:
        """The last frame that the node looked at, or one region of it, as a JPEG."""
        return self.camera_frame(camera, region)[1]

    def camera_frame(self, camera: str, region: str | None = None) -> tuple[str, bytes]:
        """The same, after the frame's id, by which `teach_region` can teach that very frame."""
        params = {"region": region} if region else {}
        response = self._send(self._request("GET", f"{path_of(camera)}/picture", params=params))
        if not response.is_success:
            raise self._refusal(response)
        return response.headers.get("Frame-Id", ""), response.content

    def teach_region(
        self,
        camera: str,
        region: str,
        label: str,
        *,
        round: str | None = None,
        frame: str | None = None,
    ) -> RegionLesson:
        """Teach what the region shows in that frame, or now. It answers by the lesson at once.

        The picture also joins that round or the shared one, for the fleet; `close_round` follows.
        """
        body = {"label": label} | ({"frame": frame} if frame else {})
        lesson: RegionLesson = self._call(
            "POST",
            f"{path_of(camera, region)}/teach",
            json=body,
            params={"round": round} if round else {},
        )
        return lesson


def path_of(camera: str, region: str | None = None) -> str:
    names = [camera] if region is None else [camera, "regions", region]
    for name in names:
        if "/" in name or not name.strip("."):  # which would lead to another route
            # Not repeated here, since it may be a source with its password.
            raise InvalidError(
                "the name of a camera or a region cannot have a / or only dots;"
                " a camera's name comes first, and then its source"
            )
    return "/v1/cameras/" + "/".join(quote(name, safe="") for name in names)
