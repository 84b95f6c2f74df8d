"""What the numbers on a YOLO line mean. They are fractions of the picture.

A box is its centre and size, and key points may follow it. An outline is its points, and a rotated
box is an outline of four. A confidence may end any of them.
"""

import math

from fogsieve.datasets.examples import FRACTIONS, LARGEST_FRACTION, OVERHANG, Box
from fogsieve.datasets.files import UnclearBoxesError

BOX_NUMBERS = 4
SHORTEST_OUTLINE = 6
KEY_POINT_REACH = 0.6  # from a box's centre, in its sides: a point may lie a little outside
MOST_POINTS = 0.75  # the share of its key points that a box holds
LARGEST_SKEW = 0.25  # of four points that count as a rotated box, in its shortest side

Numbers = list[float]


def box(line: Numbers, has_key_points: bool) -> Box | None:
    """None if the numbers are no fractions."""
    is_box = has_key_points or len(line) < SHORTEST_OUTLINE or _has_visibilities(line)
    numbers = line[:BOX_NUMBERS] if is_box else line[: len(line) // 2 * 2]
    if not all(abs(number) < LARGEST_FRACTION for number in numbers):
        return None
    return (Box.from_centre(*numbers) if is_box else Box.around(numbers))._replace(frame=FRACTIONS)


def require_clear(lines: list[Numbers], has_outlines: bool) -> None:
    """Refuse an export that declares no key points, if `box` might misread its lines."""
    lines = [line for line in lines if len(line) > BOX_NUMBERS and not _has_visibilities(line)]
    for line in lines:
        is_confidence = len(line) % 2 == 1
        if not (0 <= line[-1] <= 1 if is_confidence else line[-1] < LARGEST_FRACTION):
            raise UnclearBoxesError(
                f"a line ends in {line[-1]:g}, which is no fraction of the picture and no "
                "confidence; export it without angles, pixels or tracks' numbers"
            )
    # Outlines differ in length, but every thing has the same key points.
    outlines = [line for line in lines if len(line) >= SHORTEST_OUTLINE]
    is_uniform = len(set(map(len, outlines))) == 1
    if not has_outlines and is_uniform and sum(map(_may_be_pose, outlines)) > len(outlines) / 2:
        raise UnclearBoxesError(
            "its lines may be outlines, or boxes with key points; say which in data.yaml, "
            "with `task: segment` or `task: pose`"
        )


def _has_visibilities(line: Numbers) -> bool:
    """Whether key points follow the box as x, y and 0, 1 or 2."""
    flags = set(line[BOX_NUMBERS + 2 :: 3])
    return bool(flags) and flags <= {0, 1, 2} and (2 in flags or _are_in_box(line, 3))


def _may_be_pose(line: Numbers) -> bool:
    return not _is_rotated_box(line) and (_are_in_box(line, 2) or _are_in_box(line, 3))


def _are_in_box(line: Numbers, step: int) -> bool:
    """Whether the line reads as a box that holds most of its key points, each `step` numbers."""
    x, y, width, height, *rest = line
    points = zip(rest[::step], rest[1::step], strict=False)
    inside = [
        abs(across - x) <= KEY_POINT_REACH * width and abs(down - y) <= KEY_POINT_REACH * height
        for across, down in points
        if across or down  # a point that is not marked is 0 0
    ]
    fits = all(side / 2 <= min(at, 1 - at) + OVERHANG for at, side in ((x, width), (y, height)))
    return len(rest) % step <= 1 and fits and sum(inside) >= MOST_POINTS * len(inside)


def _is_rotated_box(line: Numbers) -> bool:
    if len(line) // 2 != 4:
        return False
    a, b, c, d = zip(line[::2], line[1::2], strict=False)
    opposite = a[0] + c[0] - b[0], a[1] + c[1] - b[1]
    return math.dist(d, opposite) <= LARGEST_SKEW * min(math.dist(a, b), math.dist(b, c))
