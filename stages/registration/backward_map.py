"""The map from the infrared sensor to the guide: the rig's inverse, parallax and residual flow."""

import numpy as np
import xarray as xr
from scipy import ndimage

from infrasharp.stages.dataset.attributes import PLACEMENT, RIG
from infrasharp.stages.dataset.contract import get_variable
from infrasharp.stages.dataset.placement import get_fine_shape, get_sensor_shape
from infrasharp.stages.dataset.registration import get_layout, get_rig
from infrasharp.stages.geometry.layout import compute_pixel_centres, is_on_sensor
from infrasharp.stages.geometry.rig import Rig, compute_resize_homography
from infrasharp.stages.numerics.resample import resize_nearest, sample_bilinear

# A coordinate that is outside every image; it replaces NaN.
_OUTSIDE_POSITION = -1e4
# Guide pixels per cell of the z-buffer, along each axis. Fewer would leave holes on slopes.
_MIN_PIXELS_PER_CELL = 1.4


def get_effective_rig(scene: xr.Dataset) -> Rig:
    """Return the scene's rig, or the rig without parallax that an aligned pair implies."""
    if RIG.is_set(scene):
        return get_rig(scene)
    guide_size, infrared_size = get_fine_shape(scene)[::-1], get_sensor_shape(scene)[::-1]
    homography = compute_resize_homography(guide_size, infrared_size)
    if (placement := PLACEMENT.get(scene)) is not None:
        pitch, corner = np.reshape(placement, (2, 2))[:, ::-1]
        homography = np.diag([*(1 / pitch), 1])
        homography[:2, 2] = (0.5 - corner) / pitch - 0.5
    return Rig.planar(guide_size, infrared_size, homography, direction=(0, 0))


def has_parallax(scene: xr.Dataset) -> bool:
    """Return whether the scene has a disparity that displaces the infrared."""
    return "disparity" in scene and RIG.is_set(scene) and any(get_rig(scene).parallax or ())


def map_to_guide(
    scene: xr.Dataset, column: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the guide (column, row) that 2-D arrays of sensor positions show."""
    column, row = np.broadcast_arrays(column, row)
    offset_x, offset_y = np.zeros(2, np.float32)
    if has_parallax(scene):
        offset_x, offset_y = _sample_parallax_offset(scene, column, row)
    elif "flow" in scene:
        offset_x, offset_y = sample_bilinear(get_variable(scene, "flow"), column, row)
    x, y = get_effective_rig(scene).to_guide(column + offset_x, row + offset_y)
    return np.nan_to_num(x, nan=_OUTSIDE_POSITION), np.nan_to_num(y, nan=_OUTSIDE_POSITION)


def _sample_parallax_offset(scene: xr.Dataset, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return the (x, y) sensor offset to zero disparity of the nearest surface at each position."""
    layout = get_layout(scene)
    rig = layout.rig
    disparity = np.nan_to_num(
        resize_nearest(get_variable(scene, "disparity"), layout.working_shape)
    )
    centres = compute_pixel_centres(layout.fine_shape, layout.working_shape)
    projected = np.stack(rig.to_infrared(*centres, disparity))
    offset = np.stack(rig.to_infrared(*centres)) - projected
    in_view = is_on_sensor(projected[0], projected[1], rig.infrared.size) & np.isfinite(offset).all(
        axis=0
    )

    density = layout.working_shape[1] / layout.coarse_shape[1] / _MIN_PIXELS_PER_CELL
    width, height = rig.infrared.size
    buffer = np.full((2, int(density * height) + 1, int(density * width) + 1), np.nan, np.float32)

    def index_cells(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (density * (y + 0.5)).astype(np.intp), (density * (x + 0.5)).astype(np.intp)

    # Assigning from far to near leaves the nearest surface in each cell.
    near_sign = rig.near or np.copysign(1, disparity.mean())
    order = np.argsort(near_sign * disparity[in_view])
    buffer[:, *index_cells(*projected[:, in_view][:, order])] = offset[:, in_view][:, order]
    nearest_filled = ndimage.distance_transform_edt(
        np.isnan(buffer[0]), return_distances=False, return_indices=True
    )
    return np.nan_to_num(buffer[:, *nearest_filled][:, *index_cells(column, row)])
