"""Defects that keep their position on the sensor while the scene moves over a time stack."""

from itertools import pairwise

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.placement import get_sensor_shape

from .calibration import Calibration
from .candidates import Candidates, centre_and_inpaint, detect_candidates
from .evidence import Defects
from .motion import detect_translation

# A long stack is sampled at these lags from each of this many evenly spaced frames.
_SAMPLE_LAGS = (0, 1, 4, 16)
_SAMPLE_START_COUNT = 4
# A defect is a candidate in at least this fraction of the sampled frames, and in both frames of a
# pair between which the scene moved by this many pixels; for a stripe, across the stripe.
_MIN_FRAME_FRACTION = 1 / 3
_MIN_DISPLACEMENT = 2


def find_persistent_defects(stack: xr.Dataset, calibration: Calibration) -> Defects:
    """Return the persistent defects of a time stack with one band."""
    frames = [stack.isel(time=index) for index in _select_frame_indices(stack.sizes["time"])]
    frames = [frame for frame in frames if _has_valid_pixel(frame)]
    if len(frames) <= 1:
        return Defects.create_empty(get_sensor_shape(stack))
    candidates, images = zip(*(_inspect_frame(frame, calibration) for frame in frames), strict=True)
    row_offsets = np.stack([each.rows.offsets for each in candidates])
    column_offsets = np.stack([each.columns.offsets for each in candidates])
    # The (frame, ...) detections of pixels, rows and columns.
    detections = (
        np.stack([each.pixels for each in candidates]),
        row_offsets != 0,
        column_offsets != 0,
    )
    pixels, rows, columns = _confirm_by_motion(detections, images)
    return Defects(
        pixels, rows * _compute_median(row_offsets), columns * _compute_median(column_offsets)
    )


def _select_frame_indices(frame_count: int) -> np.ndarray:
    """Return the increasing indices of the frames to analyse."""
    if frame_count <= _SAMPLE_START_COUNT * len(_SAMPLE_LAGS):
        return np.arange(frame_count)
    starts = np.linspace(0, frame_count - 1 - max(_SAMPLE_LAGS), _SAMPLE_START_COUNT, dtype=int)
    return np.unique(np.add.outer(starts, _SAMPLE_LAGS))


def _has_valid_pixel(frame: xr.Dataset) -> bool:
    """Return whether a finite pixel of `frame` has a nonzero weight."""
    return bool((np.isfinite(frame["infrared"]) & (frame.get("sensor_weight", 1) > 0)).any())


def _inspect_frame(frame: xr.Dataset, calibration: Calibration) -> tuple[Candidates, np.ndarray]:
    """Return the candidates of `frame`, and its image without them."""
    values, weight = calibration.correct_frame(frame)
    candidates = detect_candidates(values, weight > 0, frame)
    values = values - candidates.rows.offsets[:, None] - candidates.columns.offsets
    image, _ = centre_and_inpaint(values, (weight > 0) & ~candidates.pixels)
    return candidates, image


def _confirm_by_motion(
    detections: tuple[np.ndarray, ...], images: tuple[np.ndarray, ...]
) -> list[np.ndarray]:
    """Return the masks of the pixels, rows and columns whose `detections` persist under motion."""
    recurrent = [each & (each.mean(axis=0) >= _MIN_FRAME_FRACTION) for each in detections]
    confirmed = [np.zeros_like(each[0]) for each in detections]
    pairs = [*pairwise(range(len(images))), *((0, index) for index in range(2, len(images)))]
    for first, second in pairs:
        pending = [
            each[first] & each[second] & ~mask
            for each, mask in zip(recurrent, confirmed, strict=True)
        ]
        if any(mask.any() for mask in pending):
            translation = detect_translation(images[first], images[second])
            has_moved = np.abs(translation) >= _MIN_DISPLACEMENT
            for index, is_evidence in enumerate((has_moved.any(), *has_moved)):
                confirmed[index] |= pending[index] & is_evidence
    return confirmed


def _compute_median(offsets: np.ndarray) -> np.ndarray:
    """Return the median over frames of each line's nonzero (frame, line) `offsets`."""
    return np.ma.median(np.ma.masked_equal(offsets, 0), axis=0).filled(0)
