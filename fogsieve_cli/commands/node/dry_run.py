"""`fogsieve learn --dry-run`: the classes and counts that would be taught."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from fogsieve import labels
from fogsieve.client import inputs
from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError
from fogsieve.replies import Rejection
from fogsieve_cli.output import count, emit_json, progress, rejections, say, table


def show_what_would_be_taught(files: list[Source], encoding: str | None, json: bool) -> None:
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    rejected: list[Rejection] = []
    with progress("Looking", len(files)) as advance:
        for file in files:
            for picture in _unpacked(file, encoding):
                try:
                    label = _usable_label(picture)
                    counts[spellings.setdefault(labels.key(label), label)] += 1
                except InvalidError as error:
                    rejected.append({"name": picture.name, "reason": str(error)})
            advance(1)
    classes = sorted(counts.items())
    if json:
        rows = [{"name": name, "images": images} for name, images in classes]
        emit_json({"classes": rows, "images": counts.total(), "rejected": rejected})
    else:
        table(["class", ">pictures"], classes)
        rejections(rejected, "would reject")
        found = f"{count(counts.total(), 'picture')} in {count(len(counts), 'class')}"
        say(f"Found {found}. Nothing was taught.")
    if not counts:
        raise InvalidError("no image could be used")


def _unpacked(file: Source, encoding: str | None) -> Iterator[Source]:
    """An archive under one label goes to the node whole, so its entries are not sources yet."""
    try:
        archive = None if file.error or file.load else inputs.open_archive(file, encoding)
    except InvalidError as error:
        archive, file = None, file._replace(error=str(error))
    if archive is None:
        yield file
        return
    for entry in archive.entries:
        name = f"{file.name}/{entry.path}"
        yield Source(name, label=file.label, load=partial(archive.read, entry))


def _usable_label(picture: Source) -> str:
    from fogsieve.imaging import reading  # NumPy and Pillow are slow to import

    if picture.error or not picture.label:
        raise InvalidError(picture.error or "it has no label; give one with --label")
    reading.read(picture.read(), 1, lambda *_: None)  # as small as it can be decoded
    return picture.label
