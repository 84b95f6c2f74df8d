"""A linear classifier fitted to each class's mean and covariance, with no sampling."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from fogsieve.numerics.arrays import Floats
from server_service.learning.balancing import Balanced

SHRINKAGE = 0.2  # variance added in every direction, as a share of the average
UNSEEN = 0.4  # the least share taken to lie outside the vectors: their coding noise hides it
OWN_SHARE = 0.55  # of a class's covariance; the rest is the one that all classes share
RIVALS = 32  # a class's own covariance counts against its nearest rivals only, so cost stays linear
SOFTNESS = 0.6  # below 1, the loss heeds more rivals than the nearest
MARGIN = 4.0  # well-separated classes are softened to this typical margin, or nothing would move
STEPS = 22


def fit(data: Balanced, device: str) -> dict[str, Floats]:
    means = torch.from_numpy(data.means).to(device)
    real = torch.from_numpy(data.real).to(device)
    offsets = torch.from_numpy(data.vectors).to(device) - means[:, None]
    is_real = torch.arange(offsets.shape[1], device=device) < real[:, None]
    weights = torch.from_numpy(data.trust).to(device) / real
    whitening = _whitening(offsets[is_real], weights.repeat_interleave(real), data.spread)

    # SMOTE's vectors lie between real ones, and unscaled would make a small class look tight.
    energies = torch.linalg.vector_norm(offsets, dim=2).square()
    scales = (energies * is_real).sum(dim=1) / real / energies.sum(dim=1).clamp(min=1e-20)
    offsets = offsets.mul_(scales.sqrt()[:, None, None]) @ whitening.T

    centre = means.mean(dim=0)
    gain = float(whitening.square().sum())
    weight, bias = _separated((means - centre) @ whitening.T, offsets, data, gain)
    weight = weight @ whitening
    return {"weight": weight.cpu().numpy(), "bias": (bias - weight @ centre).cpu().numpy()}


def _whitening(offsets: Tensor, weights: Tensor, spread: float) -> Tensor:
    """(d, d), which turns the covariance that all classes share into the identity."""
    offsets *= weights.sqrt()[:, None]
    shared = offsets.T @ offsets
    unseen = max(UNSEEN * spread, spread - float(shared.diagonal().mean()))
    shared.diagonal().add_(unseen + SHRINKAGE * spread)
    identity = torch.eye(len(shared), device=shared.device)
    factor = torch.linalg.cholesky(shared)
    whitening: Tensor = torch.linalg.solve_triangular(factor, identity, upper=False)
    return whitening


def _separated(
    means: Tensor, offsets: Tensor, data: Balanced, gain: float
) -> tuple[Tensor, Tensor]:
    """From linear discriminant analysis, descend a bound on the expected cross-entropy.

    If a rival's score less the class's own is Gaussian, its exponential averages exp(mean +
    variance / 2). All is whitened: means (classes, d), offsets (classes, size, d), and `gain`
    turns a variance in each dimension into a squared length.
    """
    distances = torch.cdist(means, means).fill_diagonal_(-1)
    distances, rivals = distances.topk(min(len(means), RIVALS + 1), largest=False)  # itself first
    gaps = distances[:, :2].amax(dim=1).square()
    softness = min(SOFTNESS, MARGIN / max(float(gaps.median()) / 8, 1))

    facts = data.real, data.images, data.spreads, data.noises
    real, images, spreads, noises = (torch.from_numpy(fact).to(means) for fact in facts)
    own = OWN_SHARE * (real - 1) / (real + 3)
    # A class is taken to vary as much as its nearest rival at least, and a fixed camera's classes
    # not as much as the fleet's others.
    spreads = (spreads * images / (images - 1).clamp(min=1))[rivals[:, :2]].amax(dim=1)
    spreads = spreads.where(spreads > 0, data.spread)
    tightness = (2 * spreads / data.spread).clamp(1e-3, 1)[:, None]
    # A mean of few images, or one coarsely coded, lies further from its rivals than the true one.
    errors = (gain * (spreads / images + noises)).minimum(0.7 * gaps)

    def layer(change: Tensor) -> tuple[Tensor, Tensor]:
        # Each weight turns about the point halfway to its mean, which decouples it from its bias.
        weight = means / 2 + change[:, :-1]
        return weight, change[:, -1] + errors / 4 - (weight * means).sum(dim=1) / 2

    def loss(change: Tensor) -> Tensor:
        weight, bias = layer(change)
        gram = weight @ weight.T
        variances = tightness * (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram)
        moves = functional.embedding(rivals, weight) @ offsets.mT
        excess = (moves - moves[:, :1]).square().sum(dim=2) - variances.gather(1, rivals)
        variances = variances.scatter_add(1, rivals, own[:, None] * excess)
        scores = means @ weight.T + bias - errors.diag() / 2
        scores = softness * (scores - scores.diagonal()[:, None] + variances / 2)
        # The floor keeps subnormal numbers, which are slow, out of the gradient.
        return scores.clamp(min=-30).logsumexp(dim=1).sum()

    return layer(_minimised(loss, means.new_zeros(len(means), means.shape[1] + 1)))


def _minimised(loss: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
    """L-BFGS. Importing torch.optim for its own would add seconds to a server's first head."""

    def evaluated(point: Tensor) -> tuple[float, Tensor]:
        value = loss(point := point.detach().requires_grad_())
        return value.item(), torch.autograd.grad(value, point)[0]

    def dot(left: Tensor, right: Tensor) -> float:
        return float(left.view(-1) @ right.view(-1))

    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=8)
    value, gradient = evaluated(point)
    scale, length = 0.2, 1.0
    for _ in range(STEPS):
        step, shares = -gradient, []
        for moved, bent, curvature in reversed(history):
            shares.append(dot(moved, step) / curvature)
            step.sub_(bent, alpha=shares[-1])
        step *= scale
        for moved, bent, curvature in history:
            step.add_(moved, alpha=shares.pop() - dot(bent, step) / curvature)
        step *= length
        new_value, new_gradient = evaluated(point + step)
        if not new_value < value:
            length /= 4
            continue
        bent = new_gradient - gradient
        if (curvature := dot(step, bent)) > 1e-10:
            history.append((step, bent, curvature))
            scale = curvature / dot(bent, bent)
        point, value, gradient, length = point + step, new_value, new_gradient, 1.0
    return point
