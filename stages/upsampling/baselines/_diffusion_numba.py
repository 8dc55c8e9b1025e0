"""The Numba kernel for one iteration of guided anisotropic diffusion."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

# Indices of the first axis of a conductance array.
RIGHT, DOWN = 0, 1
# Added to the sum over a sample's pixels, to avoid division by zero.
_SUM_EPSILON = 1e-8


@compile_kernel
def diffuse_and_adjust(
    start: int,
    stop: int,
    row_edges: np.ndarray,
    column_edges: np.ndarray,
    conductance: np.ndarray,
    samples: np.ndarray,
    source: np.ndarray,
    out: np.ndarray,
) -> None:
    """Diffuse `source` into `out`, then rescale the pixels of each sample to its measured mean.

    Only the sample rows `start:stop` are processed. `source`, `out` and `conductance` have a
    one-pixel border of zero conductance, and `conductance` includes the time step. Samples equal
    to 0 are not enforced.
    """
    width = out.shape[1] - 2
    column_sums = np.empty(width, np.float32)
    column_gains = np.empty(width, np.float32)
    for sample_row in range(start, stop):
        top, bottom = row_edges[sample_row], row_edges[sample_row + 1]
        column_sums[:] = 0
        for i in range(top + 1, bottom + 1):
            left, centre, right = source[i, :-2], source[i, 1:-1], source[i, 2:]
            above, below = source[i - 1, 1:-1], source[i + 1, 1:-1]
            west, east = conductance[RIGHT, i, :-2], conductance[RIGHT, i, 1:-1]
            north, south = conductance[DOWN, i - 1, 1:-1], conductance[DOWN, i, 1:-1]
            target = out[i, 1:-1]
            for j in range(width):
                horizontal = west[j] * (left[j] - centre[j]) + east[j] * (right[j] - centre[j])
                vertical = north[j] * (above[j] - centre[j]) + south[j] * (below[j] - centre[j])
                target[j] = centre[j] + horizontal + vertical
            for j in range(width):
                column_sums[j] += target[j]

        for sample_column in range(len(column_edges) - 1):
            first = np.uint32(column_edges[sample_column])
            last = np.uint32(column_edges[sample_column + 1])
            total = np.float32(_SUM_EPSILON)
            for j in range(first, last):
                total += column_sums[j]
            area = np.float32((last - first) * (bottom - top))
            sample = samples[sample_row, sample_column]
            gain = sample * area / total if sample else np.float32(1)
            for j in range(first, last):
                column_gains[j] = gain

        for i in range(top + 1, bottom + 1):
            target = out[i, 1:-1]
            for j in range(width):
                target[j] *= column_gains[j]
