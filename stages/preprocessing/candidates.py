"""The outliers and stripes of one frame, which may be either sensor defects or scene features."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.scene import get_guide_planes
from infrasharp.stages.numerics.regression import inpaint_low_weight
from infrasharp.stages.numerics.sensor import downsample_area

from .pixels import detect_outlier_pixels
from .quantisation import estimate_quantisation_step
from .stripes import Stripes, detect_column_stripes

# Defects are not detected in frames with fewer rows or columns than this.
_MIN_DETECTION_SIZE = 8


class Candidates(NamedTuple):
    """The mask of outlier pixels, and the stripes along each axis."""

    pixels: np.ndarray
    rows: Stripes
    columns: Stripes

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> Candidates:
        """Return no candidates for a frame of `shape`."""
        return cls(np.zeros(shape, bool), *map(Stripes.create_empty, shape))


def detect_candidates(
    values: np.ndarray, valid: np.ndarray, scene: xr.Dataset | None = None
) -> Candidates:
    """Detect the candidates among the `valid` pixels that are absent from the guide of `scene`."""
    if min(values.shape) < _MIN_DETECTION_SIZE or not valid.any():
        return Candidates.create_empty(values.shape)
    frame, _ = centre_and_inpaint(values, valid)
    get_guide: Callable[[], np.ndarray] = cache(lambda: _downsample_guide(scene, frame))
    get_step = cache(lambda: estimate_quantisation_step(values, valid))
    columns = detect_column_stripes(frame, get_guide, get_step)
    frame -= columns.offsets
    rows = detect_column_stripes(frame.T, lambda: get_guide().T, get_step)
    frame -= rows.offsets[:, None]
    return Candidates(detect_outlier_pixels(frame, valid, get_guide, get_step), rows, columns)


def centre_and_inpaint(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, float]:
    """Return float32 `values` minus a reference, interpolated where not `valid`, and the reference.

    Subtracting one of the samples preserves faint detail on a large offset in float32.
    """
    reference_value = np.float64(values.flat[valid.argmax()])
    frame = np.where(valid, values - reference_value, 0).astype(np.float32)
    if not valid.all():
        frame = inpaint_low_weight(frame, valid.astype(np.float32))
    return frame, reference_value


def _downsample_guide(scene: xr.Dataset | None, frame: np.ndarray) -> np.ndarray:
    """Return the guide's channel mean with the shape of `frame`, or zeros without a guide."""
    if scene is None or "guide" not in scene:
        return np.zeros_like(frame)
    return downsample_area(get_guide_planes(scene), frame.shape).mean(axis=0)
