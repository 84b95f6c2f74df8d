"""Which picture a labels file means by a name.

The file was often written on another machine, so a name may have other folders in front, be a
URL, differ in case, or lack its extension.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from urllib.parse import unquote

from fogsieve import labels, limits
from fogsieve.datasets.class_folders import split_of
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files, Parts, parts_of
from fogsieve.errors import InvalidError

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio puts before a file's name


class Pictures:
    """A data set's pictures, ready to be looked up by name."""

    def __init__(self, files: Files) -> None:
        self._paths = {files.absolute(path): path for path in files.pictures}
        self._parts = {path: _folded(absolute) for absolute, path in self._paths.items()}
        self._names = {parts[-1] for parts in self._parts.values() if parts}
        self._by_ending: defaultdict[Parts, list[str]] = defaultdict(list)
        for path, parts in self._parts.items():
            for name in {*parts[-1:], *(posixpath.splitext(last)[0] for last in parts[-1:])}:
                for ending in {(name,), (*parts[-2:-1], name)}:
                    self._by_ending[ending].append(path)
        # Each is worked out once, so that many namesakes are not gone through for every name.
        self._by_folder = cache(self._group_by_folder)
        self._in_splits = cache(self._keep_in_splits)

    def __len__(self) -> int:
        return len(self._paths)

    def has_file_named(self, name: str, *, whole: bool = False) -> bool:
        """Whether any picture is called so, in whatever folder; if `whole`, with its extension."""
        endings = [parts[-1:] for parts in _readings(name)]
        return any(end[0] in self._names if whole else end in self._by_ending for end in endings)

    def label(self, rows: Sequence[Example], file: str) -> list[Example]:
        """Every picture with what `rows` say of it, then the rows that name no picture.

        `file` is the absolute path of the labels file, which names pictures from its own folder.
        """
        folder, title = posixpath.split(file)
        names = dict.fromkeys(row.path for row in rows)
        # If the names' folders mean something here, a picture in another folder is another picture.
        by_folder = any(self._in_its_folder(name) for name in names)
        found = {name: self._find(name, folder, by_folder) for name in names}
        said: defaultdict[str, list[Example]] = defaultdict(list)
        strays = {}
        for row in rows:
            if len(paths := found[row.path]) == 1:
                said[paths[0]].append(row._replace(path=paths[0]))
            else:
                fault = f"{len(paths):,} pictures are called so" if paths else "it is not here"
                strays[row.path] = Example(row.path, error=f"{title} names it, but {fault}")
        examples = [each for path in self._parts for each in _settled(path, said[path], title)]
        return examples + list(strays.values())

    def _in_its_folder(self, name: str) -> bool:
        return any(len(parts) > 1 and parts[-2:] in self._by_ending for parts in _readings(name))

    def _find(self, name: str, folder: str, by_folder: bool) -> list[str]:
        if exact := self._paths.get(posixpath.normpath(posixpath.join(folder, *parts_of(name)))):
            return [exact]
        for parts in _readings(name):
            if len(parts) == 1 and len(paths := self._ending_in(parts)) > 1:
                # Of namesakes, the one beside the labels file is meant.
                beside = self._ending_in((*_folded(folder)[-1:], *parts))
                return beside if len(beside) == 1 else paths
            shared = 0  # the most parts of its path that a picture has too
            while shared < len(parts) and self._ending_in(parts[-shared - 1 :]):
                shared += 1
            fewest = 2 if by_folder and len(parts) > 1 else 1
            for length in range(shared, fewest - 1, -1):
                if paths := self._in_splits(parts[-length:], _splits(parts)):
                    return paths
        return []

    def _ending_in(self, ending: Parts) -> list[str]:
        if len(ending) <= 2:
            return self._by_ending.get(ending, [])
        return self._by_folder(ending[1:]).get(ending[:1], [])

    def _group_by_folder(self, ending: Parts) -> dict[Parts, list[str]]:
        """The pictures whose paths end so, by the folder above that."""
        groups = defaultdict(list)
        for path in self._ending_in(ending):
            groups[self._parts[path][: -len(ending)][-1:]].append(path)
        return groups

    def _keep_in_splits(self, ending: Parts, splits: tuple[str | None, ...]) -> list[str]:
        """`train/1.jpg` is not `test/1.jpg`, though both splits number their pictures alike."""

        def is_in_another(path: str) -> bool:
            pairs = zip(splits, _splits(self._parts[path]), strict=False)
            return any(ours and theirs and ours != theirs for ours, theirs in pairs)

        return [path for path in self._ending_in(ending) if not is_in_another(path)]


def _folded(path: str) -> Parts:
    path = path[-limits.PATH_CHARACTERS :]  # a long run of accents takes hours to compose
    return parts_of(unicodedata.normalize("NFC", path).casefold().replace(" ", "_"))


def _readings(name: str) -> Iterator[Parts]:
    """The paths that a name may stand for, the likeliest first."""
    address = unquote(name.partition("?d=")[2] or name.partition("?")[0])
    for text in dict.fromkeys((name, address)):
        if parts := tuple(part for part in _folded(text) if part != ".."):
            yield parts
            if _UPLOAD_PREFIX.match(parts[-1]):
                yield (_UPLOAD_PREFIX.sub("", parts[-1]),)


def _splits(parts: Parts) -> tuple[str | None, ...]:
    """Which split each of a path's folders is, from the innermost outwards."""
    return tuple(map(split_of, reversed(parts[:-1])))


def _settled(path: str, rows: list[Example], title: str) -> list[Example]:
    """A picture's boxes, or its one label."""
    usable: dict[tuple[str, object], Example] = {}
    for row in rows:
        try:
            if row.error:
                raise InvalidError(row.error)
            if row.label and row.label.strip():
                label = labels.clean(row.label)
                usable.setdefault((labels.key(label), row.box), row._replace(label=label))
        except InvalidError as error:
            return [Example(path, error=f"in {title}, {error}")]
    if len(whole := [repr(row.label) for row in usable.values() if row.box is None]) > 1:
        fault = f"{title} gives it several labels ({', '.join(whole[:5])}); a picture has one class"
        return [Example(path, error=fault)]
    return list(usable.values()) or [Example(path, error=f"it has no label in {title}")]
