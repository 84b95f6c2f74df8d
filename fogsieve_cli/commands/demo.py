"""The whole story on one data set: teach it in rounds, and then watch two made-up cameras."""

import io
import itertools
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

import fogsieve
from fogsieve.client.inputs import Source
from fogsieve.errors import UnavailableError
from fogsieve.replies import Event, RegionSpec
from fogsieve_cli.datasets import Classes, hold_out, own_data
from fogsieve_cli.options import Ca, Json
from fogsieve_cli.output import count, emit_json, listing, progress, savings, say, warn

DIGIT_PIXELS = 224
CAMERA, REGION = "demo", "gate"
PICTURES_A_STATE = 4
PASTURE, MARKED_FRAMES = "pasture", 3
HERDS = ({"sheep": 7, "cow": 2}, {"sheep": 12, "cow": 0}, {"sheep": 1, "cow": 4})


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            file_okay=False,
            help="Class folders, or train/ beside test/. By default, digits and a camera.",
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
        if not json:
            say()
            say(f"All {count(len(reports), 'round')}. No picture left the node.")
            savings(total)
        tell = (lambda _: None) if json else say
        events = [] if folder else _watch_gate(client, tell)
        counts = [] if folder else _count_animals(client, tell)
    if json:
        taught = {"accuracy": reports[-1]["accuracy"], "bytes": total, "rounds": reports}
        emit_json(taught | {"events": events, "counts": counts})
        return
    say()
    say("For your own: `fogsieve up`, then `fogsieve camera add NAME URL` or `fogsieve learn DIR`.")


def _watch_gate(client: "fogsieve.Client", tell: Callable[[str], None]) -> list[Event]:
    """From a camera's first picture to its first events."""
    from fogsieve_cli.drawn_camera import GATE_BOX, gate_frame

    seeds = itertools.count()
    tell("")
    tell(f"A made-up camera, {CAMERA}, posts pictures of a gate. Is the gate open?")
    regions: dict[str, RegionSpec] = {REGION: {"box": GATE_BOX, "classes": ["open", "shut"]}}
    client.set_camera(CAMERA, None, regions=regions)
    for state in ("open", "shut"):
        for _ in range(PICTURES_A_STATE):
            client.post_frame(CAMERA, gate_frame(state == "open", next(seeds)))
            client.teach_region(CAMERA, REGION, state)
        tell(f"Taught what the region shows as {state}, from {PICTURES_A_STATE} pictures.")
    if (closing := client.close_round())["state"] != "learned":
        raise UnavailableError(f"the gate's round is {closing['state']}: {closing['reason']}")
    client.post_frame(CAMERA, gate_frame(False, next(seeds)))
    seen = client.events(last=1)[0]["id"]

    events: list[Event] = []
    for state in ("shut", "open", "open", "shut"):
        client.post_frame(CAMERA, gate_frame(state == "open", next(seeds)))
        new = [event for event in client.events(seen) if event["camera"] == CAMERA][len(events) :]
        said = [f"event {e['id']}, {e['previous']} → {e['label'] or 'unknown'}" for e in new]
        tell(f"A new picture with the gate {state}: {'; '.join(said) or 'no change, so no event'}")
        events += new
    return events


def _count_animals(client: "fogsieve.Client", tell: Callable[[str], None]) -> list[dict[str, Any]]:
    """What there is in some new frames, and what the node counts."""
    from fogsieve_cli.drawn_pasture import pasture_frame

    tell("")
    tell(f"Another, {PASTURE}, looks at a pasture. How many animals are there?")
    client.set_camera(PASTURE, None, regions={"field": {"count": True}})
    for seed in range(MARKED_FRAMES):
        frame, things = pasture_frame(seed, sheep=5, cow=3)
        client.post_frame(PASTURE, frame)
        client.mark_things(PASTURE, "field", things)
    tell(f"Marked the animals in {MARKED_FRAMES} frames.")
    client.close_round()
    results = []
    for seed, true in enumerate(HERDS, MARKED_FRAMES):
        frame, _ = pasture_frame(seed, **true)
        counts = client.post_frame(PASTURE, frame)["regions"]["field"]["counts"] or {}
        drawn, counted = (
            ", ".join(f"{n} {k}" for k, n in sorted(c.items())) for c in (true, counts)
        )
        tell(f"A new picture with {drawn}: it counts {counted}")
        results.append({"drawn": true, "counted": counts})
    return results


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
