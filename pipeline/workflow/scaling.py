"""The output grid that the `scale` parameter selects."""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.validation import require_positive
from infrasharp.stages.dataset.attributes import (
    GUIDE_SIZE_AS_READ,
    GUIDE_TRANSFORM,
    INFRARED_TRANSFORM,
    INFRARED_VIEW,
)
from infrasharp.stages.dataset.contract import FINE_DIMS, assign_variables
from infrasharp.stages.dataset.geography import get_input_georeference
from infrasharp.stages.dataset.placement import compute_output_shape
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.sensor import downsample_area


def apply_scale(scene: xr.Dataset, scale: float) -> xr.Dataset:
    """Return `scene` with an output grid of `scale` pixels per infrared pixel."""
    if "guide" in scene:
        return _downsample_guide(scene, require_positive("scale", scale))
    return scene.assign_attrs(sharp_shape=np.array(compute_output_shape(scene, scale)))


def _downsample_guide(scene: xr.Dataset, scale: float) -> xr.Dataset:
    """Downsample the guide to `scale`, and update the attributes that are in guide pixels."""
    height, width = (scene.sizes[dim] for dim in FINE_DIMS)
    native_scale = _compute_native_scale(scene)
    # The upper limit allows for half a guide pixel of rounding.
    if not 1 <= scale <= native_scale * (1 + 0.5 / width):
        raise InputError(
            f"scale is {scale:g}, which this guide cannot provide; give a value between 1 and "
            f"{native_scale:.3g}, with the infrared first and the guide second"
        )
    new_width = min(round(width * scale / native_scale), width)
    new_height = max(round(height * new_width / width), 1)

    attrs = {GUIDE_SIZE_AS_READ.name: np.array([width, height])}
    if (georeference := get_input_georeference(scene, "guide")) is not None:
        pitch = height / new_height, width / new_width
        attrs |= georeference.regrid(pitch).build_attributes("guide")
    if (infrared_view := INFRARED_VIEW.get(scene)) is not None:
        attrs[INFRARED_VIEW.name] = infrared_view * new_width / width

    planes = np.moveaxis(scene["guide"].values, 2, 0).astype(np.float32)
    guide = np.moveaxis(downsample_area(planes, (new_height, new_width)), 0, 2)
    return assign_variables(scene.drop_vars("guide"), {"guide": guide}, **attrs)


def _compute_native_scale(scene: xr.Dataset) -> float:
    """Return the number of guide pixels per infrared pixel along a row."""
    infrared_transform = INFRARED_TRANSFORM.get(scene)
    guide_transform = GUIDE_TRANSFORM.get(scene)
    if infrared_transform is None or guide_transform is None:
        return scene.sizes["x"] / scene.sizes["sensor_x"]
    return _compute_pixel_width(infrared_transform) / _compute_pixel_width(guide_transform)


def _compute_pixel_width(transform: np.ndarray) -> float:
    """Return the distance between adjacent columns in map units."""
    x_per_column, y_per_column = transform.reshape(2, 3)[:, 0]
    return np.hypot(x_per_column, y_per_column)
