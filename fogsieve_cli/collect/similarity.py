"""Which of a class's images are copies of one another, and which are unlike the rest."""

import numpy as np

from fogsieve.numerics.arrays import Flags, Floats

THUMBNAIL = 16  # pixels a side

# A copy keeps its thumbnail through resizing and compression, and its features through a crop.
COPY_THUMBNAILS, COPY_FEATURES = 0.98, 0.55
CROP_THUMBNAILS, CROP_FEATURES = 0.9, 0.85

FEWEST = 8  # with fewer images, none can be called unusual
NEIGHBOURS = 0.1  # as a share of the images
CORE = 0.85  # the share of images that may serve as neighbours
OUTLIER = 0.7  # of the upper quartile's likeness, which strays hardly move


def originals(thumbnails: Floats, vectors: Floats) -> list[int]:
    """For each image, the first one that it is a near copy of, or else itself.

    thumbnails: (n, THUMBNAIL, THUMBNAIL, 3); vectors: (n, d).
    """
    centred = thumbnails - thumbnails.mean(axis=(1, 2, 3), keepdims=True)
    looks, features = _cosines(centred.reshape(len(centred), -1)), _likeness(vectors)
    copies = (looks > COPY_THUMBNAILS) & (features > COPY_FEATURES)
    copies |= (looks > CROP_THUMBNAILS) & (features > CROP_FEATURES)
    first: list[int] = []
    for index, row in enumerate(copies):
        earlier = (int(other) for other in np.flatnonzero(row[:index]) if first[other] == other)
        first.append(next(earlier, index))
    return first


def outliers(vectors: Floats) -> Flags:
    """(n,) flags for (n, d) vectors: far less like their neighbours than typical images are.

    The least typical images serve as nobody's neighbours, so strays hardly vouch for each other.
    """
    count = len(vectors)
    if count < FEWEST:
        return np.zeros(count, bool)
    likeness = _likeness(vectors)
    np.fill_diagonal(likeness, -1)
    score = np.sort(likeness)[:, count // 2 :].mean(axis=1)
    for _ in range(3):
        core = score >= np.quantile(score, 1 - CORE)
        score = np.sort(likeness[:, core])[:, -max(2, int(NEIGHBOURS * count)) :].mean(axis=1)
    flags: Flags = score < OUTLIER * np.quantile(score, 0.75)
    return flags


def _likeness(vectors: Floats) -> Floats:
    # The root keeps a few large features from deciding everything.
    return _cosines(np.sign(vectors) * np.sqrt(np.abs(vectors)))


def _cosines(rows: Floats) -> Floats:
    unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    cosines: Floats = unit @ unit.T
    return cosines
