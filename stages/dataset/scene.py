"""Conversion from a Dataset to the arrays that the upsampling methods use, and back."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.bounds import apply_bounds
from infrasharp.stages.numerics.resample import resize_nearest
from infrasharp.stages.numerics.sensor import MAX_SCALE, Sensor

from .attributes import (
    ATTRIBUTES,
    MODEL_KIND,
    PLACEMENT,
    SENSOR_BLUR,
    SENSOR_SHIFT,
    drop_invalidated_attributes,
)
from .bounding import compute_bounds
from .contract import Flag, assign_variables, get_variable
from .placement import build_nominal_sensor, check_size_order, get_fine_shape, get_sensor_window
from .radiance import convert_to_linear, get_planck_converter
from .registration import has_registration_failed

# The flags of pixels that are NaN in `sharp`.
_MISSING_FLAGS = np.uint8(Flag.NO_DATA | Flag.OUT_OF_VIEW)


def validate_weight(weight: np.ndarray) -> np.ndarray:
    """Return `weight`, or raise InputError if any value is NaN or outside 0 to 1."""
    minimum, maximum = weight.min(), weight.max()
    if not (minimum >= 0 and maximum <= 1):
        raise InputError(
            f"weight ranges from {minimum:g} to {maximum:g} but must lie between 0 and 1; "
            "rescale it, and replace NaN with 0"
        )
    return weight


def get_finite_variable(scene: xr.Dataset, name: str) -> np.ndarray:
    """Return the values of the variable `name`, which must all be finite."""
    values = get_variable(scene, name)
    if not np.isfinite(values).all():
        raise InputError(f"{name!r} contains NaN or infinite values; replace them with finite ones")
    return values


def get_infrared_values(
    scene: xr.Dataset, registered: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most processed version of the infrared, in its own units, and its weights.

    If `registered` is true, the values are on the coarse grid; an infrared that no stage has
    registered is assumed to share the guide's view. Otherwise they are on the sensor's grid.
    """
    if registered and "registered" in scene:
        values_name, weight_name = "registered", "weight"
    elif "repaired" in scene:
        values_name, weight_name = "repaired", "repaired_weight"
    else:
        values_name, weight_name = "infrared", "sensor_weight"
    values = get_variable(scene, values_name)
    stored_weight = (
        validate_weight(get_variable(scene, weight_name)) if weight_name in scene else np.float32(1)
    )
    weight = np.where(np.isfinite(values), stored_weight, np.float32(0))
    if registered and values_name != "registered":
        window = get_sensor_window(scene)
        values, weight = values[window], weight[window]
    if not weight.any():
        raise InputError("the infrared image has no valid pixel; check the file and its weights")
    return values, weight


