"""Where a data set's classes are: in its folders, in a labels file, or nowhere that is clear.

What is not clear is refused, with a command that has been tried on the same files.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fogsieve import labels
from fogsieve.datasets import labels_files, yolo
from fogsieve.datasets.class_folders import LayoutError, class_labels, split_of
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files, is_note, parts_of
from fogsieve.datasets.text import NAME_THE_ENCODING, is_undecoded
from fogsieve.errors import InvalidError

# The part of a data set to suggest, for each command.
_PREFERRED = {"learn": ("train",), "evaluate": ("test", "val")}
_UNREAD_LABELS = re.compile(r"\.(xml|xlsx?|ods|jsonl?)$|(label|annot)[^/]*\.(txt|csv|tsv)$", re.I)
_SORT_THEM = "sort the pictures into class folders, give a CSV or COCO file with --labels"
_NOT_IN_A_CLASS = "it is not in a class folder; move it into one, or give a label"


@dataclass(frozen=True)
class Finder:
    encoding: str | None = None  # of names and text that are not UTF-8
    command: str = "learn"  # the one to suggest

    def examples(self, files: Files) -> list[Example]:
        """Each picture or box with its label, or with why it has none."""
        try:
            return self._find(files)
        except LayoutError as refusal:
            if files.archive and any(map(is_undecoded, files.paths)):
                advice = f"its names are not UTF-8, so first {NAME_THE_ENCODING}"
            else:
                advice = self._advice(files, refusal)
                unread = next(filter(_UNREAD_LABELS.search, files.paths), None)
                if unread and _SORT_THEM in advice:
                    advice = f"no labels could be read from {unread}; {advice}"
            raise LayoutError(f"{refusal}; {advice}") from None

    def examples_by(self, files: Files, file: str, data: bytes) -> list[Example]:
        """The same, from a labels file that the user chose. `file` is its absolute path."""
        try:
            return _usable(labels_files.read(files, file, data, self.encoding))
        except InvalidError as error:
            raise InvalidError(f"cannot take labels from {file}: {error}") from None

    def _find(self, files: Files) -> list[Example]:
        doubt = LayoutError(f"{files.root} holds no class folders")
        folders: dict[str, str | None] = {}
        try:
            folders = class_labels(files.paths)
        except LayoutError as error:
            doubt = error
        classes = {label for path, label in folders.items() if label and not is_note(path)}
        found = labels_files.discover(files, self.encoding, has_classes=bool(classes))
        if classes:
            found = {
                p: said for p, said in found.items() if _overrules(said, folders, len(classes))
            }
        if found:
            return self._from_the_one(files, found, doubt, len(classes))
        if not doubt.has_parts and yolo.is_export(files, beside=len(classes) < 2):
            if examples := labels_files.yolo_export(files, self.encoding):
                return _usable(examples)
            raise LayoutError(
                "this YOLO export numbers its classes, and no data.yaml or classes.txt names them "
                "(write such a file, one name a line, and give it with --labels)",
                doubt.folders,
            )
        if not classes:
            raise doubt
        return [_in_folder(path, label) for path, label in folders.items()]

    def _from_the_one(
        self,
        files: Files,
        found: dict[str, list[Example] | InvalidError],
        doubt: LayoutError,
        class_folders: int,
    ) -> list[Example]:
        (path, said), *others = found.items()
        if others:
            cause = f"there are several labels files ({', '.join(list(found)[:4])})"
        elif class_folders > 1:
            cause = f"{path} and the class folders disagree (to use the folders, move it away)"
        elif not isinstance(said, InvalidError) and self._labels_another_split(said, doubt):
            cause = str(doubt)
        else:
            try:
                if isinstance(said, InvalidError):
                    raise said
                return _usable(said)
            except InvalidError as error:
                if not doubt.has_parts:
                    raise InvalidError(
                        f"cannot take labels from {files.name(path)}: {error}"
                    ) from None
                cause = str(doubt)
        raise LayoutError(cause, doubt.folders, list(found))

    def _labels_another_split(self, said: list[Example], doubt: LayoutError) -> bool:
        """Whether a labels file reaches beyond the split that the command is for."""
        splits = {folder: split_of(posixpath.basename(folder)) for folder in doubt.folders}
        wanted = _PREFERRED[self.command]
        others = {
            parts_of(folder) for folder, split in splits.items() if split not in (None, *wanted)
        }
        labelled = (parts_of(example.path) for example in said if example.label)
        return any(split in wanted for split in splits.values()) and any(
            parts[: len(other)] == other for parts in labelled for other in others
        )

    def _advice(self, files: Files, refusal: LayoutError) -> str:
        if refusal.classes and self.command == "learn":
            first = refusal.classes[0]
            line = self._line(files.inside(first), "--label", posixpath.basename(first))
            return f"move what is no class away, or give each class by itself: {line}"
        part, inner = files, None
        if refusal.folders:
            part = files.inside(self._by_preference(refusal.folders)[0])
            try:
                self._find(part)
                return f"give one part: {self._line(part)}"
            except InvalidError as error:
                inner = error
        for path in self._by_preference(refusal.labels_files):
            file = files.absolute(path)
            for pictures in (part, files):
                with suppress(InvalidError):
                    self.examples_by(pictures, file, files.load(file))
                    return f"choose one: {self._line(pictures, '--labels', files.name(path))}"
        if isinstance(inner, LayoutError):
            is_news = refusal.has_parts and bool(inner.folders)
            return (f"and {inner}; " if is_news else "") + self._advice(part, inner)
        if inner:
            return f"and {inner}"
        one_class = self._line(files, "--label", "NAME")
        return f"{_SORT_THEM}, or, if they are all of one class, name it: {one_class}"

    def _by_preference(self, paths: Sequence[str]) -> list[str]:
        wanted = _PREFERRED[self.command]
        return sorted(paths, key=lambda path: [word not in path.lower() for word in wanted])

    def _line(self, files: Files, *options: str) -> str:
        """A command. Nothing inside an archive can be named in one until it is unpacked."""
        words, first = [files.root, *options], ""
        if files.archive and (files.root != files.archive or "--labels" in options):
            words = [word.replace(f"{files.archive}/", "unpacked/", 1) for word in words]
            words[0] = "unpacked" if files.root == files.archive else words[0]
            first = "unpack it into a folder called unpacked, then run "
        return f"{first}`{shlex.join(['fogsieve', self.command, *words])}`"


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


def _usable(examples: list[Example]) -> list[Example]:
    if any(example.label for example in examples):
        return examples
    telling = min(examples, key=lambda example: "has no label" in str(example.error))
    raise InvalidError(f"it gives no picture a label ({telling.path}: {telling.error})")


def _overrules(
    said: list[Example] | InvalidError, folders: dict[str, str | None], classes: int
) -> bool:
    """Whether a labels file says something else than the class folders beside it."""
    if isinstance(said, InvalidError):
        return classes == 1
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
