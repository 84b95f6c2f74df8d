"""A data set's examples, or else a refusal with a command that has been tried on the same files."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fogsieve.datasets.class_folders import LayoutError
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files
from fogsieve.datasets.hints import Hints
from fogsieve.datasets.layouts import examples_by, own_examples
from fogsieve.datasets.text import NAME_THE_ENCODING, is_undecoded
from fogsieve.errors import InvalidError

_UNREAD_LABELS = re.compile(r"\.(xml|xlsx?|ods|jsonl?)$|(label|annot)[^/]*\.(txt|csv|tsv)$", re.I)
_SORT_THEM = "sort the pictures into class folders, give a CSV or COCO file with --labels"


@dataclass(frozen=True)
class Finder:
    hints: Hints = field(default_factory=Hints)
    command: str = "learn"  # the one to suggest

    @property
    def _splits(self) -> tuple[str, ...]:
        return ("test", "val") if self.command == "evaluate" else ("train",)

    def examples(self, files: Files) -> list[Example]:
        """Each picture or box with its label, or with why it has none."""
        try:
            return own_examples(files, self.hints, self._splits)
        except LayoutError as refusal:
            if files.archive and any(map(is_undecoded, files.paths)):
                advice = f"its names are not UTF-8, so first {NAME_THE_ENCODING}"
            else:
                advice = self._advice(files, refusal)
                unread = next(filter(_UNREAD_LABELS.search, files.paths), None)
                if unread and _SORT_THEM in advice:
                    advice = f"no labels could be read from {unread}; {advice}"
            raise LayoutError(f"{refusal}; {advice}") from None

    def _advice(self, files: Files, refusal: LayoutError) -> str:
        """A command that would work: for one class, for one subfolder, or with a labels file."""
        if refusal.classes and self.command == "learn":
            first = refusal.classes[0]
            line = self._line(files.inside(first), "--label", posixpath.basename(first))
            return f"move what is no class away, or give each class by itself: {line}"
        part, fault_of_part = files, None
        if refusal.folders:
            part = files.inside(self._by_preference(refusal.folders)[0])
            try:
                own_examples(part, self.hints, self._splits)
                return f"give one part: {self._line(part)}"
            except InvalidError as error:
                fault_of_part = error
        for path in self._by_preference(refusal.labels_files):
            file = files.absolute(path)
            for pictures in (part, files):
                with suppress(InvalidError):
                    examples_by(pictures, file, files.load(file), self.hints)
                    return f"choose one: {self._line(pictures, '--labels', files.name(path))}"
        if isinstance(fault_of_part, LayoutError):
            advice = self._advice(part, fault_of_part)
            has_own_fault = refusal.has_parts and fault_of_part.folders
            return f"and {fault_of_part}; {advice}" if has_own_fault else advice
        if fault_of_part:
            return f"and {fault_of_part}"
        one_class = self._line(files, "--label", "NAME")
        return f"{_SORT_THEM}, or, if they are all of one class, name it: {one_class}"

    def _by_preference(self, paths: Sequence[str]) -> list[str]:
        wanted = self._splits
        return sorted(paths, key=lambda path: [word not in path.lower() for word in wanted])

    def _line(self, files: Files, *options: str) -> str:
        """A command. Nothing inside an archive can be named in one until it is unpacked."""
        words, first = [files.root, *options], ""
        if files.archive and (files.root != files.archive or "--labels" in options):
            words = [word.replace(f"{files.archive}/", "unpacked/", 1) for word in words]
            words[0] = "unpacked" if files.root == files.archive else words[0]
            first = "unpack it into a folder called unpacked, then run "
        if self.hints.encoding:
            words += ["--encoding", self.hints.encoding]
        if self.hints.columns and "--label" not in options:
            words += ["--columns", ",".join(map("=".join, self.hints.columns.items()))]
        return f"{first}`{shlex.join(['fogsieve', *shlex.split(self.command), *words])}`"
