"""`fogsieve learn --dry-run`: the classes and counts that would be taught."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fogsieve import labels
from fogsieve.client import inputs
from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError
from fogsieve.replies import Rejection
from fogsieve_cli.output import count, emit_json, progress, rejections, say, table


def show_what_would_be_taught(
    files: list[Source], encoding: str | None, sheet: Path | None, json: bool
) -> None:
    spellings: dict[str, str] = {}
    found: defaultdict[str, list[Source]] = defaultdict(list)
    rejected: list[Rejection] = []
    with progress("Looking", len(files)) as advance:
        for file in files:
            for picture in _unpacked(file, encoding):
                try:
                    label = _usable_label(picture)
                    found[spellings.setdefault(labels.key(label), label)].append(picture)
                except InvalidError as error:
                    rejected.append({"name": picture.name, "reason": str(error)})
            advance(1)
    classes = [(name, len(found[name])) for name in sorted(found)]
    total = sum(images for _, images in classes)
    if json:
        rows = [{"name": name, "images": images} for name, images in classes]
        emit_json({"classes": rows, "images": total, "rejected": rejected})
    else:
        if sheet:
            table([">row", "class", ">pictures"], [(n, *each) for n, each in enumerate(classes, 1)])
        else:
            table(["class", ">pictures"], classes)
        rejections(rejected, "would reject")
        say(f"Found {count(total, 'picture')} in {count(len(found), 'class')}. Nothing was taught.")
    if not found:
        raise InvalidError("no image could be used")
    if sheet:
        from fogsieve_cli.commands.node import crop_sheet  # NumPy and Pillow are slow to import

        crop_sheet.save(found, sheet)
        if not json:
            say(f"Saved a sample of them as {sheet}.")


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
