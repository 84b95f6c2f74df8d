import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogsieve.datasets.class_folders import class_labels
from fogsieve.errors import InvalidError


def labels(paths: str):
    return list(class_labels(paths.split()).values())


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("cat/1 dog/1", ["cat", "dog"]),
        ("./a/b/cat/1 ./a/b/dog/1", ["cat", "dog"]),
        ("/home/me/cat/1 /home/me/dog/1", ["cat", "dog"]),
        (r"pets\cat\1 pets\dog\1", ["cat", "dog"]),
        ("cat/monday/1 cat/tuesday/1 dog/1", ["cat", "cat", "dog"]),
        ("cat/1 cat/2", ["cat", "cat"]),
        ("pets/cat/1", ["cat"]),
        ("cat/1 cat/2 cat/more/3", ["cat"] * 3),
        ("1 2", [None, None]),
        ("cover pets/cat/1 pets/dog/1", [None, "cat", "dog"]),
        ("pets/cover pets/cat/1 pets/dog/1", [None, "cat", "dog"]),
        ("pets/README pets/labels.csv pets/cat/1", [None, None, "cat"]),
        ("notes/1.xml images/cat/1 images/dog/1", [None, "cat", "dog"]),
        ("train/cat/1 train/dog/1", ["cat", "dog"]),
        ("train/1 tram/1 test/1", ["train", "tram", "test"]),
        ("train/old/1 tram/old/1", ["train", "tram"]),
        ("freight_train/a/1 passenger_train/1", ["freight_train", "passenger_train"]),
        ("photos/1 drawings/1", ["photos", "drawings"]),
        ("gloves/1 masks/1", ["gloves", "masks"]),
        ("with_masks/1 without_masks/1", ["with_masks", "without_masks"]),
        ("part1/1 part2/1", ["part1", "part2"]),
        ("mask/1 no_mask/1", ["mask", "no_mask"]),
        ("valid/1 not_valid/1", ["valid", "not_valid"]),
        ("cat_images/1 dog_images/1", ["cat_images", "dog_images"]),
        ("cat/train/1 cat/test/1 dog/train/1", ["cat", "cat", "dog"]),
        ("dataset/images/cat/1", ["cat"]),
        ("images/cat/1 images/dog/1 masks/cat/1 masks/dog/1", ["cat", "dog"]),
        ("cat/images/1 cat/masks/1 dog/images/1 dog/masks/1", ["cat", "dog"]),
        ("cat/1 cat/1:Zone.Identifier cat/2\uf03aZone.Identifier", ["cat"]),
        ("../../etc/1 cat/1", [None, "cat"]),
    ],
)
def test_classes(paths, expected):
    assert labels(paths) == expected


@pytest.mark.parametrize(
    "paths",
    [
        "train/cat/1 test/cat/1",
        "set/Training/cat/1 set/Validation/dog/1",
        "seg_train/cat/1 seg_test/1",
        "train/1 test/1",
        "train/1",
        "train2017/1",
        "train/1 val/1 test/1 extra/1",
        "train/cat/1 train/dog/1 unlabeled/1",
        "images/1 labels.csv",
        "export/Images/1",
        "images/1 masks/1",
        "images/1 depth/1",
        "JPEGImages/1 SegmentationClass/1",
        "dataset/1",
        "cat/1 dog/1 valid/cat/1",
        "train/cat/1 train/dog/1 extra/1",
        "photos/1",
        "images/default/1 annotations.xml",
        "train/1 test/1 pred/1",
        "train/1 train_labels/1 val/1 val_labels/1",
        "trainA/1 testA/1",
        "fold_A/cat/1 fold_B/cat/1",
        "part1/cat/1 part2/cat/1",
        "x_images_part_1/1 x_images_part_2/1",
        "cat/1 dog/1 edges/cat/1 edges/dog/1",
        "MyDataset/1",
        "fold_0/cat/1 fold_1/cat/1",
        "cat/1 dog/1 images/1",
        "0 1 2 3 extra/1",
        "cat/1 cat/2 cat/3 cat/in/4 cat/out/5",
    ],
)
def test_an_ambiguous_layout_says_so(paths):
    with pytest.raises(InvalidError, match="ambiguous"):
        labels(paths)


JUNK = [".DS_Store", "__MACOSX/x/1.jpg", "._1.jpg", "Thumbs.db", ".git/objects/1", "@eaDir/1/t.jpg"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    classes=st.sets(st.text("abcé猫 <=", min_size=1, max_size=5), min_size=2, max_size=5),
    wrapper=st.sampled_from(["", "./", "x/", "x/y z/"]),
    inside=st.sampled_from(["", "day/", "a/b/"]),
    slash=st.sampled_from("/\\"),
)
def test_wrapping_nesting_and_junk_change_no_class(classes, wrapper, inside, slash):
    clean = {f"{wrapper}{name}/{inside}1.jpg".replace("/", slash): name for name in classes}
    places = ["", wrapper, f"{wrapper}{min(classes)}/", f"{wrapper}empty/"]
    junk = [(place + name).replace("/", slash) for place in places for name in JUNK]
    assert class_labels([*junk, *clean]) == clean
