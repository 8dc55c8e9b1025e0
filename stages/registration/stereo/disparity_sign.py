"""Whether disparity grows or falls towards the cameras, for a rig whose `near` is 0."""

import numpy as np

from infrasharp.stages.geometry.layout import compute_pixel_centres
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.inference.network import Network
from infrasharp.stages.registration.frames import Frames

from ._warp_numba import EMPTY_Z_BUFFER, OFF_SENSOR_POSITION, detect_occlusions
from .matching import DisparityRange, infer_disparity, negate_disparity, reduce_resolution
from .volume import CostVolume

# Binning to fewer samples than this does not resolve the occluded strips beside objects.
_MAX_SAMPLES = 30_000
# One unit of evidence is this mean log ratio of confidences, or this occlusion t-statistic.
_CONFIDENCE_RATIO_SCALE = 0.08
_OCCLUSION_STATISTIC_SCALE = 15
# The weight of the prior that the bottom of the image is nearer than the top.
_GROUND_PRIOR_WEIGHT = 0.5
# In infrared pixels: the disparity difference at which one sample occludes another.
_MIN_OCCLUSION_GAP = 1.0
# The t-statistic needs this many samples in each group.
_MIN_OCCLUDED_SAMPLES = 5


def estimate_disparity_sign(
    frames: Frames, rig: Rig, disparity_range: DisparityRange, network: Network
) -> int:
    """Return 1 if disparity grows towards the cameras, and -1 otherwise.

    The scene is matched under both signs. The correct one gives a higher confidence, and a higher
    matching cost at occluded samples than at their occluders. A ground-plane prior breaks ties.
    """
    frames, layout = reduce_resolution(frames, rig, _MAX_SAMPLES)
    volume = CostVolume(frames, layout, disparity_range.low, disparity_range.high)
    disparity, confidence = infer_disparity(volume, network)
    negated_layout = layout._replace(rig=negate_disparity(layout.rig))
    negated_disparity, negated_confidence = infer_disparity(
        CostVolume(frames, negated_layout, -volume.labels[-1], -disparity_range.low), network
    )

    log_confidence_ratio = np.log(confidence / negated_confidence).mean()
    occlusion_statistic = _compute_occlusion_statistic(volume, disparity)
    occlusion_statistic += _compute_occlusion_statistic(volume, -negated_disparity)
    evidence = (
        log_confidence_ratio / _CONFIDENCE_RATIO_SCALE
        + occlusion_statistic / _OCCLUSION_STATISTIC_SCALE
        + _GROUND_PRIOR_WEIGHT * _compute_vertical_trend(disparity)
    )
    return 1 if evidence >= 0 else -1


def _compute_vertical_trend(disparity: np.ndarray) -> float:
    """Return the covariance of standardised `disparity` with the row, scaled to [-1, 1]."""
    rows = np.linspace(-1, 1, len(disparity))[:, None]
    return np.mean(rows * (disparity - disparity.mean())) / (disparity.std() + 1e-6)


def _compute_occlusion_statistic(volume: CostVolume, disparity: np.ndarray) -> float:
    """Return Welch's t-statistic of the matching cost at samples that share a sensor position.

    It is positive if the samples of lower disparity have the higher cost.
    """
    layout = volume.layout
    position = layout.rig.to_infrared(
        *compute_pixel_centres(layout.fine_shape, layout.coarse_shape), disparity
    )
    # The z-buffer's origin is one pixel outside the sensor's.
    column, row = np.nan_to_num(np.stack(position) + 1, nan=OFF_SENSOR_POSITION).astype(np.float32)
    width, height = layout.rig.infrared.size

    label = np.rint((disparity - volume.labels[0]) / volume.label_spacing)
    adjacent_labels = label.clip(1, len(volume.labels) - 2).astype(int)[..., None] + [-1, 0, 1]
    cost = np.take_along_axis(volume.cost, adjacent_labels, axis=2).min(axis=2)

    def select_occluded_costs(sign: int) -> np.ndarray:
        z_buffer = np.full((height + 3, width + 3), EMPTY_Z_BUFFER, np.float32)
        signed_disparity = disparity * (sign * layout.pixels_per_disparity)
        return cost[detect_occlusions(column, row, signed_disparity, _MIN_OCCLUSION_GAP, z_buffer)]

    lower_costs, higher_costs = select_occluded_costs(1), select_occluded_costs(-1)
    if min(len(lower_costs), len(higher_costs)) < _MIN_OCCLUDED_SAMPLES:
        return 0
    variance = lower_costs.var() / len(lower_costs) + higher_costs.var() / len(higher_costs)
    return (lower_costs.mean() - higher_costs.mean()) / np.sqrt(variance + 1e-9)
