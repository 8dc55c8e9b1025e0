"""Selection of the preconditioner and the precision, with a fallback on slow convergence."""

from typing import Literal, NamedTuple

import numpy as np

from infrasharp.stages.errors import ConvergenceError

from .blocks import solve_blocks
from .conjugate_gradient import (
    IterationResult,
    Preconditioner,
    StoppingCriteria,
    run_conjugate_gradient,
)
from .geometric import build_geometric_preconditioner
from .system import System

PreconditionerName = Literal["geometric", "algebraic"]

# With an edge weight (lam * affinity) below this, algebraic multigrid is faster despite its set-up.
MIN_GEOMETRIC_EDGE_WEIGHT = 5e-5
# After this many iterations, geometric multigrid falls back to algebraic, if that is available.
_MAX_GEOMETRIC_ITERATIONS = 200
# Algebraic multigrid needs about 2.5 kB per pixel, so larger systems use only geometric.
_MAX_ALGEBRAIC_PIXELS = 1_200_000
# A system up to this size fits in the CPU cache, so a block-wise initial guess does not help.
_BLOCK_THRESHOLD_PIXELS = 700_000
# Smaller tolerances are solved in float64.
_MIN_FLOAT32_TOLERANCE = 1e-5


class Solution(NamedTuple):
    """The solution `x`, |b - Ax| / |b| of every iterate, and the estimated RMS error.

    A fallback restarts from zero, and its iterates follow those of the first preconditioner.
    """

    x: np.ndarray
    residuals: list[float]
    error: float
    preconditioner: PreconditionerName

    @property
    def iterations(self) -> int:
        """The number of iterations with all preconditioners."""
        return len(self.residuals) - 1


class Solver:
    """Solves one system for any number of right-hand sides, building each preconditioner once.

    `peak_error_ratio` is the largest error at any pixel, as a multiple of the RMS tolerance.
    """

    def __init__(self, system: System, peak_error_ratio: float = np.inf) -> None:
        self.system = system
        self._peak_error_ratio = peak_error_ratio
        self._has_moderate_contrast = system.compute_min_edge_weight() >= MIN_GEOMETRIC_EDGE_WEIGHT
        self._preconditioners: dict[tuple[PreconditionerName, type], Preconditioner] = {}

    def solve(self, b: np.ndarray, tolerance: float, max_iterations: int = 200) -> Solution:
        """Solve A x = b to an RMS error of `tolerance`, or raise ConvergenceError."""
        criteria = StoppingCriteria(tolerance, self._peak_error_ratio, max_iterations)
        return self._solve_with_fallback(b, criteria, needs_adjoint=False)

    def solve_least_squares(
        self, samples: np.ndarray, tolerance: float, max_iterations: int = 200
    ) -> Solution:
        """Minimise |W^(1/2) (D x - samples)|^2 + lam x'Lx, or raise ConvergenceError.

        This is `solve` for b = D'W samples, except that D' is applied in the working precision,
        because small edge weights amplify the rounding error of b.
        """
        criteria = StoppingCriteria(tolerance, self._peak_error_ratio, max_iterations)
        return self._solve_with_fallback(self.system.weight * samples, criteria, needs_adjoint=True)

    def _solve_with_fallback(
        self, rhs: np.ndarray, criteria: StoppingCriteria, *, needs_adjoint: bool
    ) -> Solution:
        """Try each preconditioner in turn, for b = D' rhs if `needs_adjoint` and else b = rhs."""
        names = self._select_preconditioners()
        residuals: list[float] = []
        for name in names:
            max_iterations = criteria.max_iterations
            if name != names[-1]:
                max_iterations = min(max_iterations, _MAX_GEOMETRIC_ITERATIONS)
            result = self._run_iterations(
                name, rhs, criteria._replace(max_iterations=max_iterations), needs_adjoint
            )
            initial_norm = result.residual_norms[0] or 1
            # The initial residual is the same for every preconditioner, and is recorded once.
            norms = result.residual_norms[1:] if residuals else result.residual_norms
            residuals += [norm / initial_norm for norm in norms]
            solution = Solution(result.x, residuals, result.error, name)
            if solution.error <= criteria.tolerance:
                return solution
        raise ConvergenceError(
            f"the solver's estimated error is {solution.error:.1e} after {solution.iterations} "
            f"iterations, above tolerance={criteria.tolerance:.1e}; raise max_iterations, lam "
            "or the affinity floor"
        )

    def _select_preconditioners(self) -> list[PreconditionerName]:
        """Return the preconditioners to try, in order."""
        if self.system.pixel_count > _MAX_ALGEBRAIC_PIXELS:
            return ["geometric"]
        if self._has_moderate_contrast:
            return ["geometric", "algebraic"]
        return ["algebraic"]

    def _run_iterations(
        self,
        name: PreconditionerName,
        rhs: np.ndarray,
        criteria: StoppingCriteria,
        needs_adjoint: bool,
    ) -> IterationResult:
        """Run conjugate gradients with one preconditioner, in float32 where that is sufficient."""
        use_float32 = (
            name == "geometric"
            and self._has_moderate_contrast
            and rhs.dtype == np.float32
            and criteria.tolerance >= _MIN_FLOAT32_TOLERANCE
        )
        dtype = np.float32 if use_float32 else np.float64
        precondition = self._get_preconditioner(name, dtype)
        rhs = rhs.astype(dtype)  # always a copy, since the iteration overwrites it
        if needs_adjoint and use_float32 and self.system.pixel_count > _BLOCK_THRESHOLD_PIXELS:
            return self._iterate_from_blocks(rhs, precondition, criteria)
        b = self.system.adjoint(rhs) if needs_adjoint else rhs
        return run_conjugate_gradient(self.system, precondition, b, criteria)

    def _iterate_from_blocks(
        self, weighted_samples: np.ndarray, precondition: Preconditioner, criteria: StoppingCriteria
    ) -> IterationResult:
        """Iterate from a block-wise initial guess, whose iterations count towards the limit."""
        guess = solve_blocks(self.system, weighted_samples, criteria)
        block_iterations = len(guess.residual_norms) - 1
        result = run_conjugate_gradient(
            self.system,
            precondition,
            self.system.compute_residual(weighted_samples, guess.x),
            criteria._replace(max_iterations=criteria.max_iterations - block_iterations),
            guess.x,
            guess.eigenvalues,
        )
        return result._replace(residual_norms=guess.residual_norms[:-1] + result.residual_norms)

    def _get_preconditioner(self, name: PreconditionerName, dtype: type) -> Preconditioner:
        """Return a preconditioner, building it on first use."""
        key = name, dtype
        if key not in self._preconditioners:
            if name == "geometric":
                self._preconditioners[key] = build_geometric_preconditioner(self.system, dtype)
            else:
                from .algebraic import build_algebraic_preconditioner  # pyamg is slow to import

                self._preconditioners[key] = build_algebraic_preconditioner(self.system)
        return self._preconditioners[key]
