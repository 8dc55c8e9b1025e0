"""The stage that resamples the guide into the infrared camera's view."""

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import (
    VIEW,
)
from infrasharp.stages.dataset.contract import assign_variables, get_variable
from infrasharp.stages.dataset.placement import compute_output_shape, get_sensor_shape
from infrasharp.stages.dataset.registration import drop_guide_grid
from infrasharp.stages.dataset.scene import find_missing_guide_pixels, get_guide_planes, has_guide
from infrasharp.stages.dataset.stacks import share_across_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.layout import compute_pixel_centres, is_on_sensor
from infrasharp.stages.geometry.rig import compute_resize_homography
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.resample import sample_bilinear, sample_spline
from infrasharp.stages.numerics.sensor import MAX_SCALE, Sensor, downsample_area

from .alignment.homography import transform_points
from .backward_map import get_effective_rig, has_parallax, map_to_guide
from .dense import fit_affine_approximation
from .frames import build_frames
from .similarity import RegressionSimilarity

DEFAULT_UNGUIDED_SCALE = 4
_MIN_DEFAULT_SCALE = 2
# A guide with more pixels than this for each output pixel, along an axis, is area-averaged first.
_MAX_GUIDE_DENSITY = 1.2
# In infrared pixels: the largest round-trip error of a pixel that both cameras see.
_MAX_REPROJECTION_ERROR = 0.7
# In infrared pixels: the width of the transition at the edge of the guide's coverage.
_FEATHER_SIGMA = 0.7
# The `RegressionSimilarity` gain is averaged in this window, in infrared pixels, and interpolated
# to a weight between these points, which minimise the error on validation pairs.
_GAIN_WINDOW_SIGMA = 4
_GAIN_KNOTS = (0.0, 0.1, 0.6, 1.0, 1.5, 2.2)
_WEIGHT_KNOTS = (0.0, 0.55, 0.58, 0.78, 0.93, 1.0)


def warp_guide(scene: xr.Dataset, *, scale: float | None = None) -> xr.Dataset:
    """Resample the guide into the infrared camera's view, leaving the measurement untouched.

    This replaces `warp` and `reconstruct_occlusions`. A registration error then costs only the
    guide's help, because `blend_unguided` falls back on the unguided result where the guide is
    occluded, out of view or unmatched.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene after `align` or `rectify`, and optionally `estimate_disparity` and
        `estimate_flow`. Without them the pair is taken as aligned.
    scale : float, optional
        Output pixels per infrared pixel. The default is the integer nearest to the guide's
        resolution, at least 2; without a usable guide it is 4.

    Returns
    -------
    xarray.Dataset
        The scene with ``attrs["view"] == "infrared"``, and with an output grid that has the
        infrared's framing. ``guide`` is resampled to that grid, and ``guide_weight`` (y, x) is the
        weight of the guided result, from 0 to 1. A guide whose registration failed is removed.

    Raises
    ------
    InputError
        If `scale` is not between 1 and 16, or the scene is already in the infrared view.

    Examples
    --------
    >>> from skimage import data, transform
    >>> import infrasharp
    >>> from infrasharp import stages
    >>> guide = data.camera() / 255
    >>> infrared = transform.downscale_local_mean(guide[64:320, 128:448], 4)
    >>> scene = stages.warp_guide(stages.align(infrasharp.open_scene(infrared, guide)))
    >>> infrared.shape, scene["guide_weight"].shape
    ((64, 80), (256, 320))
    """
    if VIEW.is_set(scene):
        raise InputError("the scene is already in the infrared view; run warp_guide only once")
    if not has_guide(scene):
        shape = compute_output_shape(scene, DEFAULT_UNGUIDED_SCALE if scale is None else scale)
        return drop_guide_grid(scene).assign_attrs(view="infrared", sharp_shape=np.array(shape))
    rig = get_effective_rig(scene)
    affine = fit_affine_approximation(rig)
    guide_scale = 1 / np.sqrt(abs(np.linalg.det(affine[:2, :2])))
    if scale is None:
        scale = int(np.clip(round(guide_scale), _MIN_DEFAULT_SCALE, MAX_SCALE))
    shape = compute_output_shape(scene, scale)
    column, row = compute_pixel_centres(get_sensor_shape(scene), shape)
    x, y = map_to_guide(scene, column, row)
    guide = _resample_guide(get_guide_planes(scene), x, y, guide_scale / scale)
    is_visible = _find_visible_pixels(scene, x, y, column, row)
    variables = {"guide": np.moveaxis(guide, 0, 2), "guide_weight": is_visible}
    scene = assign_variables(drop_guide_grid(scene), variables, view="infrared", rig=rig.to_yaml())
    return _weight_guide(scene)


def _resample_guide(planes: np.ndarray, x: np.ndarray, y: np.ndarray, density: float) -> np.ndarray:
    """Interpolate `planes` at (x, y), whose spacing is about `density` pixels, without aliasing."""
    if density > _MAX_GUIDE_DENSITY:
        height, width = planes.shape[1:]
        shape = max(round(height / density), 1), max(round(width / density), 1)
        x, y = transform_points(compute_resize_homography((width, height), shape[::-1]), x, y)
        planes = downsample_area(planes, shape)
    return sample_spline(planes, x, y)


def _find_visible_pixels(
    scene: xr.Dataset, x: np.ndarray, y: np.ndarray, column: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """Return where the guide, at (x, y), has a value for the sensor position (column, row)."""
    is_visible = is_on_sensor(x, y, (scene.sizes["x"], scene.sizes["y"]))
    if (is_missing := find_missing_guide_pixels(scene)) is not None:
        is_visible &= sample_bilinear(is_missing[None], x, y)[0] == 0
    if has_parallax(scene):
        (disparity,) = sample_bilinear(get_variable(scene, "disparity")[None], x, y)
        projected_column, projected_row = get_effective_rig(scene).to_infrared(x, y, disparity)
        error = np.hypot(projected_column - column, projected_row - row)
        is_visible &= error < _MAX_REPROJECTION_ERROR
    return is_visible


@share_across_frames(outputs=("guide_weight",))
def _weight_guide(scene: xr.Dataset) -> xr.Dataset:
    """Multiply the visibility in `guide_weight` by the local evidence of a match."""
    is_visible, sensor_shape = get_variable(scene, "guide_weight"), get_sensor_shape(scene)
    coverage = downsample_area(is_visible, sensor_shape)
    frames = build_frames(scene, sensor_shape)
    metric = RegressionSimilarity(frames.infrared, frames.weight, coverage)
    gain = metric.average_locally(metric.compute_gain_map(frames.guide), _GAIN_WINDOW_SIGMA)
    weight = np.interp(gain, _GAIN_KNOTS, _WEIGHT_KNOTS).astype(np.float32)
    weight *= (2 * smooth_gaussian(coverage, _FEATHER_SIGMA) - 1).clip(0, 1)
    weight = Sensor(is_visible.shape, sensor_shape).spline(weight).clip(0, 1)
    return assign_variables(scene, {"guide_weight": weight * is_visible})
