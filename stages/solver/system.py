"""The matrix-free operator A = D'WD + lam L, and the graph's sparse matrices."""

import numpy as np
from scipy import sparse

from infrasharp.stages._utils.threads import parallelise_rows
from infrasharp.stages.numerics.banded import Separable
from infrasharp.stages.numerics.grid import DOWN, RIGHT, zero_boundary_edges

from ._grid_numba import add_laplacian


def build_adjacency(edges: np.ndarray) -> sparse.csr_array:
    """Build the symmetric adjacency matrix of a per-edge array, over pixels in row-major order."""
    index = np.arange(edges[RIGHT].size, dtype=np.int32).reshape(edges.shape[1:])
    rows = np.concatenate([index[:, :-1].ravel(), index[:-1].ravel()])
    columns = np.concatenate([index[:, 1:].ravel(), index[1:].ravel()])
    values = np.concatenate(
        [edges[RIGHT, :, :-1].ravel(), edges[DOWN, :-1].ravel()], dtype=np.float64
    )
    upper = sparse.csr_array((values, (rows, columns)), shape=(index.size, index.size))
    return upper + upper.T


def build_laplacian(edges: np.ndarray) -> sparse.csr_array:
    """Build the graph Laplacian of a per-edge array: the degree matrix minus the adjacency."""
    adjacency = build_adjacency(edges)
    return sparse.csr_array(sparse.diags_array(adjacency.sum(axis=1)) - adjacency)


class System:
    """The operator A = D'WD + lam L.

    `measure` is D, `adjoint` is D', `weight` is the diagonal of W on the coarse grid, and `edges`
    is the per-edge array lam * affinity.
    """

    def __init__(
        self, measure: Separable, weight: np.ndarray, affinity: np.ndarray, lam: float
    ) -> None:
        self.measure = measure
        self.adjoint = measure.transpose()
        self.weight = weight
        self.edges = np.multiply(affinity, np.float32(lam), order="C")
        zero_boundary_edges(self.edges)

    @property
    def pixel_count(self) -> int:
        """The number of unknowns."""
        return self.edges[RIGHT].size

    def compute_min_edge_weight(self) -> float:
        """Return the smallest edge weight inside the image, or infinity if there are no edges."""
        right, down = self.edges[RIGHT, :, :-1], self.edges[DOWN, :-1]
        return float(min(right.min(initial=np.inf), down.min(initial=np.inf)))

    def apply(self, x: np.ndarray, out: np.ndarray) -> float:
        """Write A x to `out` and return x . A x."""
        self.adjoint(self.weight * self.measure(x), out)
        return self._add_laplacian(x, out)

    def compute_residual(self, weighted_samples: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return b - A x for b = D' weighted_samples."""
        out = self.adjoint(self.weight * self.measure(x) - weighted_samples)
        self._add_laplacian(x, out)
        return np.negative(out, out=out)

    def _add_laplacian(self, x: np.ndarray, out: np.ndarray) -> float:
        """Compute out += lam L x and return x . out."""
        # Summing by rows makes the total independent of the thread count.
        row_sums = np.empty(len(x))
        parallelise_rows(add_laplacian, len(x), x.size, self.edges, x, out, row_sums)
        return float(row_sums.sum())
