"""One pyramid level of an image pair, on which homographies are scored and refined."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.placement import get_fine_shape, get_sensor_shape
from infrasharp.stages.geometry.layout import is_on_sensor
from infrasharp.stages.geometry.rig import compute_resize_homography
from infrasharp.stages.numerics.banded import compute_box_means
from infrasharp.stages.numerics.resample import sample_bilinear
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import Frames, build_frames, limit_shape
from infrasharp.stages.registration.similarity import RegressionSimilarity, build_interior_mask

from .homography import GENERATORS, MotionModel, compute_jacobian, transform_points
from .orientation import compute_orientation_field

_MAX_GUIDE_PIXELS = 1.4e6
_MAX_GUIDE_PIXELS_PER_SAMPLE = 100
_DEFAULT_MAX_SAMPLES = 32_000
_MIN_OVERLAP_SAMPLES = 9
# The box-filtered guide is cached per scale, quantised to this many steps per unit of log scale.
_SCALE_STEPS_PER_LOG_UNIT = 16
# Pixels of the box-filtered guide per level pixel, along each axis.
_GUIDE_OVERSAMPLING = 4
_MIN_FOOTPRINT = 0.5  # guide pixels per level pixel
# Two homographies are compared on a 3x3 grid at these fractions of the level's size.
_DISTANCE_GRID = np.array([0.15, 0.5, 0.85])

# Gauss-Newton refinement. Lengths are in level pixels.
DEFAULT_ITERATION_COUNT = 8
_DIFFERENCE_STEP = 0.15
_REGRESSION_WINDOW_SIGMA = 1.5
_DAMPING = 1e-4  # fraction of the normal matrix's trace
# Detail that only the guide has inflates the normal matrix and shortens the plain step.
_OVER_RELAXATION = 1.3
_MAX_STEP = 1
_CONVERGED_STEP = 0.01
_ZERO_FLOW = np.zeros(2, np.float32)

# An (x, y) displacement in level pixels: two scalars, or a (2, row, column) field.
type Offset = tuple[float, float] | np.ndarray


class Score(NamedTuple):
    """The `RegressionSimilarity` gain of a homography, and the statistics needed to judge it."""

    gain: float
    effective_sample_count: float
    significance_threshold: float

    @property
    def total_gain(self) -> float:
        """The gain summed over the samples, which is comparable between different overlaps."""
        return self.gain * self.effective_sample_count

    @property
    def is_significant(self) -> bool:
        """Whether the gain is significant if this is the only homography that was tested."""
        return bool(self.gain > self.significance_threshold)


class AlignmentLevel:
    """The frames of a scene, with the infrared binned to at most `max_samples`.

    Homographies always map full-resolution guide pixels to full-resolution infrared pixels.

    Attributes
    ----------
    shape
        The shape of the binned infrared, whose pixels are called level pixels.
    frames, full_frames
        The frames with and without that binning.
    binning
        The homography from infrared pixels to level pixels.
    """

    def __init__(
        self, frames: Frames, guide_size: tuple[int, int], max_samples: float = _DEFAULT_MAX_SAMPLES
    ) -> None:
        self.guide_size = guide_size
        self.infrared_size = frames.infrared.shape[::-1]
        self.shape = limit_shape(frames.infrared.shape, max_samples)
        self.full_frames = frames
        self.frames = frames.resize_infrared(self.shape)
        self.binning = compute_resize_homography(self.infrared_size, self.shape[::-1])
        self._filtered_guides: dict[tuple[int, ...], np.ndarray] = {}
        # The generators act on normalised coordinates: 0 at the centre and about 1 at the edge.
        self._radius = max(self.shape) / 2
        self._normalisation = np.diag([1 / self._radius, 1 / self._radius, 1])
        self._normalisation[:2, 2] = (1 - np.array(self.shape[::-1])) / 2 / self._radius

    @property
    def binning_scale(self) -> float:
        """Level pixels per infrared pixel."""
        return self.binning[0, 0]

    @property
    def nominal_homography(self) -> np.ndarray:
        """The homography under which both images cover exactly the same field of view."""
        return compute_resize_homography(self.guide_size, self.infrared_size)

    def build_level(self, max_samples: float) -> AlignmentLevel:
        """Return another level of the same frames."""
        return AlignmentLevel(self.full_frames, self.guide_size, max_samples)

    def compute_footprint(self, homography: np.ndarray) -> np.ndarray:
        """Return the 2x2 Jacobian from level pixels to guide pixels at the level's centre."""
        level_to_guide = np.linalg.inv(self.binning @ homography)
        return compute_jacobian(level_to_guide, self.shape[1] / 2, self.shape[0] / 2)

    def compute_distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return the RMS distance between two homographies over the level, in level pixels."""
        y, x = np.meshgrid(_DISTANCE_GRID * self.shape[0], _DISTANCE_GRID * self.shape[1])
        relative = self.binning @ first @ np.linalg.inv(self.binning @ second)
        moved_x, moved_y = transform_points(relative, x, y)
        return float(np.sqrt(np.mean((moved_x - x) ** 2 + (moved_y - y) ** 2)))

    def warp_guide(
        self, homography: np.ndarray, margin: int = 0, offset: Offset = (0, 0)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the guide's mean over each level pixel, and the mask of pixels within the guide.

        The grid is extended by `margin` on every side and shifted by `offset`, in level pixels.
        """
        footprint = np.linalg.norm(self.compute_footprint(homography), axis=1).clip(_MIN_FOOTPRINT)
        guide_extent = np.array(self.guide_size) / footprint  # (width, height) in level pixels
        filtered = self._get_filtered_guide(guide_extent)
        filtered_size = filtered.shape[2], filtered.shape[1]
        level_to_guide = np.linalg.inv(self.binning @ homography)
        to_filtered = compute_resize_homography(self.guide_size, filtered_size) @ level_to_guide
        rows = np.arange(-margin, self.shape[0] + margin, dtype=np.float32)
        columns = np.arange(-margin, self.shape[1] + margin, dtype=np.float32)
        x, y = transform_points(to_filtered, columns[None] + offset[0], rows[:, None] + offset[1])
        inset = filtered_size[0] / guide_extent[0]  # one level pixel
        return sample_bilinear(filtered, x, y), is_on_sensor(x, y, filtered_size, [-inset, -inset])

    def _get_filtered_guide(self, guide_extent: np.ndarray) -> np.ndarray:
        """Return the guide box-filtered to `guide_extent` cells, from the cache if possible."""
        log_shape = np.log(guide_extent.clip(1))[::-1]
        scale_steps = np.rint(log_shape * _SCALE_STEPS_PER_LOG_UNIT).astype(int)
        key = tuple(scale_steps)
        if key not in self._filtered_guides:
            cell_counts = np.exp(scale_steps / _SCALE_STEPS_PER_LOG_UNIT)
            oversampled_shape = np.rint(_GUIDE_OVERSAMPLING * cell_counts).astype(int)
            shape = np.minimum(oversampled_shape, self.frames.guide.shape[1:]).tolist()
            guide = downsample_area(self.frames.guide, shape)
            self._filtered_guides[key] = compute_box_means(guide, cell_counts)
        return self._filtered_guides[key]

    def compute_infrared_orientation(self) -> np.ndarray:
        """Return the orientation field of the binned infrared."""
        return compute_orientation_field(self.frames.infrared[None], self.frames.weight)

    def compute_guide_orientation(self, homography: np.ndarray, margin: int) -> np.ndarray:
        """Return the orientation field of the warped guide, extended by `margin` level pixels."""
        warped, valid = self.warp_guide(homography, margin)
        return compute_orientation_field(warped, valid.astype(np.float32))

    def compute_score(self, homography: np.ndarray, flow: Offset = (0, 0)) -> Score:
        """Return the mean similarity gain of `homography` and `flow` over the overlap."""
        warped, valid = self.warp_guide(homography, offset=flow)
        if valid.sum() < _MIN_OVERLAP_SAMPLES:
            return Score(gain=0, effective_sample_count=1e-6, significance_threshold=np.inf)
        metric, warped = self._crop_to_overlap(warped, valid)
        gain = metric.compute_null_cost(warped) - metric.compute_cost(warped)
        return Score(gain, metric.effective_sample_count, metric.significance_threshold)

    def compute_median_gain(self, homography: np.ndarray, flow: Offset = (0, 0)) -> float:
        """Return the median similarity gain, which unlike the mean no single object dominates."""
        metric, warped = self._crop_to_overlap(*self.warp_guide(homography, offset=flow))
        return metric.compute_median_gain(warped)

    def _crop_to_overlap(
        self, warped: np.ndarray, valid: np.ndarray
    ) -> tuple[RegressionSimilarity, np.ndarray]:
        """Return the metric and the guide on the bounding box of `valid`.

        The null cost must be measured there, because the guide has no detail outside it.
        """
        rows, columns = np.ix_(np.flatnonzero(valid.any(axis=1)), np.flatnonzero(valid.any(axis=0)))
        mask = valid * build_interior_mask(self.shape)
        metric = RegressionSimilarity(
            self.frames.infrared[rows, columns],
            self.frames.weight[rows, columns],
            mask[rows, columns],
        )
        return metric, warped[:, rows, columns]

    def compute_motion_basis(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each generator's (generator, xy, ...) displacement of points, in level pixels."""
        x, y = transform_points(self._normalisation, x, y)
        points = np.stack(np.broadcast_arrays(x, y, np.float32(1)))
        derivatives = np.tensordot(GENERATORS.astype(points.dtype), points, 1)
        return derivatives[:, :2] - points[:2] * derivatives[:, 2:]

    @cached_property
    def _dense_motion_basis(self) -> np.ndarray:
        """The motion basis at every level pixel."""
        y, x = np.indices(self.shape, np.float32)
        return self.compute_motion_basis(x, y)

    def update_homography(self, homography: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Correct `homography` for a displacement of the warped guide by `parameters @ basis`."""
        generators = GENERATORS[: len(parameters)]
        motion = np.eye(3) + np.tensordot(parameters / self._radius, generators, 1)
        to_normalised = self._normalisation @ self.binning
        return np.linalg.inv(motion @ to_normalised) @ to_normalised @ homography

    def refine_homography(
        self,
        homography: np.ndarray,
        model: MotionModel,
        iteration_count: int = DEFAULT_ITERATION_COUNT,
    ) -> np.ndarray:
        """Minimise the regression residuals by Gauss-Newton, from up to about a level pixel off."""
        basis = self._dense_motion_basis[:model].reshape(model, 2, -1)
        _, valid = self.warp_guide(homography)
        metric = RegressionSimilarity(
            self.frames.infrared, self.frames.weight, valid * build_interior_mask(self.shape)
        )
        for _ in range(iteration_count):
            step = self._compute_gauss_newton_step(homography, metric, basis)
            step_length = np.abs(step).max()
            homography = self.update_homography(homography, step / max(step_length / _MAX_STEP, 1))
            if step_length < _CONVERGED_STEP:
                break
        return homography

    def _compute_gauss_newton_step(
        self, homography: np.ndarray, metric: RegressionSimilarity, basis: np.ndarray
    ) -> np.ndarray:
        """Return the update of the parameters of the (parameter, xy, pixel) `basis`."""
        residual, gradient, weight = self.linearise_residual(homography, metric)
        gradient_x, gradient_y = gradient.reshape(2, -1)
        jacobian = basis[:, 0] * gradient_x + basis[:, 1] * gradient_y
        weighted_jacobian = jacobian * weight.ravel()
        normal_matrix = np.einsum("an,bn->ab", weighted_jacobian, jacobian).astype(float)
        normal_matrix += (_DAMPING * np.trace(normal_matrix) + 1e-9) * np.eye(len(basis))
        return _OVER_RELAXATION * np.linalg.solve(
            normal_matrix, weighted_jacobian @ residual.ravel()
        )

    def linearise_residual(
        self, homography: np.ndarray, metric: RegressionSimilarity, flow: np.ndarray = _ZERO_FLOW
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the regression residual, the prediction's (x, y) gradient, and their weight."""
        planes = np.concatenate(self._warp_guide_with_gradient(homography, flow))
        details = metric.extract_detail(planes).reshape(3, -1, *self.shape)
        slopes, residual_variance = metric.fit_regression(details[0], _REGRESSION_WINDOW_SIGMA)
        predictions = np.einsum("cij,kcij->kij", slopes, details)
        residual = metric.infrared_detail - predictions[0]
        return residual, predictions[1:], metric.regression_weight / residual_variance

    def _warp_guide_with_gradient(
        self, homography: np.ndarray, flow: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the warped guide and its x and y derivatives, from a three-point stencil."""
        step = _DIFFERENCE_STEP
        x, y = flow
        lower_right, _ = self.warp_guide(homography, offset=(x + step, y + step))
        lower_left, _ = self.warp_guide(homography, offset=(x - step, y + step))
        upper, _ = self.warp_guide(homography, offset=(x, y - step))
        lower = (lower_right + lower_left) / 2
        gradient_x = (lower_right - lower_left) / (2 * step)
        gradient_y = (lower - upper) / (2 * step)
        return (lower + upper) / 2, gradient_x, gradient_y


def build_alignment_level(scene: xr.Dataset) -> AlignmentLevel:
    """Return the default level of `scene`, with its guide reduced to a useful resolution."""
    guide_shape, (height, width) = get_fine_shape(scene), get_sensor_shape(scene)
    max_guide_pixels = min(_MAX_GUIDE_PIXELS, _MAX_GUIDE_PIXELS_PER_SAMPLE * height * width)
    frames = build_frames(scene, limit_shape(guide_shape, max_guide_pixels))
    return AlignmentLevel(frames, guide_shape[::-1])
