"""Grow the previous head, and train old and new classes together."""

import numpy as np
import torch
from torch.nn import functional

from fogsieve.head import Head, HeadClass
from fogsieve.profiles import Profile
from fogsieve.space import FeatureSpace
from server_service.balancing import Balanced


def train(
    data: Balanced,
    classes: tuple[HeadClass, ...],
    space: FeatureSpace,
    previous: Head | None,
    version: int,
    profile: Profile,
    rng: np.random.Generator,
    device: str,
) -> Head:
    count, size, width = data.vectors.shape
    start = {
        name: rng.uniform(-(width**-0.5), width**-0.5, shape).astype(np.float32)
        for name, shape in {"weight": (count, width), "bias": (count,)}.items()
    }
    rows = {c.id: row for row, c in enumerate(previous.classes)} if previous else {}
    for row, known in enumerate(classes):
        if previous and known.id in rows:
            for name in start:
                start[name][row] = previous.tensors[name][rows[known.id]]
    tensors = {k: torch.tensor(v, device=device, requires_grad=True) for k, v in start.items()}
    vectors = torch.from_numpy(data.vectors.reshape(-1, width)).to(device)
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    optimiser = torch.optim.Adam(tensors.values(), lr=0.03 if profile.power else 1e-3)
    for _ in range(25):
        for batch in torch.randperm(len(vectors), generator=generator, device=device).split(128):
            kept = torch.rand((len(batch), width), generator=generator, device=device) < 0.75
            scores = functional.linear(vectors[batch] * kept / 0.75, *tensors.values())
            optimiser.zero_grad()
            functional.cross_entropy(scores, batch // size).backward()
            optimiser.step()
    trained = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    return Head(version, space, classes, trained, {}, profile.power)
