import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fog_service.selection.summarise import Offer, sieve
from fogsieve.coding.parcels import Axes, Retained, Sketch, decode, encode_compact, encode_float32
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import conditioned, squared_distances
from fogsieve.numerics.axes import to_axes
from fogsieve.numerics.pins import WIDTH, pins_about
from fogsieve.profiles import profile
from tests.clouds import DIMENSIONS, cloud, damaged

GROUPS = [cloud(label, count) for label, count in enumerate([1, 4, 30])]
IMAGES = [1, 9, 200]


def compact(groups, step, seed=0):
    sketches = [Sketch(g.mean(axis=0), g.var(axis=0).mean(), step) for g in groups]
    return encode_compact(sketches, [Axes(to_axes(g), step) for g in groups], seed)


def with_everything():
    """A payload with a basis, looks, witnesses and pins."""
    pins = pins_about(np.full((1, WIDTH), 0.1), np.array([0.3]))
    offers = [
        Offer(cloud(n, count), n, 0, hold_back=True, hard=True, witnesses=2, pins=pins)
        for n, count in enumerate(IMAGES)
    ]
    return sieve(offers, 3, profile(), 0, np.random.default_rng(0))[0]


PAYLOADS = [encode_float32(GROUPS), compact(GROUPS, 0.1), with_everything()]


def test_float32_is_exact_and_costs_four_bytes_a_value():
    payload = encode_float32(GROUPS)
    assert len(payload) < 1.001 * sum(group.nbytes for group in GROUPS)
    for group, sent, images in zip(
        decode(payload, IMAGES, DIMENSIONS), GROUPS, IMAGES, strict=True
    ):
        stored = Retained.from_bytes(group.to_bytes())
        assert np.array_equal(stored.vectors, sent)
        assert stored.images == images


@settings(max_examples=60)
@given(
    counts=st.lists(st.integers(1, 12), min_size=1, max_size=6),
    dimensions=st.integers(1, 130),
    step=st.floats(1e-4, 1),
    seed=st.integers(0, 2**31),
)
def test_the_compact_codec_errs_by_less_than_its_step(counts, dimensions, step, seed):
    groups = [cloud(n, count, seed)[:, :dimensions] for n, count in enumerate(counts)]
    decoded = decode(compact(groups, step, seed), counts, dimensions)
    for group, sent in zip(decoded, groups, strict=True):
        assert np.sqrt(np.mean((group.vectors - sent).mean(axis=0) ** 2)) < 0.6 * step
        # A row's scale is rounded to within 4.4%.
        allowed = 0.7 * step * len(sent) ** 0.5 + 0.045 * sent.var(axis=0).mean() ** 0.5
        assert np.sqrt(np.mean((group.vectors - sent) ** 2)) < allowed
        assert group.spread == pytest.approx(sent.var(axis=0).mean(), rel=0.1, abs=1e-12)


def test_rounding_errors_are_as_declared_and_cancel_between_parcels():
    vector = cloud(0, 1)
    groups = [decode(compact([vector], 1, seed), [1], DIMENSIONS)[0] for seed in range(50)]
    errors = np.concatenate([group.vectors - vector for group in groups])
    assert np.mean(errors**2) == pytest.approx(groups[0].noise, rel=0.1)
    assert np.mean(errors.mean(axis=0) ** 2) < groups[0].noise / 25


def test_a_payload_from_the_first_release_still_decodes():
    # An outbox outlives an upgrade. This is [[1, 2, 3, 4, 5], [3, 2, 1, 0, -1]] at a step of 0.01.
    payload = bytes.fromhex(
        "01020700e600e7000000ab00800080080000000000000080008000800000"
        "008002004000ab00f800880700e800b0008000d800a00008009009004b80"
    )
    (group,) = decode(payload, [2], 5)
    assert np.allclose(group.vectors, [[1, 2, 3, 4, 5], [3, 2, 1, 0, -1]], atol=0.15)


def test_looks_witnesses_and_pins_arrive_and_are_stored():
    lone, _, large = decode(with_everything(), IMAGES, DIMENSIONS)
    assert (len(lone.look_images), len(lone.witnesses), len(lone.pins)) == (0, 0, 1)
    assert len(large.look_images) > 2
    assert np.abs(large.look_images @ large.look_offsets).max() < 0.5 * large.spread**0.5 * 200
    squares = squared_distances(large.witnesses, conditioned(cloud(2, 200), profile().power))
    assert squares.min(axis=1) / DIMENSIONS == pytest.approx([large.spread / 12] * 2, rel=0.3)
    stored = Retained.from_bytes(large.to_bytes())
    for name in ("vectors", "look_images", "look_offsets", "witnesses", "pins"):
        assert np.allclose(getattr(stored, name), getattr(large, name), atol=1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_values_that_would_poison_training_are_refused(value):
    with pytest.raises(InvalidError):
        decode(encode_float32([np.full((1, 4), value, np.float32)]), [1], 4)


@pytest.mark.parametrize("payload", PAYLOADS, ids=len)
@pytest.mark.parametrize(
    ("images", "dimensions"),
    [
        ([], DIMENSIONS),
        ([1, 9], DIMENSIONS),
        ([1, 9, 2], DIMENSIONS),
        ([0, 9, 200], DIMENSIONS),
        ([1, 9, 2001], DIMENSIONS),
        ([2000] * 3, DIMENSIONS),
        (IMAGES, DIMENSIONS + 16),
        (IMAGES, 0),
    ],
)
def test_sizes_that_disagree_are_refused(payload, images, dimensions):
    with pytest.raises(InvalidError):
        decode(payload, images, dimensions)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("payload", PAYLOADS, ids=len)
def test_damage_gives_a_refusal_or_storable_vectors(payload):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        try:
            groups = decode(damaged(payload, rng), IMAGES, DIMENSIONS)
        except InvalidError:
            refused += 1
            continue
        for stored in (Retained.from_bytes(group.to_bytes()) for group in groups):
            assert np.isfinite(stored.vectors).all()
            assert stored.vectors.shape[1] == DIMENSIONS
    assert refused > 200
