"""The stage that warps the infrared to the guide's viewpoint."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.contract import Flag, assign_variables, get_variable
from infrasharp.stages.dataset.radiance import convert_from_linear
from infrasharp.stages.dataset.registration import get_layout, is_warp_free
from infrasharp.stages.dataset.scene import get_sensor_flags, resize_flags_to_guide
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.layout import (
    EXACT_WARP_DENSITY,
    GridLayout,
    compute_pixel_centres,
    is_on_sensor,
)
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.regression import fit_local_regression, inpaint_low_weight
from infrasharp.stages.numerics.resample import resize_nearest, sample_bilinear
from infrasharp.stages.numerics.sensor import Sensor, downsample_area
from infrasharp.stages.registration.frames import Frames, build_frames

from ._warp_numba import EMPTY_Z_BUFFER, OFF_SENSOR_POSITION, detect_occlusions, splat_pixels
from .sensor_view import upsample_and_warp

# In infrared pixels: the disparity difference at which one surface occludes another.
_MIN_OCCLUSION_GAP = 0.75
# In infrared pixels: how far outside the sensor a match of confidence 0 must project to be flagged
# as out of view.
_MAX_EDGE_MARGIN = 5.0
# With parallax no sample is exact, and the graph network can reduce only weights below 1.
_PARALLAX_WEIGHT = 0.85
# Weights below the first are rounded to 0, and those above the second to 1.
_MIN_WEIGHT, _MAX_PARTIAL_WEIGHT = 1e-3, 1 - 1e-5
# Spline upsampling by this odd factor makes the blur of the bilinear lookup negligible.
_LOOKUP_FACTOR = 3
# An unsharp mask, with sigma in working pixels, offsets the blur of splatting uniform squares.
_UNSHARP_AMOUNT, _UNSHARP_SIGMA = 0.45, 0.7
# A sensor pixel that the splatted guide does not cover also recorded a surface that is occluded in
# the guide. Its weight rises from the floor to 1 over this range of covered area, which ends below
# 1 because slanted surfaces reduce the coverage too.
_COVERAGE_RAMP_START, _COVERAGE_RAMP_WIDTH = 0.3, 0.5
_COVERAGE_WEIGHT_FLOOR = 0.01
_FLOW_INVERSION_ITERATION_COUNT = 3
_EPSILON = 1e-6


class _Projection(NamedTuple):
    """Each working pixel's sensor position, and the masks of those on the sensor and unoccluded."""

    column: np.ndarray
    row: np.ndarray
    in_view: np.ndarray
    visible: np.ndarray


@map_over_frames(outputs=("registered", "weight", "flags"))
def warp(scene: xr.Dataset, *, device: str = "cpu") -> xr.Dataset:
    """Warp the infrared to the guide's viewpoint, using the scene's rig and ``disparity``.

    The guide undergoes the same resampling, and its known error corrects the infrared's. Samples
    lose weight where they are occluded, out of view, mixed with a surface that is occluded in the
    guide, or matched with low ``confidence``.

    Parameters
    ----------
    scene : xarray.Dataset
        The output of `estimate_disparity`. Without a ``disparity`` variable, the disparity is 0.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the ``graph`` network, which only a rig without parallax needs.

    Returns
    -------
    xarray.Dataset
        `scene` with ``registered`` (coarse_y, coarse_x), in the infrared's units and NaN at weight
        0; its ``weight``, from 0 to 1; and ``flags`` (y, x), a bit mask of `Flag`. A scene that
        needs no warp is returned as a copy.

    Raises
    ------
    InputError
        If the scene has no rig, or no valid infrared pixel lies in the overlap of the two views.

    Examples
    --------
    >>> from infrasharp import open_scene, simulate, stages
    >>> pair = simulate(
    ...     3, guide_size=(240, 180), infrared_size=(64, 48), scale=4, disparities=(1, 7)
    ... )
    >>> scene = stages.rectify(open_scene(pair.infrared, pair.guide), rig=pair.rig)
    >>> scene = stages.warp(stages.estimate_disparity(scene, disparity=pair.disparity))
    >>> scene["registered"].shape
    (45, 60)
    >>> bool((scene["flags"] == stages.Flag.OCCLUDED).any())
    True
    """
    if is_warp_free(scene):
        return scene.copy()
    layout = get_layout(scene)
    has_parallax = layout.pixels_per_disparity != 0
    disparity = _get_working_map(scene, "disparity", layout, default=0)
    confidence = _get_working_map(scene, "confidence", layout, default=1)
    frames = build_frames(scene, layout.working_shape)

    flow = get_variable(scene, "flow") if "flow" in scene and not has_parallax else None
    projection = _project_working_grid(layout, disparity, flow)
    if has_parallax:
        planes, sensor_weight = _warp_with_parallax(frames, layout, projection)
    else:
        column, row, in_view, _ = projection
        planes = upsample_and_warp(frames, layout, flow, column, row, in_view, device)
        sensor_weight = frames.weight
    sensor_index = _find_nearest_sensor_pixels(layout, projection)
    pixel_weight = projection.visible * sensor_weight.take(sensor_index)
    planes, weight = _average_to_coarse_grid(layout, planes, pixel_weight, confidence)
    samples = _correct_resampling_error(planes, weight, frames.guide)
    flags = _compute_flags(
        layout, projection, get_sensor_flags(scene).take(sensor_index), confidence
    )

    registered = convert_from_linear(scene, frames.standardisation.inverse(samples))
    variables = {
        "registered": np.where(weight > 0, registered, np.nan),
        "weight": weight,
        "flags": resize_flags_to_guide(scene, flags),
    }
    oversampling = 1.0 if has_parallax else EXACT_WARP_DENSITY
    return assign_variables(scene, variables, oversampling=oversampling)


