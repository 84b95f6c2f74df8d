import io
import json
import re
import shlex
import zipfile

import numpy as np
import pytest
from PIL import Image

from fogsieve.client import inputs
from fogsieve.errors import InvalidError
from tests.pictures import drawing, encode, write_folder, zipped

SCENE = drawing("scene", size=(80, 40))
BOX = "1 0.5 0.5 0.5 0.5\n"


def coco(*annotations, size=(80, 40)):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "1.png", "width": size[0], "height": size[1]}],
            "categories": [{"id": 0, "name": "things"}, {"id": 3, "name": "cat"}],
            "annotations": [{"image_id": 7, "category_id": 3} | each for each in annotations],
        }
    )


def impulse(label):
    return json.dumps(
        {"version": 1, "files": [{"path": "1.png", "label": {"type": "label", "label": label}}]}
    )


def contents(layout):
    """A layout is its pictures' paths, then {path: text} for its other files."""
    pictures, texts = layout
    return dict.fromkeys(pictures.split(), encode(SCENE)) | {
        p: t.encode() for p, t in texts.items()
    }


@pytest.fixture(params=["folder", "zip"])
def place(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def place(layout):
        if request.param == "folder":
            return write_folder(tmp_path / "my set", contents(layout))
        return write_folder(tmp_path, {"my set.zip": zipped(contents(layout))}) / "my set.zip"

    return place


def taught(*args, **options):
    return sorted(source.label for source in inputs.labelled(*args, **options) if source.label)


CAT_AND_DOG = "file,label\n1.png,cat\n2.png,dog"
CLEAR = {
    "images and a table": ("images/1.png images/2.png", {"labels.csv": CAT_AND_DOG}),
    "any lone folder": ("monday/1.png monday/2.png", {"sheet.csv": CAT_AND_DOG}),
    "flat": ("1.png 2.png", {"sheet.tsv": CAT_AND_DOG.replace(",", "\t"), "settings.json": "{}"}),
    "Roboflow": (
        "train/1.png train/2.png",
        {"train/_classes.csv": "filename, cat, dog\n1.png, 1, 0\n2.png, 0, 1"},
    ),
    "a table that agrees": ("cat/1.png dog/2.png", {"labels.csv": "file,label\n1.png,0\n2.png,1"}),
    "a table of other things": (
        "cat/1.png dog/2.png",
        {"credits.csv": "file,author\n1.png,Ann\n2.png,Bo"},
    ),
    "masks": ("images/cat/1.png images/dog/1.png masks/cat/1.png", {}),
    "YOLO": (
        "images/1.png images/2.png images/3.png",
        {
            "labels/1.txt": "0 .1 .1 .9 .1 .5 .9",
            "labels/2.txt": BOX,
            "data.yaml": "names: [cat, dog]\ntask: segment",
        },
    ),
    "YOLO in capitals": (
        "Images/1.png Images/2.png",
        {"Labels/1.txt": "0 .5 .5 .2 .2", "Labels/2.txt": BOX, "coco.yaml": "names: [cat, dog]"},
    ),
    "YOLO with a list of its files": (
        "images/1.png",
        {
            "labels/1.txt": BOX + "0 .5 .5 1 1",
            "classes.txt": "cat\ndog",
            "train.csv": "1.png,1.txt",
        },
    ),
    "a blank answer sheet": (
        "cat/0.png dog/1.png",
        {"sample_submission.csv": "id,label\n0,x\n1,x"},
    ),
    "Darknet": ("obj/1.png", {"obj/1.txt": BOX + "0 .5 .5 1 1", "obj.names": "cat\r\ndog\r\n"}),
    "Edge Impulse's names": (
        "training/cat.1.png training/dog.2.png",
        {"training/info.labels": '{"version": 1, "files": []}'},
    ),
}


@pytest.mark.parametrize("layout", CLEAR.values(), ids=CLEAR)
def test_the_real_classes_are_found(place, layout):
    assert taught(place(layout)) == ["cat", "dog"]


UNCLEAR = {
    "splits": (("train/cat/1.png test/dog/1.png", {}), "parts of a data set", "cat"),
    "folds": (("k/fold1/cat/1.png k/fold2/dog/1.png", {}), "parts of a data set", "cat"),
    "folds of splits": (
        ("cv1/train/cat/1.png cv1/val/dog/1.png cv2/val/dog/1.png", {}),
        "parts",
        "cat",
    ),
    "images alone": (("images/1.png masks/1.png", {}), "'images' looks like a part", "NAME"),
    "no folders": (("1.png", {}), "no class folders", "NAME"),
    "Roboflow": (
        (
            "train/1.png valid/1.png",
            {"train/_annotations.coco.json": coco({}), "valid/_classes.csv": "file,dog\n1.png,1"},
        ),
        "several labels files",
        "cat",
    ),
    "COCO": (
        (
            "train2017/1.png val2017/1.png",
            {f"annotations/instances_{s}2017.json": coco({}) for s in ("val", "train")},
        ),
        "parts of a data set|several labels files",
        "cat",
    ),
    "Kaggle": (("train/1.png test/1.png", {"labels.csv": "id,label\n1,cat"}), "parts", "cat"),
    "labels for the test part alone": (
        ("train/cat/1.png test/2.png", {"labels.csv": "file,label\n2.png,dog"}),
        "parts",
        "cat",
    ),
    "one table for both parts": (
        ("train/1.png test/2.png", {"labels.csv": CAT_AND_DOG}),
        "parts",
        "cat",
    ),
    "held-out pictures beside classes": (("cat/1.png dog/1.png val/dog/1.png", {}), "move", "cat"),
    "labels that are not read": (("images/1.png", {"labels.xlsx": "PK"}), "labels.xlsx", "NAME"),
    "two tables": (
        ("1.png", {"test.csv": "file,label\n1.png,dog", "train.csv": "file,label\n1.png,cat"}),
        "several labels files",
        "cat",
    ),
    "a table that disagrees": (
        ("a/1.png b/2.png", {"labels.csv": "file,label\n1.png,cat"}),
        "disagree",
        "cat",
    ),
    "Edge Impulse": (
        (
            "training/1.png testing/1.png",
            {"training/info.labels": impulse("cat"), "testing/info.labels": impulse("dog")},
        ),
        "several labels files",
        "cat",
    ),
    "YOLO": (
        (
            "images/train/1.png images/val/1.png",
            {"labels/train/1.txt": BOX, "data.yaml": "names: {0: no, 1: cat}"},
        ),
        "parts of a data set",
        "cat",
    ),
    "YOLO without names": (
        ("train/images/1.png valid/images/1.png", {"train/labels/1.txt": BOX}),
        "no data.yaml",
        "NAME",
    ),
}


@pytest.mark.parametrize(("layout", "cause", "label"), UNCLEAR.values(), ids=UNCLEAR)
def test_a_refusal_gives_its_cause_and_a_command_that_works(place, layout, cause, label):
    path = place(layout)
    with pytest.raises(InvalidError, match=cause) as refusal:
        next(inputs.labelled([encode(SCENE), path]))
    if "unpack it" in str(refusal.value):
        zipfile.ZipFile(path).extractall("unpacked")
    (command,) = re.findall("`(.*?)`", str(refusal.value))
    _, verb, path, *option = shlex.split(command)
    options = (
        {{"--label": "label", "--labels": "labels_file"}[option[0]]: option[1]} if option else {}
    )
    assert (verb, taught(path, **options)) == ("learn", [label])


def test_evaluate_is_sent_to_the_test_part(place):
    with pytest.raises(InvalidError, match=r"`fogsieve evaluate .*/test'?`"):
        taught(place(UNCLEAR["splits"][0]), command="evaluate")


def test_a_labels_file_may_lie_anywhere_and_overrules_folders(place, tmp_path):
    table = write_folder(tmp_path, {"else/where.txt": CAT_AND_DOG.encode()}) / "else/where.txt"
    assert taught(place(("a/1.png b/2.png", {})), labels_file=table) == ["cat", "dog"]


def test_a_labels_file_goes_with_loose_files_too(tmp_path):
    write_folder(tmp_path, contents(("a/1.png b/2.png", {"labels.csv": CAT_AND_DOG})))
    paths = [tmp_path / "a/1.png", tmp_path / "b"]
    assert taught(paths, labels_file=tmp_path / "labels.csv") == ["cat", "dog"]


@pytest.mark.parametrize(
    "text", ['{"images": [], "annotations": 1}', '{"images": [', '[{"id": 1}]']
)
def test_a_broken_labels_file_makes_no_class_of_its_folder(place, text):
    with pytest.raises(InvalidError, match=r"cannot take labels from .*annotations.json"):
        taught(place(("monday/1.png", {"annotations.json": text})))


@pytest.mark.parametrize(
    ("text", "file", "box"),
    [
        (
            coco({"bbox": [10, 5, 20.2, 30]}, {"bbox": [0, 0, 9, 9], "iscrowd": 1}),
            "coco.json",
            (10, 5, 30, 35),
        ),
        (coco({"bbox": [20, 10, 40, 60]}, size=(160, 80)), "coco.json", (10, 5, 30, 35)),
        (coco({"bbox": [-5, 30, 500, 20]}), "coco.json", (0, 30, 80, 40)),
        (BOX, "1.txt", (20, 10, 60, 30)),
    ],
)
def test_a_box_teaches_its_crop_of_the_upright_picture(tmp_path, text, file, box):
    exif = Image.Exif()
    exif[0x0112] = 6
    lying = encode(SCENE.transpose(Image.Transpose.ROTATE_90), exif=exif)
    write_folder(tmp_path, {"1.png": lying, file: text.encode(), "classes.txt": b"dog\ncat"})
    (source,) = inputs.labelled(tmp_path)
    crop = Image.open(io.BytesIO(source.read()))
    assert (source.label, dict(crop.getexif())) == ("cat", {})
    assert np.array_equal(crop, SCENE.crop(box))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (coco({"bbox": [90, 0, 9, 9]}), "outside"),
        (coco({"bbox": [0, 0, float("nan"), 9]}), "not four numbers"),
        (coco({"bbox": [0, 0, 9, 9]}, size=(40, 80)), "orientation"),
    ],
)
def test_a_box_that_does_not_fit_is_rejected(place, text, cause):
    (source,) = inputs.labelled(place(("1.png", {"coco.json": text})))
    with pytest.raises(InvalidError, match=cause):
        source.read()


def test_one_encoding_reads_a_windows_zips_names_and_its_excel_table(tmp_path):
    table = "file;label\nTür.png;größer".encode("cp1252")
    data = zipped({"T_r.png": encode(SCENE), "labels.csv": table})
    (tmp_path / "set.zip").write_bytes(data.replace(b"T_r", "Tür".encode("cp850")))
    with pytest.raises(InvalidError, match="--encoding"):
        taught(tmp_path / "set.zip")
    assert taught(tmp_path / "set.zip", encoding="cp850") == ["größer"]
