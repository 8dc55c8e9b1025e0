"""Local bounds on a sharp image, relative to the samples around each pixel.

A plateau of samples is evidence of the true level, so the bound is tight there. An isolated
extreme may be the mean of a smaller, stronger feature, so the bound leaves a margin. Detail that
takes the guide beyond the range of its own sample means widens the bound in proportion.
"""

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._bounds_numba import adjust_cells, filter_maximum, summarise_cells
from .banded import smooth_gaussian
from .sensor import Sensor

# The radius, in samples, of the window whose extremes set the bounds.
WINDOW_RADIUS = 3
# The margin, as a multiple of the extreme's distance from the most extreme 2x2 plateau.
_MARGIN_FACTOR = 3
# The factor on the guide's excursion, once that is scaled to the samples' local range.
_EXCURSION_FACTOR = 1.2
# Iterations that return the clipped amount to nearby pixels, and the largest step of each, as a
# fraction of the distance to the opposite bound; larger steps make edges jagged.
_MIN_REDISTRIBUTION_ITERATIONS, _MAX_REDISTRIBUTION_ITERATIONS = 2, 12
_MAX_REDISTRIBUTION_FRACTION = 0.1
# Beyond the minimum, a sample iterates while its mean is off by this fraction of its range.
_MEAN_TOLERANCE = 0.03
# This Gaussian, in samples, has a cell's weights on its neighbours under bilinear interpolation.
_BILINEAR_SIGMA = 0.53
_EPSILON = np.float32(1e-30)


def compute_local_maximum(image: np.ndarray, radius: int) -> np.ndarray:
    """Return the float32 maximum over the square window of `radius` around each element."""
    return _filter_extreme(image, radius, 1)


def compute_local_minimum(image: np.ndarray, radius: int) -> np.ndarray:
    """Return the float32 minimum over the square window of `radius` around each element."""
    return _filter_extreme(image, radius, -1)


def _filter_extreme(image: np.ndarray, radius: int, sign: int) -> np.ndarray:
    """Run `filter_maximum`, which is an order of magnitude faster than scipy's filter."""
    image = np.ascontiguousarray(image, np.float32)
    out = np.empty_like(image)
    parallelise_rows(filter_maximum, len(image), image.size, image, radius, np.float32(sign), out)
    return out


def compute_upper_bound(samples: np.ndarray) -> np.ndarray:
    """Return the local maximum plus its margin; negate input and output for the lower bound."""
    padded = np.pad(samples, 1, mode="reflect")
    rows = np.minimum(padded[:-1], padded[1:])
    blocks = np.minimum(rows[:, :-1], rows[:, 1:])
    # The morphological opening: at each sample, the level of the highest plateau that contains it.
    rows = np.maximum(blocks[:-1], blocks[1:])
    plateau = compute_local_maximum(np.maximum(rows[:, :-1], rows[:, 1:]), WINDOW_RADIUS)
    maximum = compute_local_maximum(samples, WINDOW_RADIUS)
    return maximum + _MARGIN_FACTOR * (maximum - plateau)


def _compute_local_range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum over the window of the bounds."""
    return compute_local_minimum(image, WINDOW_RADIUS), compute_local_maximum(image, WINDOW_RADIUS)


def compute_guide_margin(samples: np.ndarray, guide: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Return how far a (row, column, channel) `guide` of either polarity widens both bounds."""
    minimum, mean, maximum = _summarise_cells(guide, sensor)
    if sensor.blur > 0:
        mean = smooth_gaussian(mean, sensor.blur / float(np.mean(sensor.scale)))
    lowest_mean, highest_mean = _compute_local_range(mean)
    lowest_sample, highest_sample = _compute_local_range(samples)
    excursion = np.maximum(lowest_mean - minimum, maximum - highest_mean).clip(0)
    guide_range = highest_mean - lowest_mean
    relative_excursion = excursion / np.where(guide_range > 0, guide_range, np.inf)
    margin = _EXCURSION_FACTOR * relative_excursion * (highest_sample - lowest_sample)
    return compute_local_maximum(margin, 1)


def apply_bounds(
    sharp: np.ndarray, lower: np.ndarray, upper: np.ndarray, sensor: Sensor
) -> np.ndarray:
    """Clip `sharp` in place to bounds on the coarse grid, and return each pixel's change.

    The clipped amount is returned to nearby pixels, in proportion to their distance from the bound,
    so that sample means are preserved as far as the bounds allow.
    """
    change = np.zeros(sharp.shape, np.float32)
    minimum, _, maximum = _summarise_cells(sharp[..., None], sensor)
    # A pixel's bound is interpolated from its own cell and the adjacent ones.
    is_active = minimum < compute_local_maximum(lower, 1)
    is_active |= maximum > compute_local_minimum(upper, 1)
    positions = [
        axis.clip(0, size - 1)
        for axis, size in zip(sensor.compute_positions(), sensor.coarse, strict=True)
    ]
    fields = np.dstack([lower, upper, np.zeros_like(lower)])
    sums = np.zeros((3, *sensor.coarse), np.float32)
    operands = (*sensor.compute_pixel_edges(), *positions, fields, sharp, change, sums)

    def adjust_active_cells(is_active: np.ndarray) -> None:
        cells = np.column_stack(np.divmod(np.flatnonzero(is_active), is_active.shape[1]))
        pixel_count = len(cells) * sharp.size // is_active.size
        parallelise_rows(adjust_cells, len(cells), pixel_count, cells, *operands)

    adjust_active_cells(is_active)
    is_clipped = (sums[0] != 0) & _find_measured_cells(sensor)
    if not is_clipped.any():
        return change
    is_active = compute_local_maximum(is_clipped, 1) > 0
    adjust_active_cells(is_active)  # measures the neighbours' distances to the bounds
    for iteration in range(_MAX_REDISTRIBUTION_ITERATIONS):
        deficit = -sums[0][is_clipped]
        lower_distance, upper_distance = smooth_gaussian(sums[1:], _BILINEAR_SIGMA)[:, is_clipped]
        distance = np.where(deficit > 0, upper_distance, lower_distance)
        limit = _MAX_REDISTRIBUTION_FRACTION * distance
        fraction = deficit.clip(-limit, limit) / (distance + _EPSILON)
        if iteration >= _MIN_REDISTRIBUTION_ITERATIONS:
            fraction[np.abs(deficit) < _MEAN_TOLERANCE * (lower_distance + upper_distance)] = 0
            if not fraction.any():
                break
        fields[is_clipped, 2] = fraction
        adjust_active_cells(compute_local_maximum(fields[..., 2] != 0, 1) > 0)
    return change


def _find_measured_cells(sensor: Sensor) -> np.ndarray:
    """Return False for a border cell that also holds pixels beyond the sensor, so has no mean."""
    axes = zip(sensor.compute_pixel_edges(), sensor.scale, strict=True)
    is_row_measured, is_column_measured = (np.diff(edges) < 2 * scale for edges, scale in axes)
    return np.outer(is_row_measured, is_column_measured)


def _summarise_cells(image: np.ndarray, sensor: Sensor) -> np.ndarray:
    """Return the minimum, mean and maximum over each sample of the sum of `image`'s channels."""
    out = np.empty((3, *sensor.coarse), np.float32)
    edges = sensor.compute_pixel_edges()
    image = np.ascontiguousarray(image)
    parallelise_rows(summarise_cells, sensor.coarse[0], image.size, *edges, image, out)
    return out
