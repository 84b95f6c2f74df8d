"""A linear classifier fitted to each class's mean and covariance, with no sampling.

1. Whiten: change coordinates so that the covariance which all classes share is the identity.
2. Start from linear discriminant analysis, which there gives class c the score w_c·x + b_c, with
   w_c = m_c, its mean, and b_c = −‖m_c‖² / 2.
3. Lower a bound on the expected cross-entropy of Gaussian classes, which heeds each class's own
   covariance S_c. With u = w_r − w_c for a rival r, the rival's score less the class's own is
   Gaussian, with the mean u·m_c + b_r − b_c and the variance uᵀ S_c u. By Jensen's inequality,

       E[cross-entropy of c] ≤ log Σ_r exp(mean + variance / 2).

   Wang et al. train on the same bound in "Implicit Semantic Data Augmentation for Deep Networks"
   (NeurIPS 2019).

Where a class has several looks, each is a class here, but no rival of the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional

from fogsieve.numerics.arrays import Floats
from server_service.learning.smote import LEAST_SPREAD, Balanced

SHRINKAGE = 0.5  # variance added in every direction, as a share of the average
OWN_SHARE = 0.3  # of a class's covariance; the rest is the one that all classes share
RIVALS = 32  # a class's own covariance counts against its nearest rivals only, to save time
MARGIN = 4.0  # well-separated classes are softened to this typical margin, or nothing would move
MOST_ERROR = 0.7  # of the squared distance to the nearest rival, which a mean's error inflates
STEPS, WORK = 15, 10_000  # L-BFGS takes STEPS, or WORK / rows if that is fewer, so that it is quick
LOWEST_EXPONENT = -30  # keeps subnormal numbers, which are slow, out of the gradient


def fit(data: Balanced, device: str) -> dict[str, Floats]:
    """The head's "weight" (rows, d) and "bias" (rows,)."""
    means = torch.from_numpy(data.means).to(device)
    real = torch.from_numpy(data.real).to(device)
    offsets = torch.from_numpy(data.vectors).to(device) - means[: len(real), None]
    is_real = torch.arange(offsets.shape[1], device=device) < real[:, None]
    weights = torch.from_numpy(np.bincount(data.owners, data.trust)).to(means) / real
    whitening = _whitening(offsets[is_real], weights.repeat_interleave(real), data.spread)
    factors = _covariance_factors(offsets, is_real)

    centre = means.mean(dim=0)
    rows = _rows((means - centre) @ whitening.T, factors, whitening, data)
    no_change = means.new_zeros(len(means), means.shape[1] + 1)
    steps = min(STEPS, WORK // len(means))
    weight, bias = _layer(rows, _minimised(partial(_bound, rows), no_change, steps))
    weight = weight @ whitening
    return {"weight": weight.cpu().numpy(), "bias": (bias - weight @ centre).cpu().numpy()}


def _minimised(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """The lowest point that L-BFGS finds in about this many evaluations of `loss`."""

    def as_point(values: Floats) -> Tensor:
        return torch.from_numpy(values).to(start).view_as(start)

    def as_values(point: Tensor) -> Floats:
        return point.cpu().numpy().ravel()

    def with_gradient(values: Floats) -> tuple[float, Floats]:
        value = loss(point := as_point(values).requires_grad_())
        return value.item(), as_values(torch.autograd.grad(value, point)[0])

    if not steps:
        return start
    limits = {"maxfun": steps, "maxcor": min(steps, 4)}
    found = optimize.minimize(
        with_gradient, as_values(start), jac=True, method="L-BFGS-B", options=limits
    )
    return as_point(found.x)


def _whitening(offsets: Tensor, weights: Tensor, spread: float) -> Tensor:
    """L⁻¹ (d, d), where L Lᵀ = Σ weight · o oᵀ + (unseen + SHRINKAGE · spread) I.

    The offsets o are vectors less their class's mean. `unseen` is the part of the images' variance,
    `spread`, that they do not show.
    """
    offsets *= weights.sqrt()[:, None]
    shared = offsets.T @ offsets
    unseen = max(spread - float(shared.diagonal().mean()), 0)
    shared.diagonal().add_(unseen + SHRINKAGE * spread)
    identity = torch.eye(len(shared), device=shared.device)
    factor = torch.linalg.cholesky(shared)
    whitening: Tensor = torch.linalg.solve_triangular(factor, identity, upper=False)
    return whitening


def _covariance_factors(offsets: Tensor, is_real: Tensor) -> Tensor:
    """Each class's offsets, scaled in place to an F (size, d) with FᵀF its covariance.

    SMOTE's vectors lie between real ones, and would make a small class look tight. So the scale
    gives FᵀF the trace that the real offsets alone have.
    """
    energies = torch.linalg.vector_norm(offsets, dim=2).square()
    traces = (energies * is_real).sum(dim=1) / is_real.sum(dim=1)
    return offsets.mul_((traces / energies.sum(dim=1).clamp(min=1e-20)).sqrt()[:, None, None])


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows in whitened coordinates. S_c = own · F_cᵀF_c + (1 − own) · tightness · I."""

    means: Tensor  # (rows, d)
    # F = factors · whiteningᵀ, which is never formed: the weights are fewer to transform.
    factors: Tensor  # (rows, size, d)
    whitening: Tensor
    own: Tensor
    tightness: Tensor
    errors: Tensor  # the expected squared error of each mean
    shares: Tensor  # of its class's images
    siblings: Tensor  # (rows, rows): which are other looks of the same class
    rivals: Tensor  # (rows, 1 + rivals): itself, then the nearest rows of other classes
    softness: float  # multiplies the exponents: the lower it is, the more rivals are heeded


def _rows(means: Tensor, factors: Tensor, whitening: Tensor, data: Balanced) -> _Rows:
    # It turns a variance in each dimension before whitening into a squared length after it.
    gain = float(whitening.square().sum())
    owners = torch.from_numpy(data.owners).to(means.device)
    siblings = (owners == owners[:, None]).fill_diagonal_(False)
    distances = torch.cdist(means, means).masked_fill_(siblings, torch.inf).fill_diagonal_(-1)
    distances, rivals = distances.topk(min(len(means), 1 + RIVALS), largest=False)
    gaps = distances[:, :2].amax(dim=1).square()

    facts = data.real[data.owners], data.images, data.spreads, data.noises
    real, images, spreads, noises = (torch.from_numpy(fact).to(means) for fact in facts)
    class_images = images.new_zeros(len(data.real)).index_add(0, owners, images)[owners]
    spreads = _local_spreads(spreads, images, rivals[:, :2], data.spread)
    return _Rows(
        means=means,
        factors=factors[owners] if data.looks else factors,
        whitening=whitening,
        own=OWN_SHARE * (1 - 1 / real),
        # A fixed camera's classes vary less than the fleet's others, so are told apart more finely.
        tightness=(2 * spreads / data.spread).clamp(LEAST_SPREAD, 1),
        errors=_expected_squared_errors_of_means(spreads, class_images, noises, gain, gaps),
        shares=images / class_images,
        siblings=siblings,
        rivals=rivals,
        # At the start, a rival at the squared distance `gap` has the exponent −gap / 8.
        softness=MARGIN / max(float(gaps.median()) / 8, MARGIN),
    )


def _layer(rows: _Rows, change: Tensor) -> tuple[Tensor, Tensor]:
    """Step 2's weights and biases, moved by `change` (rows, d + 1).

    They are halved, which is where the bound is lowest for two classes. A mean's error adds to its
    ‖m‖², so a quarter of it is given back. Each weight turns about the point halfway to its mean,
    which decouples it from its bias.
    """
    weight = rows.means / 2 + change[:, :-1]
    return weight, change[:, -1] + rows.errors / 4 - (weight * rows.means).sum(dim=1) / 2


def _bound(rows: _Rows, change: Tensor) -> Tensor:
    """Step 3's bound, summed over the rows. A look counts by the square root of its share."""
    weight, bias = _layer(rows, change)
    gram = weight @ weight.T
    variances = rows.tightness[:, None] * (gram.diagonal() + gram.diagonal()[:, None] - 2 * gram)
    moves = functional.embedding(rows.rivals, weight @ rows.whitening) @ rows.factors.mT
    excess = (moves - moves[:, :1]).square().sum(dim=2) - variances.gather(1, rows.rivals)
    variances = variances.scatter_add(1, rows.rivals, rows.own[:, None] * excess)
    # A weight shares its mean's error, which flatters the class's own score by error / 2.
    scores = rows.means @ weight.T + bias - rows.errors.diag() / 2
    exponents = rows.softness * (scores - scores.diagonal()[:, None] + variances / 2)
    exponents = exponents.clamp(min=LOWEST_EXPONENT).masked_fill(rows.siblings, LOWEST_EXPONENT)
    return rows.shares.sqrt() @ exponents.logsumexp(dim=1)


def _local_spreads(spreads: Tensor, images: Tensor, pairs: Tensor, typical: float) -> Tensor:
    """The larger unbiased variance in each pair of a class and its nearest rival.

    A few images understate how a class varies, and a neighbour is the best guide. Two lone images
    show no variance at all, and get the `typical` one.
    """
    spreads = (spreads * images / (images - 1)).where(images > 1, 0)[pairs].amax(dim=1)
    return spreads.where(spreads > 0, typical)


def _expected_squared_errors_of_means(
    spreads: Tensor, images: Tensor, noises: Tensor, gain: float, gaps: Tensor
) -> Tensor:
    """E‖m̂ − m‖² = gain · (spread / images + coding noise), in whitened coordinates.

    A mean of few images, or one coarsely coded, lies that much further from every rival than the
    true one, and would lose its own class's images to them. An error cannot exceed the squared
    distance `gap` that it is part of, so it is capped at MOST_ERROR of that.
    """
    return (gain * (spreads / images + noises)).minimum(MOST_ERROR * gaps)
