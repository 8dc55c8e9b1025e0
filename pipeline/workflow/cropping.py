"""Self-contained scenes for windows of a registered scene."""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.dataset.attributes import (
    NON_NEGATIVE,
    PLACEMENT,
    SHARP_SHAPE,
    get_tile_attributes,
)
from infrasharp.stages.dataset.bounding import is_non_negative
from infrasharp.stages.dataset.contract import COARSE_DIMS, FINE_DIMS, SENSOR_DIMS
from infrasharp.stages.dataset.placement import build_nominal_sensor, get_sensor_window


def crop_to_overlap(scene: xr.Dataset) -> xr.Dataset:
    """Return `scene` with only the sensor pixels that overlap the output grid."""
    return scene.isel(dict(zip(SENSOR_DIMS, get_sensor_window(scene), strict=True)))


def crop_scene(scene: xr.Dataset, window: Window) -> xr.Dataset:
    """Return the scene for a `window` of the output grid, with the registered samples as infrared.

    Lazy variables stay lazy.
    """
    sensor = build_nominal_sensor(scene)
    shape = np.array([span.stop - span.start for span in window])
    # The corner of the sensor grid relative to the window, as (row, column) in guide pixels.
    sensor_corner = np.subtract(sensor.shift, [span.start for span in window])
    last_index = np.array(sensor.coarse) - 1
    starts = np.floor(-sensor_corner / sensor.scale).clip(0, last_index).astype(int)
    stops = np.ceil((shape - sensor_corner) / sensor.scale).clip(starts + 1).astype(int)

    sensor_spans = {
        dim: slice(start, stop) for dim, start, stop in zip(SENSOR_DIMS, starts, stops, strict=True)
    }
    samples = select_samples(scene).isel(sensor_spans)
    variables = {name: samples.variables[name] for name in samples.data_vars}
    for name in ("guide", "flags"):
        if name in scene:
            variables[name] = scene.variables[name].isel(dict(zip(FINE_DIMS, window, strict=True)))

    placement = np.concatenate([sensor.scale, sensor_corner + starts * sensor.scale])
    attrs = get_tile_attributes(scene) | {PLACEMENT.name: placement, SHARP_SHAPE.name: shape}
    attrs[NON_NEGATIVE.name] = int(is_non_negative(scene))
    return xr.Dataset(variables, attrs=attrs)


def select_samples(scene: xr.Dataset) -> xr.Dataset:
    """Return the most processed samples on the nominal sensor grid, under the sensor's names."""
    if "registered" not in scene:
        if "repaired" in scene:
            scene = scene.assign(infrared=scene["repaired"], sensor_weight=scene["repaired_weight"])
        names = [name for name in ("infrared", "sensor_weight", "sensor_flags") if name in scene]
        return crop_to_overlap(scene)[names]
    samples = scene[["registered", "weight"]].rename(registered="infrared", weight="sensor_weight")
    return samples.rename_dims(dict(zip(COARSE_DIMS, SENSOR_DIMS, strict=True)))


def has_valid_pixels(crop: xr.Dataset) -> bool:
    """Return whether the infrared of `crop`, and its guide if it has one, have a valid pixel."""
    samples = crop_to_overlap(crop)
    has_weight = np.asarray(samples.get("sensor_weight", 1)) > 0
    if not (np.isfinite(samples["infrared"].values) & has_weight).any():
        return False
    return "guide" not in crop or bool(np.isfinite(crop["guide"].values).all(axis=2).any())
