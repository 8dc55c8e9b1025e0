"""The sampling grids that a rig implies for a scene.

Frames are never resampled into a rectified pair. Each guide pixel is matched along its own epipolar
curve instead, which supports any baseline and lens and leaves the results on the guide's grid.
"""

from typing import Any, NamedTuple

import numpy as np

from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.sensor import MAX_SCALE

from .rig import Rig

Shape = tuple[int, int]

# Without parallax the warp is exact, and a coarse grid this many times finer than the sensor's
# preserves more of its finest detail.
EXACT_WARP_DENSITY = 1.5
# Working pixels per coarse pixel along each axis: enough to localise an edge, and far fewer than
# the guide has. The factor is reduced towards the minimum to stay within the pixel budget.
_MIN_WORKING_FACTOR = 2
_MAX_WORKING_FACTOR = 4
_WORKING_PIXEL_BUDGET = 800_000
# A working grid less than this many times coarser than the guide would only blur it, so the
# guide's own grid is used.
_MIN_WORKING_REDUCTION = 1.5
# The rig's derivatives are sampled on this grid, by finite differences of this many guide pixels.
_DERIVATIVE_GRID_SHAPE = (48, 48)
_FINITE_DIFFERENCE_STEP = 0.1
# Limits on the scale, in guide pixels per infrared pixel: the minimum, and the tolerance above the
# maximum.
_MIN_SCALE = 0.9
_MAX_SCALE_TOLERANCE = 0.01


class GridLayout(NamedTuple):
    """The grids of a scene under a rig, and the rig's typical derivatives over the overlap.

    Attributes
    ----------
    rig : Rig
        The rig that the layout was computed from.
    fine_shape, coarse_shape, working_shape : tuple of int
        (rows, columns) of three grids with the guide's field of view: the guide's own, that of the
        registered samples, and that on which disparity is estimated.
    jacobian : numpy.ndarray of shape (2, 2)
        Infrared pixels per guide pixel, in (column, row) order.
    pixels_per_disparity : float
        Infrared pixels per unit of disparity; 0 for a rig without parallax.
    epipolar_direction : numpy.ndarray of shape (2,)
        The mean unit direction of increasing disparity on the sensor, in (column, row) order.
    """

    rig: Rig
    fine_shape: Shape
    coarse_shape: Shape
    working_shape: Shape
    jacobian: np.ndarray
    pixels_per_disparity: float
    epipolar_direction: np.ndarray


def compute_pixel_centres(fine: Shape, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return the broadcastable guide (column, row) of a grid of `shape` that spans the guide."""
    rows = (np.arange(shape[0]) + 0.5) * fine[0] / shape[0] - 0.5
    columns = (np.arange(shape[1]) + 0.5) * fine[1] / shape[1] - 0.5
    return columns[None, :].astype(np.float32), rows[:, None].astype(np.float32)


def is_on_sensor(
    column: np.ndarray, row: np.ndarray, size: tuple[int, int], margin: Any = (0, 0)
) -> np.ndarray:
    """Return whether positions are within `margin` (x, y) of a sensor of `size` (width, height)."""
    width, height = size
    distance_x = np.abs(column - (width - 1) / 2)
    distance_y = np.abs(row - (height - 1) / 2)
    return (distance_x < width / 2 + margin[0]) & (distance_y < height / 2 + margin[1])


def compute_layout(rig: Rig, max_scale: float = MAX_SCALE) -> GridLayout:
    """Compute the grids for `rig`, whose infrared pixels may span `max_scale` guide pixels."""
    fine_shape = rig.guide.size[::-1]
    pixel_derivatives, disparity_derivatives = _sample_derivatives(rig)
    jacobian = np.nanmedian(pixel_derivatives, axis=2)
    scale = 1 / np.linalg.norm(jacobian, axis=0)[::-1]
    if scale.min() < _MIN_SCALE or scale.max() > max_scale + _MAX_SCALE_TOLERANCE:
        raise InputError(
            f"an infrared pixel spans {scale.mean():.3g} guide pixels, outside 1 to {MAX_SCALE}; "
            "give the infrared first, and a scale to downsample a very large guide"
        )
    step = float(np.nanmean(np.linalg.norm(disparity_derivatives, axis=0)))
    epipolar_direction = np.nanmean(disparity_derivatives, axis=1) / (step or 1)

    if step == 0:
        scale /= EXACT_WARP_DENSITY
    min_coarse_shape = np.ceil(np.array(fine_shape) / max_scale).clip(1)
    coarse_shape = np.clip(np.rint(fine_shape / scale), min_coarse_shape, fine_shape).astype(int)
    budget_factor = np.sqrt(_WORKING_PIXEL_BUDGET / coarse_shape.prod())
    factor = int(np.clip(budget_factor, _MIN_WORKING_FACTOR, _MAX_WORKING_FACTOR))
    is_reduced = _MIN_WORKING_REDUCTION * factor * coarse_shape < fine_shape
    working_shape = np.where(is_reduced, factor * coarse_shape, fine_shape)
    return GridLayout(
        rig=rig,
        fine_shape=fine_shape,
        coarse_shape=tuple(coarse_shape.tolist()),
        working_shape=tuple(working_shape.tolist()),
        jacobian=jacobian,
        pixels_per_disparity=step,
        epipolar_direction=epipolar_direction,
    )


def _sample_derivatives(rig: Rig) -> tuple[np.ndarray, np.ndarray]:
    """Differentiate the infrared position at points of the overlap, at zero disparity.

    Returns the derivatives by guide pixel, (infrared axis, guide axis, point), and by disparity,
    (infrared axis, point).
    """
    column, row = compute_pixel_centres(rig.guide.size[::-1], _DERIVATIVE_GRID_SHAPE)
    column, row = column.astype(float), row.astype(float)
    position = np.stack(rig.to_infrared(column, row))
    overlap = is_on_sensor(position[0], position[1], rig.infrared.size)
    if not overlap.any():
        raise InputError("the rig's two cameras have no overlap; check the calibration's pose")
    step = _FINITE_DIFFERENCE_STEP
    perturbed_positions = (
        rig.to_infrared(column + step, row),
        rig.to_infrared(column, row + step),
        rig.to_infrared(column, row, disparity=step),
    )
    differences = [(np.stack(each) - position)[:, overlap] for each in perturbed_positions]
    derivatives = (1 / step) * np.stack(differences, axis=1)
    return derivatives[:, :2], derivatives[:, 2]
