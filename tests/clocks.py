"""Wrong clocks, and a program that reads a node's events through them."""

import time

from fogsieve.files import replacing

# In seconds.
CLOCK_ERRORS = {"1970": 60 - int(time.time()), "a month ahead": 31 * 86_400, "right": 0}

_WRONG_CLOCK = """
import pathlib, time
file, true_time = pathlib.Path({file!r}), time.time
time.time = lambda: true_time() + int(file.read_text())
"""


class Clock:
    """The wall clock of a service's Python code, from its next start on."""

    def __init__(self, service):
        self._file = service.data.with_suffix(".clock")
        self.set(0)
        service.prelude += _WRONG_CLOCK.format(file=str(self._file))

    def set(self, error):
        self.error = error
        with replacing(self._file) as file:
            file.write(b"%d" % error)


class EventReader:
    """It checks what a program relies on that drops repeats by their ids."""

    def __init__(self):
        self._events = []
        self._ids = []  # that the node holds
        self._lost_ids = []  # that a restore took from it
        self._read_at, self._clock_error = time.time(), 0

    def read(self, events, clock_error):
        """`events` are all that the node lists. Call it between any two changes of its clock."""
        ids, held = [event["id"] for event in events], len(self._ids)
        assert ids[:held] == self._ids, "events were lost, or a new one has a lower id"
        assert events[: len(self._events)] == self._events
        assert ids == sorted(set(ids)) and all(0 < id < 2**53 for id in ids)
        # A restored node has only its clock to tell it which ids it has used.
        earliest = 1000 * (self._read_at + min(clock_error, self._clock_error))
        last = max((id for id in self._lost_ids if id < earliest), default=0)
        assert all(id > last for id in ids[held:]), "ids fell after a restore"
        self._events, self._ids = events, ids
        self._read_at, self._clock_error = time.time(), clock_error

    def note_restore(self, ids):
        """`ids` are those in the copy."""
        self._lost_ids += self._ids
        self._events, self._ids, self._read_at = [], ids, time.time()

    def states(self):
        """{region: its label, and whether it is unknown}, as the events have told."""
        return {event["region"]: (event["label"], event["unknown"]) for event in self._events}
