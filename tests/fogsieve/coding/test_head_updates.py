import itertools
from dataclasses import replace

import numpy as np
import pytest

from fogsieve.coding.head_updates import diff, patch
from fogsieve.errors import InvalidError
from tests.clouds import MAPS, clouds, damaged, taught


@pytest.fixture(scope="module")
def heads():
    trial = taught(clouds({3: 30, 5: 30}))
    first = trial.head
    trial.send(clouds({1: 30, 5: 30}, seed=1))
    hidden = {
        "hidden_weight": first.tensors["prototypes"],
        "hidden_bias": first.tensors["bias"],
        "weight": np.eye(2, dtype=np.float32),
    }
    return [
        first,
        trial.learn(),
        taught(clouds([9, 9]), "paper").head,
        taught(clouds([9]), space=MAPS).head,
        replace(first, tensors=first.tensors | hidden),
        # Off the grid that its step claims, and with zeros of both signs.
        replace(first, tensors=first.tensors | {"weight": first.tensors["weight"] * -0.7}),
    ]


def test_any_head_is_reached_from_any_other_to_the_bit(heads):
    for base, head in itertools.product([None, *heads], heads):
        patched = patch(base, diff(base, head))
        assert patched.description == head.description
        for name, tensor in head.tensors.items():
            assert patched.tensors[name].tobytes() == tensor.tobytes()


@pytest.mark.parametrize("index", [1, 2])
def test_a_new_name_costs_no_weights(heads, index):
    head = heads[index]
    renamed = replace(head, classes=(replace(head.classes[0], name="other"), *head.classes[1:]))
    assert len(diff(head, renamed)) < 150 < len(diff(None, renamed)) / 3


def test_the_wrong_base_is_refused(heads):
    for wrong in (None, heads[2]):
        with pytest.raises(InvalidError, match="another head"):
            patch(wrong, diff(heads[0], heads[1]))


@pytest.mark.parametrize("index", [1, 2])
def test_damage_never_gives_another_head(heads, index):
    rng, update, refused = np.random.default_rng(0), diff(heads[0], heads[index]), 0
    for _ in range(500):
        try:
            assert patch(heads[0], damaged(update, rng)) == heads[index]
        except InvalidError:
            refused += 1
    assert refused > 450
