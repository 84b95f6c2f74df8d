"""What commands print. Users' text is never read as markup or as terminal codes."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from fogsieve.replies import Event, RegionAnswer, Rejection, SiteRegion
from fogsieve.secret_urls import without_secrets

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """With control characters spelled out, and without the password of any URL."""
    return without_secrets(CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text)))


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def warn(message: str, kind: str = "warning") -> None:
    print(f"{kind}:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def emit_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns that are never cut or wrapped. A title that starts with > is set to the right."""
    from rich.cells import cell_len

    body = [
        [f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in rows
    ]
    titles = [title.removeprefix(">") for title in header]
    widths = [max(map(cell_len, column)) for column in zip(titles, *body, strict=True)]
    for row in [titles, *body] if any(titles) else body:
        cells = []
        for title, width, cell in zip(header, widths, row, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(gap + cell if title.startswith(">") else cell + gap)
        print("  ".join(cells).rstrip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def listing(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def size(number: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1000
    return f"{number:,.1f} TB"


def ratio(baseline: int, spent: int) -> str:
    """How `spent` compares with `baseline`, whichever is smaller."""
    if not baseline or not spent:
        return "-"
    factor = max(baseline, spent) / min(baseline, spent)
    return f"{factor:,.{1 if factor < 10 else 0}f}× {'less' if spent <= baseline else 'more'}"


def when(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)) if seconds else "never"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60:,}:{minutes % 60:02}:{rest:02}"


def state(answer: RegionAnswer | Event | SiteRegion) -> str:
    if counts := answer.get("counts"):  # a site may upgrade later
        unnamed = [f"{answer['unnamed']} unknown"] if answer["unnamed"] else []
        return ", ".join([*(f"{number} {name}" for name, number in counts.items()), *unnamed])
    if answer["label"] is None:
        return "unknown" if answer["unknown"] else "-"
    confidence = answer.get("confidence")
    return answer["label"] + ("" if confidence is None else f" ({confidence:.0%})")


def rejections(files: Sequence[Rejection], verb: str = "rejected", most: int = 20) -> None:
    for file in files[:most]:
        say(f"  {verb} {file['name']}: {file['reason']}")
    if rest := files[most:]:
        say(f"  and {len(rest):,} more, which --json lists")


def savings(moved: Mapping[str, int]) -> None:
    """The link's traffic, both ways together, against each baseline."""
    link = moved["sent"] + moved["received"]
    say(f"Link: {size(link)} ({size(moved['sent'])} up, {size(moved['received'])} down)")
    for stage, baseline in (("uploaded", "the image files"), ("float32", "their float32 vectors")):
        if link and moved[stage]:
            say(f"  {ratio(moved[stage], link)} than {baseline} ({size(moved[stage])})")
    if moved.get("backbone"):
        say(f"Backbones from the server, besides: {size(moved['backbone'])}")


@contextmanager
def progress(doing: str, total: int, then: str | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on stderr, if that is a terminal. `then` is shown once the bar is full."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.SpinnerColumn(finished_text=""),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(doing, total=total if total > 1 else None)

        def advance(done: int) -> None:
            bar.advance(task, done)
            if then and bar.tasks[0].completed >= total:
                bar.update(task, visible=False)
                bar.add_task(then, total=None)

        yield advance
