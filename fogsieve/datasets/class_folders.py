"""Which class each file belongs to, by the folders that it is in."""

import re
from collections.abc import Sequence

from fogsieve.datasets.files import Parts, is_junk, is_note, parts_of
from fogsieve.errors import InvalidError

_NUMBER = r"(?:[ _-]?\d+| \(\d+\))?"
_SPLIT = re.compile(
    r"(?P<prefix>.*[ _-])?(?P<word>train|test|val|eval|dev|holdout)(?:ing|id|idation|idate|uation)?"
    rf"(?:[ _-]?(?:set|data|images|imgs)|(?-i:[AB]))?{_NUMBER}",
    re.I,
)
# Never a class, whatever stands beside it.
_STRUCTURE = re.compile(
    rf"(?:images|imgs?|jpegimages|data[ _-]?sets?|trainval){_NUMBER}"
    r"|(?:k?fold|split|cv|shard|.*images[ _-]part)[ _-]?\d+|(?:fold|split)[ _-][a-z]",
    re.I,
)
# `photos` beside `drawings` is a class, and `masks` beside `gloves`. Alone, they are not.
_PICTURES = re.compile(
    rf"(?:image|photos|pictures|pics|frames|data|files|export|rgb|originals|samples){_NUMBER}"
    r"|.*dataset.*|(?:all|raw)[ _-](?:images|data)|(?:images?|img)[ _-](?:all|dir|folder)"
    r"|batch[ _-]?\d+|folds?|splits?|unlabell?ed|default|archive|jpe?g|png",
    re.I,
)
_MASKS = re.compile(
    r"(?!with|no)(?:.*[ _-])?masks|mask|labels?|annotations?|.*annot|ann(?:[ _-]dir)?|gt|trimaps"
    r"|ground[ _-]?truth|segmentation.*",
    re.I,
)
# What stands beside `train` and `test` without making classes of them.
_BESIDE_SPLITS = re.compile(
    r"pred.*|infer.*|extra|outputs?|results?|visuali[sz].*|meta|(?:train|val|test).*", re.I
)
_PART = re.compile(r"part[ _-]?\d+", re.I)  # a class in a factory, unless it holds folders


