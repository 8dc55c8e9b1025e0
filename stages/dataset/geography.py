"""Registration of georeferenced images, and the map coordinates of a result."""

import json
from collections.abc import Collection, Hashable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.rig import Rig

from .attributes import (
    CRS,
    GUIDE_GCPS,
    GUIDE_TRANSFORM,
    INFRARED_GCPS,
    INFRARED_TRANSFORM,
    REGISTRATION,
    RIG,
    Attribute,
)
from .contract import COARSE_DIMS, FINE_DIMS, SENSOR_DIMS, get_variable
from .placement import build_nominal_sensor, get_fine_shape, get_sensor_shape, get_sensor_window
from .registration import get_rig, has_registration_failed, reset_registration

# Geotransforms measure from the image's corner, and rigs from the first pixel's centre.
_CENTRE_TO_CORNER = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
# Guide pixels per infrared pixel: 1, less a tolerance for rounding.
_MIN_PITCH = 0.999
# Two grids are parallel if shear displaces no sample by more than this many guide pixels.
_MAX_SHEAR_DISPLACEMENT = 0.01
# Two grids share their outer edges if these agree to within this many guide pixels.
_EDGE_TOLERANCE = 1e-3
# The size of a lattice of ground control points that samples a denser georeference.
GCPS_PER_AXIS = 11
_GCP_FIELD_COUNT = 5
# Fixed-point iterations that find the guide pixel whose disparity leads to an infrared pixel.
_PARALLAX_ITERATION_COUNT = 3
_ATTRIBUTES_BY_ROLE = {
    "infrared": (INFRARED_TRANSFORM, INFRARED_GCPS),
    "guide": (GUIDE_TRANSFORM, GUIDE_GCPS),
}


class Georeference(NamedTuple):
    """The position of a pixel grid on a map. Exactly one of `transform` and `gcps` is set.

    Attributes
    ----------
    transform : numpy.ndarray or None
        The geotransform (a, b, c, d, e, f), measured from the grid's corner.
    gcps : numpy.ndarray or None
        One ground control point per row, as (row, column, x, y, z) from the grid's corner.
    crs : str or None
        The coordinate reference system as WKT, if it is known.
    """

    transform: np.ndarray | None
    gcps: np.ndarray | None
    crs: str | None

    def regrid(self, pitch: ArrayLike, corner: ArrayLike = (0, 0)) -> Self:
        """Return the georeference of a grid with this (row, column) pitch and corner, in pixels."""
        pitch, corner = np.asarray(pitch), np.asarray(corner)
        if self.gcps is not None:
            indices = (self.gcps[:, :2] - corner) / pitch
            return self._replace(gcps=np.hstack([indices, self.gcps[:, 2:]]))
        assert self.transform is not None
        grid_to_pixels = np.array([[pitch[1], 0, corner[1]], [0, pitch[0], corner[0]], [0, 0, 1]])
        return self._replace(transform=(self.transform.reshape(2, 3) @ grid_to_pixels).ravel())

    def list_gcps(self, shape: tuple[int, int]) -> np.ndarray:
        """Return `gcps`, or a lattice of points that samples `transform` on a grid of `shape`."""
        if self.gcps is not None:
            return self.gcps
        assert self.transform is not None
        axes = (np.linspace(0, size, GCPS_PER_AXIS) for size in shape)
        rows, columns = (index.ravel() for index in np.meshgrid(*axes))
        x, y = self.transform.reshape(2, 3) @ np.array([columns, rows, np.ones_like(rows)])
        return np.column_stack([rows, columns, x, y, np.zeros_like(x)])

    def build_attributes(self, role: str) -> dict[str, np.ndarray]:
        """Return the scene attribute that stores this grid for the "infrared" or the "guide"."""
        arrays = zip(_ATTRIBUTES_BY_ROLE[role], (self.transform, self.gcps), strict=True)
        return {attribute.name: array.ravel() for attribute, array in arrays if array is not None}

    def build_coordinates(self, shape: tuple[int, int]) -> dict[str, tuple]:
        """Return the CF coordinates of a grid of `shape`, in the form that rioxarray reads."""
        grid_mapping = {} if self.crs is None else {"crs_wkt": self.crs}
        if self.gcps is not None:
            return {"spatial_ref": ((), 0, grid_mapping | {"gcps": _format_gcps(self.gcps)})}
        assert self.transform is not None
        # x = a * column + b * row + c and y = d * column + e * row + f
        a, b, c, d, e, f = self.transform.tolist()
        grid_mapping["GeoTransform"] = " ".join(map(str, (c, a, b, f, d, e)))
        coordinates: dict[str, tuple] = {"spatial_ref": ((), 0, grid_mapping)}
        if b == d == 0:
            coordinates["y"] = ("y", f + e * (np.arange(shape[0]) + 0.5), {"axis": "Y"})
            coordinates["x"] = ("x", c + a * (np.arange(shape[1]) + 0.5), {"axis": "X"})
        return coordinates


