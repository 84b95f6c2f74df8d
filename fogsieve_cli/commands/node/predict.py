"""`fogsieve predict`: label images with the node's model."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.client import inputs, video
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, Result
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import (
    emit_json,
    progress,
    table,
)


def predict(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Images, folders, archives or videos.")
    ],
    top: Annotated[
        int, typer.Option(envvar="FOGSIEVE_TOP", min=1, help="Classes listed in JSON's `top`.")
    ] = 5,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch",
            envvar="FOGSIEVE_WATCH",
            help="Keep labelling a folder's files as they appear, as JSON lines.",
        ),
    ] = False,
    strictness: Annotated[
        float,
        typer.Option(
            envvar="FOGSIEVE_STRICTNESS",
            min=0,
            max=10,
            help="How readily a picture is called unknown: 0 never, 2 strict.",
        ),
    ] = 1,
    inbox: Annotated[
        bool,
        typer.Option(
            "--inbox", envvar="FOGSIEVE_INBOX", help="Let the inbox keep copies, to ask about them."
        ),
    ] = False,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Label images, or list the changes of state in videos."""
    if watch and len(paths) > 1:
        raise InvalidError("--watch takes one folder; its subfolders are watched too")
    with fogsieve.Client(fog, ca=ca) as client:
        ask = partial(client.predict, top=top, strictness=strictness, inbox=inbox)
        if watch:
            for result in client.watch(paths[0], top=top, strictness=strictness, inbox=inbox):
                emit_json(result)
        videos = [path for path in paths if video.is_video(path)]
        files = list(inputs.unlabelled([path for path in paths if path not in videos]))
        with progress("Predicting", len(files) + len(videos)) as advance:
            predictions = ask(files, progress=advance)

            def label_samples(samples: list[bytes]) -> list[Result]:
                reply = ask(samples)
                predictions["head"] = reply["head"]
                return reply["results"]

            failures = []
            for path in videos:
                try:
                    for change in video.changes(str(path), label_samples):
                        predictions["results"].append(change)
                except InvalidError as error:
                    predictions["results"].append({"name": str(path), "error": str(error)})
                    failures.append(str(error))
                advance(1)
    if json:
        emit_json(predictions)
    else:
        table(["file", "label", ">confidence", ""], map(_result_row, predictions["results"]))
    if failures:
        raise InvalidError("\n".join(failures))
    if all("error" in result for result in predictions["results"]):
        raise InvalidError("no image could be read")


def _result_row(result: Result) -> list[str]:
    if "error" in result:
        return [result["name"], "-", "-", f"error: {result['error']}"]
    name = result["name"]
    if "time" in result:
        minutes, seconds = divmod(round(result["time"], 1), 60)
        name += f" at {minutes:.0f}:{seconds:04.1f}"
    note = "unknown: unlike any class taught" if result["unknown"] else ""
    return [name, result["label"], f"{result['confidence']:.1%}", note]
