"""Clusters of unit vectors, which let a search pass over most of them."""

import numpy as np

from covisit_spark.kernels.core.jit import Array

ROUNDS = 4
SAMPLE_PER_CLUSTER = 32
BLOCK = 4096


def normalised(vectors: Array) -> Array:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))


def cluster(units: Array) -> Array:
    """The number of each unit vector's cluster."""
    return _nearest(units, centres_of(units))


def centres_of(units: Array) -> Array:
    """Find about 2√n cluster centres for n unit vectors, by spherical k-means on an even sample. Nothing is random."""
    count = min(int(2 * np.sqrt(len(units))), len(units))
    sample = units[:: max(1, len(units) // (count * SAMPLE_PER_CLUSTER))]
    centres = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
    for _ in range(ROUNDS):
        labels = _nearest(sample, centres)
        order = np.argsort(labels, kind="stable")
        centres = normalised(np.add.reduceat(sample[order], run_starts(labels[order])[:-1]))
    return np.asarray(centres)


def cones(units: Array, starts: Array) -> tuple[Array, Array]:
    """The centre of each run of vectors, and the least cosine between it and one of them."""
    if not len(units):
        return units, np.empty(0)
    centres = normalised(np.add.reduceat(units, starts[:-1]))
    runs = np.repeat(np.arange(len(centres)), np.diff(starts))
    blocks = (slice(first, first + BLOCK) for first in range(0, len(units), BLOCK))
    cosines = np.concatenate([np.einsum("ij,ij->i", units[block], centres[runs[block]]) for block in blocks])
    return centres, np.minimum.reduceat(cosines, starts[:-1]).astype(np.float64)


def run_starts(*keys: Array) -> Array:
    """Where each run of equal keys begins, and where the last ends."""
    if not len(keys[0]):
        return np.zeros(1, np.int64)
    changes = np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0)) + 1
    return np.concatenate([[0], changes, [len(keys[0])]]).astype(np.int64)


def _nearest(units: Array, centres: Array) -> Array:
    """The number of each vector's nearest centre."""
    blocks = range(0, len(units), BLOCK)
    return np.concatenate([np.argmax(units[first : first + BLOCK] @ centres.T, axis=1) for first in blocks])