def convert_gcps(points: Iterable[Any], crs: str | None = None) -> Georeference:
    """Return the georeference that rasterio's ground control `points` define."""
    gcps = [(point.row, point.col, point.x, point.y, point.z or 0) for point in points]
    return Georeference(None, np.array(gcps, np.float64), crs)


def register_by_coordinates(scene: xr.Dataset) -> xr.Dataset | None:
    """Register the scene from its two geotransforms, or return None if either is absent.

    Parallel grids get a placement and need no resampling. Other grids get a planar rig.
    """
    infrared_transform = _get_affine_matrix(scene, INFRARED_TRANSFORM)
    guide_transform = _get_affine_matrix(scene, GUIDE_TRANSFORM)
    if infrared_transform is None or guide_transform is None:
        return None
    infrared_to_guide = np.linalg.solve(guide_transform, infrared_transform)
    pitch_x, shear_x, corner_x = infrared_to_guide[0]
    shear_y, pitch_y, corner_y = infrared_to_guide[1]
    fine_shape, sensor_shape = get_fine_shape(scene), get_sensor_shape(scene)

    min_pitch = min(np.hypot(pitch_x, shear_y), np.hypot(shear_x, pitch_y))
    if min_pitch < _MIN_PITCH:
        raise InputError(
            f"the guide's pixels are larger than the infrared's, which span {min_pitch:.3g} of "
            "them; give the infrared first"
        )

    is_flipped = min(pitch_x, pitch_y) < 0
    shear_displacement = max(abs(shear_x), abs(shear_y)) * max(sensor_shape)
    if is_flipped or shear_displacement > _MAX_SHEAR_DISPLACEMENT:
        homography = np.linalg.solve(infrared_to_guide @ _CENTRE_TO_CORNER, _CENTRE_TO_CORNER)
        rig = Rig.planar(fine_shape[::-1], sensor_shape[::-1], homography, direction=(0, 0))
        return reset_registration(scene, "rig", rig=rig.to_yaml())

    footprint = [corner_y, corner_x, pitch_y * sensor_shape[0], pitch_x * sensor_shape[1]]
    if np.allclose(footprint, [0, 0, *fine_shape], rtol=0, atol=_EDGE_TOLERANCE):
        return reset_registration(scene, "aligned")

    placement = np.array([pitch_y, pitch_x, corner_y, corner_x])
    scene = reset_registration(scene, "aligned", placement=placement)
    if any(span.start == span.stop for span in get_sensor_window(scene)):
        raise InputError(
            "the geotransforms of the infrared and the guide have no overlap; check the files"
        )
    return scene


def get_georeference(scene: xr.Dataset, dims: Collection[Hashable]) -> Georeference | None:
    """Return the georeference of a variable with the dimensions `dims`, or None if it has none."""
    if set(FINE_DIMS) <= set(dims):
        return _get_fine_georeference(scene)
    if set(COARSE_DIMS) <= set(dims):
        return _get_coarse_georeference(scene)
    if set(SENSOR_DIMS) <= set(dims):
        return _get_sensor_georeference(scene)
    return None


