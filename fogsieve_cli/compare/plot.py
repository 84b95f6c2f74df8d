"""Accuracy against bytes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fogsieve.profiles import PROFILES

MARKERS = "sD^vP<>Xph"


def plot(panels: Mapping[str, Sequence[Mapping[str, Any]]], path: Path) -> None:
    """One panel for each title. Choices that differ from `lean` only in `keep` form a curve."""
    figure = Figure(figsize=(3.2 + 3.8 * len(panels), 4.2), layout="constrained")
    for column, (title, results) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), column)
        curve = sorted(filter(_is_lean, results), key=lambda result: result["bytes_up"])
        if curve:
            points = [(result["bytes_up"] / 1e6, 100 * result["top1"]) for result in curve]
            axes.plot(*zip(*points, strict=True), "o-", color="black", label="lean, by keep")
            for result, point in zip(curve, points, strict=True):
                keep = f"{result['profile']['keep']:g}"
                axes.annotate(keep, point, xytext=(-8, 6), textcoords="offset points", size=8)
        for n, result in enumerate(r for r in results if not _is_lean(r)):
            label = result["name"].replace("$", r"\$")
            point = result["bytes_up"] / 1e6, 100 * result["top1"]
            axes.plot(*point, MARKERS[n % len(MARKERS)], label=label, markersize=7)
        axes.set(xscale="log", xlabel="MB sent up", ylabel="final top-1, %", title=title)
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def _is_lean(result: Mapping[str, Any]) -> bool:
    usual = vars(PROFILES["lean"])
    return (
        "backbone=" not in result["name"] and result["profile"] | {"keep": usual["keep"]} == usual
    )