def _get_working_map(
    scene: xr.Dataset, name: str, layout: GridLayout, *, default: float
) -> np.ndarray:
    """Return the variable `name` on the working grid, or `default` everywhere if it is absent."""
    if name in scene:
        return resize_nearest(get_variable(scene, name), layout.working_shape)
    return np.full(layout.working_shape, default, np.float32)


def _compute_working_density(layout: GridLayout) -> float:
    """Return the number of working pixels per infrared pixel, along a row."""
    return layout.working_shape[1] / layout.fine_shape[1] / float(np.hypot(*layout.jacobian[:, 0]))


def _project_working_grid(
    layout: GridLayout, disparity: np.ndarray, flow: np.ndarray | None
) -> _Projection:
    """Project the working grid onto the sensor, and test each pixel's visibility."""
    rig = layout.rig
    column, row = rig.to_infrared(
        *compute_pixel_centres(layout.fine_shape, layout.working_shape), disparity
    )
    column = np.nan_to_num(column, nan=OFF_SENSOR_POSITION).astype(np.float32, copy=False)
    row = np.nan_to_num(row, nan=OFF_SENSOR_POSITION).astype(np.float32, copy=False)
    if flow is not None:
        column, row = _invert_flow(flow, column, row)
    in_view = is_on_sensor(column, row, rig.infrared.size)
    if not in_view.any():
        raise InputError(
            "the guide and the infrared have no overlap at the scene's disparity; check the "
            "disparity and the rig"
        )
    if layout.pixels_per_disparity == 0:
        return _Projection(column, row, in_view, visible=in_view)
    occluded = _find_occluded_pixels(layout, column, row, disparity)
    return _Projection(column, row, in_view, visible=in_view & ~occluded)


