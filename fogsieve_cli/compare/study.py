"""Which choices to try, and their results as JSON, a table and a plot."""

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fogsieve.errors import InvalidError
from fogsieve.feature_space import fleet_backbone
from fogsieve.profiles import Profile, profile
from fogsieve_cli.compare.features import Features, extract
from fogsieve_cli.compare.plot import plot
from fogsieve_cli.compare.simulation import Round, Trial, class_incremental, lessons
from fogsieve_cli.output import emit_json, progress, say, size, table

Result = dict[str, Any]

REFERENCE = "paper,selector=ns"  # the papers' summary figures are differences from this
SAMPLERS = [
    REFERENCE,
    "paper",
    *(f"paper,selector={s}" for s in ["rs", "es", "lcs", "wrst", "mt", "kwt"]),
]
LEAN = ["lean,keep=0.05", "lean", "lean,keep=0.4", "lean,keep=1"]
USUAL = [*SAMPLERS, *LEAN, "lean,head=mlp"]


@dataclass(frozen=True)
class Choice:
    name: str
    backbone: str
    profile: Profile
    like: Profile | None = None  # set `keep` so as to send as many bytes as this one


def parse(text: str, backbone: str) -> Choice:
    """PROFILE[,OPTION=VALUE...], where an option is `backbone` or one of the profile's."""
    name, *pairs = (part.strip() for part in text.split(","))
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Profile)[1:]}
    kinds["backbone"] = str
    options = {}
    for pair in pairs:
        option, _, value = pair.partition("=")
        try:
            options[option] = kinds[option](value)
        except (KeyError, ValueError):
            raise InvalidError(
                f"cannot read {pair!r}; write OPTION=VALUE, with one of {', '.join(kinds)}"
            ) from None
    backbone = fleet_backbone(options.pop("backbone", backbone), None, name)
    return Choice(text, backbone, profile(name, **options))


def run(
    folder: Path,
    choices: Sequence[Choice],
    rounds: int,
    shots: int | None,
    seed: int,
    baselines: bool,
    encoding: str | None = None,
    columns: str | None = None,
) -> list[Result]:
    if baselines:
        choices = [*choices, *_baselines(choices[-1].backbone)]
    import_module("torch._dynamo")  # or the first round to use torch.optim would be charged for it
    features_of = functools.cache(
        functools.partial(extract, folder, shots=shots, encoding=encoding, columns=columns)
    )
    for choice in choices:
        features_of(choice.backbone)
    done = []
    with progress("Comparing", len(choices)) as advance:
        for choice in choices:
            features = features_of(choice.backbone)
            if choice.like:
                choice = replace(choice, profile=_matched(choice, features, rounds, seed))
            trial = Trial(choice.profile, features.space, seed)
            done.append((choice, class_incremental(features, trial, rounds)))
            advance(1)
    reference = next((r for c, r in done if c.profile == parse(REFERENCE, "default").profile), None)
    return [_result(choice, history, reference) for choice, history in done]


def report(results: list[Result], out: Path, as_json: bool) -> None:
    (out / "compare.json").write_text(json.dumps({"choices": results}, indent=1))
    plot({"": results}, out / "compare.png")
    if as_json:
        emit_json({"choices": results})
        return
    table(
        ["choice", ">samples", ">up", ">down", ">training", ">top-1", ">top-5", ">forgetting"],
        (
            [
                result["name"],
                result["samples"],
                size(result["bytes_up"]),
                size(result["bytes_down"]),
                f"{result['training_seconds']:.1f} s",
                *(f"{result[figure]:.1%}" for figure in ("top1", "top5", "forgetting")),
            ]
            for result in results
        ),
    )
    say("Bytes are payloads; the link adds about 1 KB a round. Accuracy is after the last round.")
    say(f"Each round's figures are in {out / 'compare.json'}, and a plot in {out / 'compare.png'}.")


def _baselines(backbone: str) -> list[Choice]:
    lean = profile("lean")
    return [
        Choice("class means alone", backbone, profile("lean", keep=0.0)),
        Choice("random, compact, equal bytes", backbone, profile("lean", coreset="random"), lean),
        Choice("random, float32, equal bytes", backbone, profile("paper", selector="ns"), lean),
    ]


def _matched(choice: Choice, features: Features, rounds: int, seed: int) -> Profile:
    """The nearest in bytes to `choice.like`; every class still sends at least one vector."""

    def cost(candidate: Profile) -> int:
        trial = Trial(candidate, features.space, seed)
        for lesson in lessons(features, rounds):
            trial.send(lesson)
        return trial.bytes_up

    assert choice.like
    target, candidate, misses = cost(choice.like), choice.profile, {}
    for _ in range(4):
        excess = cost(candidate) / target
        misses[candidate] = abs(np.log(excess))
        candidate = replace(candidate, keep=min(1.0, candidate.keep / excess))
    return min(misses, key=misses.__getitem__)


def _result(choice: Choice, history: list[Round], reference: list[Round] | None) -> Result:
    def total(rounds: list[Round], figure: str) -> Any:
        return sum(getattr(each, figure) for each in rounds)

    result: Result = {
        "name": choice.name,
        "backbone": choice.backbone,
        "profile": asdict(choice.profile),
        **asdict(history[-1]),
        **{f: total(history, f) for f in ("samples", "bytes_up", "bytes_down", "training_seconds")},
        "rounds": [asdict(each) for each in history],
        "against_ns": None,
    }
    if reference:
        gaps = [abs(a.top1 - b.top1) for a, b in zip(history, reference, strict=True)]
        result["against_ns"] = {
            figure: (total(reference, figure) - total(history, figure)) / 2**0.5
            for figure in ("samples", "training_seconds")
        } | {"accuracy": float(np.mean(gaps)) / 2**0.5}
    return result
