"""Small files that would cost much memory or time to read."""

import io
import json
import tracemalloc

import pytest

from fogsieve import limits
from fogsieve.datasets import yolo
from fogsieve.datasets.archives import Allowance, Archive
from fogsieve.datasets.finder import Finder
from fogsieve.errors import InvalidError
from tests.pictures import zipped

EXPORT = {"images/1.jpg": "", "labels/1.txt": "0 0.5 0.5 0.5 0.5"}
ACCENTS = "a" + "\u0301" * 1_000_000 + "\u0316" * 1_000_000  # in the order slowest to compose


def examples(files):
    """As the node reads an archive, and in a small part of the memory that it has."""
    data = zipped({path: text.encode() for path, text in files.items()})
    tracemalloc.start()
    try:
        return Finder().examples(Archive(io.BytesIO(data), Allowance()).files("set.zip"))
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100e6


def table(headings, rows):
    return {"1.jpg": "", "labels.csv": ",".join(["file", *headings]) + "\n" + rows}


def coco(name="1.jpg", label="cat", boxes=1):
    document = {
        "images": [{"id": 1, "file_name": "1.jpg"}, {"id": 2, "file_name": name}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": label}],
        "annotations": [{"image_id": n, "category_id": n} for n in [2] * boxes + [1]],
    }
    return {"1.jpg": "", "2.jpg": "", "coco.json": json.dumps(document, ensure_ascii=False)}


@pytest.mark.parametrize(
    ("headings", "refusal"), [(30_000, "16,384 columns"), (16_000, "much shorter rows")]
)
def test_many_headings_over_many_short_rows_are_refused(headings, refusal):
    with pytest.raises(InvalidError, match=refusal):
        examples(table(["label"] + ["a"] * headings, "1.jpg,cat\n" * 30_000))


def test_a_full_table_may_have_more_cells_than_a_ragged_one():
    row = "1.jpg,1" + ",0" * (limits.CLASSES - 1) + "\n"
    rows = row * (limits.TABLE_CELLS // limits.CLASSES + 1)
    (example,) = examples(table([f"kind {n}" for n in range(limits.CLASSES)], rows))
    assert example.label == "kind 0"


def test_a_table_full_of_marks_makes_no_example_of_each():
    with pytest.raises(InvalidError, match="several labels"):
        examples(table([f"kind {n}" for n in range(1_000)], ("1.jpg" + ",1" * 1_000 + "\n") * 900))


def test_a_long_heading_is_not_copied_for_each_row():
    rows = "1.jpg,0,1\n" * 3_000 + "2.jpg,?,1\n" * 2_000
    good, bad = examples(table(["a" * 100_000, "cat"], rows) | {"2.jpg": ""})
    assert (good.label, "not 0 or 1" in bad.error) == ("cat", True)


def test_a_long_file_name_is_not_copied_for_each_box():
    first, _, stray = examples(coco(name=["a" * 100_000], boxes=5_000))
    assert (first.label, "it is not here" in stray.error) == ("dog", True)


def test_a_long_run_of_accents_is_no_name_and_no_label():
    assert "it is not here" in examples(coco(name=ACCENTS))[-1].error
    assert "at most 128 characters" in examples(coco(name="2.jpg", label=ACCENTS))[-1].error


@pytest.mark.parametrize(
    ("file", "text", "refusal"),
    [
        ("data.yaml", "names:\n" + "- cat\n" * 1_200_000, "100,000 words"),
        ("data.yaml", "names: [cat]\nx: " + "[" * 100 + "]" * 100, "32 deep"),
        ("data.yaml", "names: [cat]\nx:\n" + "- " * 50_000, "32 deep"),
        ("data.yaml", "%TAG !a! tag:long\n---\nnames: [!a!b cat]", "%TAG"),
        ("classes.txt", "cat\n" * 200_000, "100,000 lines"),
    ],
    ids=["long", "brackets", "dashes", "tags", "lines"],
)
def test_a_file_of_names_past_a_limit_is_refused_by_name(file, text, refusal):
    with pytest.raises(InvalidError, match=f"{file}: .*{refusal}"):
        examples(EXPORT | {file: text})


def test_brackets_deep_enough_to_crash_a_parser_are_refused():
    with pytest.raises(InvalidError, match=r"data\.yaml"):
        examples(EXPORT | {"data.yaml": "names: " + "[" * 500_000 + "]" * 500_000})


def test_a_yaml_file_may_name_the_most_classes():
    lines = "".join(f"  {n}: kind {n}\n" for n in range(limits.CLASSES))
    assert examples(EXPORT | {"data.yaml": "names:\n" + lines})[0].label == "kind 0"


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_aliases_are_not_expanded(level):
    lines = [f"a{n + 1}: &a{n + 1} " + level.format(f"*a{n}") for n in range(2_000)]
    text = "\n".join(["a0: &a0 {x: &cat cat}", *lines, "names: [*cat, *a2000]"])
    assert examples(EXPORT | {"data.yaml": text})[0].label == "cat"


def test_a_large_yaml_file_that_is_not_the_names_does_no_harm():
    files = EXPORT | {"data.yaml": "x: " + "[" * 100, "classes.txt": "cat"}
    assert examples(files)[0].label == "cat"


def test_only_the_likeliest_files_are_tried_for_names():
    notes = {f"runs/{n}.yaml": "epochs: 3" for n in range(100)}
    data = zipped({path: text.encode() for path, text in (notes | {"data.yaml": ""}).items()})
    tried = yolo.name_files(Archive(io.BytesIO(data), Allowance()).files("set.zip"))
    assert tried[0] == "/data.yaml"
    assert sum("runs" in path for path in tried) == yolo.MOST_NAME_FILES - 1


@pytest.mark.parametrize("folders", ["a/" * 33, "a" * 1_024 + "/"], ids=["deep", "long"])
def test_an_archive_with_an_endless_path_is_refused(folders):
    with pytest.raises(InvalidError, match="1,024 characters and 32 folders"):
        examples({f"{folders}1.jpg": ""})
