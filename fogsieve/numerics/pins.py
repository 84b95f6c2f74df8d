"""Pins: single pictures that a head knows by heart, so that a taught mistake stays mended.

A pin is a small ball about a picture's signature. Whatever falls inside, such as the same picture
saved again, is answered with the pin's class. As data a pin is a row
of integers: its level l, for a radius of 2^(−l / 8), then its centre in steps of a tenth of that.
"""

import functools

import numpy as np

from fogsieve.numerics.arrays import Flags, Floats, Integers, squared_distances, unit
from fogsieve.numerics.rotation import rotated

# A signature is made from a vector's last values. In the default backbone those are the grid, which
# a new JPEG encoding moves less than half as far as the rest; in any other, they are a fair sample.
TAIL = 360
WIDTH = 96  # values in a signature, which keep a distance to about 1 / √(2 WIDTH) = 7%
LEVELS_AN_OCTAVE = 8
FINEST_LEVEL = 45  # a radius of 0.02, so that a node which computes in 16 bits still falls inside
STEP = 0.1  # of the radius. It moves the centre by STEP · √(WIDTH / 12) = 0.28 of the radius
LARGEST_CODE = 2**11  # no signature needs more, even at the finest level
# A pin reaches at most this far towards a picture of another class. That is as wide as a copy at
# JPEG quality 75 of a 32-pixel picture needs, on validation images.
WIDEST = 0.75
LEAST_LEFT = 0.4  # of its radius; a pin shrunk further might not hold its own picture
MOST_PINS = 10_000  # in a head: 4 MB, and a tenth of a millisecond a picture
_AT_ONCE = 500  # pins whose distances to all others are held together

NO_PINS = np.zeros((0, 1 + WIDTH), np.int32)


def signatures(vectors: Floats) -> Floats:
    """(n, WIDTH), of about unit length, from conditioned vectors (n, d)."""
    return unit(vectors[:, -TAIL:]) @ projection(vectors.shape[1])


@functools.cache
def projection(dimensions: int) -> Floats:
    """(the tail's length, WIDTH): some columns of a fixed rotation, scaled to keep lengths."""
    tail = min(dimensions, TAIL)
    columns = rotated(np.eye(tail, dtype=np.float32), seed=0)[:, :WIDTH]
    columns = columns * (tail / columns.shape[1]) ** 0.5
    return np.pad(columns, ((0, 0), (0, WIDTH - columns.shape[1])))


def pins_about(centres: Floats, wanted_radii: Floats) -> Integers:
    """Pins (n, 1 + WIDTH) about these signatures."""
    least = 2 ** (-FINEST_LEVEL / LEVELS_AN_OCTAVE)
    levels = np.rint(-LEVELS_AN_OCTAVE * np.log2(wanted_radii.clip(least, 1)))[:, None]
    return np.hstack([levels, np.rint(centres / (STEP * _radii(levels)))]).astype(np.int32)


def balls(pins: Integers) -> tuple[Floats, Floats]:
    """The pins' centres (n, WIDTH) and radii (n,)."""
    radii = _radii(pins[:, :1])
    return pins[:, 1:].astype(np.float32) * (STEP * radii), radii[:, 0]


def giving_way(pins: Integers, classes: Integers) -> tuple[Integers, Flags]:
    """The pins, each shrunk clear of the smaller pins of other classes; and which of them remain.

    A node keeps a new pin clear of those that its head has, so of two that clash, the smaller is
    the later lesson.
    """
    centres, radii = balls(pins)
    allowed = radii.copy()
    for start in range(0, len(pins), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        squares = squared_distances(centres[some], centres)
        squares[(classes[some, None] == classes) | (radii[some, None] <= radii)] = np.inf
        distances = np.sqrt(squares.min(axis=1))
        allowed[some] = np.where(distances < radii[some], WIDEST * distances, radii[some])
    shrunk = np.where((allowed < radii)[:, None], pins_about(centres, allowed), pins)
    return shrunk, allowed >= LEAST_LEFT * radii


def in_order(table: Integers) -> Integers:
    """Rows sorted by their first column, which is not negative, then by the rest; each once."""
    rows = np.ascontiguousarray(table, ">i4").view(f"V{4 * table.shape[1]}")[:, 0]
    return table[np.unique(rows, return_index=True)[1]]


def are_valid(pins: Integers) -> bool:
    levels, codes = pins[:, 0], pins[:, 1:]
    return bool(
        ((levels >= 0) & (levels <= FINEST_LEVEL)).all()
        and ((codes >= -LARGEST_CODE) & (codes <= LARGEST_CODE)).all()
    )


def nearest_holding(centres: Floats, radii: Floats, points: Floats) -> Integers:
    """For each signature, the nearest of one or more balls that holds it, or −1."""
    squares = squared_distances(points, centres)
    squares[squares > radii**2] = np.inf
    return np.where(np.isfinite(squares.min(axis=1)), squares.argmin(axis=1), -1)


def _radii(levels: Floats | Integers) -> Floats:
    return np.exp2(levels.astype(np.float32) / -LEVELS_AN_OCTAVE)
