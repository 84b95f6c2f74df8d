import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fog_service.features import backbones
from fog_service.features.decoding import decode_whole
from fog_service.features.stages import CpuStages
from fog_service.finding import examples, maps, training
from fog_service.finding.examples import Examples, MarkedFrame, View
from fog_service.finding.finder import OUTPUTS, Finder
from fog_service.finding.maps import COARSE_CHANNELS, FINE_CHANNELS, Maps
from fog_service.pictures import WHOLE, Box
from fogsieve_cli.drawn_pasture import pasture_frame


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 2**16))
def test_a_whole_map_gives_what_its_cells_gave_in_training(rows, columns, seed):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.standard_normal(shape, np.float32)

    seen = Maps(draw(2 * rows, 2 * columns, FINE_CHANNELS), draw(rows, columns, COARSE_CHANNELS))
    cells = Examples(lambda _: seen, iter([View(None, np.zeros((0, 4)))]))
    inputs = cells.inputs(np.arange(4 * rows * columns)) * cells.spread + cells.mean
    weights = draw(9, FINE_CHANNELS + COARSE_CHANNELS, 5), draw(5), draw(5, OUTPUTS), draw(OUTPUTS)
    units = np.maximum(np.einsum("cnk,nku->cu", inputs, weights[0]) + weights[1], 0)
    by_cell = (units @ weights[2] + weights[3]).reshape(2 * rows, 2 * columns, OUTPUTS)

    finder = Finder.from_bytes(Finder(*weights, draw(1), draw(1), draw(1, 3)).to_bytes())
    # The last row and column lie past the coarse map's last, and are filled in another way.
    assert finder.outputs(seen)[:-1, :-1] == pytest.approx(by_cell[:-1, :-1], abs=0.01)


def marked(seed, **numbers):
    frame, things = pasture_frame(seed, **numbers)
    return MarkedFrame(frame, WHOLE, [Box(*thing["box"]) for thing in things])


def test_larger_things_are_read_at_a_smaller_size_and_a_crowd_at_a_larger_one():
    def size(side, step):
        boxes = [Box(n * step, 0, n * step + side, side) for n in range(3)]
        return examples.frame_pixels([marked(0)._replace(boxes=boxes)])

    assert size(0.3, 0.35) == pytest.approx((examples.THING_CELLS * maps.CELL / 0.3) ** 2)
    assert size(0.15, 0.35) == pytest.approx(4 * size(0.3, 0.35))
    assert size(0.3, 0.05) > 2 * size(0.3, 0.35)
    assert size(0.001, 0.35) == examples.ENLARGED_PIXELS


def test_a_frame_from_before_its_region_was_drawn_closer_is_not_blown_up():
    wide = marked(0)._replace(boxes=[Box(0.5, 0.5, 0.51, 0.51)])
    frames = [wide._replace(place=Box(0.45, 0.45, 0.55, 0.55)), wide]
    _, view, *_ = examples.views(frames, examples.frame_pixels(frames), np.random.default_rng(0))
    assert view.pixels[..., 0].size == pytest.approx(examples.LARGEST_PIXELS, rel=0.05)


def test_one_frame_teaches_a_finder_for_a_full_field_and_for_a_part_of_it():
    stages = CpuStages(backbones.export("default", backbones.default_cache()), 1)
    finder, full = training.train(stages, [marked(0, sheep=8)]), marked(1, sheep=40)
    for place in (WHOLE, Box(0.5, 0.2, 1, 1)):
        found = finder.find(stages, place.cut(decode_whole(full.file)), place).things
        true = [box for box in full.boxes if place.holds_centre_of(box)]
        assert [sum(box.holds_centre_of(f.box) for f in found) for box in true] == [1] * len(found)
    assert training.train(stages, [marked(0)]) is None
