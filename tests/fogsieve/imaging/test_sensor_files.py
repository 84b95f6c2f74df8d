import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fogsieve.errors import InvalidError
from fogsieve.imaging import sensor_files
from fogsieve.imaging.reading import describe, whole

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")

_TILES = np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8)
_SMOOTH = np.asarray(Image.fromarray(_TILES).resize((96, 64), Image.Resampling.BILINEAR), float)
COLOUR = (_SMOOTH - _SMOOTH.min()) / np.ptp(_SMOOTH)  # from 0 to 1
GREY = (COLOUR.sum(axis=2) - COLOUR.sum(axis=2).min()) / np.ptp(COLOUR.sum(axis=2))


def tiff(samples, **options):
    file = io.BytesIO()
    is_colour = samples.ndim == 3
    tifffile.imwrite(file, samples, **{"photometric": "rgb" if is_colour else None} | options)
    return file.getvalue()


def png(samples):
    return imagecodecs.png_encode(np.ascontiguousarray(samples))


def scaled(scene, low, high, dtype):
    values = low + scene * (high - low)
    return (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)


def error(data, scene, where=...):
    """The largest distance from the scene, in grey levels."""
    return np.abs(np.asarray(whole(data)) - np.atleast_3d(scene) * 255)[where].max()


@pytest.mark.parametrize("scene", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 1023, "u2"),
        (0, 4095, "u2"),
        (0, 16383, "u2"),
        (29_315, 30_815, "u2"),  # hundredths of a kelvin
        (7_000, 9_000, "u2"),
        (-128, 127, "i1"),
        (-2_000, -500, "i2"),
        (-500, 3_000, "i2"),
        (0, 2**32 - 1, "u4"),
        (3 * 10**9, 3 * 10**9 + 1000, "u4"),
        (-(10**6), 10**6, "i4"),
        (0, 2**40, "u8"),
        (0, 1, "f2"),
        (0, 1, "f4"),
        (0, 1.5, "f4"),
        (-18, -5, "f4"),  # degrees Celsius
        (20, 60, "f4"),
        (293, 310, "f4"),
        (0, 1, "f8"),
        (1e-12, 2e-12, "f8"),
    ],
)
def test_any_sample_type_and_range_shows_its_scene(scene, order, low, high, dtype):
    assert error(tiff(scaled(scene, low, high, dtype), byteorder=order), scene) < 1.5


