"""A folder of labelled images, split into those to teach and those to test on."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from fogsieve import labels
from fogsieve.client import inputs
from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError

TEST_EVERY = 5

Classes = dict[str, list[Source]]  # by labels.key


def own_data(
    folder: Path, encoding: str | None = None, columns: str | None = None
) -> tuple[Classes, Classes]:
    read = partial(inputs.labelled, encoding=encoding, columns=columns)
    parts = {path.name.lower(): path for path in folder.glob("*/")}
    names = ("test", "testing", "val", "valid", "validation")
    test = next((parts[name] for name in names if name in parts), None)
    if test and "train" in parts:
        return _by_class(read(parts["train"])), _by_class(read(test))
    return hold_out(read(folder))


def hold_out(files: Iterable[Source]) -> tuple[Classes, Classes]:
    classes = _by_class(files)
    test = {key: members[1::TEST_EVERY] for key, members in classes.items()}
    for members in classes.values():
        del members[1::TEST_EVERY]
    return classes, test


def _by_class(files: Iterable[Source]) -> Classes:
    classes = defaultdict(list)
    for file in files:
        if file.label:
            classes[labels.key(file.label)].append(file)
    if not classes:
        raise InvalidError("no file is in a class folder with a usable name")
    return classes
