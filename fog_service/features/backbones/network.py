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
        if len(parts) > 1:
            # Each part gets the same length, and the whole a mean square of 1.
            length = (sum(part.shape[1] * part.shape[2] for part in parts) / len(parts)) ** 0.5
            norms = [part.square().sum((1, 2), keepdim=True).add(1e-12).sqrt() for part in parts]
            parts = [part * (length / norm) for part, norm in zip(parts, norms, strict=True)]
        return torch.cat(parts, dim=2).flatten(1)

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
        self.pooled = self.model.pooled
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

    def description(self) -> list[object]:
        # Sorted, so that neither the names nor the order of layers count.
        tensors = sorted(
            hashlib.sha256(tensor.float().contiguous().numpy().astype("<f4")).hexdigest()
            for tensor in self.pooled.state_dict().values()
            if tensor.is_floating_point()
        )
        colours = [round(float(value), 6) for value in (*self.model.mean, *self.model.std)]
        return [tensors, self.model.side, colours, self.grid]
