"""Finding clusters among points, and joining clusters. A node has no scikit-learn."""

import numpy as np

from fogsieve.numerics.arrays import Floats, Integers, squared_distances

PASSES = 15  # of k-means, which seldom moves a point after these
TRIES = 4  # candidates for each first centre


def k_means(points: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Each point's cluster, numbered from 0 with none empty: `count` of them, or fewer.

    Lloyd's algorithm, from the greedy k-means++ start: each further centre is the best of a few
    points, drawn in proportion to their squared distance from the centres so far.
    """
    chosen = [int(rng.integers(len(points)))]
    nearest = squared_distances(points[chosen], points)[0].astype(float)
    while len(chosen) < count and nearest.sum() > 0:
        candidates = rng.choice(len(points), TRIES, p=nearest / nearest.sum())
        outcomes = np.minimum(nearest, squared_distances(points[candidates], points))
        best = outcomes.sum(axis=1).argmin()
        chosen.append(int(candidates[best]))
        nearest = outcomes[best]
    centres = points[chosen]
    for _ in range(PASSES):
        closest = squared_distances(points, centres).argmin(axis=1)
        clusters = np.unique(closest, return_inverse=True)[1]
        centres = cluster_means(points, clusters)
    return clusters


def cluster_means(points: Floats, clusters: Integers) -> Floats:
    return member_shares(clusters, np.ones(len(points))) @ points


def member_shares(clusters: Integers, sizes: Floats) -> Floats:
    """(clusters, members): each member's share of its cluster's size."""
    members = (clusters == np.arange(clusters.max() + 1)[:, None]) * sizes
    shares: Floats = (members / members.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares


def joined(means: Floats, sizes: Floats, most: int, cheap: float) -> Integers:
    """For each small cluster, which of at most `most` larger ones it joins, by Ward's rule.

    Joining a and b adds n_a n_b / (n_a + n_b) · ‖m_a − m_b‖² to the squared error within clusters,
    and the cheapest pair is joined first. So a small cluster survives if it lies far from the rest.
    Pairs that cost less than `cheap` are joined even if there is room for both.
    """
    sizes, homes = sizes.copy(), np.arange(len(means))
    costs = squared_distances(means, means) * sizes * sizes[:, None] / (sizes + sizes[:, None])
    np.fill_diagonal(costs, np.inf)
    for left in range(len(means), 1, -1):
        a, b = sorted(divmod(int(costs.argmin()), len(costs)))
        if left <= most and costs[a, b] >= cheap:
            break
        # The Lance-Williams formula gives the joint cluster's costs from those of its two parts.
        joint = (sizes[a] + sizes) * costs[a] + (sizes[b] + sizes) * costs[b] - sizes * costs[a, b]
        costs[a] = costs[:, a] = joint / (sizes[a] + sizes[b] + sizes)
        costs[b] = costs[:, b] = np.inf
        sizes[a] += sizes[b]
        homes[homes == b] = a
    return np.unique(homes, return_inverse=True)[1]
