import json

import numpy as np
import pytest
from PIL import Image

from fogsieve.client import inputs
from fogsieve_cli.collect import similarity
from tests.pictures import drawing, encode
from tests.sites import Site


def pebbles(seed, side=160):
    """One of a class whose members look alike but are no copies."""
    grey = np.random.default_rng(seed).integers(0, 256, (9, 9), dtype=np.uint8)
    return Image.fromarray(grey).resize((side, side), Image.Resampling.NEAREST).convert("RGB")


def test_a_collection_is_cleaned_recorded_and_resumed(command, tmp_path):
    good = {f"/good{n}": encode(pebbles(n)) for n in range(12)}
    junk = {
        "/small-copy": (encode(pebbles(1).resize((100, 100)), "JPEG"), "near-duplicate"),
        "/stray": (encode(drawing("stray", size=(160, 160))), "outlier"),
        "/icon": (encode(pebbles(50, 32)), "icon"),
        "/blank": (encode(Image.new("RGB", (200, 200), "red")), "icon"),
        "/cut": (encode(pebbles(51), "JPEG")[:900], "broken"),
        "/text": (b"<p>Please log in", "broken"),
    }
    images = {path: data for path, (data, _) in junk.items()} | good | {"/again": good["/good0"]}
    page = "".join(f'<img src="{path}">' for path in images)
    with Site({"/": page, **images}) as site:
        line = ["collect", site.url, "--label", "pebbles", "--out", tmp_path, "--delay", 0]
        first = command(*line, "--limit", 17)
        assert "pebbles holds 11 images" in first.out
        assert "--limit" in first.err
        ledger = tmp_path / "pebbles/.sources.jsonl"
        with ledger.open("a") as crashed:
            crashed.write('{"file": "cut sh')
        (stray,) = tmp_path.glob(".set-aside/pebbles/outlier/*")
        stray.rename(tmp_path / "pebbles" / stray.name)  # the user disagrees

        second = command(*line, "--json").json()

    assert (second["downloaded"], second["kept"]) == (2, 13)
    assert second["set_aside"] == {"broken": 2, "duplicate": 1, "icon": 2, "near-duplicate": 1}
    assert [path for path in site.paths() if path in images] == list(images)
    records = [json.loads(line) for line in ledger.read_text().splitlines()]
    reasons = {each["url"].removeprefix(site.url): each.get("set_aside") for each in records}
    expected = {path: reason for path, (_, reason) in junk.items()} | {"/again": "duplicate"}
    assert reasons == expected | dict.fromkeys(good)
    assert [file.label for file in inputs.labelled(tmp_path)] == ["pebbles"] * 13


@pytest.mark.parametrize("label", ["../up", ".hidden", "a\\b", "..", " "])
def test_a_label_must_be_able_to_name_a_class_folder(command, tmp_path, label):
    with Site() as site:
        assert command("collect", site.url, "--label", label, "--out", tmp_path / "out").code == 1
    assert not site.visits
    assert not list(tmp_path.iterdir())


def test_a_search_needs_a_contact(command, tmp_path):
    with Site() as site:
        line = [
            "collect",
            "commons:owl",
            "--label",
            "x",
            "--out",
            tmp_path,
            "--commons-api",
            site.url,
        ]
        assert "--contact" in command(*line).err
        assert not site.visits
        command(*line, "--contact", "me@example.org")
    assert "me@example.org" in site.visits[0].headers["User-Agent"]


def test_collecting_nothing_is_a_failure(command, tmp_path):
    with Site() as site:
        ran = command("collect", site.url, "--label", "x", "--out", tmp_path, "--delay", 0)
    assert ran.code == 1
    assert "404" in ran.out


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("strays", [0, 10])
def test_strays_are_outliers_even_when_they_resemble_each_other(seed, strays):
    rng = np.random.default_rng(seed)
    is_stray = np.arange(50) < strays
    vectors = rng.normal(size=(2, 512))[is_stray.astype(int)] + rng.normal(size=(50, 512)) * 0.7
    assert (similarity.outliers(vectors) == is_stray).all()
