"""Where a data set's classes are: in its folders, in a labels file, or nowhere that is clear."""

import posixpath
from collections.abc import Collection
from contextlib import suppress

from fogsieve import labels
from fogsieve.datasets import labels_files, yolo
from fogsieve.datasets.class_folders import LayoutError, class_labels, split_of
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files, UnclearBoxesError, is_note, parts_of
from fogsieve.datasets.hints import Hints
from fogsieve.datasets.text import NAME_THE_ENCODING, EncodingError, is_undecoded
from fogsieve.errors import InvalidError

_NOT_IN_A_CLASS = "it is not in a class folder; move it into one, or give a label"
_NO_NAMES = (
    "this YOLO export numbers its classes, and no data.yaml or classes.txt names them "
    "(write such a file, one name a line, and give it with --labels)"
)
_OTHER_NAMES = (
    "YOLO's text files lie beside the pictures, and no data.yaml or classes.txt names "
    "their classes as the folders do; give the names with --labels, one a line, or move "
    "the text files away to teach whole pictures"
)

Said = list[Example] | InvalidError  # by a labels file, or why it cannot be read
Folders = dict[str, str | None]  # each file's class folder


def own_examples(files: Files, hints: Hints, splits: Collection[str]) -> list[Example]:
    """Each picture or box with its label, or with why it has none.

    A labels file comes first, then YOLO's text files, then class folders. `splits` are the parts of
    a data set, such as "train", that the caller wants.
    """
    # `doubt` is what to say of the folders, should nothing else give labels.
    doubt = LayoutError(f"{files.root} holds no class folders")
    folders: Folders = {}
    try:
        folders = class_labels(files.paths)
    except LayoutError as error:
        doubt = error
    classes = len({label for path, label in folders.items() if label and not is_note(path)})

    if hints.columns:  # whoever names columns means the table, and not the folders
        classes = 0
    found = labels_files.discover(files, hints, classes=classes)
    for path, said in found.items():
        if classes and isinstance(said, UnclearBoxesError):
            raise InvalidError(
                f"cannot take labels from {files.name(path)} (to use the folders alone, move it "
                f"away): {said}"
            )
        is_alone = classes and len(found) == 1
        if is_alone and isinstance(said, list) and (crops := _crops_in_folders(said, folders)):
            return crops
    if classes:
        found = {path: said for path, said in found.items() if _overrules(said, folders)}
    if found:
        return _by_the_one_file(files, found, classes, doubt, splits)
    if hints.columns:
        raise InvalidError(f"columns were named, but no table in {files.root} names its pictures")
    if not doubt.has_parts and yolo.is_export(files, beside=classes < 2):
        if examples := labels_files.yolo_export(files, hints):
            return _usable(examples)
        raise LayoutError(_NO_NAMES, doubt.folders)
    if not classes:
        raise doubt
    if yolo.is_export(files, beside=True):
        if crops := _crops_in_folders(labels_files.yolo_export(files, hints), folders):
            return crops
        raise InvalidError(_OTHER_NAMES)
    return [_in_folder(path, label) for path, label in folders.items()]


def examples_by(files: Files, file: str, data: bytes, hints: Hints) -> list[Example]:
    """The labelled pictures of a labels file that the user chose. `file` is its absolute path."""
    try:
        return _usable(labels_files.read(files, file, data, hints))
    except InvalidError as error:
        raise InvalidError(f"cannot take labels from {file}: {error}") from None


def _by_the_one_file(
    files: Files, found: dict[str, Said], classes: int, doubt: LayoutError, splits: Collection[str]
) -> list[Example]:
    def refusal(cause: str) -> LayoutError:
        return LayoutError(cause, doubt.folders, list(found))

    (path, said), *others = found.items()
    if others:
        raise refusal(f"there are several labels files ({', '.join(list(found)[:4])})")
    if classes > 1 and not isinstance(said, EncodingError):
        raise refusal(f"{path} and the class folders disagree (to use the folders, move it away)")
    if doubt.has_parts and not isinstance(said, EncodingError | UnclearBoxesError):
        # One part may do, where the whole does not.
        with suppress(InvalidError):
            if not _reaches_beyond(splits, _usable(said), doubt.folders):
                return _usable(said)
        raise refusal(str(doubt))
    try:
        return _usable(said)
    except InvalidError as error:
        raise InvalidError(f"cannot take labels from {files.name(path)}: {error}") from None


def _crops_in_folders(said: list[Example], folders: Folders) -> list[Example]:
    """The boxes of a labels file that agrees with the class folders, under the folders' names."""
    if _overrules(said, folders) or not any(example.box for example in said):
        return []
    return [
        _in_folder(each.path, folders.get(each.path))._replace(box=each.box) if each.label else each
        for each in said
    ]


def _reaches_beyond(
    wanted: Collection[str], examples: list[Example], folders: Collection[str]
) -> bool:
    """Whether one of the folders is a wanted split, and pictures in another split have labels."""
    splits = {parts_of(folder): split_of(posixpath.basename(folder)) for folder in folders}
    others = [folder for folder, split in splits.items() if split not in (None, *wanted)]
    labelled = (parts_of(example.path) for example in examples if example.label)
    return any(split in wanted for split in splits.values()) and any(
        parts[: len(other)] == other for parts in labelled for other in others
    )


def _in_folder(path: str, folder: str | None) -> Example:
    try:
        if folder is None:
            raise InvalidError(_NOT_IN_A_CLASS)
        if is_undecoded(folder):
            raise InvalidError(
                f"its folder's name is not UTF-8; in an archive, {NAME_THE_ENCODING}"
            )
        return Example(path, labels.clean(folder))
    except InvalidError as error:
        return Example(path, error=str(error))


def _usable(said: Said) -> list[Example]:
    if isinstance(said, InvalidError):
        raise said
    if any(example.label for example in said):
        return said
    telling = min(said, key=lambda example: "has no label" in str(example.error))
    raise InvalidError(f"it gives no picture a label ({telling.path}: {telling.error})")


def _overrules(said: Said, folders: Folders) -> bool:
    """Whether a labels file says something else than the class folders beside it."""
    if isinstance(said, InvalidError):
        return True
    pairs = {
        (labels.key(example.label), labels.key(folders.get(example.path) or ""))
        for example in said
        if example.label
    }
    # Class numbers agree with the folders' names if each stands for one.
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})
    return not all(
        label == folder or (label.isdigit() and is_one_to_one) for label, folder in pairs
    )
