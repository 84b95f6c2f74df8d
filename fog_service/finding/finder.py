"""A counting region's finder: a network of one hidden layer, which reads every cell of a picture.

For each cell it gives the chance that a thing's centre is there, and that thing's box. The cells
whose chance is higher than their neighbours' are the things.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import safetensors.numpy
from PIL import Image

from fog_service.finding import maps
from fog_service.finding.maps import FINE_CHANNELS, NEIGHBOURS, Maps, Stages
from fog_service.pictures import Box, Pixels, Scene, Thing
from fogsieve import limits
from fogsieve.numerics.arrays import Floats

STILL_THERE = 0.6  # of the threshold: a thing stays down to this, so that noise makes none flicker
APART = 0.35  # of a thing's size: a weaker peak that is nearer than this is the same thing
MOST_PIXELS = 2_000_000  # at which a region is read, however it has been redrawn
SAME_TONE, OTHER_LIGHT = 12, 0.15  # by which one tone may vary: of 255, and of itself besides

# The outputs for a cell: the chance's logit; the way to the centre, in cells; the logarithms of the
# width and height, in cells; and that of the share of its size which a thing has to itself.
CHANCE, OFFSET, SIDES, SHARE, OUTPUTS = 0, slice(1, 3), slice(3, 5), 5, 6


@dataclass(frozen=True, eq=False)
class Finder:
    hidden: Floats  # (9, fine and coarse channels, units)
    hidden_bias: Floats
    output: Floats  # (units, OUTPUTS)
    output_bias: Floats
    frame_pixels: Floats  # one number: the size at which a whole frame would be read
    threshold: Floats  # one number: the chance from which a peak is a thing
    tones: Floats  # (n, 3): of those marked frames that have a plain background

    def to_bytes(self) -> bytes:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))

    def has_seen_tone(self, pixels: Pixels) -> bool:
        """Whether a plain picture has the background's colour, as a covered lens has not."""
        is_near = np.abs(self.tones - tone(pixels)) <= SAME_TONE + OTHER_LIGHT * self.tones
        return bool(is_near.all(axis=1).any())

    def find(self, stages: Stages, pixels: Pixels, place: Box, known: Sequence[Box] = ()) -> Scene:
        """The things in a region's picture, which have no labels yet. The surest come first.

        A doubtful one counts if it lies in a `known` box. It stops one past the limit for a frame.
        """
        size = min(place.area * self.frame_pixels.item(), MOST_PIXELS)
        outputs = self.outputs(stages(maps.resized(Image.fromarray(pixels), size)))
        threshold, things, doubt = self.threshold.item(), [], 0.0
        for box, chance in _peaks(outputs, STILL_THERE * threshold):
            box = box.of(place)
            doubt += max(0, 1 - abs(chance / threshold - 1))
            if chance >= threshold or any(each.holds_centre_of(box) for each in known):
                things.append(Thing(box, None, round(chance, 6)))
            if len(things) > limits.THINGS:
                break
        return Scene(place, tuple(things), doubt)

    def outputs(self, seen: Maps) -> Floats:
        """(rows, columns, OUTPUTS)"""
        units = maps.convolved(seen.fine, self.hidden[:, :FINE_CHANNELS]) + self.hidden_bias
        units += maps.doubled(maps.convolved(seen.coarse, self.hidden[:, FINE_CHANNELS:]))
        outputs: Floats = np.maximum(units, 0, out=units) @ self.output + self.output_bias
        return outputs


def tone(pixels: Pixels) -> Floats:
    colour: Floats = np.median(pixels[::8, ::8], axis=(0, 1)).astype(np.float32)
    return colour


def has_plain_background(pixels: Pixels) -> bool:
    """Most of it has one tone."""
    return bool((np.abs(pixels[::8, ::8] - tone(pixels)).max(axis=2) <= SAME_TONE).mean() > 0.5)


def chances_of(logits: Floats) -> Floats:
    chances: Floats = (1 + np.tanh(logits / 2)) / 2
    return chances


def _peaks(outputs: Floats, least: float) -> Iterator[tuple[Box, float]]:
    """Boxes in fractions of the picture, with their chances, from the highest down."""
    logits, (rows, columns) = outputs[..., CHANCE], outputs.shape[:2]
    around = np.pad(logits, 1, "edge")
    highest = np.max([around[1 + y :, 1 + x :][:rows, :columns] for y, x in NEIGHBOURS], axis=0)
    cells = np.argwhere((logits == highest) & (chances_of(logits) >= least))
    cells = cells[np.argsort(-logits[*cells.T], kind="stable")]
    found = outputs[*cells.T].astype(float)
    size = np.array([columns, rows])
    centres = np.clip(cells[:, ::-1] + 0.5 + found[:, OFFSET], 0, size)
    sides = np.exp(np.minimum(found[:, SIDES], np.log(size)))
    reaches = APART * sides * np.exp(np.minimum(found[:, SHARE, None], 0))
    is_free = np.ones(len(cells), bool)
    for n, chance in enumerate(chances_of(logits[*cells.T]).tolist()):
        if is_free[n]:
            is_free &= np.linalg.norm((centres - centres[n]) / reaches[n], axis=1) > 1
            corners = np.clip([centres[n] - sides[n] / 2, centres[n] + sides[n] / 2] / size, 0, 1)
            yield Box(*corners.ravel().tolist()), chance
