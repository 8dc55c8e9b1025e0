"""The repair step of the front end, for scenes in memory and for large scenes."""

import numpy as np
import xarray as xr

from infrasharp import stages
from infrasharp.io.common import TILING_THRESHOLD_PIXELS
from infrasharp.stages.dataset.attributes import INFRARED_TRANSFORM
from infrasharp.stages.dataset.contract import Flag, assign_variables, list_variables_from
from infrasharp.stages.dataset.stacks import get_stack_sizes
from infrasharp.stages.errors import InputError
from infrasharp.stages.preprocessing.saturation import estimate_saturation_level

from .options import RegistrationOptions
from .sources import open_correction_frame


def repair_scene(scene: xr.Dataset, options: RegistrationOptions) -> xr.Dataset:
    """Run `stages.repair` as `options` request."""
    if not (options.repair or options.has_calibration_frames):
        return scene
    dark, flat = (
        None if source is None else open_correction_frame(scene, source, role)
        for role, source in (("dark", options.dark), ("flat", options.flat))
    )
    return stages.repair(
        scene,
        dark=dark,
        flat=flat,
        saturation=None if options.repair else np.inf,
        detect=_needs_detection(scene, options),
        replace_suspects=options.replaces_suspects,
    )


def repair_large_scene(scene: xr.Dataset, options: RegistrationOptions) -> xr.Dataset:
    """Repair a scene without dark or flat frames, loading its infrared only for detection."""
    if not options.repair:
        return scene
    sample_count = scene["infrared"].size
    if _needs_detection(scene, options) and sample_count <= TILING_THRESHOLD_PIXELS:
        repaired = repair_scene(scene.assign(infrared=scene["infrared"].compute()), options)
        return scene.assign(repaired[list_variables_from("repair")])
    if options.replaces_suspects:
        raise InputError(
            f'repair="replace" supports up to {TILING_THRESHOLD_PIXELS:,} infrared samples, and '
            f"this scene has {sample_count:,}; crop it, or give defective pixels a weight of 0"
        )
    return assign_variables(scene, {"sensor_flags": _build_lazy_flags(scene)})


def _needs_detection(scene: xr.Dataset, options: RegistrationOptions) -> bool:
    """Return whether to search for outliers and stripes."""
    # A georeferenced raster has been resampled, so its outliers are unlikely to be defects.
    is_sensor_frame = not INFRARED_TRANSFORM.is_set(scene)
    return options.replaces_suspects or (bool(options.repair) and is_sensor_frame)


def _build_lazy_flags(scene: xr.Dataset) -> xr.Variable:
    """Return the `sensor_flags` of `stages.repair` with ``detect=False``, as a lazy variable."""
    infrared = scene.variables["infrared"]
    sizes = get_stack_sizes(scene)
    levels = xr.Variable(tuple(sizes), np.empty(tuple(sizes.values())))
    for index in np.ndindex(levels.shape):
        frame = scene.isel(dict(zip(sizes, index, strict=True)))
        levels[index] = estimate_saturation_level(frame)
    if infrared.dtype.kind == "f":
        levels = levels.astype(infrared.dtype)
    flags = (infrared >= levels) * np.uint8(Flag.SATURATED)
    flags = flags.where(np.isfinite(infrared), np.uint8(Flag.NO_DATA))
    if "sensor_weight" in scene:
        flags = flags.where(scene.variables["sensor_weight"] > 0, np.uint8(Flag.DEAD))
    return flags
