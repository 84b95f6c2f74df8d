"""The feature space: what turns an image into a vector, and how its backbone is named."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from fogsieve.errors import ConflictError, InvalidError

LAST_LAYER = "mobilenetv3_large_100.ra_in1k"  # the default network's own output, as `paper` uses it
DEFAULT_BACKBONE = f"{LAST_LAYER}@layout"
# The networks' short names. As a whole backbone, "default" means DEFAULT_BACKBONE.
CHOICES = {
    "fast": "mobilenetv3_small_100.lamb_in1k",
    "default": LAST_LAYER,
    "accurate": "convnext_tiny.fb_in22k",
}
CONFIG, WEIGHTS = "config.json", "model.safetensors"  # of a backbone in a folder


@dataclass(frozen=True)
class FeatureSpace:
    # Only a name for people: one node may load the same weights from a folder of its own.
    backbone: str = field(compare=False)
    # 16 hex digits over weights, input size, preprocessing and pooling; not runtime or precision.
    fingerprint: str
    dimensions: int
    # A vector is a flattened (cells, channels) map; one cell where features are pooled.
    cells: int = 1

    def __str__(self) -> str:
        return f"{self.backbone} ({self.fingerprint})"

    def require(self, other: "FeatureSpace") -> None:
        """Refuse vectors or a head from any other space."""
        if other != self:
            raise ConflictError(f"feature space {other} cannot be mixed with {self}")


@dataclass(frozen=True)
class Part:
    """One network of a backbone, which is written PART[+PART...]."""

    source: str  # a model's name, or a folder's absolute path
    grid: int | None  # the side of the spatial map; None for pooled features
    layout: bool = False  # pooled channels and a coarse grid of an early stage, not the last layer

    @property
    def folder(self) -> Path | None:
        return Path(self.source) if Path(self.source).is_absolute() else None

    def __str__(self) -> str:
        if self.layout:
            return f"{self.source}@layout"
        return self.source + (f"@{self.grid}x{self.grid}" if self.grid else "")


def resolve(backbone: str) -> str:
    """The name to store: it means the same in any working folder and any later release."""
    return "+".join(map(str, parse(backbone)))


def fleet_backbone(asked: str | None, stored: str | None, profile_name: str) -> str:
    """The backbone of a fleet that has `stored`, if any, and whose server is given `asked`.

    "default" is either form of the default network, so it never contradicts a fleet that has one.
    """
    if stored and (not asked or (asked == "default" and stored in (LAST_LAYER, DEFAULT_BACKBONE))):
        return stored
    if asked and asked != "default":
        return resolve(asked)
    return LAST_LAYER if profile_name == "paper" else DEFAULT_BACKBONE


def parse(backbone: str) -> list[Part]:
    if backbone == "default":
        backbone = DEFAULT_BACKBONE
    texts = [backbone] if "+" not in backbone or Path(backbone).is_dir() else backbone.split("+")
    parts = [_part(text.strip()) for text in texts]
    if len({part.grid for part in parts}) > 1:
        raise InvalidError(f"every part of the backbone {backbone!r} needs the same map, or none")
    return parts


def _part(text: str) -> Part:
    match = re.fullmatch(r"(.+?)(?:@(\d+)x(\d+)|@(layout))?", text)
    if not match or match[2] != match[3] or (match[2] and not 2 <= int(match[2]) <= 7):
        raise InvalidError(
            f"{text!r} is no backbone; write NAME, FOLDER, NAME+NAME, NAME@layout,"
            " or NAME@3x3 (2x2 to 7x7)"
        )
    source = CHOICES.get(match[1], match[1])
    path = Path(source).expanduser()
    if source.startswith((".", "~")) or path.is_absolute() or (path / CONFIG).is_file():
        source = str(path.resolve())
    return Part(source, int(match[2]) if match[2] else None, bool(match[4]))
