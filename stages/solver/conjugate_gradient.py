"""Preconditioned conjugate gradients, with a stopping test on the estimated error."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.threads import map_in_threads, parallelise_rows
from infrasharp.stages._utils.tiling import Window

from ._conjugate_gradient_numba import compute_inner_products, update_direction, update_solution
from .system import System

# Called as (residual, out); writes an approximation of A^-1 residual to `out`.
Preconditioner = Callable[[np.ndarray, np.ndarray], None]

# The smallest Ritz value needs a few iterations to approach the smallest eigenvalue.
_MIN_RITZ_ITERATIONS = 3
# Keeps the divisor of the error estimate positive.
_MIN_RITZ_VALUE = 1e-12


class StoppingCriteria(NamedTuple):
    """Stop at an RMS error of `tolerance` with no pixel's above `peak_error_ratio` times that."""

    tolerance: float
    peak_error_ratio: float
    max_iterations: int


class RegionEigenvalue(NamedTuple):
    """An estimate of the smallest eigenvalue of the preconditioned system within `window`."""

    window: Window
    min_eigenvalue: float


class IterationResult(NamedTuple):
    """The final iterate, |b - Ax| of every iterate, and the error and eigenvalue estimates."""

    x: np.ndarray
    residual_norms: list[float]
    error: float
    min_eigenvalue: float


def run_conjugate_gradient(
    system: System,
    precondition: Preconditioner,
    residual: np.ndarray,
    criteria: StoppingCriteria,
    x: np.ndarray | None = None,
    eigenvalues: Sequence[RegionEigenvalue] = (),
) -> IterationResult:
    """Iterate from `x`, or from zero, updating `x` and its `residual` in place.

    The error estimate uses `eigenvalues` if given, and otherwise the smallest Ritz value. The
    caller must check the returned error: `max_iterations` or a breakdown also ends the iteration.
    """
    height, pixel_count = len(residual), residual.size
    if x is None:
        x = np.zeros(residual.shape, residual.dtype)
    direction = np.zeros(x.shape, x.dtype)
    # The two are never needed at the same time, so they share memory.
    preconditioned = product = np.empty_like(x)
    row_sums = np.empty((3, height))
    residual_norms: list[float] = []
    alphas: list[float] = []
    betas: list[float] = []
    previous_r_dot_z = np.inf
    error = np.inf
    min_eigenvalue = 1.0
    while True:
        # r is the residual and z the preconditioned residual.
        precondition(residual, preconditioned)
        parallelise_rows(
            compute_inner_products, height, pixel_count, preconditioned, residual, row_sums
        )
        r_dot_z, r_dot_r, z_dot_z = row_sums.sum(axis=1)
        residual_norms.append(float(np.sqrt(r_dot_r)))
        if r_dot_r == 0:
            error = 0
            break
        if not r_dot_z > 0:  # a breakdown, including NaN
            break
        betas.append(r_dot_z / previous_r_dot_z)

        if eigenvalues:
            error = _estimate_error(preconditioned, eigenvalues, criteria)
        elif len(alphas) >= _MIN_RITZ_ITERATIONS:
            # The Ritz value only decreases, so it is updated only once the last one passes.
            error = np.sqrt(z_dot_z / pixel_count) / min_eigenvalue
            if error <= criteria.tolerance:
                min_eigenvalue = _compute_min_ritz_value(alphas, betas)
                whole_image = RegionEigenvalue(np.s_[:, :], min_eigenvalue)
                error = _estimate_error(preconditioned, [whole_image], criteria)
        if error <= criteria.tolerance or len(alphas) >= criteria.max_iterations:
            break

        parallelise_rows(
            update_direction, height, pixel_count, betas[-1], direction, preconditioned
        )
        curvature = system.apply(direction, product)
        if not curvature > 0:  # a breakdown, including NaN
            break
        alphas.append(r_dot_z / curvature)
        parallelise_rows(
            update_solution, height, pixel_count, alphas[-1], x, direction, residual, product
        )
        previous_r_dot_z = r_dot_z
    return IterationResult(x, residual_norms, float(error), min_eigenvalue)


def _estimate_error(
    preconditioned: np.ndarray, eigenvalues: Sequence[RegionEigenvalue], criteria: StoppingCriteria
) -> float:
    """Estimate the error as the preconditioned residual over the smallest eigenvalue.

    Return its RMS or, once that is within the tolerance, the larger of the RMS and the peak
    divided by `criteria.peak_error_ratio`.
    """

    def estimate_squared_error(region: RegionEigenvalue) -> float:
        values = preconditioned[region.window]
        return np.einsum("ij,ij->i", values, values).sum() / region.min_eigenvalue**2

    def estimate_peak_error(region: RegionEigenvalue) -> float:
        values = preconditioned[region.window]
        return max(values.max(), -values.min()) / region.min_eigenvalue

    squared_errors = map_in_threads(estimate_squared_error, eigenvalues)
    rms_error = np.sqrt(sum(squared_errors) / preconditioned.size)
    if rms_error > criteria.tolerance or criteria.peak_error_ratio == np.inf:
        return rms_error
    # The slowest modes are concentrated on a few pixels that are nearly disconnected.
    peak_error = max(map_in_threads(estimate_peak_error, eigenvalues))
    return max(rms_error, peak_error / criteria.peak_error_ratio)


def _compute_min_ritz_value(alphas: list[float], betas: list[float]) -> float:
    """Return the smallest eigenvalue of the Lanczos matrix that the coefficients define."""
    alpha, beta = np.array(alphas), np.array(betas[1:-1])
    # `eigvalsh` reads only the lower triangle.
    lanczos = np.diag(1 / alpha + np.append(0, beta / alpha[:-1]))
    lanczos += np.diag(np.sqrt(beta) / alpha[:-1], -1)
    return max(float(np.linalg.eigvalsh(lanczos)[0]), _MIN_RITZ_VALUE)