def _invert_flow(flow: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Solve p + flow(p) = (column, row) for p by fixed-point iteration."""
    position = target = np.stack([column, row])
    for _ in range(_FLOW_INVERSION_ITERATION_COUNT):
        position = target - sample_bilinear(flow, *position)
    return position


def _find_occluded_pixels(
    layout: GridLayout, column: np.ndarray, row: np.ndarray, disparity: np.ndarray
) -> np.ndarray:
    """Return the occlusion mask, from a z-buffer with the working grid's resolution."""
    disparity = np.nan_to_num(disparity)
    near = layout.rig.near or np.copysign(1, disparity.mean())
    signed_disparity = disparity * float(near * layout.pixels_per_disparity)
    density = _compute_working_density(layout)
    width, height = layout.rig.infrared.size
    # The z-buffer's origin is one sensor pixel outside the sensor's.
    shape = int(density * (height + 1)) + 2, int(density * (width + 1)) + 2
    z_buffer = np.full(shape, EMPTY_Z_BUFFER, np.float32)
    return detect_occlusions(
        density * (column + 1), density * (row + 1), signed_disparity, _MIN_OCCLUSION_GAP, z_buffer
    )


def _warp_with_parallax(
    frames: Frames, layout: GridLayout, projection: _Projection
) -> tuple[np.ndarray, np.ndarray]:
    """Return the round-trip guide and the infrared on the working grid, and the sensor weights."""
    sensor_guide, coverage_weight = _render_guide_on_sensor(frames.guide, layout, projection)
    planes = np.concatenate([sensor_guide, frames.infrared[None]])
    width, height = layout.rig.infrared.size
    sensor = Sensor((_LOOKUP_FACTOR * height, _LOOKUP_FACTOR * width), (height, width))
    centre_offset = _LOOKUP_FACTOR // 2
    warped = sample_bilinear(
        sensor.spline(sensor.prefilter(planes)),
        _LOOKUP_FACTOR * projection.column + centre_offset,
        _LOOKUP_FACTOR * projection.row + centre_offset,
    )
    return warped, frames.weight * coverage_weight


def _render_guide_on_sensor(
    guide: np.ndarray, layout: GridLayout, projection: _Projection
) -> tuple[np.ndarray, np.ndarray]:
    """Return `guide` as the infrared sensor would record it, and a weight for its coverage."""
    width, height = layout.rig.infrared.size
    sharpened = guide + _UNSHARP_AMOUNT * (guide - smooth_gaussian(guide, _UNSHARP_SIGMA))
    area = projection.visible * _compute_projected_areas(layout)
    pixel_size = 1 / _compute_working_density(layout)
    padded_sums = np.zeros((height + 2, width + 2, len(guide) + 1), np.float32)
    splat_pixels(projection.column, projection.row, pixel_size, area, sharpened, padded_sums)

    sums = np.moveaxis(padded_sums[1:-1, 1:-1], 2, 0)
    guide_sums, coverage = sums[:-1], sums[-1]
    ramp = (coverage - _COVERAGE_RAMP_START) / _COVERAGE_RAMP_WIDTH
    coverage_weight = ramp.clip(_COVERAGE_WEIGHT_FLOOR, 1)
    sensor_guide = guide_sums / np.maximum(coverage, _EPSILON)
    return inpaint_low_weight(sensor_guide, coverage_weight * (coverage > 0)), coverage_weight


def _compute_projected_areas(layout: GridLayout) -> np.ndarray:
    """Return each working pixel's area in sensor pixels, at zero disparity."""
    x, y = compute_pixel_centres(layout.fine_shape, layout.coarse_shape)
    pitch_y, pitch_x = np.array(layout.fine_shape) / layout.working_shape
    origin = np.stack(layout.rig.to_infrared(x, y))
    x_edge = np.stack(layout.rig.to_infrared(x + pitch_x, y)) - origin
    y_edge = np.stack(layout.rig.to_infrared(x, y + pitch_y)) - origin
    area = np.abs(x_edge[0] * y_edge[1] - x_edge[1] * y_edge[0])
    return resize_nearest(np.nan_to_num(area).astype(np.float32), layout.working_shape)


def _find_nearest_sensor_pixels(layout: GridLayout, projection: _Projection) -> np.ndarray:
    """Return the flat index of the sensor pixel nearest to each projected position."""
    width, height = layout.rig.infrared.size
    index = np.rint(projection.row).clip(0, height - 1).astype(np.intp) * width
    index += np.rint(projection.column).clip(0, width - 1).astype(np.intp)
    return index


def _average_to_coarse_grid(
    layout: GridLayout, planes: np.ndarray, pixel_weight: np.ndarray, confidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted area means of the working `planes`, and each coarse sample's weight."""
    mean_weight = downsample_area(pixel_weight, layout.coarse_shape)
    weighted_means = downsample_area(planes * pixel_weight, layout.coarse_shape)
    means = weighted_means / np.maximum(mean_weight, _EPSILON)
    if layout.pixels_per_disparity != 0:
        mean_weight *= _PARALLAX_WEIGHT
    weight = (mean_weight * downsample_area(pixel_weight * confidence, layout.coarse_shape)).clip(
        0, 1
    )
    weight[weight < _MIN_WEIGHT] = 0
    weight[weight > _MAX_PARTIAL_WEIGHT] = 1
    if not weight.any():
        raise InputError(
            "no valid infrared pixel lies in the overlap with the guide; check the rig and the "
            "infrared's weight"
        )
    return means, weight


def _correct_resampling_error(
    planes: np.ndarray, weight: np.ndarray, guide: np.ndarray
) -> np.ndarray:
    """Return the warped infrared, corrected by the guide's round-trip error.

    Resampling aliased pixels causes similar errors in both bands. The guide's is known, and a
    local regression transfers it. `planes` holds the round-trip guide, then the infrared.
    """
    round_trip_guide, infrared = planes[:-1], planes[-1]
    slopes = fit_local_regression(inpaint_low_weight(planes, weight), weight).narrow_slopes
    residual = downsample_area(guide, weight.shape) - round_trip_guide
    return infrared + np.einsum("cij,cij->ij", slopes, residual)


def _compute_flags(
    layout: GridLayout, projection: _Projection, sensor_flags: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """Return the warped `sensor_flags`, replaced where a pixel is occluded or out of view."""
    flags = np.where(projection.visible, sensor_flags, np.uint8(Flag.OCCLUDED))
    edge_margin = [
        _MAX_EDGE_MARGIN * abs(float(component)) * np.sqrt(1 - confidence)
        for component in layout.epipolar_direction
    ]
    in_view = is_on_sensor(projection.column, projection.row, layout.rig.infrared.size, edge_margin)
    flags[~in_view] = Flag.OUT_OF_VIEW
    return flags
