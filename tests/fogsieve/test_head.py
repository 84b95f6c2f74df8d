import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open

from fogsieve.coding.head_updates import diff, patch
from fogsieve.errors import InvalidError
from fogsieve.head import Calibration, Head
from tests.clouds import DIMENSIONS, cloud, clouds, damaged, taught


@pytest.fixture(scope="module")
def head():
    head = taught(clouds([20, 20])).head
    return replace(head, classes=(replace(head.classes[0], name='猫 "<b>'), head.classes[1]))


def test_the_stored_form_is_a_safetensors_file_with_labels(head, tmp_path):
    (path := tmp_path / "head.safetensors").write_bytes(head.to_bytes())
    with safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["labels"]) == ['猫 "<b>', "1"]
        assert np.array_equal(file.get_tensor("weight"), head.tensors["weight"])
    assert Head.from_bytes(path.read_bytes()).digest == head.digest


def test_the_digest_covers_everything(head):
    others = [
        replace(head, version=2),
        replace(head, classes=head.classes[::-1]),
        replace(head, power=0.5),
        replace(head, calibration=Calibration()),
        replace(head, space=replace(head.space, fingerprint="f")),
        *(replace(head, tensors=head.tensors | {k: v + 1}) for k, v in head.tensors.items()),
    ]
    assert len({head, *others}) == len(others) + 1


@pytest.mark.parametrize("bias", [[0, np.nan], [0, np.inf], [0, 0, 0]])
def test_a_broken_head_cannot_be_made(head, bias):
    with pytest.raises(InvalidError):
        replace(head, tensors=head.tensors | {"bias": np.array(bias, np.float32)})


def test_a_damaged_file_is_refused_unless_the_head_is_intact(head):
    rng, data, refused = np.random.default_rng(0), head.to_bytes(), 0
    for _ in range(500):
        try:
            assert Head.from_bytes(damaged(data, rng)) == head
        except InvalidError:
            refused += 1
    assert refused > 450


@pytest.mark.parametrize("name", ["lean", "paper"])
@pytest.mark.parametrize("sizes", [[60], [60, 60], [60] * 8], ids=len)
def test_unknown_is_for_what_was_never_taught(name, sizes):
    head = taught(clouds(sizes, apart=1), name).head
    assert head.predict(clouds(sizes, seed=1, apart=1).vectors).unknown.mean() < 0.15
    assert head.predict(clouds({50: 40, 51: 40}, apart=1).vectors).unknown.mean() > 0.7


def test_a_lone_image_is_known_to_the_head_that_it_made():
    answer = taught(clouds([1])).head.predict(cloud(0, 1))
    assert answer.probabilities.tolist() == [[1]]
    assert not answer.unknown[0]


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_no_vectors_and_zero_vectors_get_answers(head):
    assert head.predict(np.zeros((0, DIMENSIONS), np.float32)).probabilities.shape == (0, 2)
    blank = head.predict(np.zeros((1, DIMENSIONS), np.float32))
    assert blank.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("part", ["calibration", "space"])
def test_a_head_opens_whole_with_a_field_more_or_a_field_less(head, part):
    """As when a later release adds one, and reads heads that an earlier one stored."""
    more, less = json.loads(head.description), json.loads(head.description)
    more[part]["added"] = 7
    del less[part]["cells" if part == "space" else "base"]
    for facts in (more, less):
        written = Head.described(json.dumps(facts), head.tensors)
        for read in (Head.from_bytes(written.to_bytes()), patch(head, diff(head, written))):
            assert (json.loads(read.description), read.digest) == (facts, written.digest)
            vectors = cloud(0, 3)
            assert np.array_equal(*(h.predict(vectors).probabilities for h in (read, head)))
        assert json.loads(replace(written, version=9).description)["version"] == 9


def test_strictness_moves_unknown_and_no_unknown_answer_is_sure():
    head, vectors = taught(clouds([60] * 3, apart=1)).head, clouds([40] * 6, 1, apart=1).vectors
    answers = [head.predict(vectors, strictness=strictness) for strictness in (0, 0.5, 1, 8)]
    counts = [answer.unknown.sum() for answer in answers]
    assert 0 == counts[0] < counts[2] < counts[3]
    for answer in answers:
        assert (answer.confidences[answer.unknown] <= 0.9 + 1e-6).all()
        known = ~answer.unknown
        assert np.array_equal(answer.confidences[known], answer.probabilities[known])


@pytest.mark.parametrize("among", [[1], [1, 3]])
def test_among_some_classes_the_others_are_unknown(among):
    head, test = taught(clouds([60] * 4, apart=2)).head, clouds([30] * 4, seed=1, apart=2)
    answer, inside = head.predict(test.vectors, among), np.isin(test.labels, among)
    assert answer.probabilities[:, among].sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.mean(answer.answers[inside] == test.labels[inside]) > 0.95
    assert answer.unknown[~inside].all()
