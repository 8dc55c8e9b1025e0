"""Dark and flat correction."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.stages.dataset.scene import get_infrared_values
from infrasharp.stages.errors import InputError

# A pixel is dead if its response, relative to that of other pixels, is outside this range.
MIN_RELATIVE_RESPONSE = 0.2
_MAX_RELATIVE_RESPONSE = 3


class Calibration(NamedTuple):
    """A dark and a flat frame, as float64 arrays or None."""

    dark: np.ndarray | None
    flat: np.ndarray | None

    def correct_frame(self, scene: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the corrected infrared of one frame, and its weights: 0 where unresponsive."""
        values, weight = get_infrared_values(scene, registered=False)
        if self.dark is not None:
            values = values - self.dark
            weight = weight * np.isfinite(self.dark)
        if self.flat is not None:
            response = self.flat - (0 if self.dark is None else self.dark)
            valid_response = response[(weight > 0) & np.isfinite(response)]
            response /= (valid_response.size and np.median(valid_response)) or np.nan
            responsive = (response > MIN_RELATIVE_RESPONSE) & (response < _MAX_RELATIVE_RESPONSE)
            values = values / np.where(responsive, response, 1)
            weight = weight * responsive
        if not weight.any():
            raise InputError(
                "no pixel responds in the flat frame; give a uniformly lit frame as flat"
                if self.flat is not None
                else "the dark frame has no valid pixel; check the file"
            )
        return values, weight


def convert_calibration_frame(
    frame: ArrayLike | None, name: str, shape: tuple[int, int]
) -> np.ndarray | None:
    """Return `frame` as float64, with NaN where masked; raise InputError unless it has `shape`."""
    if frame is None:
        return None
    if np.shape(frame) != shape:
        raise InputError(f"the {name} frame has shape {np.shape(frame)}; give {shape}")
    return np.ma.asarray(frame, np.float64).filled(np.nan)
