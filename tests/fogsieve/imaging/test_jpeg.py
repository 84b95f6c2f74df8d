import re

import numpy as np
import pytest

from fogsieve.errors import InvalidError
from fogsieve.imaging.jpeg import END
from fogsieve.imaging.reading import whole
from tests.pictures import drawing, encode

SCENE = drawing("scene", size=(160, 120))
PLAIN = encode(SCENE, "JPEG")
SCAN = b"\xff\xda"
KINDS = {
    "plain": PLAIN,
    "grey": encode(SCENE.convert("L"), "JPEG"),
    "CMYK": encode(SCENE.convert("CMYK"), "JPEG"),
    "optimised": encode(SCENE, "JPEG", optimize=True),
    "progressive": encode(SCENE, "JPEG", progressive=True),
    "restart markers": encode(SCENE, "JPEG", restart_marker_rows=1),
    "stray bytes": PLAIN.replace(SCAN, b"\0\0" + SCAN, 1),
    "unknown JFIF version": PLAIN.replace(b"JFIF\0\1", b"JFIF\0\3"),
    "thumbnail": encode(SCENE, "JPEG", comment=encode(drawing("small", size=(16, 16)), "JPEG")),
}
each_kind = pytest.mark.parametrize("data", KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize(
    "ending", [b"", b"\xff", bytes(5000), bytes(5000) + END, END + PLAIN[:900]]
)
def test_a_whole_picture_is_read_however_the_file_ends(data, ending):
    assert np.array_equal(whole(data.removesuffix(END) + ending), whole(data))


@each_kind
@pytest.mark.parametrize("ending", [b"", END, bytes(50_000), bytes(50_000) + END], ids=len)
@pytest.mark.parametrize("share", [0.33, 0.9])
def test_a_part_of_a_picture_is_refused_however_the_file_ends(data, ending, share):
    with pytest.raises(InvalidError, match="truncated"):
        whole(data[: int(share * len(data))] + ending)


@pytest.mark.parametrize(
    ("kind", "marker"), [("progressive", SCAN), ("restart markers", b"\xff[\xd0-\xd7]")]
)
def test_a_cut_at_a_marker_is_noticed(kind, marker):
    cuts = [found.start() for found in re.finditer(marker, KINDS[kind])][1:]
    assert len(cuts) > 5
    for cut in cuts:
        with pytest.raises(InvalidError, match="truncated"):
            whole(KINDS[kind][:cut] + END)
