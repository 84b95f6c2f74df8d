"""A head as its difference from another, exact to the bit."""

import json
import math

import numpy as np
import zstandard

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.coding.pins import read_changes, write_changes
from fogsieve.errors import InvalidError
from fogsieve.head import MALFORMED, NO_HEAD_PINS, Head, RowName, listed_classes, row_names
from fogsieve.numerics.arrays import Flags, Floats, Integers

_FLOATS, _CODES = range(2)
_DESCRIPTION_BYTES = 2**25
_VALUES = 2**27  # in all of a head's tensors
_LARGEST_CODE = 2**20


def diff(base: Head | None, head: Head) -> bytes:
    out = Writer()
    out.data += head.digest
    text = zstandard.ZstdCompressor(10, dict_data=_words(base)).compress(head.description.encode())
    out.count(len(text))
    out.data += text
    for name, tensor in sorted(head.tensors.items()):
        old = _held(base, name, head.rows, tensor.shape)
        out.data += _encoded(old, tensor, head.steps.get(name))
    write_changes(out, _pins(base), head.pins)
    return bytes(out.data)


def patch(base: Head | None, update: bytes) -> Head:
    source = Reader(update, "the head update")
    digest = bytes(source.take(8))
    try:
        inflater = zstandard.ZstdDecompressor(dict_data=_words(base))
        text = inflater.stream_reader(bytes(source.take(source.count(len(update)))))
        description = text.read(_DESCRIPTION_BYTES).decode()
        facts = json.loads(description)
        rows, shapes = row_names(listed_classes(facts), facts.get("looks", ())), facts["shapes"]
        source.require(sum(abs(math.prod(s)) for s in shapes.values()) <= _VALUES, "it is too big")
        tensors = {
            name: _decoded(source, _held(base, name, rows, shape), facts["steps"].get(name))
            for name, shape in sorted(shapes.items())
        }
        pins = read_changes(source, _pins(base))
        source.finish()
        head = Head.described(description, tensors, pins=pins)
    except (zstandard.ZstdError, *MALFORMED) as error:
        raise InvalidError("the head update is damaged, or meant for another head") from error
    source.require(head.digest == digest, "it is damaged, or meant for another head")
    return head


def quantised(tensor: Floats, step: float) -> Floats:
    """The nearest whole multiples of `step`, in exactly the form that travels as integers."""
    return _values(_codes(tensor, step), step)


# Division, rounding and multiplication of float32 give the same bits on every machine.
def _codes(tensor: Floats, step: float) -> Integers:
    return np.array(
        np.rint(tensor / np.float32(step)).clip(-_LARGEST_CODE, _LARGEST_CODE), np.int32
    )


def _values(codes: Integers, step: float) -> Floats:
    return codes.astype(np.float32) * np.float32(step)


def _words(base: Head | None) -> zstandard.ZstdCompressionDict | None:
    """Names that the node holds already cost nothing to repeat."""
    if base is None:
        return None
    return zstandard.ZstdCompressionDict(base.description.encode(), zstandard.DICT_TYPE_RAWCONTENT)


def _pins(base: Head | None) -> Integers:
    return base.pins if base else NO_HEAD_PINS


def _held(base: Head | None, name: str, rows: list[RowName], shape: tuple[int, ...]) -> Floats:
    """What the node has of a tensor, with NaN where it has nothing."""
    blanks = np.full(shape, np.nan, np.float32)
    return base.rows_for(name, rows, blanks) if base else blanks


def _encoded(old: Floats, new: Floats, step: float | None) -> bytearray:
    """As codes if it is whole multiples of its step, or else the floats that changed."""
    out = Writer()
    if not (step and new.ndim == 2 and quantised(new, step).tobytes() == new.tobytes()):
        changed = new.view(np.int32) != old.view(np.int32)
        out.count(_FLOATS)
        out.flags(changed.ravel())
        out.floats(new[changed])
        return out.data
    expected, is_new = _expected_codes(old, step)
    changes = _codes(new, step) - expected
    changed = changes.any(axis=1) & ~is_new
    out.count(_CODES)
    out.flags(changed)
    # Apart, since most values of a new row differ from what is expected, and few of an old one.
    out.integers(changes[is_new])
    out.integers(changes[changed])
    return out.data


def _decoded(source: Reader, old: Floats, step: float) -> Floats:
    if source.count(_CODES) == _FLOATS:
        changed = source.flags(old.size).reshape(old.shape)
        old[changed] = source.floats(int(changed.sum()))
        return old
    codes, is_new = _expected_codes(old, step)
    for rows in (is_new, source.flags(len(old))):
        codes[rows] += source.integers(int(rows.sum()), old.shape[1])
    return _values(codes, step)


def _expected_codes(old: Floats, step: float) -> tuple[Integers, Flags]:
    """The old rows' codes, with their mean for each new row; and which rows are new."""
    is_new = np.isnan(old[:, 0])
    codes = _codes(np.nan_to_num(old), step)
    if count := int((~is_new).sum()):
        codes[is_new] = (codes.sum(axis=0, dtype=np.int64) + count // 2) // count
    return codes, is_new
