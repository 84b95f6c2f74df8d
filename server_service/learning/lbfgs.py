"""Limited-memory BFGS. Importing torch.optim for its own would add seconds to a first head.

Each step is −H g, where g is the gradient and H an estimate of the inverse Hessian, which the
"two-loop recursion" builds from how the last few steps changed the gradient.
"""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

MEMORY = 8  # steps
FIRST_SCALE = 0.2  # H, until a step has measured the curvature
BACKTRACK = 4  # a step that does not lower the loss is tried again, this many times shorter
LEAST_CURVATURE = 1e-10


def minimised(loss: Callable[[Tensor], Tensor], point: Tensor, steps: int) -> Tensor:
    """The lowest point that `steps` more evaluations of `loss` find, going down from `point`."""

    def evaluated(point: Tensor) -> tuple[float, Tensor]:
        value = loss(point := point.detach().requires_grad_())
        return value.item(), torch.autograd.grad(value, point)[0]

    # Each entry is a step, the gradient's change over it, and their product.
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=MEMORY)
    value, gradient = evaluated(point)
    scale, length = FIRST_SCALE, 1.0
    for _ in range(steps):
        step, shares = -gradient, []
        for moved, bent, curvature in reversed(history):
            shares.append(_dot(moved, step) / curvature)
            step.sub_(bent, alpha=shares[-1])
        step *= scale
        for moved, bent, curvature in history:
            step.add_(moved, alpha=shares.pop() - _dot(bent, step) / curvature)
        step *= length
        new_value, new_gradient = evaluated(point + step)
        if not new_value < value:
            length /= BACKTRACK
            continue
        bent = new_gradient - gradient
        if (curvature := _dot(step, bent)) > LEAST_CURVATURE:
            history.append((step, bent, curvature))
            scale = curvature / _dot(bent, bent)
        point, value, gradient, length = point + step, new_value, new_gradient, 1.0
    return point


def _dot(left: Tensor, right: Tensor) -> float:
    return float(left.view(-1) @ right.view(-1))