def get_input_georeference(scene: xr.Dataset, role: str) -> Georeference | None:
    """Return the georeference that the "infrared" or the "guide" was opened with, if any."""
    transform, gcps = (attribute.get(scene) for attribute in _ATTRIBUTES_BY_ROLE[role])
    if transform is not None:
        return Georeference(np.asarray(transform), None, CRS.get(scene))
    if gcps is not None:
        return Georeference(None, np.reshape(gcps, (-1, _GCP_FIELD_COUNT)), CRS.get(scene))
    return None


def _get_fine_georeference(scene: xr.Dataset) -> Georeference | None:
    """Return the guide's georeference if the result has its view, and else the infrared's."""
    guide = get_input_georeference(scene, "guide")
    if guide is not None and not has_registration_failed(scene):
        return guide
    infrared = get_input_georeference(scene, "infrared")
    if infrared is None:
        return None
    if RIG.is_set(scene):
        return _project_to_guide(scene, infrared)
    return infrared.regrid(np.divide(get_sensor_shape(scene), get_fine_shape(scene)))


def _project_to_guide(scene: xr.Dataset, infrared: Georeference) -> Georeference | None:
    """Return the infrared's georeference as ground control points on the guide's grid."""
    rig = get_rig(scene)
    gcps = infrared.list_gcps(get_sensor_shape(scene))
    # Points are (column, row), measured from the first pixel's centre.
    target = np.array(rig.to_guide(gcps[:, 1] - 0.5, gcps[:, 0] - 0.5))
    points = target
    if "disparity" in scene:
        disparity = np.nan_to_num(get_variable(scene, "disparity"))
        last_index = np.array(disparity.shape[::-1])[:, None] - 1
        for _ in range(_PARALLAX_ITERATION_COUNT):
            columns, rows = np.rint(np.nan_to_num(points)).clip(0, last_index).astype(int)
            projected = rig.to_infrared(points[0], points[1], disparity[rows, columns])
            points = points + target - np.array(rig.to_guide(*projected))
    gcps = np.column_stack([*(points[::-1] + 0.5), gcps[:, 2:]])
    gcps = gcps[np.isfinite(gcps).all(axis=1)]
    return Georeference(None, gcps, infrared.crs) if gcps.size else None


def _get_coarse_georeference(scene: xr.Dataset) -> Georeference | None:
    """Return the georeference of the registered samples, without the fitted sensor shift."""
    fine = _get_fine_georeference(scene)
    if fine is None:
        return None
    sensor = build_nominal_sensor(scene)
    return fine.regrid(sensor.scale, sensor.shift)


def _get_sensor_georeference(scene: xr.Dataset) -> Georeference | None:
    """Return the infrared's georeference, or the guide's if the two images share their edges."""
    infrared = get_input_georeference(scene, "infrared")
    guide = get_input_georeference(scene, "guide")
    if infrared is None and guide is not None and REGISTRATION.get(scene) in ("given", "aligned"):
        return guide.regrid(np.divide(get_fine_shape(scene), get_sensor_shape(scene)))
    return infrared


def assign_coordinates(scene: xr.Dataset) -> xr.Dataset:
    """Add CF coordinates for the guide's grid, if it is georeferenced."""
    georeference = _get_fine_georeference(scene)
    if georeference is None:
        return scene
    return scene.assign_coords(georeference.build_coordinates(get_fine_shape(scene)))


def _format_gcps(gcps: np.ndarray) -> str:
    """Return ground control points as the GeoJSON that rioxarray stores in a grid mapping."""
    features = [
        {
            "type": "Feature",
            "properties": {"id": str(number), "info": "", "row": row, "col": column},
            "geometry": {"type": "Point", "coordinates": position},
        }
        for number, (row, column, *position) in enumerate(gcps.tolist(), start=1)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def _get_affine_matrix(scene: xr.Dataset, attribute: Attribute[np.ndarray]) -> np.ndarray | None:
    """Return a stored geotransform as a 3x3 matrix, or None if it is absent."""
    coefficients = attribute.get(scene)
    if coefficients is None:
        return None
    return np.vstack([np.reshape(coefficients, (2, 3)), [0, 0, 1]])
