"""The cost volume between two bands, its semi-global aggregation, and the matcher's inputs."""

import numpy as np
from scipy import ndimage

from infrasharp.stages._utils.threads import map_in_threads, parallelise_rows
from infrasharp.stages.geometry.layout import GridLayout, compute_pixel_centres
from infrasharp.stages.numerics.banded import compute_box_means, smooth_gaussian
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import Frames

from ._matching_numba import (
    aggregate_semi_globally,
    compute_zncc_cost,
    fill_slices,
    project_best_matches,
    select_best_labels,
)
from ._warp_numba import OFF_SENSOR_POSITION
from .channels import CUE_COUNT, ContextChannel, SliceChannel

SLICE_CHANNEL_COUNT = len(SliceChannel)
CONTEXT_CHANNEL_COUNT = len(ContextChannel)
# In infrared pixels: the disparity between consecutive labels.
LABEL_STEP = 0.5
# The network halves its input three times.
NETWORK_STRIDE = 8
_MIN_LABEL_PAIRS = 3

# The separable spatial weights of the 3x3 matching window.
_WINDOW_TAPS = (0.7, 1, 0.7)
# Row-major indices in that window.
_RIGHT_NEIGHBOUR, _LOWER_NEIGHBOUR = 5, 7
# The mean squared differences of the standardised guide that halve a neighbour's support weight,
# and the variable part of its edge weight.
_SUPPORT_HALF_DISTANCE = 1.4
_EDGE_HALF_DISTANCE = 0.04
# Edge weights range from the floor, across a strong guide edge, to 1.
_EDGE_WEIGHT_FLOOR, _EDGE_WEIGHT_RANGE = 0.17, 0.83
# The aggregation's penalties P1 (one label) and P2 (many labels) at an edge weight of 1.
_STEP_PENALTY, _JUMP_PENALTY = 0.18, 3.0

# score = (1 - exp(-margin / scale)) * clip(intercept - slope * cost, floor, 1), where the best
# label's matching cost is smoothed by a Gaussian whose sigma is in coarse pixels.
_SCORE_MARGIN_SCALE = 2
_SCORE_INTERCEPT, _SCORE_SLOPE, _SCORE_FLOOR = 1.3, 1.6, 0.02
_SCORE_COST_SIGMA = 0.8

_MIN_RELIABLE_SCORE = 0.3
# In labels: the tolerance of the smoothness and left-right consistency checks.
_CONSISTENCY_TOLERANCE = 2.5
# The speckle filter keeps regions of at least this many samples, and at least the grid's sample
# count over the divisor.
_MIN_REGION_SAMPLES = 8
_MIN_REGION_DIVISOR = 800

# In context pixels: Gaussian sigmas of the high-pass filter and of its contrast normalisation.
_DETAIL_SIGMA, _CONTRAST_SIGMA = 1.5, 2.0
_DETAIL_VARIANCE_FLOOR = 1e-3
# A gradient channel saturates at the gain, and is half of it at the midpoint.
_GRADIENT_GAIN, _GRADIENT_MIDPOINT = 3, 0.2
_SCORE_GAIN = 2


