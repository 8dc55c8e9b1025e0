"""Estimation of the level at which a frame is clipped."""

import numpy as np
import xarray as xr
from scipy import ndimage

from infrasharp.stages.dataset.attributes import SATURATION_LEVEL
from infrasharp.stages.dataset.contract import SENSOR_DIMS

from .quantisation import compute_adjacent_differences, estimate_quantisation_step
from .rails import is_full_scale

# Only pixels within this distance of one pixel at the frame's maximum are analysed.
_WINDOW_RADIUS = 128
# The plateau is the set of pixels at the maximum. Only one of this size can be clipped.
_MIN_PLATEAU_SIZE = 4
# Another level is adjacent to the plateau's if it is within this many quantisation steps.
_ADJACENT_LEVEL_STEPS = 1.5

# The tie fraction is the fraction of adjacent pairs outside the plateau that are equal. Below this
# fraction quantisation cannot cause a plateau, if it is this many times the adjacent level's size.
_MAX_UNQUANTISED_TIE_FRACTION = 0.05
_MIN_ADJACENT_LEVEL_RATIO = 4
# Below this tie fraction, the noise would break up a uniform object with the given probability.
_MAX_NOISY_TIE_FRACTION = 0.65
_MAX_CHANCE_PROBABILITY = 1e-3

# The edge profile is the decrease from each ring of pixels around the plateau to the next.
_RING_COUNT = 3
# Clipping leaves a discontinuity of slope, whereas optical blur approaches a uniform object's level
# gradually. So the first decrease is at least this fraction of the largest,
_MIN_FIRST_DECREASE_FRACTION = 0.25
# and at most this fraction of the first ring is at the adjacent level.
_MAX_ADJACENT_LEVEL_FRACTION = 0.1
# The edge is wider than a sharp object's if the last decrease exceeds this fraction of the largest.
_MIN_LAST_DECREASE_FRACTION = 0.1


def estimate_saturation_level(frame: xr.Dataset) -> float:
    """Return the lowest saturated value of one frame, or infinity if there is none.

    This is the camera's declared level, or the frame's maximum if that is lower and is clipped. A
    lazy frame is only reduced, and one window of it is loaded.
    """
    declared_level = float(SATURATION_LEVEL.get(frame, np.inf))
    values = _load_window_at_maximum(frame)
    valid = np.isfinite(values)
    maximum = float(values.max(where=valid, initial=-np.inf))
    plateau = values == maximum
    if not (valid & ~plateau).any():
        return declared_level
    if is_full_scale(frame, values[valid]) or _is_clipped(values, plateau, valid & ~plateau):
        return min(declared_level, maximum)
    return declared_level


def _load_window_at_maximum(frame: xr.Dataset) -> np.ndarray:
    """Return the values, NaN if invalid, around the row that has the most pixels at the maximum."""
    values = frame.variables["infrared"].transpose(*SENSOR_DIMS).data
    valid = np.isfinite(values)
    if "sensor_weight" in frame:
        valid = valid & (frame.variables["sensor_weight"].transpose(*SENSOR_DIMS).data > 0)
    values = np.where(valid, values, np.float32("-inf"))
    row_maxima = np.asarray(values.max(axis=1))
    rows = np.flatnonzero(row_maxima == row_maxima.max())
    row = rows[np.asarray((values[rows] == row_maxima.max()).sum(axis=1)).argmax()]
    column = np.asarray(values[row]).argmax()
    spans = (slice(max(i - _WINDOW_RADIUS, 0), i + _WINDOW_RADIUS) for i in (row, column))
    window = np.asarray(values[tuple(spans)])
    return np.where(np.isfinite(window), window, np.float32("nan"))


def _is_clipped(values: np.ndarray, plateau: np.ndarray, background: np.ndarray) -> bool:
    """Return whether `plateau` is better explained by clipping than by a uniform object."""
    plateau_size = np.count_nonzero(plateau)
    if plateau_size < _MIN_PLATEAU_SIZE:
        return False
    differences = compute_adjacent_differences(values, background)
    if not differences.size:
        return False
    tie_fraction = np.mean(differences == 0)
    deficit = values[plateau][0] - values
    step = estimate_quantisation_step(values, plateau | background)
    at_adjacent_level = background & (deficit < _ADJACENT_LEVEL_STEPS * step)
    if tie_fraction < _MAX_UNQUANTISED_TIE_FRACTION:
        return bool(plateau_size > _MIN_ADJACENT_LEVEL_RATIO * at_adjacent_level.sum())

    distance = ndimage.distance_transform_cdt(~plateau, "taxicab")
    rings = [background & (distance == index + 1) for index in range(_RING_COUNT)]
    if not all(ring.any() for ring in rings):
        return False
    decreases = np.diff([deficit[ring].mean() for ring in rings], prepend=0)
    is_abrupt = (
        decreases[0] >= _MIN_FIRST_DECREASE_FRACTION * decreases.max()
        and at_adjacent_level[rings[0]].mean() <= _MAX_ADJACENT_LEVEL_FRACTION
    )
    plateau_tie_count = compute_adjacent_differences(values, plateau).size
    is_improbable = (
        tie_fraction < _MAX_NOISY_TIE_FRACTION
        and tie_fraction**plateau_tie_count < _MAX_CHANCE_PROBABILITY
    )
    has_wide_edge = decreases[-1] > _MIN_LAST_DECREASE_FRACTION * decreases.max()
    return bool(is_abrupt and (is_improbable or has_wide_edge))