@pytest.mark.parametrize("scene", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("opaque", [None, 4095, 65535])
@pytest.mark.parametrize(("low", "high"), [(0, 1023), (0, 4095), (0, 65535), (29_315, 30_815)])
def test_so_does_a_deep_png(scene, opaque, low, high):
    samples = scaled(scene, low, high, "u2")
    if opaque:
        samples = np.dstack([samples, np.full(GREY.shape, opaque, "u2")])
    assert error(png(samples), scene) < 1.5


@pytest.mark.parametrize(
    "options",
    [{"compression": name} for name in sensor_files.COMPRESSIONS if name != "JPEG"]
    + [{"tile": (16, 16)}, {"bigtiff": True, "byteorder": ">"}, {"rowsperstrip": 7}]
    + [{"compression": "lzw", "predictor": True}],
    ids=str,
)
@pytest.mark.parametrize(("high", "dtype"), [(255, "u1"), (4095, "u2"), (1, "f4")])
@pytest.mark.parametrize("planar", [False, True])
def test_any_layout_shows_its_scene_unless_it_is_cut_short(options, high, dtype, planar):
    samples = scaled(COLOUR, 0, high, dtype)
    if planar:
        samples, options = np.moveaxis(samples, 2, 0), options | {"planarconfig": "separate"}
    data = tiff(samples, **options)
    assert error(data, COLOUR) < 1.5
    assert describe(data) == ("TIFF", (96, 64))
    with pytest.raises(InvalidError, match="truncated"):
        whole(data[: len(data) // 2])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "f4"])
@pytest.mark.parametrize("options", [{"predictor": True}, {"tile": (16, 16)}], ids=str)
def test_compressed_grey_shows_its_scene(order, dtype, options):
    data = tiff(scaled(GREY, 7000, 9000, dtype), compression="lzw", byteorder=order, **options)
    assert error(data, GREY) < 1.5


def test_a_deep_png_that_is_cut_short_is_refused():
    data = png(scaled(COLOUR, 0, 4095, "u2"))
    with pytest.raises(InvalidError, match="truncated"):
        whole(data[: len(data) // 2])


def test_what_a_tiffs_tags_say_is_followed():
    deep, colour = scaled(GREY, 0, 4095, "u2"), scaled(COLOUR, 0, 4095, "u2")
    assert error(tiff(deep, photometric="miniswhite"), 1 - GREY) < 1.5
    assert error(tiff(np.rot90(deep), extratags=[(274, "H", 1, 6)]), GREY) < 1.5
    assert error(tiff(np.stack([deep, deep[::-1]]), photometric="minisblack"), GREY) < 1.5
    assert error(tiff(deep, compression="jpeg", bitspersample=12), GREY) < 4
    untagged = tiff(deep).replace(b"\x06\x01\x03\0\1", b"\x07\x01\x03\0\1", 1)  # no photometric
    assert error(untagged, GREY) < 1.5
    bits = np.unpackbits(deep.astype(">u2").view("u1")).reshape(-1, 16)[:, 4:]
    packed = io.BytesIO(tiff(np.packbits(bits).reshape(len(deep), -1)))
    with tifffile.TiffFile(packed) as opened:
        opened.pages.first.tags["ImageWidth"].overwrite(deep.shape[1])
        opened.pages.first.tags["BitsPerSample"].overwrite(12)
    assert error(packed.getvalue(), GREY) < 1.5
    five = np.dstack([colour, deep, deep])
    assert error(tiff(five, photometric="minisblack", planarconfig="contig"), COLOUR) < 1.5
    alpha = np.where(GREY > 0.5, 4095, 0).astype("u2")
    on_white = np.where(alpha[..., None], COLOUR, 1)
    assert error(tiff(np.dstack([colour, alpha]), extrasamples=["unassalpha"]), on_white) < 1.5


@pytest.mark.parametrize(
    ("dtype", "stray"),
    [("u2", 0), ("u2", 65535), ("f4", -9999), ("f4", -3.4e38), ("f4", np.nan), ("f4", np.inf)],
)
@pytest.mark.parametrize("where", [np.s_[5::20, 5::20], np.s_[:, -3:]], ids=["pixels", "border"])
def test_dead_pixels_and_missing_data_flatten_nothing(dtype, stray, where):
    samples, is_scene = scaled(GREY, 29_315, 30_815, dtype), np.ones(GREY.shape, bool)
    samples[where], is_scene[where] = stray, False
    scene = (GREY - GREY[is_scene].min()) / np.ptp(GREY[is_scene])
    assert error(tiff(samples), scene, is_scene) < 1.5


@pytest.mark.parametrize(
    ("high", "where", "others"),
    [
        (29_300, np.s_[:2], range(45_000, 45_900)),
        (29_300, np.s_[-2:], range(65_536)),
        (29_300, np.s_[:20], [0, 1]),
        (29_010, np.s_[:1, :1], [0]),
    ],
    ids=["a hot object", "telemetry", "two marks for no data", "few values and a dead pixel"],
)
def test_a_room_stays_visible_beside_values_far_from_it(high, where, others):
    samples, is_room = scaled(GREY, 29_000, high, "u2"), np.ones(GREY.shape, bool)
    samples[where] = np.random.default_rng(0).choice(others, samples[where].shape)
    is_room[where] = False
    shown = np.asarray(whole(png(samples)))[is_room, 0]
    assert np.ptp(shown) > 128
    assert np.corrcoef(shown, GREY[is_room])[0, 1] > 0.95


@pytest.mark.parametrize("write", [tiff, png])
@pytest.mark.parametrize(("high", "dtype", "fourth"), [(255, "u1", 0), (4095, "u2", 1200)])
def test_a_fourth_band_that_is_nowhere_opaque_hides_nothing(write, high, dtype, fourth):
    samples = np.dstack([scaled(COLOUR, 0, high, dtype), scaled(GREY, 0, fourth, dtype)])
    assert error(write(samples), COLOUR) < 1.5


def test_a_thumbnail_in_front_is_passed_over():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(np.zeros((8, 8, 3), "u1"), subfiletype=1)
        writer.write(scaled(GREY, 0, 4095, "u2"))
    assert error(file.getvalue(), GREY) < 1.5


def test_a_small_bright_thing_is_not_taken_for_stray_pixels():
    samples = np.random.default_rng(0).integers(90, 110, (200, 200)).astype("u2")
    samples[50:54, 50:54] = np.arange(4080, 4096).reshape(4, 4)
    assert error(tiff(samples), samples / 4095) < 1


@given(st.sampled_from([8, 10, 12, 14, 16]), st.floats(0, 0.6), st.floats(0.25, 0.4))
def test_a_visible_scene_keeps_its_brightness(bits, black, contrast):
    scene = 0.01 + black + contrast * GREY * 0.97
    assert error(tiff(scaled(scene, 0, 2**bits - 1, "u2")), scene) < 1


@pytest.mark.parametrize("write", [tiff, png])
@pytest.mark.parametrize("black", [0, 31_000], ids=["clear", "foggy"])
def test_colour_that_fills_sixteen_bits_is_read_as_pillow_reads_it(write, black):
    data = write(scaled(COLOUR, black, 40_000, "u2"))
    assert np.array_equal(whole(data), Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(GREY.astype("c8")), "complex samples"),
        (tiff(GREY.astype("f4"), compression="lerc"), "compression LERC"),
        (tiff(np.full((8, 8), np.nan)), "only NaN"),
    ],
    ids=["complex", "LERC", "NaN"],
)
def test_what_cannot_be_shown_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidError, match=cause):
        whole(data)


def test_too_many_samples_are_refused_from_the_header():
    file = io.BytesIO(tiff(COLOUR))
    with tifffile.TiffFile(file) as opened:
        for tag in ("ImageWidth", "ImageLength"):
            opened.pages.first.tags[tag].overwrite(10_000)
    with pytest.raises(InvalidError, match="MB of samples"):
        whole(file.getvalue())


@pytest.mark.parametrize(("high", "dtype"), [(255, "u1"), (4095, "u2")])
def test_an_infrared_band_that_is_tagged_as_alpha_washes_nothing_out(high, dtype):
    bands = scaled(np.dstack([COLOUR, GREY[::-1]]), 0, high, dtype)
    assert error(tiff(bands, extrasamples=["unassalpha"]), COLOUR) < 1.5


def test_an_evenly_translucent_tiff_lies_on_white():
    bands = scaled(np.dstack([COLOUR, np.full(GREY.shape, 0.6)]), 0, 255, "u1")
    assert error(tiff(bands, extrasamples=["unassalpha"]), 0.6 * COLOUR + 0.4) < 1.5


@pytest.mark.parametrize("high", [1023, 4095, 65535])
@pytest.mark.parametrize("size", [b"# a camera\n96 64", b"96 64\n# exposure 10", b"96 # wide\n64"])
def test_a_ppm_may_claim_more_bits_than_it_uses(high, size):
    header = b"P6\n%s\n65535\n" % size
    assert error(header + scaled(COLOUR, 0, high, ">u2").tobytes(), COLOUR) < 1.5
