"""How far a camera's picture has shifted from a reference frame, by phase correlation.

Strengths are in standard deviations of the correlation. A match must be clear in several ways,
since dusk, repeated things and a sliding door each look like a shift in one of them.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from fog_service.pictures import Pixels
from fogsieve.numerics.arrays import TINY, Floats

WIDTH, HEIGHT = 256, 144  # of the grey pictures that are compared
CLEAR = 12  # the strength of the whole frame's match,
CLEAR_IN_QUARTERS = 6  # and that of at least three of its quarters
STAYED_SHARE = 0.25  # of the match's strength: any more where it was means that it has not moved,
STAYED = 5  # unless that is as weak as this
RIM = 12  # pixels at the frame's edges, which must have moved with the rest
SWAY = 2  # pixels by which a fixed camera's picture wanders


class Shift(NamedTuple):
    """In pixels of the grey picture."""

    right: int = 0
    down: int = 0

    @property
    def fractions(self) -> list[float]:
        return [self.right / WIDTH, self.down / HEIGHT]

    def plus(self, other: "Shift") -> "Shift":
        return Shift(self.right + other.right, self.down + other.down)

    def less(self, other: "Shift") -> "Shift":
        return Shift(self.right - other.right, self.down - other.down)


STILL = Shift()


def grey(pixels: Pixels) -> Pixels:
    step = max(1, min(pixels.shape[0] // (2 * HEIGHT), pixels.shape[1] // (2 * WIDTH)))
    green = Image.fromarray(pixels[::step, ::step, 1])
    return np.asarray(green.resize((WIDTH, HEIGHT), Image.Resampling.BOX))


def _shifted(picture: Pixels | Floats, by: Shift) -> Floats:
    """What leaves at one edge comes in at the other."""
    return np.roll(picture, (by.down, by.right), (0, 1)).astype(np.float32)


def find(reference: Pixels, picture: Pixels, last: Shift) -> Shift:
    """The picture's shift; `last` again unless another is beyond doubt."""
    strengths = _correlation(reference, picture)
    down, right = np.unravel_index(strengths.argmax(), strengths.shape)
    best = Shift(_signed(int(right), WIDTH), _signed(int(down), HEIGHT))
    peak = strengths.max()
    if peak < CLEAR or _near(strengths, last, SWAY) > max(STAYED, STAYED_SHARE * peak):
        return last
    rows = slice(max(0, best.down), HEIGHT + min(0, best.down))
    columns = slice(max(0, best.right), WIDTH + min(0, best.right))
    pairs = zip(
        *(_quarters(each[rows, columns]) for each in (_shifted(reference, best), picture)),
        strict=True,
    )
    clear = sum(_near(_correlation(*pair), STILL, 1) > CLEAR_IN_QUARTERS for pair in pairs)
    at_best, at_last = (_rim_agreement(_shifted(reference, by), picture) for by in (best, last))
    if clear < 3 or at_best <= at_last:
        return last
    return STILL if max(map(abs, best)) <= SWAY else best


def _correlation(one: Pixels | Floats, other: Pixels | Floats) -> Floats:
    """For each shift, how well it turns the one into the other. Logarithms even out the light."""
    window = np.outer(*map(np.hanning, one.shape)).astype(np.float32)
    logs = (np.log1p(each, dtype=np.float32) for each in (one, other))
    # With "ortho" NumPy stays in single precision, and is four times as fast.
    first, second = (np.fft.rfft2((each - each.mean()) * window, norm="ortho") for each in logs)
    cross = second * first.conj()
    strengths: Floats = np.fft.irfft2(cross / (np.abs(cross) + TINY), one.shape)
    return strengths / (float(strengths.std()) + TINY)


def _rim_agreement(one: Floats, other: Pixels) -> float:
    """How often their edges slope the same way, where the correlation's window hides them."""
    slopes = (np.sign(np.gradient(each.astype(np.float32))) for each in (one, other))
    agreement = np.multiply(*slopes)
    agreement[:, RIM:-RIM, RIM:-RIM] = 0
    return float(agreement.sum())


def _near(strengths: Floats, place: Shift, reach: int) -> float:
    rows, columns = (np.arange(at - reach, at + reach + 1) for at in (place.down, place.right))
    return float(strengths.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap").max())


def _quarters(picture: Pixels | Floats) -> list[Floats]:
    halves = np.array_split(picture.astype(np.float32), 2)
    return [quarter for half in halves for quarter in np.array_split(half, 2, axis=1)]


def _signed(place: int, size: int) -> int:
    return (place + size // 2) % size - size // 2
