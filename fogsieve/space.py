"""The feature space: what turns an image into a vector."""

from dataclasses import dataclass, field

from fogsieve.errors import ConflictError

DEFAULT_BACKBONE = "mobilenetv3_large_100.ra_in1k"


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
