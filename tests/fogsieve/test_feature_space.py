import pytest

from fogsieve.errors import InvalidError
from fogsieve.feature_space import CHOICES, DEFAULT_BACKBONE, resolve


def test_a_stored_name_does_not_depend_on_choices_or_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = resolve("default@3x3 + ./mine@3x3")
    assert stored == f"{DEFAULT_BACKBONE}@3x3+{tmp_path.resolve()}/mine@3x3"
    assert resolve(stored) == stored
    assert not {resolve(name) for name in CHOICES} & set(CHOICES)


@pytest.mark.parametrize("name", ["", "a+", "a@3x4", "a@99x99", "a@3x3+b"])
def test_malformed_names_are_refused(name):
    with pytest.raises(InvalidError, match="backbone"):
        resolve(name)
