import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fog_service.selection.summarise import Offer, sieve
from fogsieve.coding import parcels
from fogsieve.coding.directions import Directions, UnknownDirectionsError
from fogsieve.coding.parcels import Axes, Retained, Sketch, encode_compact, encode_float32
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import conditioned
from fogsieve.numerics.axes import to_axes
from fogsieve.numerics.pins import WIDTH, pins_about
from fogsieve.profiles import profile
from tests.clouds import DIMENSIONS, cloud, damaged

GROUPS = [cloud(label, count) for label, count in enumerate([1, 4, 30])]
IMAGES = [1, 9, 200]


def decode(*arguments):
    return parcels.decode(*arguments).groups


def compact(groups, step, seed=0):
    sketches = [Sketch(g.mean(axis=0), g.var(axis=0).mean(), step) for g in groups]
    return encode_compact(sketches, [Axes(to_axes(g), step) for g in groups], seed)


def with_everything():
    """A payload with directions, a basis, looks and pins."""
    pins = pins_about(np.full((1, WIDTH), 0.1), np.array([0.3]))
    offers = [Offer(cloud(n, count), n, is_first=True, pins=pins) for n, count in enumerate(IMAGES)]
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


def test_a_payload_of_version_0_2_0_still_decodes():
    # It has a whole basis, looks, a pin, and two test vectors that nothing reads any more.
    payload = bytes.fromhex(
        "02058b2400c800d0000000b800f000f00300c000300020090064800400cccdcdc700fff30065c0002000105e"
        "449f021b13008c00a00100c006004c00420040000200c000c000000003006000dc00800006007c0e00ffffff"
        "ffffffffffffffffff000000000000000000000000000100000000000000000000000000c0010d0000450000"
        "10555501000ac002"
    )
    (group,) = decode(payload, [60], 4)
    assert np.allclose(group.vectors.mean(axis=0), [0.8438, 0.4688, 0.1875, 0.0625], atol=1e-3)
    assert np.allclose(group.vectors.std(axis=0), [0.0567, 0.0976, 0.1246, 0.1363], atol=1e-3)
    assert (len(group.look_images), group.pins[0, :3].tolist()) == (2, [14, 3, 3])


def test_a_second_parcel_reuses_the_first_ones_directions_and_needs_them():
    ways = np.random.default_rng(0).normal(size=(20, 1000))

    def pictures(seed):
        return (9 + np.random.default_rng(seed).normal(size=(300, 20)) @ ways).astype(np.float32)

    def sent(seed, known):
        return sieve([Offer(pictures(seed), 0)], 1, profile(), 0, np.random.default_rng(0), known)

    first = sent(1, None)
    known = parcels.decode(first.payload, [300], 1000).directions
    known = Directions.from_bytes(known.to_bytes())
    assert known.tag == first.directions.tag
    assert np.array_equal(known.rows, first.directions.rows)

    alone, building = sent(2, None), sent(2, first.directions)
    assert len(building.payload) < 0.6 * len(alone.payload)
    truth = np.cov(conditioned(pictures(2), profile().power).T)
    errors = [
        np.linalg.norm(np.cov(decode(each.payload, [300], 1000, known)[0].vectors.T) - truth)
        for each in (alone, building)
    ]
    assert errors[1] < 1.1 * errors[0]
    for wrong in (None, alone.directions):
        with pytest.raises(UnknownDirectionsError):
            decode(building.payload, [300], 1000, wrong)


def test_looks_and_pins_arrive_and_are_stored():
    lone, _, large = decode(with_everything(), IMAGES, DIMENSIONS)
    assert (len(lone.look_images), len(lone.pins)) == (0, 1)
    assert len(large.look_images) > 2
    assert np.abs(large.look_images @ large.look_offsets).max() < 0.5 * large.spread**0.5 * 200
    stored = Retained.from_bytes(large.to_bytes())
    for name in ("vectors", "look_images", "look_offsets", "pins"):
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
        except (InvalidError, UnknownDirectionsError):
            refused += 1
            continue
        for stored in (Retained.from_bytes(group.to_bytes()) for group in groups):
            assert np.isfinite(stored.vectors).all()
            assert stored.vectors.shape[1] == DIMENSIONS
    assert refused > 200
