"""`fogsieve quality`: how often the model is right, and where labels would help."""

from typing import Annotated

import typer

import fogsieve
from fogsieve.replies import SERVER_URL, Quality, Score, TrafficScore
from fogsieve_cli.options import Ca, Json, Server
from fogsieve_cli.output import count, emit_json, listing, say, table


def quality(
    fog: Annotated[
        str | None,
        typer.Option(
            envvar="FOGSIEVE_QUALITY_FOG", metavar="URL", help="Ask this node, not the server."
        ),
    ] = None,
    server: Server = SERVER_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show the accuracy on what nodes are asked to classify, with no test set."""
    with fogsieve.Client(fog, ca=ca) if fog else fogsieve.Admin(server, ca=ca) as service:
        report = service.quality()
    if json:
        emit_json(report)
        return
    if report["uploads"]["samples"]:
        _show_uploads(report)
    if len(report["nodes"]) > 1:
        table(["node", "accuracy"], ([n["name"], _headline(n)] for n in report["nodes"]))
    if regions := [
        each for each in report.get("regions", ()) if each["kind"] or each["much_is_new"]
    ]:
        rows = ([each["camera"], each["region"], _headline(each)] for each in regions)
        table(["camera", "region", "accuracy"], rows)
    say(f"Accuracy: {_headline(report['overall'])}.")
    if report["overall"]["much_is_new"]:
        say("The model calls many pictures unknown. Label them: `fogsieve inbox` lists some.")
    if report["levelled_off"]:
        say("More labels of the same kind have stopped helping.")
    if report["needs_labels"]:
        say(f"Classes that need more labels: {listing(report['needs_labels'])}")


def _headline(score: TrafficScore) -> str:
    if score["accuracy"] is None and score["much_is_new"]:
        return "not known, since much of the traffic is new to the model"
    if score["accuracy"] is None:
        return "not known until a camera or a prediction brings pictures to classify"
    pictures = count(score["samples"], "picture")
    if score["interval"] is None:
        return f"about {score['accuracy']:.0%}, an estimate from its confidence on {pictures}"
    low, high = score["interval"]
    return (
        f"{score['accuracy']:.0%} ({low:.0%} to {high:.0%}), audited on {pictures} drawn at random"
    )


def _show_uploads(report: Quality) -> None:
    say("On taught pictures, which resemble each other more than later ones will:")
    rows = [_row(score["name"], score) for score in report["classes"]]
    table(["class", ">accuracy", ">samples", ""], [*rows, _row("(all)", report["uploads"])])
    say()
    if pairs := report["confusions"]:
        mistakes = ([pair["label"], pair["predicted"], pair["count"]] for pair in pairs)
        table(["class", "mistaken for", ">times"], mistakes)
        say()


def _row(name: str, score: Score) -> list[object]:
    notes = ["optimistic"] * score["optimistic"] + ["too little data"] * (not score["enough"])
    accuracy = "-" if score["accuracy"] is None else f"{score['accuracy']:.1%}"
    return [name, accuracy, score["samples"], ", ".join(notes)]
