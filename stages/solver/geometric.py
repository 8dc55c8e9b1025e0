"""Geometric multigrid on 2x2 aggregates: the fast preconditioner for graphs of moderate contrast.

The matrix-free V-cycle replaces D'WD with a diagonal (lumped) mass matrix. That overestimates only
modes in the near-null space of D, by a factor of at most about 1 / (lam * affinity), whatever the
scale and the blur.
"""

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._grid_numba import (
    CORRECTION_PLANE,
    OPERATOR_PLANE_COUNT,
    RESIDUAL_PLANE,
    STEP_PLANE,
    WORKSPACE_PLANE_COUNT,
    apply_coarse_cycle,
    apply_half_cycle,
    coarsen_level,
    compute_jacobi_steps,
    get_level,
)
from .conjugate_gradient import Preconditioner
from .system import System

# The mass as a fraction of the row sums of D'WD; below 1 to suit the modes that D attenuates.
_MASS_FRACTION = np.float32(0.5)
# mass * step is above this, half the Jacobi damping, where a pixel's mass exceeds its degree. Once
# that holds on a whole level, smoothing alone is sufficient and coarsening stops.
_MASS_DOMINANCE_THRESHOLD = 0.4


def build_geometric_preconditioner(system: System, dtype: type) -> Preconditioner:
    """Build a V-cycle for residuals of type `dtype`."""
    edges = system.edges
    mass = system.adjoint(_MASS_FRACTION * system.weight)
    step = np.empty_like(mass)
    parallelise_rows(compute_jacobi_steps, len(mass), mass.size, edges, mass, step)

    layout, operators = _build_coarse_levels(edges, mass)
    workspace: np.ndarray = np.zeros(WORKSPACE_PLANE_COUNT * _count_pixels(layout), dtype)
    coarse_vectors = get_level(workspace, layout, WORKSPACE_PLANE_COUNT, 0)
    coarse_residual = coarse_vectors[RESIDUAL_PLANE]
    coarse_correction = coarse_vectors[CORRECTION_PLANE]

    def apply_finest_level(
        residual: np.ndarray, coarse: np.ndarray, out: np.ndarray, *, is_ascending: bool
    ) -> None:
        operands = edges, step, residual, coarse, is_ascending, out
        parallelise_rows(apply_half_cycle, len(coarse), step.size, *operands)

    def apply_v_cycle(residual: np.ndarray, out: np.ndarray) -> None:
        apply_finest_level(residual, coarse_residual, out, is_ascending=False)
        apply_coarse_cycle(layout, operators, workspace)
        apply_finest_level(residual, coarse_correction, out, is_ascending=True)

    return apply_v_cycle


def _build_coarse_levels(edges: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the layout and the operator buffer of the levels below the finest; see `get_level`."""
    layout = _compute_layout(mass.shape)
    operators = np.zeros(OPERATOR_PLANE_COUNT * _count_pixels(layout), np.float32)
    for index in range(len(layout) - 1):
        operator = get_level(operators, layout, OPERATOR_PLANE_COUNT, index)
        coarse_edges, step = operator[:STEP_PLANE], operator[STEP_PLANE]
        coarse_mass = np.zeros_like(step)
        parallelise_rows(
            coarsen_level, len(coarse_mass), mass.size, edges, mass, coarse_edges, coarse_mass
        )
        edges, mass = coarse_edges, coarse_mass
        parallelise_rows(compute_jacobi_steps, len(mass), mass.size, edges, mass, step)
        if index > 0 and (mass * step).min() > _MASS_DOMINANCE_THRESHOLD:
            return layout[: index + 2], operators  # the next level is the sentinel
    return layout, operators


def _compute_layout(shape: tuple[int, ...]) -> np.ndarray:
    """Return (height, width, pixel offset) of each level down to 1x1, plus a sentinel level.

    The sentinel's correction stays zero, so the coarsest level needs no special case.
    """
    level_count = max((max(shape) - 1).bit_length(), 1) + 1
    factors = 2 ** np.arange(1, level_count + 1)
    shapes = -(-np.array(shape) // factors[:, None])
    sizes = shapes.prod(axis=1)
    return np.column_stack([shapes, sizes.cumsum() - sizes])


def _count_pixels(layout: np.ndarray) -> int:
    """Return the total number of pixels in the levels of `layout`."""
    height, width, offset = layout[-1]
    return offset + height * width
