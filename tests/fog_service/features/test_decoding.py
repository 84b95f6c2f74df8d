import io
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from fog_service.features import decoding
from fog_service.features.decoding import decode, decode_whole, is_plain
from fogsieve.errors import InvalidError
from tests.pictures import encode

SIDE = 64
pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin", "ignore:::PIL.Image")


def scene(size=(96, 128)) -> Image.Image:
    """Smooth, so that lossy formats keep it, and unlike each of its turns."""
    tiles = np.random.default_rng(0).integers(40, 216, (4, 3, 3), dtype=np.uint8)
    return Image.fromarray(tiles).resize(size, Image.Resampling.BICUBIC)


def error(data: bytes, expected: Image.Image) -> float:
    """The mean distance, in grey levels, from Pillow's bicubic resize of what is expected."""
    reference = expected.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return np.abs(decode(data, SIDE).astype(int) - np.asarray(reference)).mean()


def reopened(image, format, **options) -> Image.Image:
    return Image.open(io.BytesIO(encode(image, format, **options)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "PPM"])
def test_formats(format):
    assert error(encode(scene(), format), scene()) < 3


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("CMYK", "TIFF", {}),
        ("P", "GIF", {}),
        ("P", "PNG", {}),
        ("1", "TIFF", {"compression": "group4"}),
        ("L", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
    ],
)
def test_colour_modes(mode, format, options):
    image = scene().convert(mode)
    assert error(encode(image, format, **options), image) < 3


def test_lab():
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    lab = ImageCms.profileToProfile(scene(), *profiles, outputMode="LAB")
    assert error(encode(lab, "TIFF"), scene()) < 3


