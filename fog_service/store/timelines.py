"""From events to the time that each region spent in each state.

A state lasts from its event to its region's next, less the time when the node was not running.
Each state and class is then a sum over those stretches, after they are cut at the slots' edges.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from fog_service.store.catalogue import Row
from fog_service.store.event_search import COUNTS_TEXT, Filter
from fog_service.store.schema import events, regions, uptime
from fogsieve.replies.history import CountLine, History, StateTime, Timeline

Seconds = NDArray[np.float64]
Places = NDArray[np.intp]
Run = tuple[float, float]  # when the node began running, and ended

DECIMALS = 3


class State(NamedTuple):
    label: str | None = None
    unknown: bool = False
    counts: dict[str, int] | None = None
    unnamed: int | None = None

    def renamed(self, name_of: Callable[[str], str]) -> "State":
        """The counts of classes that were merged are added up."""
        counts: Counter[str] = Counter()
        for name, number in (self.counts or {}).items():
            counts[name_of(name)] += number
        return self._replace(label=self.label and name_of(self.label), counts=counts)


# A state as one text, since fetching 100,000 rows takes most of the time.
_STATE = sa.func.json_array(events.c.label, events.c.unknown, COUNTS_TEXT, events.c.unnamed)


class Stretches(NamedTuple):
    """Parts of the period, each within one state and one slot. These are their columns."""

    state: Places
    slot: Places
    seconds: Seconds  # for which the node ran


def history(
    connection: sa.Connection, only: Filter, present: Run, slots: int, limit: int
) -> History:
    """The period is by default from the oldest event until now."""
    until = present[1] if only.until is None else only.until
    oldest = connection.scalar(sa.select(events.c.time).order_by(events.c.id).limit(1))
    since = min(until, (oldest or until) if only.since is None else only.since)
    edges = np.linspace(since, until, slots + 1)

    overlapping = uptime.select().where(uptime.c.ended > since, uptime.c.began < until)
    runs = _merged([*((run.began, run.ended) for run in connection.execute(overlapping)), present])

    named = {"camera": only.camera, "name": only.region}
    query = regions.select().filter_by(**{key: name for key, name in named.items() if name})
    found = connection.execute(query.order_by(regions.c.camera, regions.c.position)).all()
    timelines = [_timeline(connection, each, edges, runs, only.name_of) for each in found[:limit]]
    return {"since": since, "until": until, "total": len(found), "regions": timelines}


def _merged(runs: Iterable[Run]) -> Seconds:
    """(runs, 2), in order. Runs overlap if the clock was set back."""
    merged: list[Run] = []
    for began, ended in sorted(runs):
        if merged and began <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(ended, merged[-1][1])
        else:
            merged.append((began, ended))
    return np.array(merged)


def _running_seconds(runs: Seconds, times: Seconds) -> Seconds:
    """For how long the node had run by each of those times."""
    lengths = runs[:, 1] - runs[:, 0]
    totals = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
    return np.asarray(np.interp(times, runs.ravel(), totals.ravel()))


def _changes(
    connection: sa.Connection, region: Row, since: float, until: float
) -> tuple[Seconds, Places, list[State]]:
    """When each change came and which of the states it led to, from the last before the period."""
    its_own = sa.select(events.c.time, _STATE).filter_by(camera=region.camera, region=region.name)
    its_own = its_own.where(events.c.id + 0 > (region.added_after or 0))  # + 0: by no index
    before = its_own.where(events.c.time < since).order_by(events.c.time.desc(), events.c.id.desc())
    during = its_own.where(events.c.time.between(since, until)).order_by(events.c.time, events.c.id)
    times, led_to, numbers = [-np.inf], [0], {json.dumps(State()): 0}
    for query in (before.limit(1), during):
        cursor = connection.execute(query).cursor  # whose plain tuples are quicker than rows
        for time, text in iter(cursor.fetchone, None):
            times.append(time)
            led_to.append(numbers.setdefault(text, len(numbers)))
    states = [
        State(label, unknown, counts and json.loads(counts), unnamed)
        for label, unknown, counts, unnamed in map(json.loads, numbers)
    ]
    # A busy region may have pushed out all the events of a quiet one, which still has its state.
    if len(times) == 1 and (now := region.state or {}).get("since"):
        times, led_to = [*times, now["since"]], [0, 1]
        states.append(State._make(map(now.get, State._fields)))
    return np.array(times), np.array(led_to), states


def _timeline(
    connection: sa.Connection,
    region: Row,
    edges: Seconds,
    runs: Seconds,
    name_of: Callable[[str], str],
) -> Timeline:
    times, led_to, states = _changes(connection, region, edges[0], edges[-1])
    states = [state.renamed(name_of) for state in states]
    cuts, slots = np.union1d(edges, times.clip(edges[0], edges[-1])), len(edges) - 1
    stretches = Stretches(
        state=led_to[np.searchsorted(times, cuts[:-1], "right") - 1],
        slot=np.searchsorted(edges, cuts[:-1], "right") - 1,
        seconds=np.diff(_running_seconds(runs, cuts)),
    )
    watched = _by_slot(stretches, [bool(s.label or s.unknown or s.counts) for s in states], slots)
    return {
        "camera": region.camera,
        "region": region.name,
        "seconds": round(float(watched.sum()), DECIMALS),
        "watched": watched.round(DECIMALS).tolist(),
        "states": _state_times(stretches, states, slots),
        "counts": _count_lines(stretches, states, slots),
    }


def _by_slot(stretches: Stretches, values: Iterable[float], slots: int) -> Seconds:
    """For each slot, the sum of its seconds times the value of their state."""
    weights = stretches.seconds * np.fromiter(values, float)[stretches.state]
    return np.bincount(stretches.slot, weights, slots).astype(float)


def _state_times(stretches: Stretches, states: list[State], slots: int) -> list[StateTime]:
    named = [None if not (s.label or s.unknown) else s.label or "" for s in states]
    lanes = {name: n for n, name in enumerate(dict.fromkeys(named))}  # "" is unknown
    cells = np.array([lanes[name] for name in named])[stretches.state] * slots + stretches.slot
    table = np.bincount(cells, stretches.seconds, len(lanes) * slots).reshape(-1, slots)
    times = [
        StateTime(
            label=name or None,
            unknown=not name,
            seconds=round(float(row.sum()), DECIMALS),
            slots=row.round(DECIMALS).tolist(),
        )
        for name, row in zip(lanes, table, strict=True)
        if name is not None and row.any()
    ]
    return sorted(times, key=lambda each: -each["seconds"])


def _count_lines(stretches: Stretches, states: list[State], slots: int) -> list[CountLine]:
    """A class has a count only while its region lists it."""
    every: list[dict[str | None, int]] = [
        dict([*s.counts.items(), (None, s.unnamed or 0)]) if s.counts else {} for s in states
    ]
    lasted = [every[n] for n in np.unique(stretches.state[stretches.seconds > 0])]
    lines = []
    for label in dict.fromkeys(label for counts in lasted for label in counts):
        most = max(counts.get(label, 0) for counts in lasted)
        if label is None and not most:
            continue
        seconds = _by_slot(stretches, (label in counts for counts in every), slots)
        sums = _by_slot(stretches, (counts.get(label, 0) for counts in every), slots)
        means = [
            round(total / spent, DECIMALS) if spent else None
            for total, spent in zip(sums.tolist(), seconds.tolist(), strict=True)
        ]
        mean = round(float(sums.sum() / seconds.sum()), DECIMALS)
        lines.append(CountLine(label=label, mean=mean, most=most, slots=means))
    return sorted(lines, key=lambda line: (line["label"] is None, line["label"]))
