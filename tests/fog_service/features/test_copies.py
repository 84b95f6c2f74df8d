import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from fog_service.features.copies import small_copy, viewable
from fog_service.features.decoding import decode
from tests.pictures import drawing, encode, picture


def copied(data):
    return small_copy(data, decode(data, 224))


def test_a_small_file_is_its_own_copy():
    assert copied(picture("owl")) == picture("owl")


@pytest.mark.parametrize(("orientation", "shown"), [(1, (256, 128)), (6, (128, 256))])
def test_a_large_one_keeps_its_frame_and_shape_and_no_metadata(orientation, shown):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = orientation, "a secret"
    original = encode(drawing("owl", size=(1600, 800)), "JPEG", exif=exif, quality=95)
    copy = copied(original)

    assert len(copy) < len(original) / 4
    errors = decode(copy, 224).astype(int) - decode(original, 224)
    assert np.abs(errors @ [0.299, 0.587, 0.114]).mean() < 3  # colour has half the resolution
    assert copied(copy) == copy
    assert Image.open(io.BytesIO(viewable(copy))).size == shown
    assert b"a secret" not in copy + viewable(copy)


def test_pixels_get_a_copy_too():
    pixels = np.asarray(drawing("owl", size=(90, 30)))
    assert Image.open(io.BytesIO(viewable(copied(pixels)))).size == (256, 85)
