"""The stage that estimates the misalignment that remains after the global model."""

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import REGISTRATION, VIEW
from infrasharp.stages.dataset.contract import assign_variables
from infrasharp.stages.dataset.placement import get_sensor_shape
from infrasharp.stages.dataset.scene import has_guide
from infrasharp.stages.dataset.stacks import share_across_frames
from infrasharp.stages.geometry.layout import compute_pixel_centres
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.resample import sample_bilinear

from .alignment.flow import fit_flow, refine_flow, resize_flow
from .alignment.homography import transform_points
from .alignment.level import AlignmentLevel, build_alignment_level
from .backward_map import get_effective_rig, has_parallax, map_to_guide

_MIN_INFRARED_LENGTH = 16  # infrared pixels
# Estimated parallax is kept if its gain exceeds that of a smooth flow by this factor. Disparity is
# fitted to every sample and has many parameters, so equal gains favour the flow.
_MIN_PARALLAX_GAIN_RATIO = 1.1
# The window that reduces parallax to the initial value of a smooth flow, in level pixels.
_PARALLAX_SMOOTHING_SIGMA = 8
# The last iterations use every sample of a level of at most this size.
_MAX_FINAL_SAMPLES = 100_000
_FINAL_WINDOW_SIGMAS = (5, 4, 4)
_FIT_GRID_SHAPE = (8, 8)


@share_across_frames(outputs=("flow",))
def estimate_flow(scene: xr.Dataset) -> xr.Dataset:
    """Estimate the smooth misalignment that remains after `align` or `rectify`.

    The flow absorbs lens distortion, gradual changes of depth and calibration error, up to about
    four infrared pixels. It is fitted to half of the samples, and added only if it also improves
    the match on the other half, so an exactly aligned pair is returned unchanged.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene after `align` or `rectify` and, if its rig has parallax, `estimate_disparity`. One
        flow is estimated for all the frames of a stack.

    Returns
    -------
    xarray.Dataset
        The scene with ``flow`` (component, sensor_y, sensor_x), if there is one: the infrared at p
        shows what the rig alone maps to p + flow, as (x, y) in infrared pixels. `warp` and
        `warp_guide` apply it. A scene with parallax gets no flow, except that parallax which
        `align` estimated is replaced by a flow if that explains the images as well.

    Notes
    -----
    The method is Lucas-Kanade on the residuals of local linear regressions of the infrared's
    detail on the guide's, so it is invariant to contrast and polarity.

    Examples
    --------
    >>> import numpy as np
    >>> from skimage import data, transform
    >>> import infrasharp
    >>> photo = data.camera()[:256, 128:388] / 255
    >>> infrared = transform.downscale_local_mean(photo[:, 4:], 4)
    >>> scene = infrasharp.stages.estimate_flow(infrasharp.open_scene(infrared, photo[:, :256]))
    >>> round(float(np.median(scene["flow"][0])), 1)
    1.0
    """
    if VIEW.is_set(scene):
        return scene.copy()
    scene = scene.drop_vars("flow", errors="ignore")
    if not has_guide(scene) or min(get_sensor_shape(scene)) < _MIN_INFRARED_LENGTH:
        return scene
    is_stereo = has_parallax(scene)
    if is_stereo and REGISTRATION.get(scene) != "estimated":
        return scene
    level, rig = build_alignment_level(scene), get_effective_rig(scene)
    homography = fit_affine_approximation(rig)
    base_flow = _express_as_flow(scene, level, homography)
    if not is_stereo:
        fit = fit_flow(level, homography, base_flow)
        if not fit.is_improvement:
            return scene
    else:
        stereo_gain = level.compute_score(homography, base_flow).gain
        base_flow = smooth_gaussian(base_flow, _PARALLAX_SMOOTHING_SIGMA)
        fit = fit_flow(level, homography, base_flow)
        if stereo_gain > _MIN_PARALLAX_GAIN_RATIO * fit.gain:
            return scene
    total_flow = _refine_on_all_samples(level, homography, base_flow + fit.flow)
    guide_position = _convert_to_guide_positions(homography, total_flow)
    if is_stereo:
        rig = _fit_planar_rig(guide_position, rig.guide.size)
        scene = scene.drop_vars(["disparity", "confidence"]).assign_attrs(rig=rig.to_yaml())
    flow = np.stack(rig.to_infrared(*guide_position)) - np.indices(total_flow.shape[1:])[::-1]
    return assign_variables(scene, {"flow": np.nan_to_num(flow)})


def fit_affine_approximation(rig: Rig) -> np.ndarray:
    """Return the affine map from guide to infrared pixels that best fits `rig` over the sensor."""
    column, row = np.broadcast_arrays(
        *compute_pixel_centres(rig.infrared.size[::-1], _FIT_GRID_SHAPE)
    )
    x, y = rig.to_guide(column.astype(float), row.astype(float))
    is_valid = np.isfinite(x + y)
    source = np.stack([x, y, np.ones_like(x)], axis=-1)[is_valid]
    target = np.stack([column, row], axis=-1)[is_valid]
    return np.vstack([np.linalg.lstsq(source, target)[0].T, [0, 0, 1]])


def _express_as_flow(
    scene: xr.Dataset, level: AlignmentLevel, homography: np.ndarray
) -> np.ndarray:
    """Return the scene's geometry as a flow on `level`, relative to `homography`."""
    centres = compute_pixel_centres(get_sensor_shape(scene), level.shape)
    x, y = transform_points(level.binning @ homography, *map_to_guide(scene, *centres))
    rows, columns = np.indices(level.shape)
    return np.array([x - columns, y - rows], np.float32)


def _refine_on_all_samples(
    level: AlignmentLevel, homography: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """Refine `flow` on a finer level, and return it on the sensor's grid."""
    fine = level.build_level(_MAX_FINAL_SAMPLES)
    flow = resize_flow(flow, fine.shape)
    for sigma in _FINAL_WINDOW_SIGMAS:
        # Each step is smoothed by itself, so that the flow converges to finer structure.
        sigmas = (sigma * fine.shape[0] / level.shape[0],)
        flow = flow + refine_flow(fine, homography, flow, np.zeros_like(flow), sigmas)
    return resize_flow(flow, level.infrared_size[::-1])


def _convert_to_guide_positions(homography: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return the guide (x, y) of each sensor pixel, for a `flow` relative to `homography`."""
    rows, columns = np.indices(flow.shape[1:], np.float32)
    return np.stack(transform_points(np.linalg.inv(homography), columns + flow[0], rows + flow[1]))


def _fit_planar_rig(guide_position: np.ndarray, guide_size: tuple[int, int]) -> Rig:
    """Return the rig without parallax that best fits the guide (x, y) of each sensor pixel."""
    sensor_shape = guide_position.shape[1:]
    column, row = np.broadcast_arrays(*compute_pixel_centres(sensor_shape, _FIT_GRID_SHAPE))
    return Rig.from_points(
        np.column_stack([column.ravel(), row.ravel()]),
        sample_bilinear(guide_position, column, row).reshape(2, -1).T,
        infrared_size=sensor_shape[::-1],
        guide_size=guide_size,
    )
