"""k-means on whole numbers, whose result doesn't depend on the threads or the processor.

Vectors and centres are rounded, with norms of about RADIUS at most. Every partial sum of a dot product is then a whole
number under 2²⁴, which float32 holds exactly, in whatever order it is added up.
"""

import numpy as np
from numpy.typing import NDArray

from noniid_lib.arrays import Ints

Vectors = NDArray[np.float32]

RADIUS = 2000
_ROUNDS = 25


def squared_norms(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.einsum("ij,ij->i", vectors, vectors)


def whole(vectors: Vectors) -> Vectors:
    """Rounded in place, once any that are too long have been shortened."""
    if len(long := np.flatnonzero(squared_norms(vectors) > (RADIUS + 1) ** 2)):
        vectors[long] *= RADIUS / np.sqrt(squared_norms(vectors[long].astype(np.float64)))[:, None]
    return np.rint(vectors, out=vectors)


def nearest(vectors: Vectors, centres: Vectors) -> Ints:
    doubled, lengths, step = 2 * centres.T, squared_norms(centres), 2**21 // len(centres)
    parts = [(lengths - vectors[at : at + step] @ doubled).argmin(axis=1) for at in range(0, len(vectors), step)]
    return np.concatenate([np.zeros(0, np.int64), *parts])


def fit(vectors: Vectors, clusters: int, rng: np.random.Generator) -> Vectors:
    """The centres, largest cluster first. There are fewer where the vectors have too few distinct values."""
    from scipy.sparse import csr_array

    centres = _spread_out(vectors, clusters, rng)
    cluster = nearest(vectors, centres)
    for _ in range(_ROUNDS):
        members = csr_array((np.ones(len(vectors), np.float32), (cluster, np.arange(len(vectors)))))
        sizes, sums = np.bincount(cluster), members @ vectors
        centres[np.flatnonzero(sizes)] = np.rint(sums[sizes > 0] / sizes[sizes > 0, None])
        before, cluster = cluster, nearest(vectors, centres)
        if np.array_equal(before, cluster):
            break
    return centres[np.argsort(-np.bincount(cluster, minlength=len(centres)), kind="stable")]


def _spread_out(vectors: Vectors, clusters: int, rng: np.random.Generator) -> Vectors:
    """Greedy k-means++: of a few candidates, drawn by their squared distance from the centres so far, the best."""
    lengths = squared_norms(vectors).astype(np.float64)

    def distances(rows: Ints) -> NDArray[np.float64]:
        return lengths + lengths[rows, None] - 2 * (vectors[rows] @ vectors.T)

    chosen = [int(rng.integers(len(vectors)))]
    gaps = distances(np.array(chosen))[0]
    while len(chosen) < clusters and gaps.any():
        candidates = rng.choice(len(vectors), 2 + int(np.log(clusters)), p=gaps / gaps.sum())
        left = np.minimum(distances(candidates), gaps)
        best = int(left.sum(axis=1).argmin())
        chosen.append(int(candidates[best]))
        gaps = left[best]
    return vectors[chosen]
