"""The registration state of a scene: its status, its rig, and the recording of failures."""

import sys
import warnings
from functools import lru_cache
from types import FrameType

import xarray as xr
import yaml

from infrasharp.stages.errors import InputError, RegistrationError, RegistrationWarning
from infrasharp.stages.geometry.layout import GridLayout, compute_layout
from infrasharp.stages.geometry.rig import Rig

from .attributes import (
    GUIDE_GCPS,
    GUIDE_SIZE_AS_READ,
    GUIDE_TRANSFORM,
    INFRARED_VIEW,
    PLACEMENT,
    REGISTRATION,
    RIG,
    SENSOR_BLUR,
    SENSOR_SHIFT,
    VIEW,
    drop_invalidated_attributes,
)
from .contract import COARSE_DIMS, FINE_DIMS, VARIABLES, assign_variables, list_variables_from
from .placement import get_fine_shape, get_sensor_shape

_GUIDE_GRID_ATTRIBUTES = (
    GUIDE_GCPS,
    GUIDE_SIZE_AS_READ,
    GUIDE_TRANSFORM,
    INFRARED_VIEW,
    PLACEMENT,
    SENSOR_BLUR,
    SENSOR_SHIFT,
)
# A warning is attributed to the first caller outside these; xarray calls stages in `Dataset.pipe`.
_INTERNAL_PACKAGES = ("infrasharp", "xarray")


def has_registration_failed(scene: xr.Dataset) -> bool:
    """Return whether the guide could not be registered to the infrared."""
    return REGISTRATION.get(scene) == "failed"


def is_warp_free(scene: xr.Dataset) -> bool:
    """Return whether the infrared stays on its own grid, so that the stereo stages are no-ops."""
    if PLACEMENT.is_set(scene) or VIEW.is_set(scene):
        return True
    return REGISTRATION.get(scene) in ("given", "aligned", "failed")


def reset_registration(scene: xr.Dataset, registration: str, **attrs: object) -> xr.Dataset:
    """Set the status to `registration`, and drop any earlier registration and result."""
    stale_variables = VARIABLES.keys() - list_variables_from("open_scene", "repair")
    scene = scene.drop_vars([*stale_variables, *COARSE_DIMS], errors="ignore")
    scene = drop_invalidated_attributes(scene, "registration")
    scene = drop_invalidated_attributes(scene, "method")
    return assign_variables(scene, {}, registration=registration, **attrs)


def record_failure(scene: xr.Dataset, reason: str, strict: bool) -> xr.Dataset:
    """Warn and set the status to "failed" or, if `strict`, raise RegistrationError."""
    advice = (
        "give a calibrated rig (rig=, --rig), or align=False (--no-align) if the pair is known to "
        "be aligned"
    )
    if strict:
        raise RegistrationError(f"registration failed: {reason}; {advice}")
    consequence = "so the result keeps the infrared's own view and uses no guide"
    # `warnings.warn` records each message in a per-module registry, so under the default filters a
    # loop would report only its first failure. Without a registry, every failure is reported.
    caller = _find_external_caller()
    warnings.warn_explicit(
        f"registration failed: {reason}, {consequence}; {advice}",
        RegistrationWarning,
        filename=caller.f_code.co_filename,
        lineno=caller.f_lineno,
        module=caller.f_globals.get("__name__", "<string>"),
        registry=None,
    )
    return reset_registration(scene, "failed", registration_failure=reason)


def drop_guide_grid(scene: xr.Dataset) -> xr.Dataset:
    """Remove the guide, and every variable and attribute that refers to its grid."""
    scene = scene.drop_dims([*FINE_DIMS, *COARSE_DIMS], errors="ignore")
    scene = scene.drop_vars("spatial_ref", errors="ignore").copy()
    for attribute in _GUIDE_GRID_ATTRIBUTES:
        scene.attrs.pop(attribute.name, None)
    return scene


def _find_external_caller() -> FrameType:
    """Return the innermost stack frame outside `_INTERNAL_PACKAGES`, or else the outermost one."""
    frame = sys._getframe()
    while frame.f_back is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _INTERNAL_PACKAGES:
            break
        frame = frame.f_back
    return frame


def get_rig(scene: xr.Dataset) -> Rig:
    """Return the rig that `rectify` or `align` stored in the scene."""
    rig_yaml = RIG.get(scene)
    if rig_yaml is None:
        raise InputError("the scene has no rig; run rectify or align first")
    return _parse_rig(rig_yaml)


@lru_cache(maxsize=8)
def _parse_rig(rig_yaml: str) -> Rig:
    """Parse the output of `Rig.to_yaml`."""
    return Rig.from_dict(yaml.safe_load(rig_yaml))


def get_layout(scene: xr.Dataset, rig: Rig | None = None) -> GridLayout:
    """Check `rig` (by default the scene's) against the frame sizes, and return its grid layout."""
    rig = rig or get_rig(scene)
    frames = (
        ("infrared", rig.infrared, get_sensor_shape(scene)),
        ("guide", rig.guide, get_fine_shape(scene)),
    )
    for name, camera, (height, width) in frames:
        if (width, height) != camera.size:
            raise InputError(
                f"the rig's {name} is {camera.size[0]}x{camera.size[1]} but this frame is "
                f"{width}x{height}; give this rig's frames, infrared first, or use Rig.resized"
            )
    return compute_layout(rig)
