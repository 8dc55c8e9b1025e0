"""Graph edge weights (affinities) from per-pixel features."""

from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._affinity_numba import compute_distances
from .grid import zero_boundary_edges

# Rows processed at a time, so that the distances are still in the CPU cache for the exponential.
_CHUNK_ROWS = 32


class GraphSettings(NamedTuple):
    """The parameters of affinity = exp(-mean |f_i - f_j|^exponent / mu) + floor.

    `lam` is the weight of the graph Laplacian in the linear system.
    """

    lam: float = 0.02
    mu: float = 1.0
    exponent: float = 1.5
    floor: float = 0.04


def compute_affinities(features: np.ndarray, settings: GraphSettings) -> np.ndarray:
    """Return the per-edge affinities (see `grid`) of (feature, row, column) `features`."""
    features = np.ascontiguousarray(features)
    feature_count, height, width = features.shape
    affinities = np.empty((2, height, width), features.dtype)
    gain = -1 / (feature_count * settings.mu)

    def compute_rows(start: int, stop: int) -> None:
        for top in range(start, stop, _CHUNK_ROWS):
            bottom = min(top + _CHUNK_ROWS, stop)
            compute_distances(top, bottom, features, float(settings.exponent), gain, affinities)
            chunk = affinities[:, top:bottom]
            np.exp(chunk, out=chunk)
            chunk += settings.floor

    parallelise_rows(compute_rows, height, height * width)
    zero_boundary_edges(affinities)
    return affinities
