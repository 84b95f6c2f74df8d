"""Which of 256 grey levels each of a sensor's samples becomes.

Most files run from black at 0 to white at the top of a usual bit depth, and are scaled by that,
so that a brighter scene stays brighter. A thermal camera's do not: its scene is a narrow band of
values far from zero, or below it. Such a scene is stretched from black to white.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fogsieve.errors import InvalidError

Samples = NDArray[Any]  # (height, width, channels), of any integer or floating-point type
Levels = NDArray[np.uint8]

DEPTHS = (8, 10, 12, 14, 16)
# A scene that starts at black spans 64 levels or more, since the depths are two bits apart. One
# that spans clearly fewer is stretched if scaling would merge its values, and below 16 in any case.
FAINT_LEVELS, INVISIBLE_LEVELS = 48, 16
# The share of a scene's range that may lie below zero and be clipped, as noise about black does.
NEGATIVE_SHARE = 0.05
# The share at each end that may be stray: hot and dead pixels, or a row of telemetry in 240.
STRAY_SHARE = 0.005
# More than that, such as a hot object, is clipped only if all the rest would be about one grey.
OBJECT_SHARE, FLAT_LEVELS = 0.05, 6
FEW_VALUES = 5  # as in a mask, where each one counts
# Pure noise spans 3 to 6 times the median step between neighbouring pixels; a scene, far more.
NOISE_STEPS = 8

_SURVEYED_SIDE = 512  # a scene's range is judged from about this many rows and columns
_BAND_ROWS = 256


def eight_bits(samples: Samples, *, is_grey: bool = False) -> Levels:
    """`is_grey` says that the file has one channel, and no alpha either."""
    if samples.dtype == np.uint8:
        return samples
    level = _white(samples) / 255
    low, high, distinct = _scene(samples, level)
    span = (max(high, 0) - max(low, 0)) / level
    is_photograph = samples.shape[2] == 3 and level * 255 == 2**16 - 1  # colour that fills 16 bits
    merges_values = span < FAINT_LEVELS and distinct > 2 * span and not is_photograph
    is_faint = span < INVISIBLE_LEVELS or merges_values
    if low == high or not (is_faint or -low > NEGATIVE_SHARE * (high - low)):
        return by_depth(samples, is_grey=is_grey)
    return _mapped(
        samples, lambda band: (band.astype(np.float64) - low) * (255 / (high - low)) + 0.5
    )


def by_depth(samples: Samples, *, is_grey: bool = False) -> Levels:
    white = _white(samples)
    if white == 2**16 - 1 and samples.dtype == np.uint16 and not is_grey:
        return _mapped(samples, lambda band: band >> 8)  # as Pillow reads 16-bit colour and alpha
    return _mapped(samples, lambda band: band.astype(np.float32) * (255 / white) + 0.5)


def _white(samples: Samples) -> float:
    """Full scale: the least usual depth that holds the brightest sample."""
    peak = max(float(band.max(where=np.isfinite(band), initial=0)) for band in _bands(samples))
    depths = (1, *DEPTHS) if samples.dtype.kind == "f" else DEPTHS
    return next((2.0**bits - 1 for bits in depths if peak <= 2**bits - 1), peak)


def _scene(samples: Samples, level: float) -> tuple[float, float, int]:
    """The lowest and highest value that belong to the scene, and how many values there are.

    `level` is the size of one grey level if the samples are scaled by their depth.
    """
    down, across = (max(1, length // _SURVEYED_SIDE) for length in samples.shape[:2])
    survey = samples[::down, ::across].astype(np.float64)
    values = survey[np.isfinite(survey)]
    if not values.size:
        raise InvalidError("the image holds no numbers, only NaN or infinity")
    distinct = np.unique(values)
    if len(distinct) > FEW_VALUES:
        # The very lowest and highest values may mean "no data" or "saturated", over any area.
        marks = 2 if len(distinct) > INVISIBLE_LEVELS else 1
        is_inner = (survey >= distinct[marks]) & (survey <= distinct[-1 - marks])
        low, high = np.quantile(survey[is_inner], [OBJECT_SHARE, 1 - OBJECT_SHARE])
        is_flat_grey = high - low < FLAT_LEVELS * level and low > INVISIBLE_LEVELS * level
        if not is_flat_grey or _is_noise(survey, is_inner, high - low):
            low, high = np.quantile(survey[is_inner], [STRAY_SHARE, 1 - STRAY_SHARE])
        # Where the bulk is only noise, the few values that stand out from it are the scene.
        if not _is_noise(survey, is_inner, high - low):
            reach = (high - low) / 2  # takes in a scene's own peaks, and leaves out strays
            distinct = distinct[(distinct >= low - reach) & (distinct <= high + reach)]
    return float(distinct[0]), float(distinct[-1]), len(distinct)


def _is_noise(survey: Samples, where: NDArray[np.bool_], span: float) -> bool:
    steps = np.abs(np.diff(np.where(where, survey, np.nan), axis=1))
    steps = steps[np.isfinite(steps)]
    return not (steps.size and span > NOISE_STEPS * np.median(steps))


def _mapped(samples: Samples, scale: Callable[[Samples], Samples]) -> Levels:
    """In bands, so that a large image is never held as floats. NaN and infinity are black."""
    levels = np.empty(samples.shape, np.uint8)
    with np.errstate(over="ignore", invalid="ignore"):
        for band, out in zip(_bands(samples), _bands(levels), strict=True):
            out[:] = np.nan_to_num(scale(band), posinf=0).clip(0, 255)
    return levels


def _bands(samples: Samples) -> Iterator[Samples]:
    return (samples[top : top + _BAND_ROWS] for top in range(0, len(samples), _BAND_ROWS))
