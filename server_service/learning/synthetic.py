"""Synthetic vectors for one class, from imbalanced-learn's SMOTE.

SMOTE makes a vector x + λ (z − x) from a real one x, one of its nearest neighbours z in the same
class, and λ drawn evenly from 0 to 1 (Chawla, Bowyer, Hall and Kegelmeyer, JAIR 16, 2002).
"""

import numpy as np
from imblearn.over_sampling import SMOTE
from threadpoolctl import ThreadpoolController

from fogsieve.numerics.arrays import Floats

NEIGHBOURS = 5  # as in the paper

_THREADS = ThreadpoolController()  # made after the imports, so that it knows scikit-learn's


def synthetic_vectors(real: Floats, count: int, seed: int) -> Floats:
    """`count` new vectors (count, d) from two or more real ones."""
    smote = SMOTE(
        sampling_strategy={0: len(real) + count},
        k_neighbors=min(NEIGHBOURS, len(real) - 1),
        random_state=seed,
    )
    # SMOTE insists on a second class, so it gets one of a single vector, which it leaves alone.
    given = np.vstack([real, real[:1]], dtype=np.float32)
    labels = np.repeat([0, 1], [len(real), 1])
    with _THREADS.limit(limits=1):  # for so few vectors, one thread is quickest
        vectors, _ = smote.fit_resample(given, labels)
    made: Floats = vectors[len(given) :].copy()
    return made