@pytest.mark.parametrize("format", ["MPO", "GIF", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_the_first_frame_is_read(format):
    data = encode(scene(), format, save_all=True, append_images=[ImageOps.invert(scene())])
    assert error(data, scene()) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_turns_a_photo_upright(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(reopened(scene(), "PNG", exif=exif))
    assert error(encode(scene(), format, exif=exif.tobytes()), upright) < 3
    assert error(encode(scene(), format), upright) > 10


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"garbage", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff"])
def test_broken_exif_is_accepted(format, exif):
    assert error(encode(scene(), format, exif=b"Exif\0\0" + exif), scene()) < 3


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_grey_is_scaled(format, bits):
    grey = scene().convert("L")
    deep = np.asarray(grey) / 255 * (2**bits - 1)
    assert error(encode(Image.fromarray(deep.astype(np.uint16)), format), grey) < 1


def test_floating_point_grey_is_scaled():
    grey = scene().convert("L")
    assert error(encode(Image.fromarray(np.asarray(grey, np.float32) / 255), "TIFF"), grey) < 1


@pytest.mark.parametrize("size", [(96, 128), (1000, 700)])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_colour_under_transparency_is_hidden(mode, size):
    image, expected = scene(size).convert(mode), scene(size).convert(mode[:-1])
    alpha = Image.new("L", size, 255)
    alpha.paste(0, (0, 0, size[0] // 2, size[1]))
    image.putalpha(alpha)
    expected.paste("white", (0, 0, size[0] // 2, size[1]))
    assert error(encode(image), expected) < 1


@pytest.mark.parametrize(("mode", "key"), [("P", 0), ("L", 7), ("I;16", 7), ("RGB", (7, 7, 7))])
def test_a_transparent_key_colour_is_hidden(mode, key):
    data = encode(Image.new(mode, (8, 8), key), transparency=key)
    assert (decode(data, SIDE) == 255).all()


@pytest.mark.parametrize("size", [(120, 640), (1, 1), (3, 4000), (1999, 1501)])
@pytest.mark.parametrize("format", ["BMP", "JPEG"])
def test_the_whole_frame_is_used(size, format):
    assert error(encode(scene(size), format), reopened(scene(size), format)) < 2


@pytest.mark.parametrize("size", [(96, 128), (333, 517)])
def test_a_jpeg_with_stray_bytes_gives_the_clean_ones_pixels(size):
    clean = encode(scene(size), "JPEG")
    stray = clean.replace(b"\xff\xda", b"\0\0\xff\xda", 1)  # as some webcams write
    assert np.abs(decode(stray, SIDE).astype(int) - decode(clean, SIDE)).max() <= 1


@pytest.mark.parametrize("size", [(20, 30), (96, 128), (333, 517)])
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_other_processors_resize_as_x86_does(monkeypatch, size, format):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    frames = []
    for is_x86 in (decoding.IS_X86, False):
        monkeypatch.setattr(decoding, "IS_X86", is_x86)
        frames.append(decode(encode(noise, format), SIDE).astype(int))
        assert (decode(encode(Image.new("L", size, 37)), SIDE) == 37).all()
    assert np.abs(frames[0] - frames[1])[4:-4, 4:-4].max() <= 2  # enlarging rounds edges apart


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_frame_at_its_full_size_is_upright(format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = ImageOps.exif_transpose(reopened(scene((600, 400)), format, exif=exif))
    assert np.array_equal(decode_whole(encode(scene((600, 400)), format, exif=exif)), upright)


def test_fine_detail_is_averaged_not_aliased():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 250, 3), np.uint8))
    assert error(encode(noise), noise) < 1


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF"])
def test_a_truncated_file_is_rejected(format):
    data = encode(scene((300, 300)), format)
    with pytest.raises(InvalidError, match=r"truncated|cut short"):
        decode(data[: len(data) * 3 // 4], SIDE)


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "empty"), (b"name,label\n", "not an image"), (encode(scene(), "EPS"), "not an image")],
    ids=["empty", "text", "PostScript"],
)
def test_other_files_are_rejected(data, reason):
    with pytest.raises(InvalidError, match=reason):
        decode(data, SIDE)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"])
def test_corruption_gives_pixels_or_a_reason(format):
    rng, clean = np.random.default_rng(0), np.frombuffer(encode(scene(), format), np.uint8)
    for _ in range(30):
        data = clean.copy()
        data[rng.integers(0, 200, 2)] = rng.integers(0, 256, 2)
        try:
            assert decode(data.tobytes(), SIDE).shape == (SIDE, SIDE, 3)
        except InvalidError as refusal:
            assert "image" in str(refusal)


@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (1, 50_000_000)])
def test_too_many_pixels_are_refused_from_the_header(size):
    data = encode(scene())
    header = b"IHDR" + struct.pack(">II", *size) + data[24:29]
    with pytest.raises(InvalidError, match="at most 120,000,000 pixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], SIDE)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_large_images_at_once_take_the_memory_of_one():
    script = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from fog_service.features.decoding import decode
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
data, before = sys.stdin.buffer.read(), peak()
list(ThreadPoolExecutor(4).map(decode, [data] * 4, [224] * 4))
print(peak() - before)
"""
    data = encode(Image.new("RGBA", (5000, 4000), "red"), compress_level=1)
    growth = int(subprocess.check_output([sys.executable, "-c", script], input=data))
    assert growth < 1.6 * 5000 * 4000 * 4


def test_only_files_that_need_no_care_are_plain():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    plain = encode(scene(), "JPEG")
    others = [
        plain[:-100],
        plain[:-100] + plain[-2:],
        encode(scene((200, 200)), "JPEG"),
        encode(scene(), "JPEG", exif=exif),
        encode(scene(), "JPEG", progressive=True),
        encode(scene(), "JPEG", keep_rgb=True),
        encode(scene().convert("CMYK"), "JPEG"),
        encode(scene().convert("L"), "JPEG"),
        encode(scene()),
        b"",
    ]
    assert [data for data in [plain, *others] if is_plain(data, 20_000)] == [plain]


@pytest.fixture
def formats():
    if "FOGSIEVE_DATASETS" not in os.environ:
        pytest.skip("needs the image set FOLDER/formats: run `make test FOGSIEVE_DATASETS=FOLDER`")
    return Path(os.environ["FOGSIEVE_DATASETS"], "formats")


def test_every_file_of_the_formats_set_is_read(formats):
    files = [file for file in formats.glob("*/*") if not file.name.startswith("LICENSE")]
    flat = {
        file.name for file in files if decode(file.read_bytes(), SIDE).std(axis=(0, 1)).max() < 1
    }
    assert len(files) > 190
    # The rest of the set has detail, which a wrong conversion loses.
    assert all(name.startswith(("s01", "s02", "multipage")) for name in flat), flat


def test_copies_of_one_photo_in_the_formats_set_agree(formats):
    colour = "hopper.* hopper_lzw.tif hopper_orientation_6.*"
    for patterns, original, mode in [
        ("Landscape_*", "exif/Landscape_1.jpg", "RGB"),
        (colour, "misc/hopper.png", "RGB"),
        ("hopper_16bit.pgm hopper_gray.jpg", "misc/hopper.png", "L"),
    ]:
        expected = Image.open(formats / original).convert(mode)
        copies = [file for pattern in patterns.split() for file in formats.glob(f"*/{pattern}")]
        assert max(error(file.read_bytes(), expected) for file in copies) < 6, patterns