class CostVolume:
    """Matching costs on the layout's coarse grid, for disparities from `low` to about `high`.

    Attributes
    ----------
    labels : ndarray of shape (label,)
        The candidate disparities, `label_spacing` guide pixels apart. Their count is even.
    cost, aggregated_cost : ndarray of shape (row, column, label)
        The ZNCC cost, and its semi-global aggregation with each sample's minimum at zero.
    initial_disparity : ndarray of shape (row, column)
        The disparity that minimises `aggregated_cost`, in guide pixels.
    score : ndarray of shape (row, column)
        The distinctiveness of that minimum, from 0 to 1.
    """

    def __init__(self, frames: Frames, layout: GridLayout, low: float, high: float) -> None:
        self.layout = layout
        self.label_spacing = LABEL_STEP / layout.pixels_per_disparity
        self.labels = _build_labels(low, high, self.label_spacing)
        self._curves = _fit_epipolar_curves(layout, low, float(self.labels[-1]))

        guide_distances = _compute_neighbour_distances(
            downsample_area(frames.guide, layout.coarse_shape)
        )
        self.cost, self._cues = _compute_matching_cost(
            frames, layout, self._curves, self.labels, guide_distances
        )
        self.aggregated_cost, best_label, margin = _aggregate_cost(self.cost, guide_distances)
        self.initial_disparity = self.labels[best_label]
        self.score = _score_matches(self.cost, best_label, margin)

        self._sensor_disparity = np.zeros(frames.infrared.shape, np.float32)
        self._sensor_score = np.zeros(frames.infrared.shape, np.float32)
        project_best_matches(
            self._curves,
            self.initial_disparity,
            self.score,
            self._sensor_disparity,
            self._sensor_score,
        )
        self._context = _build_context(frames.guide, self.score)
        self._is_transposed, self._column_step = _find_canonical_orientation(layout)

    def find_reliable_samples(self) -> np.ndarray:
        """Return the mask of large regions of distinct, smooth, left-right consistent matches."""
        disparity = self.initial_disparity
        tolerance = _CONSISTENCY_TOLERANCE * self.label_spacing
        local_range = ndimage.maximum_filter(disparity, 3) - ndimage.minimum_filter(disparity, 3)

        # (power, sensor axis, row, column)
        coefficients = self._curves.reshape(*disparity.shape, 2, 3).transpose(3, 2, 0, 1)
        column, row = np.polynomial.polynomial.polyval(disparity, coefficients, tensor=False)
        reverse_disparity = ndimage.map_coordinates(
            self._sensor_disparity, [row, column], order=0, cval=np.inf
        )
        is_consistent = np.abs(reverse_disparity - disparity) < tolerance

        regions, _ = ndimage.label(
            (self.score > _MIN_RELIABLE_SCORE) & (local_range < tolerance) & is_consistent
        )
        min_samples = max(_MIN_REGION_SAMPLES, regions.size / _MIN_REGION_DIVISOR)
        is_large = np.bincount(regions.ravel()) >= min_samples
        return is_large[regions] & (regions > 0)

    def to_canonical_orientation(self, planes: np.ndarray) -> np.ndarray:
        """Return a view with the infrared camera on the right, as the network requires."""
        if self._is_transposed:
            planes = planes.swapaxes(-1, -2)
        return planes[..., :: self._column_step]

    def build_inputs(self, rows: slice) -> dict[str, np.ndarray]:
        """Return the network's inputs for `rows`, canonically oriented and padded to its stride."""
        pair_count, row_count = len(self.labels) // 2, rows.stop - rows.start
        volume = np.zeros(
            (pair_count, SLICE_CHANNEL_COUNT, row_count, self.cost.shape[1]), np.float32
        )
        fill_slices(
            rows.start,
            rows.stop,
            self._curves,
            self.labels,
            self.cost,
            self._cues,
            self.aggregated_cost,
            self.initial_disparity,
            self._sensor_disparity,
            self._sensor_score,
            self.layout.pixels_per_disparity,
            volume,
        )
        context = self._context[None, :, 2 * rows.start : 2 * rows.stop]
        if self._is_transposed:
            gradients = [ContextChannel.VERTICAL_GRADIENT, ContextChannel.HORIZONTAL_GRADIENT]
            context = context.copy()
            context[:, gradients] = context[:, gradients[::-1]]
        return {
            "volume": _pad_to_multiple(self.to_canonical_orientation(volume), NETWORK_STRIDE),
            "context": _pad_to_multiple(self.to_canonical_orientation(context), 2 * NETWORK_STRIDE),
        }


def _build_labels(low: float, high: float, spacing: float) -> np.ndarray:
    """Return an even number of disparities from `low` to within `spacing` of `high` or beyond."""
    pair_count = max(int((high - low) / spacing / 2) + 1, _MIN_LABEL_PAIRS)
    return (low + spacing * np.arange(2 * pair_count)).astype(np.float32)


def _fit_epipolar_curves(layout: GridLayout, low: float, high: float) -> np.ndarray:
    """Fit each sample's sensor position as a quadratic in disparity.

    Returns (row, column, 6): the sensor column's coefficients by rising power, then the row's.
    """
    knots = np.linspace(low, high, 3)
    column, row = compute_pixel_centres(layout.fine_shape, layout.coarse_shape)
    column, row = column.astype(float), row.astype(float)
    positions = np.array([layout.rig.to_infrared(column, row, knot) for knot in knots])
    inverse_vandermonde = np.linalg.inv(np.vander(knots, increasing=True))
    curves = np.einsum("pk,kaij->ijap", inverse_vandermonde, positions)
    curves[~np.isfinite(curves).all(axis=(2, 3))] = [OFF_SENSOR_POSITION, 0, 0]
    return np.ascontiguousarray(curves.reshape(*layout.coarse_shape, 6), np.float32)


def _compute_neighbour_distances(guide: np.ndarray) -> np.ndarray:
    """Return (9, row, column): the mean squared difference to each pixel of the 3x3 window."""
    height, width = guide.shape[1:]
    padded = np.pad(guide, ((0, 0), (1, 1), (1, 1)), "edge")
    neighbours = [
        padded[:, top : top + height, left : left + width] for top, left in np.ndindex(3, 3)
    ]
    return np.stack([np.mean((neighbour - guide) ** 2, axis=0) for neighbour in neighbours])


def _compute_inverse_jacobian(layout: GridLayout) -> np.ndarray:
    """Return the 2x2 map from sensor offsets to working-grid offsets, both (column, row)."""
    density = np.array(layout.working_shape) / layout.fine_shape
    return (density[::-1, None] * np.linalg.inv(layout.jacobian)).astype(np.float32)


