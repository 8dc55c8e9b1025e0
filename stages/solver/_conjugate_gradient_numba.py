"""Kernels for the vector operations of conjugate gradients, on rows `start` to `stop` of images."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel


@compile_kernel
def compute_inner_products(
    start: int, stop: int, a: np.ndarray, b: np.ndarray, row_sums: np.ndarray
) -> None:
    """Write each row's a . b, b . b and a . a to the (3, row) array `row_sums`.

    The caller adds up the rows, so that the totals do not depend on the thread count.
    """
    for i in range(start, stop):
        a_row, b_row = a[i], b[i]
        a_dot_b = b_dot_b = a_dot_a = a.dtype.type(0)
        for j in range(len(a_row)):
            a_dot_b += a_row[j] * b_row[j]
            b_dot_b += b_row[j] * b_row[j]
            a_dot_a += a_row[j] * a_row[j]
        row_sums[0, i], row_sums[1, i], row_sums[2, i] = a_dot_b, b_dot_b, a_dot_a


@compile_kernel
def update_direction(
    start: int, stop: int, beta: float, direction: np.ndarray, preconditioned: np.ndarray
) -> None:
    """Compute direction = beta * direction + preconditioned."""
    typed_beta = direction.dtype.type(beta)
    for i in range(start, stop):
        for j in range(np.uint64(preconditioned.shape[1])):
            direction[i, j] = typed_beta * direction[i, j] + preconditioned[i, j]


@compile_kernel
def update_solution(
    start: int,
    stop: int,
    alpha: float,
    x: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    product: np.ndarray,
) -> None:
    """Compute x += alpha * direction and residual -= alpha * product, for product = A direction."""
    typed_alpha = x.dtype.type(alpha)
    for i in range(start, stop):
        for j in range(np.uint64(x.shape[1])):
            x[i, j] += typed_alpha * direction[i, j]
            residual[i, j] -= typed_alpha * product[i, j]
