"""Matrix-free Laplacian and multigrid kernels on per-edge arrays (see `numerics.grid`).

Edges that would leave the grid are zero, so row -1 can be read in place of the row above row 0.
Indices are unsigned and rows are not sliced, so that short rows also vectorise fully.
"""

import numpy as np

from infrasharp.stages._utils.compiling import ONE, TWO, compile_kernel
from infrasharp.stages.numerics.grid import DOWN, RIGHT

_JACOBI_DAMPING = np.float32(0.8)

# The planes of a level in the operator buffer: the two edge planes, then the Jacobi step sizes.
STEP_PLANE = 2
OPERATOR_PLANE_COUNT = 3
# The planes of a level in the workspace buffer.
RESIDUAL_PLANE = 0
CORRECTION_PLANE = 1
WORKSPACE_PLANE_COUNT = 2

# The height of the five-point stencil, and so of the ring buffer in `apply_half_cycle`.
_STENCIL_ROWS = 3


@compile_kernel
def add_laplacian(
    start: int, stop: int, edges: np.ndarray, x: np.ndarray, out: np.ndarray, row_sums: np.ndarray
) -> None:
    """Compute out += L x, then write each row's part of x . out to `row_sums`."""
    last = np.uint64(x.shape[1] - 1)
    for i in range(start, stop):
        above, below = max(i - 1, 0), min(i + 1, len(x) - 1)
        if last:
            out[i, last] += edges[RIGHT, i, -2] * (x[i, last] - x[i, -2])
            out[i, 0] += edges[RIGHT, i, 0] * (x[i, 0] - x[i, 1])
        for j in range(ONE, last):
            left, right = x[i, j] - x[i, j - ONE], x[i, j] - x[i, j + ONE]
            out[i, j] += edges[RIGHT, i, j - ONE] * left + edges[RIGHT, i, j] * right
        total = x.dtype.type(0)
        for j in range(last + ONE):
            up, down = x[i, j] - x[above, j], x[i, j] - x[below, j]
            value = out[i, j] + edges[DOWN, above, j] * up + edges[DOWN, i, j] * down
            out[i, j] = value
            total += value * x[i, j]
        row_sums[i] = total


@compile_kernel
def compute_jacobi_steps(
    start: int, stop: int, edges: np.ndarray, mass: np.ndarray, out: np.ndarray
) -> None:
    """Write the Jacobi step sizes, the damped inverse diagonal of L + diag(mass), to `out`."""
    for i in range(start, stop):
        diagonal = mass[i, 0] + edges[RIGHT, i, 0] + edges[DOWN, i, 0] + edges[DOWN, i - 1, 0]
        out[i, 0] = _JACOBI_DAMPING / diagonal
        for j in range(ONE, np.uint64(out.shape[1])):
            horizontal_degree = edges[RIGHT, i, j - ONE] + edges[RIGHT, i, j]
            degree = horizontal_degree + edges[DOWN, i, j] + edges[DOWN, i - 1, j]
            out[i, j] = _JACOBI_DAMPING / (mass[i, j] + degree)


