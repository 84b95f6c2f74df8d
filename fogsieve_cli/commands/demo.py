"""The whole story on one data set: teach it in rounds, and show accuracy and savings."""

import io
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

import fogsieve
from fogsieve.client.inputs import Source
from fogsieve.errors import UnavailableError
from fogsieve_cli.datasets import Classes, hold_out, own_data
from fogsieve_cli.options import Ca, Json
from fogsieve_cli.output import count, emit_json, listing, progress, savings, say, warn

DIGIT_PIXELS = 224


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            file_okay=False,
            help="Class folders, or train/ beside test/. By default, scikit-learn's digits.",
        ),
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(envvar="FOGSIEVE_ROUNDS", min=1, help="Rounds to share the classes among."),
    ] = 5,
    profile: Annotated[
        str | None, typer.Option(envvar="FOGSIEVE_PROFILE", help="lean or paper.")
    ] = None,
    fog: Annotated[
        str | None,
        # Not FOGSIEVE_FOG, which would teach digits to the node that a user works with.
        typer.Option(
            envvar="FOGSIEVE_DEMO_FOG", metavar="URL", help="Teach this running node, for good."
        ),
    ] = None,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach a throw-away server and node, and report."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    train, test = own_data(folder) if folder else hold_out(_digits())
    with ExitStack() as stack:
        if fog is None:
            from fogsieve_cli.local_fleet import local_fleet

            print("Starting a server and a node; the first run fetches the CNN.", file=sys.stderr)
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="fogsieve-demo-")))
            arguments = ["--profile", profile] if profile else []
            fog = stack.enter_context(local_fleet(scratch, arguments)).fog_url
        client = stack.enter_context(fogsieve.Client(fog, ca=ca))
        if not json:
            data = folder or f"Handwritten digits, enlarged to {DIGIT_PIXELS} px JPEG files"
            say(f"{data}: {count(len(train), 'class')}, tested on images that are never taught.")
        reports = []
        for report in _teach(client, train, test, min(rounds, len(train))):
            reports.append(report)
            if not json:
                _show(report)
    total = Counter[str]()
    for report in reports:
        total.update(report["bytes"])
    if json:
        emit_json({"accuracy": reports[-1]["accuracy"], "bytes": total, "rounds": reports})
        return
    say()
    say(f"All {count(len(reports), 'round')}. No picture left the node.")
    savings(total)
    say("For your own images: `fogsieve up`, then `fogsieve learn FOLDER`.")


def _teach(
    client: "fogsieve.Client", train: Classes, test: Classes, rounds: int
) -> Iterator[dict[str, Any]]:
    keys = list(train)
    for number in range(1, rounds + 1):
        start, end = (len(keys) * edge // rounds for edge in (number - 1, number))
        new = [file for key in keys[start:end] for file in train[key]]
        with progress(f"Round {number}", len(new), then="Waiting for the new head") as advance:
            lesson = client.learn(new, progress=advance)
        if lesson["state"] != "learned":
            raise UnavailableError(f"round {number} is {lesson['state']}: {lesson['reason']}")
        if rejected := lesson["rejected"]:
            first = f"{rejected[0]['name']}: {rejected[0]['reason']}"
            warn(f"{count(len(rejected), 'file')} rejected, such as {first}")
        unseen = [file for key in keys[:end] for file in test.get(key, [])]
        with progress("Scoring", len(unseen)) as advance:
            score = client.evaluate(unseen, progress=advance) if unseen else None
        yield {
            "round": number,
            "taught": [train[key][0].label for key in keys[start:end]],
            "classes": end,
            "accepted": lesson["accepted"],
            "accuracy": score and score["accuracy"],
            "images": score["images"] if score else 0,
            "bytes": lesson["bytes"],
        }


def _show(report: dict[str, Any]) -> None:
    say()
    taught = listing(report["taught"], most=5)
    say(f"Round {report['round']}: taught {taught} from {count(report['accepted'], 'image')}")
    if report["images"]:
        scope = f"{count(report['images'], 'image')} of {count(report['classes'], 'class')}"
        say(f"Accuracy: {report['accuracy']:.1%} on {scope}")
    if report["accepted"]:
        savings(report["bytes"])


def _digits() -> Iterator[Source]:
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (ink, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        image = Image.fromarray((255 - ink * 255 / 16).astype("uint8"))  # ink runs from 0 to 16
        file = io.BytesIO()
        image.resize((DIGIT_PIXELS, DIGIT_PIXELS), Image.Resampling.BICUBIC).save(file, "JPEG")
        yield Source(f"digit-{index}.jpg", file.getvalue(), str(digit))
