"""A smooth residual flow, by Lucas-Kanade on the residuals of local linear regressions.

A flow is a (2, row, column) field of (x, y) displacements in level pixels: the infrared at p shows
what the homography alone maps to p + flow(p).
"""

from typing import NamedTuple

import numpy as np

from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.sensor import Sensor
from infrasharp.stages.registration.similarity import RegressionSimilarity, build_interior_mask

from .level import AlignmentLevel

# The Gaussian window of each iteration, in level pixels. The first schedule runs on a level with
# half the resolution, which doubles the displacement that can be recovered.
_COARSE_WINDOW_SIGMAS = (12, 8, 6, 5, 4)
_FINE_WINDOW_SIGMAS = (10, 8, 7, 6)
_MIN_COARSE_LENGTH = 24  # level pixels
# The prior precision of the flow about its local mean, per sample, in 1 / level pixels squared.
_DAMPING = 0.05
# Detail that only the guide has inflates the normal matrix and shortens the plain step.
_OVER_RELAXATION = 1.5
# The flow is fitted to one colour of a chessboard with this square size, and scored on the other.
_HOLD_OUT_BLOCK_SIZE = 4  # level pixels
# A gain is significant above _MIN_GAIN + _GAIN_STANDARD_ERRORS / sqrt(effective sample count).
_MIN_GAIN = 0.15
_GAIN_STANDARD_ERRORS = 6
# A flow must raise the held-out gain by this fraction, plus one standard error.
_MIN_RELATIVE_IMPROVEMENT = 0.03


class FlowFit(NamedTuple):
    """A flow, and the similarity gain on held-out samples with and without it."""

    flow: np.ndarray
    gain: float
    initial_gain: float
    effective_sample_count: float

    @property
    def is_improvement(self) -> bool:
        """Whether the flow raises the gain, to more than a search over unrelated images reaches."""
        standard_error = self.effective_sample_count**-0.5
        is_match = self.gain > _MIN_GAIN + _GAIN_STANDARD_ERRORS * standard_error
        margin = _MIN_RELATIVE_IMPROVEMENT * self.gain + standard_error
        return is_match and self.gain - self.initial_gain > margin


def resize_flow(flow: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Interpolate `flow` linearly onto a grid of `shape` with the same extent, in its pixels."""
    if flow.shape[1:] == shape:
        return flow
    sensor = Sensor(shape, flow.shape[1:])
    resized = sensor.build_interpolator(lambda offset: 1 - np.abs(offset), 1)(flow)
    return resized * np.array(sensor.scale[::-1], np.float32)[:, None, None]


def fit_flow(
    level: AlignmentLevel, homography: np.ndarray, base_flow: np.ndarray | None = None
) -> FlowFit:
    """Fit a smooth flow that adds to `base_flow`, using half of the samples."""
    if base_flow is None:
        base_flow = np.zeros((2, *level.shape), np.float32)
    flow = np.zeros_like(base_flow)
    if min(level.shape) >= 2 * _MIN_COARSE_LENGTH:
        coarse = level.build_level(level.shape[0] * level.shape[1] / 4)
        coarse_base = resize_flow(base_flow, coarse.shape)
        coarse_flow = refine_flow(
            coarse,
            homography,
            coarse_base,
            np.zeros_like(coarse_base),
            _COARSE_WINDOW_SIGMAS,
            _build_chessboard(coarse.shape, _HOLD_OUT_BLOCK_SIZE // 2),
        )
        flow = resize_flow(coarse_flow, level.shape)
    is_fitted = _build_chessboard(level.shape, _HOLD_OUT_BLOCK_SIZE)
    flow = refine_flow(level, homography, base_flow, flow, _FINE_WINDOW_SIGMAS, is_fitted)

    initial, initial_valid = level.warp_guide(homography, offset=base_flow)
    warped, valid = level.warp_guide(homography, offset=base_flow + flow)
    metric = build_metric(level, valid & initial_valid)
    held_out_weight = metric.cost_weight * ~is_fitted + 1e-12
    gain_map = metric.compute_gain_map(warped)
    improvement_map = metric.compute_cost_map(initial) - metric.compute_cost_map(warped)
    gain = float(np.average(gain_map, weights=held_out_weight))
    improvement = float(np.average(improvement_map, weights=held_out_weight))
    return FlowFit(flow, gain, gain - improvement, float(held_out_weight.sum()))


def build_metric(level: AlignmentLevel, valid: np.ndarray) -> RegressionSimilarity:
    """Return the similarity metric of the level's infrared, over the `valid` interior samples."""
    mask = valid * build_interior_mask(level.shape)
    return RegressionSimilarity(level.frames.infrared, level.frames.weight, mask)


def refine_flow(
    level: AlignmentLevel,
    homography: np.ndarray,
    base_flow: np.ndarray,
    flow: np.ndarray,
    window_sigmas: tuple[float, ...],
    is_fitted: np.ndarray | bool = True,
) -> np.ndarray:
    """Run one iteration on the samples where `is_fitted` for each of `window_sigmas`."""
    metric = build_metric(level, level.warp_guide(homography, offset=base_flow + flow)[1])
    for sigma in window_sigmas:
        residual, gradient, weight = level.linearise_residual(homography, metric, base_flow + flow)
        # Each window solves for its whole flow rather than an update, which keeps the sum smooth.
        target = _OVER_RELAXATION * residual + np.einsum("kij,kij->ij", gradient, flow)
        weighted = gradient * (weight * is_fitted)
        terms = [*(weighted[0] * gradient), weighted[1] * gradient[1]]
        terms += [*(weighted * target + _DAMPING * flow)]
        xx, xy, yy, x_target, y_target = smooth_gaussian(np.stack(terms), sigma)
        xx += _DAMPING
        yy += _DAMPING
        flow = np.stack([yy * x_target - xy * y_target, xx * y_target - xy * x_target])
        flow /= xx * yy - xy**2
    return flow


def _build_chessboard(shape: tuple[int, int], block_size: int) -> np.ndarray:
    """Return a boolean chessboard pattern."""
    rows, columns = np.indices(shape, sparse=True)
    return (rows // block_size + columns // block_size) % 2 == 0