def get_linear_samples(scene: xr.Dataset, registered: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 samples in linear units, and their weights; both are 0 at missing pixels."""
    values, weight = get_infrared_values(scene, registered)
    return np.where(weight > 0, convert_to_linear(scene, values), 0).astype(np.float32), weight


def build_sensor(scene: xr.Dataset) -> Sensor:
    """Build the sensor operator with the shift and blur from `fit_sensor`, which default to 0."""
    sensor = build_nominal_sensor(scene)
    if sensor.pitch is None:
        check_size_order(sensor.fine, sensor.coarse)
    if max(sensor.scale) > MAX_SCALE:
        raise InputError(
            f"an infrared pixel spans {max(sensor.scale):g} guide pixels, and the maximum is "
            f"{MAX_SCALE}; give a scale to downsample the guide"
        )
    return sensor.with_shift_and_blur(SENSOR_SHIFT.get(scene, (0, 0)), SENSOR_BLUR.get(scene, 0))


def get_measurement(scene: xr.Dataset) -> tuple[np.ndarray, np.ndarray, Sensor]:
    """Return the data term: linear samples, their weights and the sensor operator.

    The weight of a sample that lies partly outside the guide is reduced.
    """
    samples, weight = get_linear_samples(scene)
    sensor = build_sensor(scene)
    return samples, weight * sensor.coverage_weight, sensor


def has_guide(scene: xr.Dataset) -> bool:
    """Return whether the scene has a guide whose registration has not failed."""
    return "guide" in scene and not has_registration_failed(scene)


def get_guide_planes(scene: xr.Dataset) -> np.ndarray:
    """Return the filled guide as (channel, row, column), or a plane of zeros if it is unusable."""
    if not has_guide(scene):
        return np.zeros((1, *get_fine_shape(scene)), np.uint8)
    return np.ascontiguousarray(np.moveaxis(_get_filled_guide(scene), 2, 0))


def _get_filled_guide(scene: xr.Dataset) -> np.ndarray:
    """Return the guide, in which missing pixels take the value of the nearest valid pixel."""
    guide = get_variable(scene, "guide")
    missing = _find_missing_guide_pixels(scene)
    if missing is not None:
        if missing.all():
            raise InputError("the guide has no valid pixel; check the file")
        nearest_rows, nearest_columns = ndimage.distance_transform_edt(
            missing, return_distances=False, return_indices=True
        )
        guide = guide[nearest_rows, nearest_columns]
    dtype = guide.dtype if guide.dtype in (np.uint8, np.uint16) else np.float32
    return guide.astype(dtype, copy=False)


def _find_missing_guide_pixels(scene: xr.Dataset) -> np.ndarray | None:
    """Return the mask of guide pixels with a non-finite channel, or None if there are none."""
    guide = get_variable(scene, "guide")
    if guide.dtype.kind != "f" or np.isfinite(guide).all():
        return None
    return ~np.isfinite(guide).all(axis=2)


def get_sensor_flags(scene: xr.Dataset) -> np.ndarray:
    """Return `sensor_flags`, or derive it: DEAD at weight 0, and NO_DATA at any other NaN."""
    if "sensor_flags" in scene:
        return get_variable(scene, "sensor_flags")
    is_finite = np.isfinite(get_variable(scene, "infrared"))
    flags = np.where(is_finite, np.uint8(0), np.uint8(Flag.NO_DATA))
    if "sensor_weight" in scene:
        flags[get_variable(scene, "sensor_weight") == 0] = Flag.DEAD
    return flags


def get_flags(scene: xr.Dataset) -> np.ndarray:
    """Return `flags`, or derive it from the sensor's flags as for an aligned pair."""
    if "flags" in scene:
        return get_variable(scene, "flags")
    flags = get_sensor_flags(scene)
    if PLACEMENT.is_set(scene):
        flags = np.pad(flags[get_sensor_window(scene)], 1, constant_values=Flag.OUT_OF_VIEW)
        for axis, positions in enumerate(build_nominal_sensor(scene).compute_positions()):
            # 0.5 rounds to the nearest sample, and 1 skips the padding.
            indices = np.floor(positions + 1.5).astype(np.intp)
            flags = flags.take(indices, axis, mode="clip")
    return resize_flags_to_guide(scene, flags)


def resize_flags_to_guide(scene: xr.Dataset, flags: np.ndarray) -> np.ndarray:
    """Resize `flags` to the guide's grid, and add NO_DATA where the guide is missing."""
    shape = get_fine_shape(scene)
    flags = resize_nearest(flags, shape) if flags.any() else np.zeros(shape, np.uint8)
    missing = _find_missing_guide_pixels(scene) if has_guide(scene) else None
    if missing is not None:
        flags[missing] |= np.uint8(Flag.NO_DATA)
    return flags


def get_model_attributes(scene: xr.Dataset) -> dict[str, Any]:
    """Return the attributes that describe the model and its graph settings."""
    return {
        name: value
        for name, value in scene.attrs.items()
        if name in ATTRIBUTES and ATTRIBUTES[name].producer in ("extract_features", "enlarge")
    }


def assign_sharp(
    scene: xr.Dataset,
    sharp: np.ndarray,
    uncertainty: np.ndarray | None = None,
    *,
    guided: bool = True,
    interpolated: bool = False,
    **attrs: Any,
) -> xr.Dataset:
    """Add a method's result in the infrared's units, with NaN at missing and out-of-view pixels.

    `sharp` is in the units of `get_linear_samples`, and is bounded by the samples around it; the
    guide widens the bounds if `guided`. An `interpolated` result is neither converted nor bounded.
    `sharp` may be modified in place. The uncertainty and attributes of any earlier method are
    dropped, except for the settings that belong to the scene's `features` or `affinity`.
    """
    if not interpolated:
        sharp, uncertainty = _bound_and_convert(scene, sharp, uncertainty, guided)

    flags = get_flags(scene)
    # The reduction avoids allocating a mask when no pixel is missing.
    if np.bitwise_or.reduce(flags, axis=None) & _MISSING_FLAGS:
        missing = (flags & _MISSING_FLAGS) > 0
        sharp[missing] = np.nan
        if uncertainty is not None:
            uncertainty = np.where(missing, np.float32("nan"), uncertainty)

    arrays = {"sharp": sharp, "flags": flags}
    if uncertainty is not None:
        arrays["uncertainty"] = uncertainty
    attrs = _get_graph_settings(scene) | attrs
    scene = drop_invalidated_attributes(scene.drop_vars("uncertainty", errors="ignore"), "method")
    return assign_variables(scene, arrays, **attrs)


def _get_graph_settings(scene: xr.Dataset) -> dict[str, Any]:
    """Return the attributes that a later stage needs with the scene's `features` or `affinity`."""
    if "features" not in scene and "affinity" not in scene:
        return {}
    return {
        name: value
        for name, value in get_model_attributes(scene).items()
        if name == MODEL_KIND.name or name.startswith("graph_")
    }


def _bound_and_convert(
    scene: xr.Dataset, sharp: np.ndarray, uncertainty: np.ndarray | None, guided: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return bounded `sharp` in the infrared's units, and an uncertainty of at least its change."""
    samples, weight, sensor = get_measurement(scene)
    guide = _get_filled_guide(scene) if guided and has_guide(scene) else None
    sharp = np.ascontiguousarray(sharp, np.float32)
    change = apply_bounds(sharp, *compute_bounds(scene, samples, weight, sensor, guide), sensor)
    converter = get_planck_converter(scene)
    if uncertainty is not None:
        indices = np.flatnonzero(change != 0)
        distance = np.abs(change.take(indices))
        if converter is not None:
            distance = converter.to_temperature_difference(distance, sharp.take(indices))
        uncertainty = uncertainty.copy()
        uncertainty.put(indices, np.maximum(uncertainty.take(indices), distance))
    return sharp if converter is None else converter.to_temperature(sharp), uncertainty
