import pytest

from fogsieve.errors import InvalidError
from fogsieve.feature_space import CHOICES, DEFAULT_BACKBONE, LAST_LAYER, fleet_backbone, resolve


def test_a_stored_name_does_not_depend_on_choices_or_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = resolve("default@3x3 + ./mine@3x3")
    assert stored == f"{LAST_LAYER}@3x3+{tmp_path.resolve()}/mine@3x3"
    assert resolve(stored) == stored
    assert not {resolve(name) for name in CHOICES} & set(CHOICES)


@pytest.mark.parametrize("name", ["", "a+", "a@3x4", "a@99x99", "a@3x3+b"])
def test_malformed_names_are_refused(name):
    with pytest.raises(InvalidError, match="backbone"):
        resolve(name)


@pytest.mark.parametrize(
    ("asked", "stored", "profile", "meant"),
    [
        (None, None, "lean", DEFAULT_BACKBONE),
        ("default", None, "lean", DEFAULT_BACKBONE),
        (None, None, "paper", LAST_LAYER),
        ("default", None, "paper", LAST_LAYER),
        ("default@layout", None, "paper", f"{LAST_LAYER}@layout"),
        (None, "mobilenetv3_large_100.ra_in1k", "lean", LAST_LAYER),
        ("default", "mobilenetv3_large_100.ra_in1k", "lean", LAST_LAYER),
        ("default", DEFAULT_BACKBONE, "paper", DEFAULT_BACKBONE),
        ("default", CHOICES["fast"], "lean", DEFAULT_BACKBONE),
        ("fast", LAST_LAYER, "lean", CHOICES["fast"]),
    ],
)
def test_default_means_what_the_fleet_has_or_its_profile_wants(asked, stored, profile, meant):
    assert fleet_backbone(asked, stored, profile) == meant
