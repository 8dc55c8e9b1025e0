"""The kernel that solves a small ridge regression at every pixel."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel


@compile_kernel
def solve_normal_equations(
    start: int,
    stop: int,
    moments: np.ndarray,
    prior: np.ndarray,
    ridge: float,
    relative_ridge: float,
    out: np.ndarray,
) -> None:
    """Solve (X'X + penalty I) out = X'y + penalty prior at each pixel by Gaussian elimination.

    `moments` is the packed upper triangle of [X y]'[X y], and the penalty is
    ridge * channel_count + relative_ridge * trace(X'X). The innermost loops run along the image
    row, so that they vectorise.
    """
    channel_count, width = out.shape[0], out.shape[2]
    # The augmented matrix, indexed by a, b and c; its last column is the right-hand side.
    matrix = np.empty((channel_count, channel_count + 1, width), np.float32)
    rhs = channel_count
    penalty = np.empty(width, np.float32)
    for i in range(start, stop):
        # Unpack the upper triangle.
        packed_index = 0
        penalty[:] = ridge * channel_count
        for a in range(channel_count):
            for j in range(width):
                penalty[j] += np.float32(relative_ridge) * moments[packed_index, i, j]
            for b in range(a, channel_count + 1):
                for j in range(width):
                    matrix[a, b, j] = moments[packed_index, i, j]
                packed_index += 1
        # Regularise.
        for a in range(channel_count):
            for j in range(width):
                matrix[a, a, j] += penalty[j]
                matrix[a, rhs, j] += penalty[j] * prior[a, i, j]
        # Eliminate; by symmetry the lower triangle is not needed.
        for a in range(channel_count):
            for b in range(a + 1, channel_count):
                for c in range(b, channel_count + 1):
                    for j in range(width):
                        matrix[b, c, j] -= matrix[a, b, j] / matrix[a, a, j] * matrix[a, c, j]
        # Back-substitute.
        for a in range(channel_count - 1, -1, -1):
            for b in range(a + 1, channel_count):
                for j in range(width):
                    matrix[a, rhs, j] -= matrix[a, b, j] * out[b, i, j]
            for j in range(width):
                out[a, i, j] = matrix[a, rhs, j] / matrix[a, a, j]
