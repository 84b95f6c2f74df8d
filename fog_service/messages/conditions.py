"""What a rule asks of a region, whether that is so, and how it is put in words."""

from typing import NamedTuple

from fog_service.classifier.class_list import Classes, Entry
from fogsieve import labels
from fogsieve.errors import InvalidError
from fogsieve.replies import Event, RegionRow

State = RegionRow | Event


class Condition(NamedTuple):
    """With a bound it is about a count: of that class, of things of no known class, or of all."""

    label: str | None = None
    unknown: bool = False
    fewer_than: int | None = None
    more_than: int | None = None

    @property
    def is_count(self) -> bool:
        return self.fewer_than is not None or self.more_than is not None

    def checked(self) -> "Condition":
        if self.label is not None and self.unknown:
            raise InvalidError("a rule is about a class or about `unknown`, and not both")
        if self.label is None and not self.unknown and not self.is_count:
            raise InvalidError("a rule needs a class, `unknown`, `fewer_than` or `more_than`")
        if self.fewer_than is not None and self.more_than is not None:
            raise InvalidError("make one rule with `fewer_than`, and another with `more_than`")
        if (self.fewer_than is not None and self.fewer_than < 1) or (self.more_than or 0) < 0:
            raise InvalidError("`fewer_than` is at least 1, and `more_than` at least 0")
        return self if self.label is None else self._replace(label=labels.clean(self.label))

    def following(self, classes: Classes) -> "Condition":
        """With its class's present name, after any renames and merges."""
        return self._replace(label=self.label and _present_name(self.label, classes))

    def holds(self, state: State, classes: Classes) -> bool | None:
        """None if the state cannot tell, as while the camera is offline."""
        if not self.is_count:
            if state["counts"] is not None or not (state["label"] or state["unknown"]):
                return None
            return self._is_its_class(state["label"], classes) or (
                self.unknown and state["unknown"]
            )
        if (number := self._number(state, classes)) is None:
            return None
        return number < self.fewer_than if self.fewer_than else number > (self.more_than or 0)

    def obstacle(self, region: RegionRow, classes: Classes) -> str | None:
        """Why it can never hold in the region as that is now."""
        if self.is_count != region["count"]:
            return (
                "the region does not count things"
                if self.is_count
                else "the region counts things, so its rules need `fewer_than` or `more_than`"
            )
        known = region["classes"] or [*region["lessons"], *(each.name for each in classes.values())]
        if self.label and not any(self._is_its_class(name, classes) for name in known):
            return f"the region knows no class {self.label!r}"
        return None

    def __str__(self) -> str:
        if not self.is_count:
            return self.label or "something unknown"
        things = self.label or ("unknown things" if self.unknown else "things")
        if self.fewer_than == 1:
            return f"no {things}"
        if self.fewer_than:
            return f"fewer than {self.fewer_than} {things}"
        return f"more than {self.more_than} {things}"

    def _number(self, state: State, classes: Classes) -> int | None:
        if not (counts := state["counts"]):
            return None
        if self.label is None:
            return (state["unnamed"] or 0) + (0 if self.unknown else sum(counts.values()))
        its_own = [n for name, n in counts.items() if self._is_its_class(name, classes)]
        return sum(its_own) if its_own else None

    def _is_its_class(self, label: str | None, classes: Classes) -> bool:
        if label is None or self.label is None:
            return False
        one, other = (labels.key(_present_name(each, classes)) for each in (label, self.label))
        return one == other


def _present_name(label: str, classes: Classes) -> str:
    found = Entry(label).find(classes)
    return found.name if found else label
