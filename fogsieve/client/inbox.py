"""The client's calls for the inbox, and for the pictures that a node has been taught."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fogsieve.client import batches, inputs, video
from fogsieve.client.batches import Batch
from fogsieve.client.connection import BATCH_SECONDS, Connection
from fogsieve.client.inputs import Images, Source
from fogsieve.errors import InvalidError
from fogsieve.replies import InboxOffer, TaughtClass, TaughtPicture, TaughtPictures, Upload
from fogsieve.replies.teaching import add_upload, no_upload

FRAME_SECONDS = 0.5  # between the frames taken from a video; the node folds those that are alike


class InboxMethods(Connection):
    def add_to_inbox(
        self, images: Images, *, progress: Callable[[int], None] | None = None
    ) -> Upload:
        """Give the node unlabelled pictures to ask about. Videos count too, a frame at a time.

        `progress` is called with each number of files done. Raises InvalidError if none is usable.
        """
        total = no_upload()
        progress = progress or (lambda done: None)
        videos: list[str] = []

        def pictures() -> Iterator[Source]:
            for file in inputs.unlabelled(images):
                if file.data is None and video.is_video(Path(file.name)):
                    videos.append(file.name)
                else:
                    yield file

        for batch in self._send_to_inbox(pictures(), {}, total):
            progress(len(batch.files))
        for path in videos:
            try:
                for _ in self._send_to_inbox(_frames(path), {"video": _shown(path)}, total):
                    pass
            except InvalidError as error:
                total["rejected"].append({"name": path, "reason": str(error)})
            progress(1)
        if not total["accepted"] + total["duplicate"]:
            reasons = (f"\n  {file['name']}: {file['reason']}" for file in total["rejected"][:10])
            raise InvalidError("no picture could be used" + "".join(reasons))
        return total

    def inbox(self, limit: int = 20, *, sample: bool = False) -> InboxOffer:
        """The best `limit` pictures to label next; with `sample`, the random sample alone."""
        offer: InboxOffer = self._call(
            "GET", "/v1/inbox", params={"limit": limit, "sample": sample}
        )
        return offer

    def inbox_picture(self, id: str) -> bytes:
        """A small JPEG of a picture that waits."""
        return self._jpeg(f"/v1/inbox/{quote(id, safe='')}/picture")

    def label_inbox(self, labels: Mapping[str, str | None], *, round: str | None = None) -> Upload:
        """Label waiting pictures by id; None dismisses one. `close_round` has them learned."""
        return self._change("/v1/inbox/labels", {"labels": dict(labels)}, round)

    def undo_inbox(self, ids: Iterable[str], *, round: str | None = None) -> Upload:
        """Have labelled or dismissed pictures wait again."""
        return self._change("/v1/inbox/undo", {"ids": list(ids)}, round)

    def taught(self) -> list[TaughtClass]:
        """Each class, with how many of its pictures were taught on this node."""
        classes: list[TaughtClass] = self._call("GET", "/v1/taught")
        return classes

    def pictures(self, label: str | None = None) -> Iterator[TaughtPicture]:
        """The taught pictures of which the node has a copy, newest first."""
        params: dict[str, str | int] = {"label": label} if label else {}
        while True:
            page: TaughtPictures = self._call("GET", "/v1/pictures", params=params)
            yield from page["pictures"]
            if page["next"] is None:
                return
            params["before"] = page["next"]

    def picture(self, id: str) -> bytes:
        """A small JPEG of a taught picture."""
        return self._jpeg(f"/v1/pictures/{quote(id, safe='')}")

    def relabel(self, labels: Mapping[str, str | None], *, round: str | None = None) -> Upload:
        """Give taught pictures other labels; None removes one. `close_round` has that learned."""
        return self._change("/v1/pictures/labels", {"labels": dict(labels)}, round)

    def _send_to_inbox(
        self, files: Iterable[Source], params: dict[str, str], total: Upload
    ) -> Iterator[Batch]:
        """Each batch, once its reply has been added to the total."""
        send = partial(self._post_files, "/v1/inbox", listing="rejected", params=params)
        sent = batches.pipeline(files, lambda b: b.files[0].error or send(b), labelled=False)
        for batch, reply in sent:
            if isinstance(reply, str):
                total["rejected"].append({"name": batch.files[0].name, "reason": reply})
            else:
                add_upload(total, reply)
            yield batch

    def _change(self, path: str, body: dict[str, Any], round: str | None) -> Upload:
        params = {"round": round} if round else {}
        request = self._request("POST", path, BATCH_SECONDS, json=body, params=params)
        response = self._send(request)
        if response.status_code == 422 and (rejected := response.json().get("rejected")):
            raise InvalidError(f"{rejected[0]['name']}: {rejected[0]['reason']}")
        reply: Upload = self._reply(response)
        return reply


def _frames(path: str) -> Iterator[Source]:
    for time, _, jpeg in video.samples(path, FRAME_SECONDS):
        minutes, seconds = divmod(round(time, 1), 60)
        yield Source(f"{path} at {minutes:.0f}:{seconds:04.1f}", jpeg)


def _shown(path: str) -> str:
    return os.fsencode(path[-200:]).decode(errors="replace")