def _compute_matching_cost(
    frames: Frames,
    layout: GridLayout,
    curves: np.ndarray,
    labels: np.ndarray,
    guide_distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ZNCC cost with adaptive support weights, and the network's cues."""
    window = np.outer(_WINDOW_TAPS, _WINDOW_TAPS).reshape(9, 1, 1).astype(np.float32)
    support_weights = window / (1 + guide_distances / _SUPPORT_HALF_DISTANCE)
    guide_means = compute_box_means(frames.guide.mean(axis=0), layout.coarse_shape)
    cost = np.empty((*layout.coarse_shape, len(labels)), np.float32)
    cues = np.empty((*layout.coarse_shape, len(labels) // 2, CUE_COUNT), np.float32)
    parallelise_rows(
        compute_zncc_cost,
        len(cost),
        cost.size,
        curves,
        labels,
        np.stack([frames.infrared, frames.weight], axis=2),
        np.pad(guide_means, (0, 1), "edge"),
        _compute_inverse_jacobian(layout),
        support_weights,
        cost,
        cues,
    )
    return cost, cues


def _aggregate_cost(
    cost: np.ndarray, guide_distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the aggregated cost, its argmin, and the margin to the best label of another mode."""
    edge_distances = guide_distances[[_RIGHT_NEIGHBOUR, _LOWER_NEIGHBOUR]]
    edge_weights = _EDGE_WEIGHT_FLOOR + _EDGE_WEIGHT_RANGE / (
        1 + edge_distances / _EDGE_HALF_DISTANCE
    )

    def run_sweeps(row_step: int) -> np.ndarray:
        path_cost = np.zeros_like(cost)
        aggregate_semi_globally(
            cost, edge_weights, _STEP_PENALTY, _JUMP_PENALTY, row_step, path_cost
        )
        return path_cost

    aggregated_cost, upward_cost = map_in_threads(run_sweeps, [1, -1])
    best_label = np.empty(cost.shape[:2], np.intp)
    margin = np.empty(cost.shape[:2], np.float32)
    parallelise_rows(
        select_best_labels, len(cost), cost.size, aggregated_cost, upward_cost, best_label, margin
    )
    return aggregated_cost, best_label, margin


def _score_matches(cost: np.ndarray, best_label: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Return a score from 0 to 1 that rises with `margin` and falls with the matching cost."""
    best_cost = np.take_along_axis(cost, best_label[..., None], axis=2)[..., 0]
    local_cost = smooth_gaussian(best_cost, _SCORE_COST_SIGMA)
    distinctiveness = 1 - np.exp(-margin / _SCORE_MARGIN_SCALE)
    return distinctiveness * (_SCORE_INTERCEPT - _SCORE_SLOPE * local_cost).clip(_SCORE_FLOOR, 1)


def _build_context(guide: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return the (`ContextChannel`, row, column) planes at twice the resolution of `score`."""
    guide = downsample_area(guide, [2 * size for size in score.shape])
    brightness = guide.mean(axis=0)
    detail = brightness - smooth_gaussian(brightness, _DETAIL_SIGMA)
    contrast = np.sqrt(smooth_gaussian(detail**2, _CONTRAST_SIGMA) + _DETAIL_VARIANCE_FLOOR)

    def compute_gradient(axis: int) -> np.ndarray:
        magnitude = np.abs(2 * np.gradient(guide, axis=axis)).mean(axis=0)  # per coarse pixel
        return _GRADIENT_GAIN * magnitude / (magnitude + _GRADIENT_MIDPOINT)

    planes = {
        ContextChannel.GUIDE_DETAIL: detail / contrast,
        ContextChannel.GUIDE_BRIGHTNESS: np.arcsinh(brightness),
        ContextChannel.VERTICAL_GRADIENT: compute_gradient(axis=1),
        ContextChannel.HORIZONTAL_GRADIENT: compute_gradient(axis=2),
        ContextChannel.MATCH_SCORE: _SCORE_GAIN * score.repeat(2, axis=0).repeat(2, axis=1),
    }
    return np.stack([planes[channel] for channel in ContextChannel])


def _find_canonical_orientation(layout: GridLayout) -> tuple[bool, int]:
    """Return whether to transpose, and then the column step, to make parallax point left."""
    horizontal, vertical = _compute_inverse_jacobian(layout) @ layout.epipolar_direction
    is_transposed = bool(abs(vertical) > abs(horizontal))
    dominant = vertical if is_transposed else horizontal
    return is_transposed, -1 if dominant > 0 else 1


def _pad_to_multiple(planes: np.ndarray, multiple: int) -> np.ndarray:
    """Return contiguous 4-D `planes` with the last two axes zero-padded to a `multiple`."""
    extra_rows, extra_columns = -planes.shape[2] % multiple, -planes.shape[3] % multiple
    if extra_rows or extra_columns:
        planes = np.pad(planes, [(0, 0), (0, 0), (0, extra_rows), (0, extra_columns)])
    return np.ascontiguousarray(planes)