@compile_kernel
def coarsen_level(
    start: int,
    stop: int,
    edges: np.ndarray,
    mass: np.ndarray,
    coarse_edges: np.ndarray,
    coarse_mass: np.ndarray,
) -> None:
    """Aggregate 2x2 cells into coarse rows `start` to `stop` of zero-initialised outputs.

    Edge weights are halved, because a coarse edge is twice as long.
    """
    half, width = np.float32(0.5), mass.shape[1]
    for i in range(2 * start, min(2 * stop, len(mass))):
        # Only the downward edges of odd rows connect different aggregates.
        coarse_row, down_factor = i // 2, half * np.float32(i % 2)
        for j in range(np.uint64(width // 2)):
            even, odd = TWO * j, TWO * j + ONE
            coarse_mass[coarse_row, j] += mass[i, even] + mass[i, odd]
            coarse_edges[RIGHT, coarse_row, j] += half * edges[RIGHT, i, odd]
        for j in range(np.uint64(width // 2)):
            coarse_edges[DOWN, coarse_row, j] += down_factor * (
                edges[DOWN, i, TWO * j] + edges[DOWN, i, TWO * j + ONE]
            )
        if width % 2:
            coarse_mass[coarse_row, -1] += mass[i, -1]
            coarse_edges[DOWN, coarse_row, -1] += down_factor * edges[DOWN, i, -1]


@compile_kernel
def apply_half_cycle(
    start: int,
    stop: int,
    edges: np.ndarray,
    step: np.ndarray,
    residual: np.ndarray,
    coarse: np.ndarray,
    is_ascending: bool,
    out: np.ndarray,
) -> None:
    """Run one level of a V-cycle for L + diag(mass), over rows `start` to `stop` of `coarse`.

    Descending: pre-smooth with one Jacobi step from zero, and restrict the new residual to
    `coarse`. Ascending: repeat that step, which is faster than storing it, add the prolonged
    correction `coarse`, post-smooth with a second step, and write the result to `out`.
    """
    height, width = residual.shape
    top, bottom = 2 * start, min(2 * stop, height)
    # A ring buffer of rows of the iterate x, and one row of sums. Both are zero-padded.
    x = np.zeros((_STENCIL_ROWS, width + 2), residual.dtype)
    sums = np.zeros(width + 1, residual.dtype)
    column_count, coarse_column_count = np.uint64(width), np.uint64(coarse.shape[1])
    damping_complement = np.float32(1) - _JACOBI_DAMPING
    next_row = max(top - 1, 0)
    for i in range(top, bottom):
        # Fill the ring buffer up to row i + 1.
        while next_row <= min(i + 1, height - 1):
            slot, coarse_row = next_row % _STENCIL_ROWS, next_row // 2
            for j in range(column_count):
                x[slot, j] = step[next_row, j] * residual[next_row, j]
            if is_ascending:
                for j in range(coarse_column_count):
                    x[slot, TWO * j] += coarse[coarse_row, j]
                    x[slot, TWO * j + ONE] += coarse[coarse_row, j]
                x[slot, width] = 0
            next_row += 1

        # Sum each pixel's four neighbours, weighted by their edges.
        above, centre, below = (i - 1) % _STENCIL_ROWS, i % _STENCIL_ROWS, (i + 1) % _STENCIL_ROWS
        coarse_row = i // 2
        sums[0] = edges[DOWN, i - 1, 0] * x[above, 0] + edges[DOWN, i, 0] * x[below, 0]
        sums[0] += edges[RIGHT, i, 0] * x[centre, 1]
        for j in range(ONE, column_count):
            sums[j] = (
                edges[DOWN, i - 1, j] * x[above, j]
                + edges[DOWN, i, j] * x[below, j]
                + edges[RIGHT, i, j - ONE] * x[centre, j - ONE]
                + edges[RIGHT, i, j] * x[centre, j + ONE]
            )

        if is_ascending:
            for j in range(column_count):
                out[i, j] = damping_complement * x[centre, j] + step[i, j] * (
                    residual[i, j] + sums[j]
                )
        else:
            # This turns the sums into the residual after pre-smoothing.
            for j in range(column_count):
                sums[j] += damping_complement * residual[i, j]
            if i % 2:
                for j in range(coarse_column_count):
                    coarse[coarse_row, j] += sums[TWO * j] + sums[TWO * j + ONE]
            else:
                for j in range(coarse_column_count):
                    coarse[coarse_row, j] = sums[TWO * j] + sums[TWO * j + ONE]


@compile_kernel
def get_level(buffer: np.ndarray, layout: np.ndarray, plane_count: int, index: int) -> np.ndarray:
    """Return a (plane, row, column) view of level `index` in a flat `buffer` of all levels.

    Each row of `layout` is a level's (height, width, pixel offset).
    """
    height, width, offset = layout[index]
    level = buffer[plane_count * offset : plane_count * (offset + height * width)]
    return level.reshape(plane_count, height, width)


@compile_kernel
def apply_coarse_cycle(layout: np.ndarray, operators: np.ndarray, workspace: np.ndarray) -> None:
    """Run the V-cycle on the levels of `layout`, the last of which holds a zero correction.

    It is one kernel because most levels take less time than a call from Python.
    """
    coarsest = len(layout) - 2
    for visit in range(2 * coarsest + 1):
        index = coarsest - abs(coarsest - visit)
        operator = get_level(operators, layout, OPERATOR_PLANE_COUNT, index)
        vectors = get_level(workspace, layout, WORKSPACE_PLANE_COUNT, index)
        is_ascending = visit >= coarsest
        coarse_vectors = get_level(workspace, layout, WORKSPACE_PLANE_COUNT, index + 1)
        coarse = coarse_vectors[CORRECTION_PLANE if is_ascending else RESIDUAL_PLANE]
        apply_half_cycle(
            0,
            len(coarse),
            operator[:STEP_PLANE],
            operator[STEP_PLANE],
            vectors[RESIDUAL_PLANE],
            coarse,
            is_ascending,
            vectors[CORRECTION_PLANE],
        )
