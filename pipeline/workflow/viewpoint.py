"""The choice of the result's viewpoint and grid from `view`, `scale` and `use_guide`."""

from dataclasses import replace

import xarray as xr

from infrasharp.stages.dataset.registration import drop_guide_grid
from infrasharp.stages.registration.guide_warp import DEFAULT_UNGUIDED_SCALE

from .options import RegistrationOptions
from .scaling import apply_scale


def select_viewpoint(
    scene: xr.Dataset,
    options: RegistrationOptions,
    *,
    scale: float | None,
    use_guide: bool,
    is_guide_embedded: bool,
) -> tuple[xr.Dataset, RegistrationOptions]:
    """Apply `scale` to a scene that was opened without it, and resolve the default `view`."""
    if not use_guide:
        scene = drop_guide_grid(scene)
    if "guide" not in scene:
        scale = DEFAULT_UNGUIDED_SCALE if scale is None else scale
        return apply_scale(scene, scale), replace(options, view="guide")
    if options.view == "infrared" or (options.view is None and is_guide_embedded):
        return scene, replace(options, view="infrared", scale=scale)
    if scale is not None:
        scene = apply_scale(scene, scale)
    return scene, replace(options, view="guide")
