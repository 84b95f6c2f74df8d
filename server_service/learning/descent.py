"""Heads trained by minibatch descent: the papers' softmax layer, the perceptron, and MDWS."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional

from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.smote import Balanced

PAPER_EPOCHS, PAPER_BATCH, PAPER_RATE, PAPER_SURVIVAL = 25, 128, 1e-3, 0.75
LEAN_STEPS, LEAN_BATCH, LEAN_RATE = 500, 256, 3e-3
DECAY = {"mlp": 1e-3, "mdws": 1e-3}  # the L2 penalty on weights; the other heads have none


def descend(
    start: Head, data: Balanced, profile: Profile, rng: np.random.Generator, device: str
) -> dict[str, Floats]:
    """`start`'s layers, trained on old and new classes together."""
    generator = Generator(device).manual_seed(int(rng.integers(2**63)))
    paper = profile.trainer == "paper"
    layers = {
        name: torch.tensor(tensor, device=device)
        for name, tensor in start.tensors.items()
        if name.endswith(("weight", "bias"))
    }
    # Unit vectors are standardised for training, and the first layer absorbs that afterwards.
    first = "hidden_" if profile.head == "mlp" else ""
    centre, scale = _standard(start, data)
    origin = torch.from_numpy(centre).to(device)
    layers[first + "bias"] += layers[first + "weight"] @ origin
    layers[first + "weight"] *= scale

    decay = DECAY.get(profile.head, 0)
    optimiser = torch.optim.Adam(
        {"params": [tensor.requires_grad_()], "weight_decay": decay * name.endswith("weight")}
        for name, tensor in layers.items()
    )
    survival = PAPER_SURVIVAL if paper and start.pooling == "mean" else 1.0
    survival = profile.survival if profile.head == "dropout" else survival
    for vectors, labels, rate in (_epochs if paper else _draws)(data, profile, generator):
        units = vectors
        if start.pooling != "mean":
            maps = vectors.view(len(vectors), start.space.cells, -1).relu()
            units = pooled_at_random(maps, start.pooling, start.survival, generator)
        if profile.power:
            units = (units - origin) / scale
        if survival < 1:
            units = units * (_kept(units, survival, generator) / survival)
        if first:
            units = functional.linear(units, layers["hidden_weight"], layers["hidden_bias"]).relu()
        scores = functional.linear(units, layers["weight"], layers["bias"])
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.zero_grad()
        functional.cross_entropy(scores, labels).backward()
        optimiser.step()

    trained = {name: tensor.detach().cpu().numpy() for name, tensor in layers.items()}
    trained[first + "weight"] /= scale
    trained[first + "bias"] -= trained[first + "weight"] @ centre
    return trained


def pooled_at_random(maps: Tensor, pooling: str, survival: float, generator: Generator) -> Tensor:
    """The draw (n, channels) from non-negative (n, cells, channels) that `pooled` averages."""
    if pooling == "max":
        return (maps * _kept(maps, survival, generator) if survival < 1 else maps).amax(dim=1)
    totals = maps.cumsum(dim=1)
    marks = totals[:, -1:] * torch.empty_like(totals[:, -1:]).uniform_(generator=generator)
    return maps.gather(1, (totals < marks).sum(dim=1, keepdim=True))[:, 0]


def _standard(head: Head, data: Balanced) -> tuple[Floats, float]:
    """The centre and deviation of what the first layer sees. Raw features stay as they are."""
    units = data.vectors[:, :8]
    if head.pooling != "mean":  # else the maps are averaged already
        units = pooled(units, head.space.cells, head.pooling, head.survival)
    centre = units.mean(axis=(0, 1))
    if not head.power:
        return 0 * centre, 1.0
    return centre, max(float((units - centre).std()), 0.1 * float(units.std()), 1e-6)


def _kept(like: Tensor, survival: float, generator: Generator) -> Tensor:
    return torch.empty_like(like).bernoulli_(survival, generator=generator)


def _epochs(
    data: Balanced, profile: Profile, generator: Generator
) -> Iterator[tuple[Tensor, Tensor, float]]:
    """The papers' schedule, as (vectors, labels, learning rate)."""
    vectors = torch.from_numpy(data.vectors).to(generator.device).flatten(0, 1)
    for _ in range(PAPER_EPOCHS):
        order = torch.randperm(len(vectors), generator=generator, device=generator.device)
        for batch in order.split(PAPER_BATCH):
            yield vectors.index_select(0, batch), batch // data.vectors.shape[1], PAPER_RATE


def _draws(
    data: Balanced, profile: Profile, generator: Generator
) -> Iterator[tuple[Tensor, Tensor, float]]:
    """A fixed number of steps in one cycle, however much data there is."""
    device = generator.device
    vectors, means = (torch.from_numpy(array).to(device) for array in (data.vectors, data.means))

    def drawn(below: int) -> Tensor:
        return torch.randint(below, (LEAN_BATCH,), generator=generator, device=device)

    def offsets(labels: Tensor) -> Tensor:
        signs = 2 * drawn(2)[:, None] - 1
        return (vectors[labels, drawn(vectors.shape[1])] - means[labels]) * signs

    for step in range(LEAN_STEPS):
        labels = drawn(len(means))
        if profile.head == "mlp":
            # A perceptron would learn a few vectors by heart, so it gets fresh ones: two of the
            # class's own offsets, one borrowed from any class, and noise.
            batch = torch.randn(LEAN_BATCH, means.shape[1], generator=generator, device=device)
            batch *= data.spread**0.5
            batch += offsets(labels) + offsets(labels) + offsets(drawn(len(means)))
            batch = means[labels] + 0.7 * batch
        else:
            batch = vectors[labels, drawn(vectors.shape[1])]
        yield batch, labels, LEAN_RATE * math.sin(math.pi * ((step + 1) / LEAN_STEPS) ** 0.5)
