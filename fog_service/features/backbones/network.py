"""A backbone as one torch module, from 8-bit pixels to vectors."""

import hashlib
import json

import torch
from torch import Tensor, nn
from torch.nn import functional

from fog_service.features.backbones import weights
from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace, Part, parse

# Part of every fingerprint: change it with anything that changes what images.decode means.
PREPROCESSING = "whole frame, upright, on white, antialiased bicubic"

# NAME@layout. Pooling forgets where things are, which a fixed camera is often asked. These were
# chosen on validation images of ten sets, from stages at strides 4 to 16, grids of 3 and 4, and
# lengths of 0.35 to 1.4: the smallest grid that helps, at a length that costs photographs nothing.
LAYOUT_STRIDE = 8  # pixels between the places of the stage that the grid is taken from
LAYOUT_GRID = 3
LAYOUT_LENGTH = 0.5  # of the pooled channels' length


class Network(nn.Module):
    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = backbone
        self._branches = [_Branch(part) for part in parse(backbone)]
        self.branches = nn.ModuleList(self._branches)
        self.side = max(branch.model.side for branch in self._branches)
        self.cells = (self._branches[0].grid or 1) ** 2
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 (n, side, side, 3) -> (n, cells * channels)"""
        parts: list[Tensor] = [branch(pixels) for branch in self._branches]
        return (_joined(parts, [1.0] * len(parts)) if len(parts) > 1 else parts[0]).flatten(1)

    def space(self) -> FeatureSpace:
        description = [PREPROCESSING, *(branch.description() for branch in self._branches)]
        fingerprint = hashlib.sha256(json.dumps(description).encode()).hexdigest()[:16]
        vectors = self(torch.zeros(1, self.side, self.side, 3, dtype=torch.uint8))
        return FeatureSpace(self.backbone, fingerprint, vectors.shape[1], self.cells)


class _Branch(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.model, self.grid, self.source = weights.load(part), part.grid, part.source
        self.pooled, self.layout = self.model.pooled, part.layout
        self.register_buffer("mean", 255 * torch.tensor(self.model.mean))
        self.register_buffer("scale", 1 / (255 * torch.tensor(self.model.std)))

    def forward(self, pixels: Tensor) -> Tensor:
        """-> float32 (n, cells, channels)"""
        # By whole rows, channels last: OpenVINO then vectorises this and transposes nothing.
        side = pixels.shape[2]
        rows = (pixels.flatten(2).float() - self.mean.repeat(side)) * self.scale.repeat(side)
        images = rows.unflatten(2, (side, 3)).permute(0, 3, 1, 2)
        if images.shape[-1] != self.model.side:
            images = functional.interpolate(images, self.model.side, mode="bilinear")
        if self.layout:
            return self._with_layout(images)
        if not self.grid:
            vectors: Tensor = self.pooled(images)
            return vectors.float().unsqueeze(1)
        maps = self.model.spatial(images)
        if maps.ndim != 4 or maps.shape[-1] < self.grid:
            raise InvalidError(f"{self.source} has no {self.grid}x{self.grid} map; choose a CNN")
        # Adaptive pooling as a product, since ONNX has none for sides that do not divide.
        places = maps.shape[-2] * maps.shape[-1]
        units = torch.eye(places, device=maps.device).view(places, *maps.shape[-2:])
        pooling = functional.adaptive_avg_pool2d(units, self.grid).flatten(1)
        return (maps.relu().flatten(2) @ pooling).float().transpose(1, 2)

    def _with_layout(self, images: Tensor) -> Tensor:
        """The last map's mean, then an early map's means over a grid, cell by cell."""
        maps = self.model.stages(images)
        early = [each for each in maps if each.shape[-1] * LAYOUT_STRIDE == self.model.side]
        if not early:
            raise InvalidError(f"{self.source} has no stage to take a layout from; use a timm CNN")
        side = early[-1].shape[-1]
        stride = side // LAYOUT_GRID  # where the side does not divide, the cells overlap a little
        grid = functional.avg_pool2d(early[-1], side - (LAYOUT_GRID - 1) * stride, stride)
        parts = maps[-1].mean((2, 3)), grid.permute(0, 2, 3, 1).flatten(1)
        return _joined([part.float().unsqueeze(1) for part in parts], [1.0, LAYOUT_LENGTH])

    def description(self) -> list[object]:
        # Sorted, so that neither the names nor the order of layers count.
        tensors = sorted(
            hashlib.sha256(tensor.float().contiguous().numpy().astype("<f4")).hexdigest()
            for tensor in self.pooled.state_dict().values()
            if tensor.is_floating_point()
        )
        colours = [round(float(value), 6) for value in (*self.model.mean, *self.model.std)]
        layout = [LAYOUT_STRIDE, LAYOUT_GRID, LAYOUT_LENGTH] if self.layout else []
        return [tensors, self.model.side, colours, self.grid, *layout]


def _joined(parts: list[Tensor], lengths: list[float]) -> Tensor:
    """Parts (n, cells, channels) side by side, at lengths in this ratio and a mean square of 1."""
    values = sum(part.shape[1] * part.shape[2] for part in parts)
    scale = (values / sum(length**2 for length in lengths)) ** 0.5
    scaled = [
        part * (scale * length / part.square().sum((1, 2), keepdim=True).add(1e-12).sqrt())
        for part, length in zip(parts, lengths, strict=True)
    ]
    return torch.cat(scaled, dim=2)
