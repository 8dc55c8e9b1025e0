"""The decision of which candidates of a frame are sensor defects."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import PLANCK_B
from infrasharp.stages.dataset.scene import get_infrared_values

from .calibration import MIN_RELATIVE_RESPONSE, Calibration
from .candidates import Candidates, centre_and_inpaint, detect_candidates
from .rails import find_rail_pixels


class Defects(NamedTuple):
    """The mask of pixels to inpaint, and the offset to subtract from each row and column."""

    pixels: np.ndarray
    row_offsets: np.ndarray
    column_offsets: np.ndarray

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> Defects:
        """Return no defects for a frame of `shape`."""
        return cls(np.zeros(shape, bool), *(np.zeros(size, np.float32) for size in shape))


def confirm_defects(
    scene: xr.Dataset,
    candidates: Candidates,
    calibration: Calibration,
    persistent: Defects,
    confirm_all: bool,
) -> Defects:
    """Return the `persistent` defects of one frame, and the `candidates` with other evidence."""
    pixels, rows, columns = candidates
    if not (pixels.any() or rows.offsets.any() or columns.offsets.any()):
        return Defects.create_empty(pixels.shape)._replace(pixels=persistent.pixels)
    values, weight = get_infrared_values(scene, registered=False)
    valid = weight > 0
    is_stuck = find_rail_pixels(scene, values, valid, pixels)
    if calibration.dark is not None and not PLANCK_B.is_set(scene):
        is_stuck |= _find_pixels_at_dark_level(values - calibration.dark, valid, candidates)
    stuck_rows = rows.is_isolated & (is_stuck | ~valid).all(axis=1)
    stuck_columns = columns.is_isolated & (is_stuck | ~valid).all(axis=0)

    is_defect = is_stuck | confirm_all
    is_defective_row = np.full_like(stuck_rows, confirm_all)
    is_defective_column = np.full_like(stuck_columns, confirm_all)
    for frame in calibration:
        if frame is not None:
            reference = detect_candidates(frame, valid & np.isfinite(frame))
            is_defect |= reference.pixels
            is_defective_row |= reference.rows.is_isolated
            is_defective_column |= reference.columns.is_isolated
    return Defects(
        (pixels & is_defect) | persistent.pixels | stuck_rows[:, None] | stuck_columns,
        np.where(is_defective_row, rows.offsets, (rows.offsets != 0) * persistent.row_offsets),
        np.where(
            is_defective_column, columns.offsets, (columns.offsets != 0) * persistent.column_offsets
        ),
    )


def _find_pixels_at_dark_level(
    signal: np.ndarray, valid: np.ndarray, candidates: Candidates
) -> np.ndarray:
    """Return the candidates whose dark-corrected `signal` is far below their neighbours'."""
    is_candidate = (
        candidates.pixels | candidates.rows.is_isolated[:, None] | candidates.columns.is_isolated
    )
    expected, reference = centre_and_inpaint(signal, valid & np.isfinite(signal) & ~is_candidate)
    return is_candidate & (np.abs(signal) < MIN_RELATIVE_RESPONSE * (expected + reference))
