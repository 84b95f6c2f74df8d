"""Pins as bytes, about 50 each, in parcels and in head updates."""

import numpy as np

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.numerics import pins as pin_rows
from fogsieve.numerics.arrays import Integers


def write_pins(out: Writer, pins: Integers) -> None:
    """The reader must know how many there are."""
    out.array(pins[:, 0], "u1")
    out.integers(pins[:, 1:])


def read_pins(source: Reader, count: int) -> Integers:
    pins = np.hstack([source.array("u1", count, 1), source.integers(count, pin_rows.WIDTH)])
    source.require(pin_rows.are_valid(pins), "a pin is out of range")
    return pins


def write_changes(out: Writer, old: Integers, new: Integers) -> None:
    """How a head's pins, each led by its class's id, differ from another's. Both are sorted."""
    gone = np.flatnonzero(~np.isin(_whole_rows(old), _whole_rows(new)))
    added = new[~np.isin(_whole_rows(new), _whole_rows(old))]
    for numbers in (gone, added[:, 0]):
        out.count(len(numbers))
        for gap in np.diff(numbers, prepend=0).tolist():
            out.count(gap)
    write_pins(out, added[:, 1:])


def read_changes(source: Reader, old: Integers) -> Integers:
    def numbers() -> Integers:
        count = source.count(pin_rows.MOST_PINS)
        return np.cumsum([source.count(2**31) for _ in range(count)], dtype=np.int64)

    gone, class_ids = numbers(), numbers().astype(np.int32)
    added = np.hstack([class_ids[:, None], read_pins(source, len(class_ids))])
    return pin_rows.in_order(np.vstack([np.delete(old, gone, axis=0), added]))


def _whole_rows(table: Integers) -> Integers:
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")[:, 0]
