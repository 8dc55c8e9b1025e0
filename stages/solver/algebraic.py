"""Algebraic multigrid: the preconditioner for high-contrast graphs and for small lam.

pyamg's Ruge-Stuben method coarsens L alone. With the prolongation P, the coarse sensor matrix is
DP, because D'WD is too dense to form on fine grids. The smoother inverts the sum of D'WD and a
damped diagonal of L exactly, by the Woodbury identity.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyamg
from scipy import sparse
from scipy.sparse.linalg import splu

from .conjugate_gradient import Preconditioner
from .system import System, build_laplacian

# Maps a flat right-hand side to an exact or approximate solution.
LinearSolve = Callable[[np.ndarray], np.ndarray]

# The smoother's step size times the l1 norm of the row of L.
_L1_JACOBI_WEIGHT = 1.6
# Added to the diagonal of L, relative to its largest entry, so that no row is zero.
_RELATIVE_DIAGONAL_SHIFT = 1e-12
# Coarsening stops at this many unknowns, or at the number of samples if that is larger.
_COARSEST_LEVEL_SIZE = 100
_MAX_LEVELS = 30


class _Level(NamedTuple):
    """One level, whose matrix is laplacian + sensor' sensor; `sensor` includes W^(1/2)."""

    laplacian: sparse.csr_array
    sensor: sparse.csr_array
    prolongation: sparse.csr_array
    smooth: LinearSolve

    def compute_residual(self, b: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return b - A x on this level."""
        return b - self.laplacian @ x - (self.sensor @ x) @ self.sensor


def build_algebraic_preconditioner(system: System) -> Preconditioner:
    """Build a V-cycle for float64 residuals."""
    laplacian = build_laplacian(system.edges)
    shift = _RELATIVE_DIAGONAL_SHIFT * (laplacian.max() or 1)
    laplacian = laplacian + shift * sparse.eye_array(laplacian.shape[0], format="csr")
    sqrt_weight = np.sqrt(system.weight.ravel(), dtype=np.float64)
    sensor = sparse.diags_array(sqrt_weight, format="csr") @ system.measure.to_sparse()
    hierarchy = pyamg.ruge_stuben_solver(
        laplacian,
        max_coarse=max(sensor.shape[0], _COARSEST_LEVEL_SIZE),
        max_levels=_MAX_LEVELS,
        CF=("RS", {"second_pass": True}),
    ).levels
    levels = []
    for level in hierarchy[:-1]:
        levels.append(_Level(level.A, sensor, level.P, _build_smoother(level.A, sensor)))
        sensor = sensor @ level.P
    solve_coarsest = _factorise_matrix(hierarchy[-1].A + sensor.T @ sensor)

    def precondition(residual: np.ndarray, out: np.ndarray) -> None:
        out[:] = _apply_v_cycle(levels, solve_coarsest, residual.ravel()).reshape(out.shape)

    return precondition


def _factorise_matrix(matrix: sparse.sparray) -> LinearSolve:
    """Return a direct solver for a symmetric positive definite `matrix`."""
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def _build_smoother(laplacian: sparse.csr_array, sensor: sparse.csr_array) -> LinearSolve:
    """Return the inverse of diag(1 / step) + sensor' sensor, for l1-Jacobi step sizes."""
    step = _L1_JACOBI_WEIGHT / abs(laplacian).sum(axis=1)
    scaled_adjoint = sparse.diags_array(step) @ sensor.T
    solve_capacitance = _factorise_matrix(
        sparse.eye_array(sensor.shape[0]) + sensor @ scaled_adjoint
    )

    def smooth(residual: np.ndarray) -> np.ndarray:
        return step * residual - scaled_adjoint @ solve_capacitance(residual @ scaled_adjoint)

    return smooth


def _apply_v_cycle(levels: list[_Level], solve_coarsest: LinearSolve, b: np.ndarray) -> np.ndarray:
    """Approximate A^-1 b on `levels[0]`: pre-smooth, correct on the next level, post-smooth."""
    if not levels:
        return solve_coarsest(b)
    level = levels[0]
    x = level.smooth(b)
    coarse_residual = level.compute_residual(b, x) @ level.prolongation
    x += level.prolongation @ _apply_v_cycle(levels[1:], solve_coarsest, coarse_residual)
    return x + level.smooth(level.compute_residual(b, x))
