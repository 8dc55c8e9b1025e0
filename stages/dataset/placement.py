"""The position of the sensor's grid on the guide's, for scenes that need no warp.

The two grids share their outer edges unless the `PLACEMENT` attribute gives a pitch and a corner.
"""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.validation import require_positive
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.sensor import MAX_SCALE, Sensor

from .attributes import PLACEMENT, SHARP_SHAPE

# An overlap with the guide of less than this fraction of a sensor pixel is rounding error.
_OVERLAP_TOLERANCE = 1e-6


def get_fine_shape(scene: xr.Dataset) -> tuple[int, int]:
    """Return the result's (rows, columns): the guide's, or those set by `scale` without a guide."""
    if "guide" in scene:
        return scene.sizes["y"], scene.sizes["x"]
    shape = SHARP_SHAPE.get(scene)
    if shape is None:
        raise InputError(
            "there is no guide; give a visible image of the scene second, or a scale "
            "(scale=4, --scale 4)"
        )
    row_count, column_count = shape
    return int(row_count), int(column_count)


def get_sensor_shape(scene: xr.Dataset) -> tuple[int, int]:
    """Return the infrared's (rows, columns)."""
    return scene.sizes["sensor_y"], scene.sizes["sensor_x"]


def compute_output_shape(scene: xr.Dataset, scale: float) -> tuple[int, int]:
    """Return the infrared's (rows, columns) multiplied by `scale`, which must be in range."""
    if not 1 <= require_positive("scale", scale) <= MAX_SCALE:
        raise InputError(f"scale is {scale:g}; give a value between 1 and {MAX_SCALE}")
    row_count, column_count = get_sensor_shape(scene)
    return round(row_count * scale), round(column_count * scale)


def check_size_order(fine: tuple[int, ...], coarse: tuple[int, ...]) -> None:
    """Raise InputError if the guide's shape `fine` is smaller than the infrared's, `coarse`."""
    if fine[0] < coarse[0] or fine[1] < coarse[1]:
        raise InputError(
            f"the guide is {fine[1]}x{fine[0]} and the infrared {coarse[1]}x{coarse[0]}; "
            "give the infrared first and the larger, visible image second"
        )


def get_sensor_window(scene: xr.Dataset) -> tuple[slice, slice]:
    """Return the (row, column) slices of the sensor pixels that overlap the guide."""
    sensor_shape = get_sensor_shape(scene)
    placement = PLACEMENT.get(scene)
    if placement is None:
        return slice(0, sensor_shape[0]), slice(0, sensor_shape[1])
    pitch, corner = np.reshape(placement, (2, 2))
    start = np.floor(_OVERLAP_TOLERANCE - corner / pitch).clip(0, sensor_shape).astype(int)
    stop = np.ceil((get_fine_shape(scene) - corner) / pitch - _OVERLAP_TOLERANCE)
    stop = stop.clip(start, sensor_shape)
    return slice(int(start[0]), int(stop[0])), slice(int(start[1]), int(stop[1]))


def build_nominal_sensor(scene: xr.Dataset) -> Sensor:
    """Build the sensor operator without the fitted shift and blur."""
    rows, columns = get_sensor_window(scene)
    fine_shape = get_fine_shape(scene)
    coarse_shape = rows.stop - rows.start, columns.stop - columns.start
    placement = PLACEMENT.get(scene)
    if placement is None:
        if "registered" in scene:
            coarse_shape = scene["registered"].shape[-2], scene["registered"].shape[-1]
        return Sensor(fine_shape, coarse_shape)
    pitch_y, pitch_x, corner_y, corner_x = map(float, placement)
    window_corner = corner_y + pitch_y * rows.start, corner_x + pitch_x * columns.start
    return Sensor(fine_shape, coarse_shape, shift=window_corner, pitch=(pitch_y, pitch_x))
