"""`fogsieve evaluate`: score labelled images without learning from them."""

import fogsieve
from fogsieve.client import inputs
from fogsieve.replies import FOG_URL, Evaluation
from fogsieve_cli.commands.node.learn import Columns, Encoding, Label, Labelled, LabelsFile
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import (
    count,
    emit_json,
    listing,
    progress,
    rejections,
    say,
    table,
)


def evaluate(
    paths: Labelled,
    label: Label = None,
    labels: LabelsFile = None,
    encoding: Encoding = None,
    columns: Columns = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Score labelled images without learning from them."""
    files = list(
        inputs.labelled(
            paths, label, labels_file=labels, encoding=encoding, columns=columns, command="evaluate"
        )
    )
    with fogsieve.Client(fog, ca=ca) as client, progress("Scoring", len(files)) as advance:
        evaluation = client.evaluate(files, progress=advance)
    if json:
        emit_json(evaluation)
    else:
        _show_evaluation(evaluation)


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
