"""Warping without parallax: upsample the infrared in the sensor's view, then resample it.

The infrared is aliased, so interpolation cannot predict its values on another grid. In the
sensor's view the two frames are aligned, and the `graph` method can.
"""

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.contract import assign_variables
from infrasharp.stages.geometry.layout import GridLayout, compute_pixel_centres
from infrasharp.stages.geometry.rig import compute_resize_homography
from infrasharp.stages.numerics.resample import sample_bilinear, sample_spline
from infrasharp.stages.registration.frames import Frames
from infrasharp.stages.upsampling.features import extract_features
from infrasharp.stages.upsampling.graph import build_graph, solve

# In sensor pixels: the border kept around the pixels that the guide's view covers.
_CROP_MARGIN = 2
_MAX_UPSAMPLING_FACTOR = 8
# A scale at most this far above an integer is rounded down to it.
_SCALE_TOLERANCE = 0.05
_SOLVER_TOLERANCE = 3e-3


def upsample_and_warp(
    frames: Frames,
    layout: GridLayout,
    flow: np.ndarray | None,
    column: np.ndarray,
    row: np.ndarray,
    in_view: np.ndarray,
    device: str,
) -> np.ndarray:
    """Return the guide's planes after the same round trip, then the infrared, on the working grid.

    `column` and `row` are that grid's sensor positions, and `in_view` masks those on the sensor.
    """
    top, bottom = _compute_crop_bounds(row[in_view], frames.infrared.shape[0])
    left, right = _compute_crop_bounds(column[in_view], frames.infrared.shape[1])
    density = np.array(layout.working_shape) / layout.fine_shape
    scale = density.mean() / np.sqrt(abs(np.linalg.det(layout.jacobian)))
    # With an integer factor no fine pixel is split between two samples, which would blur them.
    factor = int(np.clip(np.ceil(scale - _SCALE_TOLERANCE), 1, _MAX_UPSAMPLING_FACTOR))
    crop_shape = bottom - top, right - left
    upsampled_shape = factor * crop_shape[0], factor * crop_shape[1]

    crop_x, crop_y = compute_pixel_centres(crop_shape, upsampled_shape)
    sensor_x, sensor_y = np.broadcast_arrays(crop_x + left, crop_y + top)
    flow_x, flow_y = (0, 0) if flow is None else sample_bilinear(flow, sensor_x, sensor_y)
    guide_x, guide_y = np.nan_to_num(layout.rig.to_guide(sensor_x + flow_x, sensor_y + flow_y))
    guide = sample_spline(
        frames.guide, (guide_x + 0.5) * density[1] - 0.5, (guide_y + 0.5) * density[0] - 0.5
    )
    variables = {
        "infrared": frames.infrared[top:bottom, left:right],
        "sensor_weight": frames.weight[top:bottom, left:right],
        "guide": np.moveaxis(guide, 0, 2),
    }
    scene = build_graph(extract_features(assign_variables(xr.Dataset(), variables), device=device))
    sharp = solve(scene, tolerance=_SOLVER_TOLERANCE)["sharp"].values

    resize = compute_resize_homography(crop_shape[::-1], upsampled_shape[::-1])
    # Python floats keep the positions in float32.
    (scale_x, _, offset_x), (_, scale_y, offset_y), _ = resize.tolist()
    return sample_spline(
        np.concatenate([guide, sharp[None]]),
        scale_x * (column - left) + offset_x,
        scale_y * (row - top) + offset_y,
    )


def _compute_crop_bounds(positions: np.ndarray, size: int) -> tuple[int, int]:
    """Return the (start, stop) of the pixels on both sides of all `positions`, plus a margin."""
    start, stop = int(positions.min()), int(positions.max()) + 2
    return max(start - _CROP_MARGIN, 0), min(stop + _CROP_MARGIN, size)
