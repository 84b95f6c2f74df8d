"""The commands that send images to a node."""

from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve import sources
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, Evaluation, Lesson, Result
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import (
    count,
    emit_json,
    listing,
    progress,
    rejections,
    savings,
    say,
    table,
    warn,
)

Labelled = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="A folder or archive of class folders, or images."),
]
Label = Annotated[
    str | None,
    typer.Option(envvar="FOGSIEVE_LABEL", metavar="NAME", help="One class for all the images."),
]


def learn(
    paths: Labelled,
    label: Label = None,
    wait: Annotated[
        float | None,
        typer.Option(
            envvar="FOGSIEVE_WAIT",
            min=0,
            metavar="SECONDS",
            help="Wait for the new head no longer than this.",
        ),
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach images, and wait until the node has the new head."""
    files = list(sources.labelled(paths, label))
    with (
        fogsieve.Client(fog, ca=ca) as client,
        progress("Uploading", len(files), then="Waiting for the new head") as advance,
    ):
        lesson = client.learn(files, wait=wait, progress=advance)
    if json:
        emit_json(lesson)
    else:
        _show_lesson(lesson)
    for warning in lesson["warnings"]:
        warn(warning)
    if lesson["state"] == "refused":
        raise InvalidError(f"the server refused the round: {lesson['reason']}")


def predict(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Images, folders or archives.")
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
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Label images."""
    if watch and len(paths) > 1:
        raise InvalidError("--watch takes one folder; its subfolders are watched too")
    with fogsieve.Client(fog, ca=ca) as client:
        if watch:
            for result in client.watch(paths[0], top=top):
                emit_json(result)
        files = list(sources.unlabelled(paths))
        with progress("Predicting", len(files)) as advance:
            predictions = client.predict(files, top=top, progress=advance)
    if json:
        emit_json(predictions)
    else:
        table(["file", "label", ">confidence", ""], map(_result_row, predictions["results"]))
    if all("error" in result for result in predictions["results"]):
        raise InvalidError("no image could be read")


def evaluate(
    paths: Labelled, label: Label = None, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False
) -> None:
    """Score class folders without learning from them."""
    files = list(sources.labelled(paths, label))
    with fogsieve.Client(fog, ca=ca) as client, progress("Scoring", len(files)) as advance:
        evaluation = client.evaluate(files, progress=advance)
    if json:
        emit_json(evaluation)
    else:
        _show_evaluation(evaluation)


def _show_lesson(lesson: Lesson) -> None:
    counts = {
        "corrected": lesson["corrected"],
        "duplicate": lesson["duplicate"],
        "rejected": len(lesson["rejected"]),
    }
    others = ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)
    say(f"Accepted {count(lesson['accepted'], 'image')}" + (f" ({others})." if others else "."))
    rejections(lesson["rejected"])
    if lesson["created"]:
        created = lesson["created"]
        say(f"Created {count(len(created), 'class')}: {listing(created, most=100)}")
    if lesson["state"] == "learned":
        say(f"Learned: the node has head {lesson['head']}.")
        if lesson["accepted"]:
            savings(lesson["bytes"])
    elif lesson["state"] == "queued":
        say(f"The round is queued: {lesson['reason'] or 'the new head has not arrived yet'}.")
        say("It is safe on the node's disk, and will be learned with no further command.")
    elif lesson["state"] == "held":
        say(f"Stored, but held: {lesson['reason']}")


def _result_row(result: Result) -> list[str]:
    if "error" in result:
        return [result["name"], "-", "-", f"error: {result['error']}"]
    note = "unknown: unlike any class taught" if result["unknown"] else ""
    return [result["name"], result["label"], f"{result['confidence']:.1%}", note]


def _show_evaluation(evaluation: Evaluation) -> None:
    table(
        ["class", ">images", ">accuracy", "mistaken for"],
        (
            [row["name"], row["images"], f"{row['accuracy']:.1%}", row["mistaken_for"] or ""]
            for row in evaluation["classes"]
        ),
    )
    if evaluation["worst"]:
        say()
        table(
            ["worst files", "label", "predicted", ">confidence"],
            (
                [file["name"], file["label"], file["predicted"], f"{file['confidence']:.1%}"]
                for file in evaluation["worst"]
            ),
        )
    say()
    rejections(evaluation["rejected"])
    if untaught := [row["name"] for row in evaluation["classes"] if not row["taught"]]:
        say(f"Never taught, so counted as wrong: {listing(untaught)}")
    say(
        f"Accuracy {evaluation['accuracy']:.1%} on {count(evaluation['images'], 'image')} "
        f"with head {evaluation['head']}; {evaluation['unknown']:,} flagged unknown."
    )
