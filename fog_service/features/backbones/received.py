"""Exports that came from the server, each in a folder named after its fingerprint."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fog_service.features.backbones import cache
from fog_service.features.backbones.cache import DESCRIPTION, GRAPH, Export
from fogsieve.errors import FullError, InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.files import replacing
from fogsieve.link import messages
from fogsieve.v1 import link_pb2 as pb

NAME = "name"  # the file that has the backbone's name, for a fleet that has no fingerprint yet


class Received:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, space: FeatureSpace) -> Export | None:
        for description in self._folder.glob(f"{space.fingerprint or '*'}/{DESCRIPTION}"):
            if space.fingerprint or (description.parent / NAME).read_text() == space.backbone:
                return cache.read(space.backbone, description.parent)
        return None

    def named(self, backbone: str) -> Export | None:
        return self.find(messages.unfixed(backbone))

    def arrived(self, header: pb.Piece) -> int:
        """How many bytes of that export are here."""
        partial = self._partial(header)
        return partial.stat().st_size if partial.exists() else 0

    def add(self, piece: pb.Piece) -> None:
        """Append the next piece. After the last, `find` has the export."""
        partial = self._partial(piece)
        try:
            for folder in (self._folder, partial.parent):
                folder.mkdir(0o700, exist_ok=True)
            partial.touch(0o600)
            with partial.open("ab") as file:
                file.write(piece.data)
            if partial.stat().st_size >= piece.size:
                self._finish(partial, piece)
        except OSError as error:
            raise FullError(
                f"cannot store the backbone in {self._folder}: {error.strerror}"
            ) from None

    def remove(self, fingerprints: Collection[str]) -> None:
        for folder in self._folder.glob("*/"):
            if folder.name in fingerprints:
                shutil.rmtree(folder, ignore_errors=True)

    def _partial(self, header: pb.Piece) -> Path:
        if not re.fullmatch(r"[0-9a-f]{16}", header.space.fingerprint):
            raise InvalidError("the server sent a backbone with a malformed fingerprint")
        return self._folder / header.space.fingerprint / f"{header.digest.hex()}.part"

    def _finish(self, partial: Path, header: pb.Piece) -> None:
        with partial.open("r+b") as file:
            whole = hashlib.file_digest(file, "sha256").digest() == header.digest
            os.fsync(file.fileno())
        if not whole:
            partial.unlink()
            raise InvalidError("the backbone arrived damaged, and is fetched again")
        partial.replace(partial.with_name(GRAPH))
        description: dict[str, Any] = asdict(messages.space_from_proto(header.space)) | {
            "side": header.side
        }
        for name, text in (
            (NAME, description.pop("backbone")),
            (DESCRIPTION, json.dumps(description)),
        ):
            with replacing(partial.with_name(name)) as out:
                out.write(text.encode())
