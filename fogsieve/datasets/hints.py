"""What a user may say about a data set that its files leave open."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from fogsieve.datasets import text
from fogsieve.datasets.examples import Box
from fogsieve.errors import InvalidError

Columns: TypeAlias = str | Mapping[str, str | int] | None

CORNERS = ("left", "top", "right", "bottom")
TOP_LEFT = ("left", "top", "width", "height")
CENTRE = ("centre_x", "centre_y", "width", "height")
PICTURE_SIZE = ("picture_width", "picture_height")
BOXES: dict[tuple[str, ...], Callable[..., Box]] = {
    CORNERS: Box,
    TOP_LEFT: Box.from_corner,
    CENTRE: Box.from_centre,
}

NAME_THE_COLUMNS = "say which to use with --columns (?columns= over REST), by heading or number"


@dataclass(frozen=True)
class Hints:
    encoding: str | None = None  # of names and text that are not UTF-8
    columns: Mapping[str, str] = field(default_factory=dict)  # a table's column for each role

    @classmethod
    def parse(cls, encoding: str | None, columns: Columns) -> Self:
        """`columns` is a mapping, or text such as "label=kind,picture=2"."""
        text.require_known(encoding)
        if isinstance(columns, str):
            columns = dict(pair.partition("=")[::2] for pair in columns.split(",") if pair.strip())
        roles = {
            role.strip().lower().replace("center", "centre"): str(column).strip()
            for role, column in (columns or {}).items()
        }
        of_box = roles.keys() - {"picture", "label", *PICTURE_SIZE}
        is_box = of_box in map(set, [(), *BOXES]) or (of_box == {"box"} and roles["box"] == "none")
        has_half_a_size = len(roles.keys() & PICTURE_SIZE) == 1
        if not is_box or has_half_a_size or not all(roles.values()):
            raise InvalidError(
                "give columns as ROLE=COLUMN, with commas between. The roles are picture; label; "
                "picture_width with picture_height; and for a box one of: "
                f"{'; '.join(' '.join(box) for box in BOXES)}; box=none"
            )
        return cls(encoding, roles)