class LayoutError(InvalidError):
    """The classes are not clear. They may be in one of `folders`, or in one of `labels_files`."""

    def __init__(
        self,
        cause: str,
        folders: Sequence[str] = (),
        labels_files: Sequence[str] = (),
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__(cause)
        self.folders, self.labels_files = folders, labels_files
        self.classes = classes  # class folders beside `folders`, if those hold tests or masks

    @property
    def has_parts(self) -> bool:
        return len(self.folders) > 1


def class_labels(paths: Sequence[str]) -> dict[str, str | None]:
    """Each file's class folder, in the order given; None outside any. Junk and masks are left out.

    Classes are the first level at which folders stand side by side, below any wrapping ones.
    """
    files = {path: parts for path in paths if (parts := parts_of(path)) and not is_junk(path)}
    masks = _mask_folders({p[:-1] for path, p in files.items() if not is_note(path)})
    if masks:
        files = {path: p for path, p in files.items() if masks.isdisjoint(_folders_above(p))}
    pictures = [parts for path, parts in files.items() if ".." not in parts and not is_note(path)]
    root = _root(pictures)

    def label(parts: Parts) -> str | None:
        inside = len(parts) > len(root) + 1 and parts[: len(root)] == root and ".." not in parts
        return parts[len(root)] if inside else None

    _refuse_structure(root, [parts[len(root) :] for parts in pictures if label(parts)])
    if len(pictures) / 2 < sum(label(parts) is None for parts in pictures) < len(pictures):
        raise LayoutError("the layout is ambiguous: most pictures are outside class folders")
    return {path: label(parts) for path, parts in files.items()}


def split_of(folder: str) -> str | None:
    """`train`, `val`, `test` or the like, if the folder is named like that part of a data set."""
    match = _SPLIT.fullmatch(folder)
    return match["word"].lower() if match else None


def _folders_above(parts: Parts) -> list[Parts]:
    return [parts[:depth] for depth in range(1, len(parts))]


def _mask_folders(folders: set[Parts]) -> set[Parts]:
    """Folders like `masks` that stand beside one like `images`."""
    every = {above for folder in folders for above in _folders_above((*folder, ""))}
    holders = {f[:-1] for f in every if _STRUCTURE.fullmatch(f[-1]) or _PICTURES.fullmatch(f[-1])}
    return {folder for folder in every if folder[:-1] in holders and _MASKS.fullmatch(folder[-1])}


def _root(files: list[Parts]) -> Parts:
    """The wrapping folders above the class folders."""
    root: Parts = ()
    while True:
        files = [parts for parts in files if len(parts) > 1]
        if len({parts[0] for parts in files}) != 1:
            return root
        folder, files = files[0][0], [parts[1:] for parts in files]
        if not _wraps(folder, files):
            return root
        root += (folder,)


def _wraps(folder: str, files: list[Parts]) -> bool:
    """Whether a folder that stands alone holds class folders, or is itself the one class."""
    subfolders = {parts[0] for parts in files if len(parts) > 1}
    loose = sum(len(parts) == 1 for parts in files)
    if not subfolders or (len(subfolders) == 1 and loose > 1):
        return False
    if loose == 0 or (len(subfolders) > 1 and loose <= max(1, len(files) // 10)):
        return True
    raise LayoutError(
        f"the layout is ambiguous: {folder!r} holds both pictures and folders, so it may be one "
        "class or several"
    )


def _refuse_structure(root: Parts, files: list[Parts]) -> None:
    subfolders: dict[str, set[str]] = {parts[0]: set() for parts in files}
    for parts in files:
        subfolders[parts[0]].update(parts[1:-1][:1])
    if structure := sorted(_structure_among(subfolders)):
        names = " and ".join(map(repr, structure[:4]))
        seem = "looks like a part" if len(structure) == 1 else "look like parts"
        is_aside = all(
            split_of(name) not in (None, "train") or _MASKS.fullmatch(name) for name in structure
        )
        classes = sorted(subfolders.keys() - structure) if is_aside else []
        raise LayoutError(
            f"the layout is ambiguous: {names} {seem} of a data set, not like classes",
            ["/".join((*root, name)) for name in structure],
            classes=["/".join((*root, name)) for name in classes if len(classes) > 1],
        )


def _structure_among(folders: dict[str, set[str]]) -> set[str]:
    """Those of some folders side by side, each given with its subfolders, that are no classes."""
    matches = {name: match for name in folders if (match := _SPLIT.fullmatch(name))}
    words = {match["word"].lower() for match in matches.values()}

    def holds_classes(split: str) -> bool:
        inside = folders[split]
        is_train = split_of(split) == "train" and not matches[split]["prefix"]
        beside_another = bool(inside) and len(words) > 1
        return beside_another or (is_train and len(inside) > 1) or not inside.isdisjoint(folders)

    # `train` beside `tram` is a class, and so are `freight_train` and `not_valid`.
    if any(map(holds_classes, matches)) or ("train" in words and len(words) > 2):
        return set(matches)
    is_split_up = len(words) > 1 and "train" in words
    splits = {name for name, match in matches.items() if is_split_up or not match["prefix"]}
    doubtful = {name for name in folders if _PICTURES.fullmatch(name) or _MASKS.fullmatch(name)}
    doubtful |= {name for name in folders if is_split_up and _BESIDE_SPLITS.fullmatch(name)}
    doubtful |= {name for name, inside in folders.items() if inside and _PART.fullmatch(name)}
    if splits | doubtful == set(folders):
        return set(folders)

    def mirrors_its_siblings(name: str) -> bool:  # as `masks/cat` and `masks/dog` do
        return len(folders[name]) > 1 and folders[name] <= folders.keys() - {name}

    return {name for name in folders if _STRUCTURE.fullmatch(name) or mirrors_its_siblings(name)}
