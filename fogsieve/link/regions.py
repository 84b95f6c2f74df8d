"""A site's regions and their states, in its reports.

A stream spells each region's name, and each state, only once. From then on a change is three small
numbers, and a report in which nothing has changed has no more bytes than it would without regions.
"""

from collections.abc import Sequence

from fogsieve import limits
from fogsieve.errors import InvalidError
from fogsieve.replies import CameraRow, RegionRow, SiteRegion
from fogsieve.v1 import link_pb2 as pb

Place = tuple[str, str]  # a camera and its region

# The thinnest link carries this well before the node takes it for dead. The rest follows later.
REPORT_BYTES = 3000
# Counts can make new states without end, so past these the node starts anew.
MOST_STATES, MOST_PLACES = 10_000, 2 * limits.CAMERAS * limits.REGIONS
GONE = 0  # in place of a state's number


class Teller:
    """The node's end of one stream."""

    def __init__(self) -> None:
        self._start_anew()

    def _start_anew(self) -> None:
        self._is_new = True
        self._places: dict[Place, int] = {}
        self._states: dict[bytes, int] = {}
        self._told: dict[Place, tuple[bytes, float | None]] = {}  # those told longest ago first

    def news(self, cameras: Sequence[CameraRow], now: float) -> pb.Regions | None:
        """What the server does not know yet, or as much of it as fits one report."""
        if len(self._states) > MOST_STATES or len(self._places) > MOST_PLACES:
            self._start_anew()
        news, self._is_new = pb.Regions(anew=self._is_new), False
        present = {
            (camera["name"], name): (_state(camera, region), region["since"])
            for camera in cameras
            for name, region in camera["regions"].items()
        }
        for place in [*(each for each in present if each not in self._told), *self._told]:
            if present.get(place) == self._told.get(place):
                continue
            if news.ByteSize() > REPORT_BYTES:
                break
            self._told.pop(place, None)
            news.changes.append(self._number_of_place(place, news))
            if place in present:
                state, since = self._told[place] = present[place]
                age = 0 if since is None else 1 + min(max(0, round(now - since)), 2**31)
                news.changes.extend([self._number_of_state(state, news), age])
            else:
                news.changes.extend([GONE, 0])
        return news if news.ByteSize() else None

    def _number_of_place(self, place: Place, news: pb.Regions) -> int:
        if place not in self._places:
            news.places.add(camera=place[0], region=place[1])
        return self._places.setdefault(place, len(self._places))

    def _number_of_state(self, state: bytes, news: pb.Regions) -> int:
        if state not in self._states:
            news.states.add().ParseFromString(state)
        return self._states.setdefault(state, len(self._states) + 1)


def _state(camera: CameraRow, region: RegionRow) -> bytes:
    state = pb.RegionState(
        label=region["label"] or "",
        unknown=region["unknown"],
        counts=region["counts"],
        unnamed=None if region["counts"] is None else region["unnamed"] or 0,
        trouble="offline" if camera["error"] else camera["problem"] or "",
    )
    return state.SerializeToString(deterministic=True)


class Listener:
    """The server's end of one stream."""

    def __init__(self) -> None:
        self._places: list[pb.Place] = []
        self._states: list[pb.RegionState] = []
        self._rows: dict[int, SiteRegion] = {}

    def hear(self, news: pb.Regions, now: float) -> list[SiteRegion]:
        """Gives every region, in the order of their cameras' names."""
        if news.anew:
            self._places, self._states, self._rows = [], [], {}
        self._places += news.places
        self._states += news.states
        if max(len(self._states) - MOST_STATES, len(self._places) - MOST_PLACES) > REPORT_BYTES:
            raise InvalidError("the reports name too many regions or states")
        try:
            columns = (news.changes[start::3] for start in range(3))
            for place, state, age in zip(*columns, strict=True):
                if state == GONE:
                    del self._rows[place]
                else:
                    since = now - (age - 1) if age else None
                    self._rows[place] = _row(self._places[place], self._states[state - 1], since)
        except (LookupError, ValueError):
            raise InvalidError("a report tells of a region or state that it never named") from None
        return sorted(self._rows.values(), key=lambda row: row["camera"])


def _row(place: pb.Place, state: pb.RegionState, since: float | None) -> SiteRegion:
    return {
        "camera": place.camera,
        "region": place.region,
        "label": state.label or None,
        "unknown": state.unknown,
        "counts": dict(sorted(state.counts.items())) if state.HasField("unnamed") else None,
        "unnamed": state.unnamed if state.HasField("unnamed") else None,
        "since": since,
        "trouble": state.trouble or None,
    }
