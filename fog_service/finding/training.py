"""Training a finder, by Adam on random batches of cells. A small node has no torch to do it."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fog_service.finding import examples
from fog_service.finding.examples import Examples, MarkedFrame, Places
from fog_service.finding.finder import (
    CHANCE,
    OUTPUTS,
    Finder,
    chances_of,
    has_plain_background,
    tone,
)
from fog_service.finding.maps import NEIGHBOURS, Maps, Stages
from fog_service.pictures import Pixels
from fogsieve.numerics.arrays import Floats

# A few marks show all of the background but little of the things' variety, so new things get lower
# chances. The threshold is lower then too: half, with FEW_THINGS.
THRESHOLD, FEW_THINGS = 0.5, 8

UNITS, STEPS = 64, 300
RATE, WARMING_STEPS = 0.003, 20
FASTER = 3  # how much faster all but the large first layer learns
DROPPED = 0.4  # of the channels, at each step
ON_A_THING = 0.1  # the chance from which a cell is not background
# The cells of a batch: on things, on the background that looks most like one, and on any.
THING_CELLS, HARD_CELLS, EASY_CELLS = 136, 48, 200
# So often, the hardest few of so many background cells are sought anew.
SEARCH_EVERY, HARDEST, SEARCHED = 60, 1_500, 12_000
BOX_WEIGHT, BOX_SLIP = 0.5, 0.5  # of the boxes' errors in the loss; larger ones count no more
MOMENTUM, MEMORY = 0.9, 0.99  # Adam's two decays


def train(
    stages: Stages, frames: Sequence[MarkedFrame], check: Callable[[], None] = lambda: None
) -> Finder | None:
    """`frames` come newest first; None if they have no things. `check` may raise, to end it."""
    if not any(frame.boxes for frame in frames):
        return None

    def checked(pixels: Pixels) -> Maps:
        check()
        return stages(pixels)

    rng, size = np.random.default_rng(0), examples.frame_pixels(frames)
    cells = Examples(checked, examples.views(frames, size, rng))
    network = _Network(cells, rng)
    for step, batch in enumerate(_batches(cells, network, rng), 1):
        check()
        network.learn(batch, step)
    things = sum(len(frame.boxes) for frame in frames)
    plain = filter(has_plain_background, (np.asarray(frame.image()) for frame in frames))
    tones = np.reshape([*map(tone, plain)], (-1, 3))
    facts = size, THRESHOLD * things / (things + FEW_THINGS), tones
    return Finder(*network.for_maps(), *(np.array(each, np.float32) for each in facts))


class _Network:
    """It takes the standardised inputs of single cells."""

    def __init__(self, cells: Examples, rng: np.random.Generator) -> None:
        self._cells, self._rng = cells, rng
        inputs = len(NEIGHBOURS) * len(cells.mean)
        self._hidden = rng.standard_normal((inputs, UNITS), np.float32) * 0.3 / inputs**0.5
        self._hidden_bias = np.zeros(UNITS, np.float32)
        self._output = rng.standard_normal((UNITS, OUTPUTS), np.float32) * 0.02
        # It begins by finding nothing, with the usual box.
        self._output_bias = cells.targets[cells.targets[:, CHANCE] > 0.5].mean(axis=0)
        self._output_bias[CHANCE] = -2
        self._weights = self._hidden, self._hidden_bias, self._output, self._output_bias
        self._moments = [(np.zeros_like(each), np.zeros_like(each)) for each in self._weights]

    def logits(self, cells: Places) -> Floats:
        parts = np.array_split(cells, len(cells) // 1024 + 1)
        outputs = [self._forward(self._cells.inputs(part))[-1] for part in parts]
        return np.concatenate(outputs)[:, CHANCE]

    def learn(self, cells: Places, step: int) -> None:
        """Cross-entropy on the chances, and a Huber loss on the boxes near things' centres."""
        kept = self._rng.random(len(self._cells.mean), np.float32) > DROPPED
        inputs, targets = self._cells.inputs(cells), self._cells.targets[cells]
        inputs *= kept / np.float32(1 - DROPPED)
        inputs, units, outputs = self._forward(inputs)
        errors = np.clip(outputs - targets, -BOX_SLIP, BOX_SLIP) * BOX_WEIGHT * targets[:, [CHANCE]]
        errors[:, CHANCE] = chances_of(outputs[:, CHANCE]) - targets[:, CHANCE]
        inner = (errors @ self._output.T) * (units > 0)
        self._descend((inputs.T @ inner, inner.sum(0), units.T @ errors, errors.sum(0)), step)

    def for_maps(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Its weights for whole maps, which are not standardised."""
        cells = self._cells
        hidden = self._hidden.reshape(len(NEIGHBOURS), -1, UNITS) / cells.spread[:, None]
        bias = self._hidden_bias - cells.mean @ hidden.sum(axis=0)
        return hidden, bias, self._output, self._output_bias

    def _forward(self, neighbourhoods: Floats) -> tuple[Floats, Floats, Floats]:
        inputs = neighbourhoods.reshape(len(neighbourhoods), -1)
        units = np.maximum(inputs @ self._hidden + self._hidden_bias, 0)
        return inputs, units, units @ self._output + self._output_bias

    def _descend(self, slopes: Sequence[Floats], step: int) -> None:
        rate = RATE * min(step / WARMING_STEPS, 1) * (1 - step / (STEPS + 1))
        rate *= (1 - MEMORY**step) ** 0.5 / (1 - MOMENTUM**step)
        for weights, slope, (mean, square) in zip(
            self._weights, slopes, self._moments, strict=True
        ):
            mean += (1 - MOMENTUM) * (slope - mean)
            square += (1 - MEMORY) * (slope * slope - square)
            own_rate = rate if weights is self._hidden else FASTER * rate
            weights -= own_rate * mean / (np.sqrt(square) + 1e-6)


def _batches(cells: Examples, network: _Network, rng: np.random.Generator) -> Iterator[Places]:
    chances = cells.targets[:, CHANCE].astype(float)
    on_things = np.flatnonzero(chances > ON_A_THING)
    odds = chances[on_things] / chances[on_things].sum()
    # In a crowd that fills the region, the gaps between things are the background.
    hard = background = np.flatnonzero(chances <= max(ON_A_THING, np.median(chances)))
    for step, own in enumerate(rng.choice(on_things, (STEPS, THING_CELLS), p=odds)):
        if step and step % SEARCH_EVERY == 0:
            tried = np.union1d(rng.choice(background, SEARCHED), hard[:HARDEST])
            hard = tried[np.argsort(-network.logits(tried))[:HARDEST]]
        yield np.concatenate(
            [own, rng.choice(hard, HARD_CELLS), rng.choice(background, EASY_CELLS)]
        )
