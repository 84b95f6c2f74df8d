"""The client of a node."""

import math
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from fogsieve import labels
from fogsieve.client import batches, evaluation, folder_watch, inputs, video
from fogsieve.client.batches import Batch
from fogsieve.client.cameras import CameraMethods
from fogsieve.client.counting import CountingMethods
from fogsieve.client.events import EventMethods
from fogsieve.client.inbox import InboxMethods
from fogsieve.client.inputs import Images, Label, Source
from fogsieve.client.messages import MessageMethods
from fogsieve.client.outlets import OutletMethods
from fogsieve.datasets.hints import Columns
from fogsieve.errors import InvalidError
from fogsieve.replies import (
    FOG_URL,
    Closing,
    Evaluation,
    Lesson,
    NodeStatus,
    Predictions,
    Quality,
    Rejection,
    Result,
    Upload,
)
from fogsieve.replies.teaching import add_upload, no_upload

Progress = Callable[[int], None]  # told how many more files are done

POLL_SECONDS = 2.0
LINK_GRACE_SECONDS = 4  # a node that has just started is still dialling
STALL_SECONDS = 900  # training shows no progress to a node, and `paper` can take minutes


class Client(
    CameraMethods, CountingMethods, EventMethods, InboxMethods, MessageMethods, OutletMethods
):
    """A node's REST API. The address defaults to FOGSIEVE_FOG, the key to FOGSIEVE_API_KEY.

    `images` is a file, folder, archive, bytes, PIL image or array, or any iterable of them.
    """

    _service, _option, _default_url = "node", "fog", FOG_URL

    _has_uploaded = False  # to the shared round, since this client last closed it

    def status(self) -> NodeStatus:
        """The node's head, link, outbox and totals."""
        status: NodeStatus = self._call("GET", "/v1/status")
        if "link" not in status:  # the server has this route too
            raise self._stranger()
        return status

    def quality(self) -> Quality:
        """Accuracy on what this node is asked to classify, and which classes need labels."""
        quality: Quality = self._call("GET", "/v1/quality")
        return quality

    def learn(
        self,
        images: Images,
        label: Label = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
        columns: Columns = None,
        wait: float | None = None,
        progress: Progress | None = None,
    ) -> Lesson:
        """Teach the images, and wait until the node answers with a model that has learned them.

        They make a round of their own, so the reply is about them alone, whoever else is teaching;
        but they join what this client has left open with `upload`. See `upload` for `label` and
        `progress`, and `wait_for` for `wait`. `bytes` is how far the node's totals moved meanwhile.
        """
        before = self.status()["bytes"]
        own = None if self._has_uploaded else secrets.token_hex(8)
        upload = self.upload(
            images,
            label,
            labels=labels,
            encoding=encoding,
            columns=columns,
            round=own,
            progress=progress,
        )
        closing = self.close_round(wait, round=own)
        moved = {name: total - before[name] for name, total in self.status()["bytes"].items()}
        return {**upload, **closing, "bytes": moved}

    def upload(
        self,
        images: Images,
        label: Label = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
        columns: Columns = None,
        round: str | None = None,
        progress: Progress | None = None,
    ) -> Upload:
        """Add images to a round, which stays open, and say what became of them.

        `label` is one name for all, or one for each item; `labels` is a CSV or COCO file. With
        neither, a folder or archive gives its class folders, or its one labels file. `encoding` is
        that of an archive's names or a labels file that are not UTF-8. `columns` says what a
        table's columns hold, as in {"label": "kind"}.
        `round` is an id of your choosing; without one they join the node's shared round.
        `progress` is called with each number of files done. Raises InvalidError if none is usable.
        """
        total = no_upload()
        files = _as_first_typed(
            inputs.labelled(images, label, labels_file=labels, encoding=encoding, columns=columns)
        )
        for batch, reply in batches.pipeline(files, partial(self._upload, round), labelled=True):
            add_upload(total, reply)
            total["round"] = reply.get("round") or total["round"]
            if progress:
                progress(len(batch.files))
        if not total["accepted"] + total["duplicate"]:
            raise _nothing_usable(total["rejected"])
        self._has_uploaded |= round is None
        return total

    def close_round(self, wait: float | None = None, *, round: str | None = None) -> Closing:
        """Close that round, or else every open one, and then `wait_for` it."""
        self._has_uploaded &= round is not None
        return self._poll("POST", "/v1/rounds", {"round": round} if round else {}, wait)

    def wait_for(self, round: str, wait: float | None = None) -> Closing:
        """Wait until a round is learned, for `wait` seconds at most, and close nothing.

        The answer is "queued" once the link has been down for a few seconds, or nothing has moved
        for a quarter of an hour. The node delivers the round by itself later.
        """
        return self._poll("GET", f"/v1/rounds/{quote(round, safe='')}", {}, wait)

    def _poll(self, method: str, path: str, query: dict[str, str], wait: float | None) -> Closing:
        linked = moved = time.monotonic()
        deadline = moved + (math.inf if wait is None else wait)
        position = None
        while True:
            seconds = max(0.0, min(POLL_SECONDS, deadline - time.monotonic()))
            reply: Closing = self._call(method, path, params=query | {"wait": f"{seconds:.3f}"})
            if reply["state"] not in ("open", "queued"):
                return reply
            status, now = self.status(), time.monotonic()
            if reply["state"] == "open" or (status["link"]["connected"] and not reply["reason"]):
                linked = now
            elif status["link"]["connected"]:  # such as failing training, which waiting cannot mend
                return reply
            else:
                reply["reason"] = reply["reason"] or "the link to the server is down"
            if position != (position := (status["outbox"], reply["head"], reply["state"])):
                moved = now
            if now >= min(deadline, linked + LINK_GRACE_SECONDS, moved + STALL_SECONDS):
                return reply
            if round := reply.get("round"):
                method, path, query = "GET", f"/v1/rounds/{round}", {}

    def predict(
        self,
        images: Images,
        *,
        top: int = 5,
        strictness: float = 1,
        inbox: bool = False,
        progress: Progress | None = None,
    ) -> Predictions:
        """Label the images: one result for each, in order, with its `top` likeliest classes.

        A file that cannot be read gets an `error` in place of a label. Raises ConflictError while
        the node has no model. `strictness`, from 0 to 10, is how readily a picture is called
        unknown. With `inbox`, the node may keep small copies, to ask about them.
        """
        total: Predictions = {"head": None, "results": []}
        asked = {"top": top, "strictness": strictness, "inbox": inbox}
        for batch, reply in self._predict(inputs.unlabelled(images), **asked):
            total["head"] = reply["head"] or total["head"]
            total["results"] += reply["results"]
            if progress:
                progress(len(batch.files))
        return total

    def evaluate(
        self,
        images: Images,
        label: Label = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
        columns: Columns = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Score labelled images without learning from them; they are given as to `upload`.

        Gives the accuracy overall and by class, worst first, and the most confident mistakes.
        """
        head = self.status()["head"]
        answers: list[tuple[str | None, Result]] = []
        files = inputs.labelled(
            images,
            label,
            labels_file=labels,
            encoding=encoding,
            columns=columns,
            command="evaluate",
        )
        for batch, reply in self._predict(files, top=1):
            answers += evaluation.with_truth(batch.files, reply["results"])
            if progress:
                progress(len(batch.files))
        scored, rejected = evaluation.sort_out(answers)
        if not scored:
            raise _nothing_usable(rejected)
        return evaluation.score(scored, rejected, head)

    def watch(
        self,
        folder: str | os.PathLike[str],
        *,
        top: int = 5,
        strictness: float = 1,
        inbox: bool = False,
        give_up: float = 60,
    ) -> Iterator[Result]:
        """Label a folder's files, then each one that appears or changes, once it is whole.

        A file that stays unreadable and unchanged for `give_up` seconds gets an `error`.
        """
        self.status()
        predict = partial(self.predict, top=top, strictness=strictness, inbox=inbox)
        return folder_watch.watch(os.fspath(folder), lambda file: predict(file)["results"], give_up)

    def predict_video(
        self,
        file: str | os.PathLike[str],
        *,
        top: int = 5,
        strictness: float = 1,
        inbox: bool = False,
    ) -> Iterator[Result]:
        """The changes of state in a video file, each with its time from the start."""
        predict = partial(self.predict, top=top, strictness=strictness, inbox=inbox)
        return video.changes(os.fspath(file), lambda pictures: predict(pictures)["results"])

    def export_onnx(self, file: str | os.PathLike[str]) -> Path:
        """Save the backbone and the node's head as one ONNX model, and return its path."""
        return self._download("/v1/model.onnx", file)

    def _upload(self, round: str | None, batch: Batch) -> Upload:
        first = batch.files[0]
        if first.error:
            return no_upload(rejected=[{"name": first.name, "reason": first.error}])
        form = {"label": [file.label for file in batch.files if file.label]}
        reply: Upload = self._post_files(
            "/v1/images", batch, "rejected", data=form, params={"round": round} if round else {}
        )
        return reply

    def _predict(
        self, files: Iterable[Source], **asked: float
    ) -> Iterator[tuple[Batch, Predictions]]:
        def send(batch: Batch) -> Predictions:
            first = batch.files[0]
            if first.error:
                return {"head": None, "results": [{"name": first.name, "error": first.error}]}
            reply: Predictions = self._post_files("/v1/predict", batch, "results", params=asked)
            return reply

        return batches.pipeline(files, send, labelled=False)


def _as_first_typed(files: Iterable[Source]) -> Iterator[Source]:
    """One spelling for each class, whichever request reaches the node first."""
    spellings: dict[str, str] = {}
    for file in files:
        if file.label is None:
            yield file
        else:
            yield file._replace(label=spellings.setdefault(labels.key(file.label), file.label))


def _nothing_usable(rejected: list[Rejection], shown: int = 10) -> InvalidError:
    lines = [f"\n  {file['name']}: {file['reason']}" for file in rejected[:shown]]
    more = f"\n  and {len(rejected) - shown:,} more" if len(rejected) > shown else ""
    return InvalidError("no image could be used" + "".join(lines) + more)
