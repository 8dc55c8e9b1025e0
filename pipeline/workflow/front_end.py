"""The registration front end, which serves both whole-image and tiled upsampling."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp import stages
from infrasharp.io.common import TILING_THRESHOLD_PIXELS
from infrasharp.io.input_files import record_input_files
from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.dataset.attributes import (
    GUIDE_SIZE_AS_READ,
    GUIDE_TRANSFORM,
    INFRARED_TRANSFORM,
    REGISTRATION,
    RIG,
    SENSOR_BLUR,
    SENSOR_SHIFT,
)
from infrasharp.stages.dataset.geography import assign_coordinates, register_by_coordinates
from infrasharp.stages.dataset.placement import (
    compute_output_shape,
    get_fine_shape,
    get_sensor_shape,
)
from infrasharp.stages.dataset.registration import has_registration_failed
from infrasharp.stages.dataset.scene import build_sensor
from infrasharp.stages.errors import InputError, RegistrationError
from infrasharp.stages.numerics.resample import resize_nearest
from infrasharp.stages.numerics.sensor import MAX_SCALE

from .cropping import crop_scene, crop_to_overlap
from .methods import METHOD_SPECS, Method
from .options import RegistrationOptions
from .patches import select_patches
from .repairing import repair_large_scene, repair_scene
from .sources import Source

# The largest output grid that is registered or upsampled in memory.
MAX_IN_MEMORY_PIXELS = 100_000_000
_MAX_ASPECT_ERROR = 1  # infrared pixels


class RegisteredScene(NamedTuple):
    """A registered scene, and the windows from which its statistics can be estimated.

    A scene that was registered in memory has one window, which covers it.
    """

    scene: xr.Dataset
    patches: list[Window]


def needs_tiling(scene: xr.Dataset) -> bool:
    """Return whether `scene` is lazy or its output grid exceeds `MAX_IN_MEMORY_PIXELS`."""
    is_lazy = any(variable.chunks for variable in scene.variables.values())
    return is_lazy or math.prod(get_fine_shape(scene)) > MAX_IN_MEMORY_PIXELS


def run_front_end(
    scene: xr.Dataset, options: RegistrationOptions, tiled_method: Method | None = None
) -> RegisteredScene:
    """Validate and register `scene`, and record the files that `options` refers to.

    `tiled_method` is the method that will produce a lazy result, if any. A large scene is then
    registered from patches where possible, and otherwise is subject to `MAX_IN_MEMORY_PIXELS`.
    """
    options.check_scene(scene)
    shape = get_fine_shape(scene)
    if options.view == "infrared":
        output_shape = compute_output_shape(scene, 1 if options.scale is None else options.scale)
        _check_fits_in_memory(max(math.prod(shape), math.prod(output_shape)))
        scene = scene.compute()
    elif tiled_method is not None:
        pixel_count = math.prod(shape)
        if pixel_count > TILING_THRESHOLD_PIXELS and tiled_method.spec.tileable:
            registered = _register_from_patches(scene, options)
            if registered is not None:
                return registered
        _check_fits_in_memory(pixel_count)
        scene = scene.compute()
    scene = _register_in_memory(scene, options)
    return RegisteredScene(scene, [tuple(slice(0, size) for size in get_fine_shape(scene))])


def _check_fits_in_memory(pixel_count: int) -> None:
    """Raise InputError if `pixel_count` exceeds `MAX_IN_MEMORY_PIXELS`."""
    if pixel_count > MAX_IN_MEMORY_PIXELS:
        tileable = ", ".join(kind for kind, spec in METHOD_SPECS.items() if spec.tileable)
        raise InputError(
            f"the output has {pixel_count:,} pixels, and above {MAX_IN_MEMORY_PIXELS:,} the pair "
            "must be aligned or georeferenced, in the guide view, with no dark or flat frame, "
            "and the method one of "
            f"{tileable}; crop the images, or give a smaller scale"
        )


def _register_in_memory(scene: xr.Dataset, options: RegistrationOptions) -> xr.Dataset:
    """Run the repair, geometry, stereo and sensor-fit stages on the whole scene."""
    options = options.read_files()
    scene = record_input_files(scene, options.input_files)
    scene = repair_scene(scene, options)
    scene = _determine_geometry(scene, options)
    if RIG.is_set(scene):
        scene = stages.estimate_disparity(
            scene,
            disparity=_resize_map(scene, options.disparity, in_pixels=True),
            depth=_resize_map(scene, options.depth, in_pixels=False),
            strict=options.strict,
            device=options.device,
        )
    if _needs_flow(scene, options):
        scene = stages.estimate_flow(scene)
    if options.view == "infrared":
        scene = stages.warp_guide(scene, scale=options.scale)
    elif has_registration_failed(scene):
        scene = _preserve_aspect_ratio(scene)
    elif RIG.is_set(scene):
        scene = stages.warp(scene, device=options.device)
        scene = stages.reconstruct_occlusions(scene)
    if options.align:
        return stages.fit_sensor(scene)
    return stages.fit_sensor(scene, shift=(0, 0), blur=0)


def _needs_flow(scene: xr.Dataset, options: RegistrationOptions) -> bool:
    """Return whether dense alignment is due; map coordinates are taken as exact."""
    is_georeferenced = INFRARED_TRANSFORM.is_set(scene) and GUIDE_TRANSFORM.is_set(scene)
    if not options.align or "flow" in scene or is_georeferenced:
        return False
    # In the guide view a wrong flow displaces the measurement, so a rig that `align` has just
    # fitted to this scene is left as it is.
    return options.view == "infrared" or options.rig is not None


def _preserve_aspect_ratio(scene: xr.Dataset) -> xr.Dataset:
    """Leave the grid of an unused guide, unless its aspect ratio is the infrared's."""
    height, width = get_fine_shape(scene)
    sensor_height, sensor_width = get_sensor_shape(scene)
    if abs(sensor_width * height / width - sensor_height) <= _MAX_ASPECT_ERROR:
        return scene
    scale = round(min(height / sensor_height, width / sensor_width, MAX_SCALE))
    return stages.warp_guide(scene, scale=scale)


