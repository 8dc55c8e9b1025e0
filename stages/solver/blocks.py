"""An initial guess for a large system, from independent solves on overlapping blocks.

A block fits in the CPU cache and stops as soon as it converges, and most blocks converge long
before the few that contain strong image edges. Iterations on the whole system then only verify the
result and remove the error at the block boundaries.
"""

from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.tiling import Window, map_over_tiles
from infrasharp.stages.numerics.banded import Banded, Separable

from .conjugate_gradient import RegionEigenvalue, StoppingCriteria, run_conjugate_gradient
from .geometric import build_geometric_preconditioner
from .system import System

# The side length of a block, unless its margins are wide.
_BLOCK_SIZE_PIXELS = 600
_MIN_BLOCK_SIZE_IN_MARGINS = 6
# How far the error caused by a block boundary extends.
_BOUNDARY_INFLUENCE_SAMPLES = 3
# The blocks' tolerance as a fraction of the whole system's.
_BLOCK_TOLERANCE_FRACTION = 0.8
# Assumed for a block whose samples all have weight 0.
_EMPTY_BLOCK_MIN_EIGENVALUE = 0.1


class InitialGuess(NamedTuple):
    """The assembled solution, the blocks' joint residual norm by iteration, and their spectra."""

    x: np.ndarray
    residual_norms: list[float]
    eigenvalues: list[RegionEigenvalue]


class _BlockResult(NamedTuple):
    """The convergence record of one block."""

    eigenvalue: RegionEigenvalue
    residual_norms: list[float]


def solve_blocks(
    system: System, weighted_samples: np.ndarray, criteria: StoppingCriteria
) -> InitialGuess:
    """Approximate the solution for b = D' weighted_samples in float32, block by block."""
    x = np.zeros(system.edges.shape[1:], np.float32)
    block_criteria = criteria._replace(tolerance=_BLOCK_TOLERANCE_FRACTION * criteria.tolerance)

    def solve_block(read: Window, keep: Window, write: Window) -> _BlockResult:
        row_matrix, sample_rows = system.measure.rows.restrict_inputs(read[0])
        column_matrix, sample_columns = system.measure.columns.restrict_inputs(read[1])
        sample_indices = np.ix_(sample_rows, sample_columns)
        weight = system.weight[sample_indices]
        if not weight.any():
            # The block's system is singular, so its pixels are left to the whole system.
            return _BlockResult(RegionEigenvalue(write, _EMPTY_BLOCK_MIN_EIGENVALUE), [0.0])
        # `system.edges` already includes lam.
        block = System(Separable(row_matrix, column_matrix), weight, system.edges[:, *read], lam=1)
        result = run_conjugate_gradient(
            block,
            build_geometric_preconditioner(block, np.float32),
            block.adjoint(weighted_samples[sample_indices]),
            block_criteria,
        )
        x[write] = result.x[keep]
        return _BlockResult(RegionEigenvalue(write, result.min_eigenvalue), result.residual_norms)

    margin = max(_compute_margin(system.measure.rows), _compute_margin(system.measure.columns))
    block_size = max(_BLOCK_SIZE_PIXELS, _MIN_BLOCK_SIZE_IN_MARGINS * margin)
    blocks = map_over_tiles(solve_block, x.shape, block_size, margin, stride=1)
    residual_norms = _combine_residual_norms([block.residual_norms for block in blocks])
    return InitialGuess(x, residual_norms, [block.eigenvalue for block in blocks])


def _compute_margin(measure: Banded) -> int:
    """Return the block margin in fine pixels for one axis of D."""
    influence = _BOUNDARY_INFLUENCE_SAMPLES * measure.input_count // measure.output_count
    return measure.tap_count + influence


def _combine_residual_norms(histories: list[list[float]]) -> list[float]:
    """Return the joint norm by iteration; a block that has stopped keeps its last value."""
    length = max(len(history) for history in histories)
    padded = [np.pad(history, (0, length - len(history)), "edge") for history in histories]
    return np.linalg.norm(padded, axis=0).tolist()