def _determine_geometry(scene: xr.Dataset, options: RegistrationOptions) -> xr.Dataset:
    """Relate the two views by the rig, by image alignment or by their map coordinates."""
    if options.rig is not None:
        return stages.rectify(scene, rig=options.rig, strict=options.strict)
    if options.align and "guide" in scene:
        return stages.align(scene, strict=options.strict)
    georeferenced = register_by_coordinates(scene)
    return scene.assign_attrs(registration="given") if georeferenced is None else georeferenced


def _get_first_channel(image: Source | None) -> np.ndarray | None:
    """Return the first channel of an image option after `read_files`, or None if it is unset."""
    return None if image is None else np.asarray(image)[..., 0]


def _resize_map(scene: xr.Dataset, image: Source | None, *, in_pixels: bool) -> np.ndarray | None:
    """Return a disparity or depth map, resized if `scale` has downsampled the guide it matches."""
    values = _get_first_channel(image)
    if values is None or values.shape[::-1] != tuple(GUIDE_SIZE_AS_READ.get(scene, ())):
        return values
    shape = get_fine_shape(scene)
    resized = resize_nearest(values, shape)
    return resized * (shape[1] / values.shape[1]) if in_pixels else resized


def _register_from_patches(
    scene: xr.Dataset, options: RegistrationOptions
) -> RegisteredScene | None:
    """Register an aligned pair without loading it; return None if its samples need processing."""
    if options.rig is not None or options.has_calibration_frames:
        return None
    georeferenced = register_by_coordinates(scene)
    if georeferenced is None:
        scene = scene.assign_attrs(registration="aligned" if options.align else "given")
    elif RIG.is_set(georeferenced):
        return None
    else:
        scene = georeferenced
    scene = scene.assign_attrs(sensor_shift=np.zeros(2), sensor_blur=0.0)
    build_sensor(scene)  # Raises if the scale is out of range.
    scene = repair_large_scene(scene, options)
    patches = select_patches(scene)
    if options.align and "guide" in scene:
        max_texture_patch = crop_scene(scene, patches[-1]).compute()
        if georeferenced is None and not _is_aligned(max_texture_patch):
            return None
        fitted = stages.fit_sensor(max_texture_patch)
        scene = scene.assign_attrs(
            sensor_shift=SENSOR_SHIFT.get(fitted), sensor_blur=SENSOR_BLUR.get(fitted)
        )
    return RegisteredScene(assign_coordinates(scene), patches)


def _is_aligned(crop: xr.Dataset) -> bool:
    """Return whether `stages.align` finds that `crop` needs no warp."""
    try:
        return REGISTRATION.get(stages.align(crop_to_overlap(crop), strict=True)) == "aligned"
    except RegistrationError:
        return False
