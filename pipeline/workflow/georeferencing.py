"""The georeferences of the input images, in one coordinate reference system (CRS)."""

from typing import Any

import numpy as np
import xarray as xr

from infrasharp.io.axes import get_geographic_name
from infrasharp.stages.dataset.attributes import CRS
from infrasharp.stages.dataset.contract import FINE_DIMS
from infrasharp.stages.dataset.geography import GCPS_PER_AXIS, Georeference, convert_gcps
from infrasharp.stages.errors import InputError, import_extra

_GRID_MAPPING_ATTRIBUTES = {"crs_wkt", "spatial_ref", "GeoTransform", "grid_mapping_name", "gcps"}
_METRES_BY_UNITS = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000),
}
# The CRS of latitudes and longitudes that declare none.
_DEFAULT_GEOGRAPHIC_CRS = "EPSG:4326"
_FULL_TURN_DEGREES = 360
# The largest distance of a coordinate from a regular grid, which allows for rounded values.
_MAX_GRID_DEVIATION_PIXELS = 0.25
# A CRS without an authority code prints as WKT, which is too long for an error message.
_MAX_CRS_NAME_LENGTH = 40


def extract_georeferencing(images: dict[str, xr.DataArray]) -> dict[str, Any]:
    """Return the transform, GCP and CRS attributes for `images`, which is keyed by role."""
    is_mirrored = "guide" in images and _have_mirrored_axes(images["infrared"], images["guide"])
    images = {
        role: image for role, image in images.items() if is_mirrored or _is_georeferenced(image)
    }
    if not images:
        return {}
    import_extra("rioxarray", "geo")  # Registers the `rio` accessor.
    georeferences = {
        role: georeference
        for role, image in images.items()
        if (georeference := _read_georeference(image, role)) is not None
    }
    crs_by_role = _read_reference_systems({role: images[role] for role in georeferences})
    attrs: dict[str, Any] = {}
    if crs_by_role:
        # Ground control points can be reprojected exactly, whereas a transform cannot.
        crs_role = max(
            crs_by_role, key=lambda role: (georeferences[role].gcps is None, role == "guide")
        )
        crs = crs_by_role.pop(crs_role)
        for role in crs_by_role:
            georeferences[role] = _convert_crs(georeferences[role], crs_by_role[role], crs)
        if crs.is_geographic:
            georeferences = _wrap_longitudes(georeferences, images)
        attrs[CRS.name] = crs.to_wkt()
    for role, georeference in georeferences.items():
        attrs |= georeference.build_attributes(role)
    return attrs


def _get_axis_coordinates(image: xr.DataArray) -> list[xr.DataArray] | None:
    """Return the y and x coordinates if both are numeric and determine a pixel size."""
    coordinates = [image[dim] for dim in FINE_DIMS if dim in image.coords and image.sizes[dim] > 1]
    is_numeric = all(coordinate.dtype.kind in "uif" for coordinate in coordinates)
    return coordinates if is_numeric and len(coordinates) == len(FINE_DIMS) else None


def _have_mirrored_axes(infrared: xr.DataArray, guide: xr.DataArray) -> bool:
    """Return whether the two images' coordinates cover one extent, in opposite orders."""
    infrared_axes, guide_axes = _get_axis_coordinates(infrared), _get_axis_coordinates(guide)
    if infrared_axes is None or guide_axes is None:
        return False
    is_mirrored = False
    for infrared_axis, guide_axis in zip(infrared_axes, guide_axes, strict=True):
        ends = np.array([infrared_axis.values[[0, -1]], guide_axis.values[[0, -1]]], np.float64)
        pixel_size = np.ptp(ends[0]) / (infrared_axis.size - 1)
        if not np.allclose(np.sort(ends[0]), np.sort(ends[1]), rtol=0, atol=pixel_size):
            return False
        is_mirrored |= bool(np.diff(ends).prod() < 0)
    return is_mirrored


def _get_grid_mapping(image: xr.DataArray) -> dict[str, Any]:
    """Return the attributes of the CF grid mapping of `image`, or {} if it has none."""
    for coordinate in image.coords.variables.values():
        if _GRID_MAPPING_ATTRIBUTES & coordinate.attrs.keys():
            return coordinate.attrs
    return {}


def _find_coordinate(image: xr.DataArray, standard_name: str) -> xr.DataArray | None:
    """Return the coordinate along y or x that has the meaning of `standard_name`, or None."""
    for coordinate in image.coords.values():
        is_spatial = coordinate.ndim > 0 and set(coordinate.dims) <= set(FINE_DIMS)
        if is_spatial and get_geographic_name(coordinate) == standard_name:
            return coordinate
    return None


def _has_map_axes(image: xr.DataArray) -> bool:
    """Return whether the y and x coordinates are declared to be angles or lengths on a map."""
    coordinates = _get_axis_coordinates(image)
    return coordinates is not None and all(
        get_geographic_name(coordinate) or str(coordinate.attrs.get("units")) in _METRES_BY_UNITS
        for coordinate in coordinates
    )


def _is_georeferenced(image: xr.DataArray) -> bool:
    """Return whether `image` has a CF grid mapping or map coordinates."""
    has_latitudes = _find_coordinate(image, "latitude") is not None
    return has_latitudes or bool(_get_grid_mapping(image)) or _has_map_axes(image)


def _read_georeference(image: xr.DataArray, role: str) -> Georeference | None:
    """Return the transform or ground control points of `image`, without a CRS."""
    grid_mapping = _get_grid_mapping(image)
    if points := image.rio.get_gcps():
        return convert_gcps(points)
    latitude, longitude = (_find_coordinate(image, name) for name in ("latitude", "longitude"))
    is_swath = latitude is not None and latitude.ndim > 1 and longitude is not None
    if is_swath and not grid_mapping and not _has_map_axes(image):
        return _sample_gcps(latitude, longitude)
    # Coordinates stay correct when an image is sliced, whereas its stored transform does not.
    if (coordinates := _get_axis_coordinates(image)) is not None:
        (e, f), (a, c) = (_fit_regular_axis(coordinate, role) for coordinate in coordinates)
        transform = np.array([a, 0, c, 0, e, f])
    elif "GeoTransform" in grid_mapping:
        transform = np.array(image.rio.transform()[:6])
    else:
        return None
    if not np.isfinite(transform).all() or np.linalg.det(transform.reshape(2, 3)[:, :2]) == 0:
        raise InputError(
            f"the {role} image has the geotransform {transform.tolist()}, whose pixels have no "
            "area; correct or remove its georeferencing"
        )
    return Georeference(transform, None, None)


def _fit_regular_axis(coordinate: xr.DataArray, role: str) -> tuple[float, float]:
    """Return the signed pixel size and the outer edge of the first pixel; lengths in metres."""
    centres = coordinate.values.astype(np.float64)
    centres *= _METRES_BY_UNITS.get(str(coordinate.attrs.get("units")), 1)
    if get_geographic_name(coordinate) == "longitude":
        centres = np.unwrap(centres, period=_FULL_TURN_DEGREES)
    regular_centres, step = np.linspace(centres[0], centres[-1], centres.size, retstep=True)
    if not np.abs(centres - regular_centres).max() <= _MAX_GRID_DEVIATION_PIXELS * abs(step):
        raise InputError(
            f"the {coordinate.name} coordinates of the {role} image are not evenly spaced; "
            "resample it to a regular grid, or drop its coordinates"
        )
    return float(step), centres[0] - step / 2


def _sample_gcps(latitude: Any, longitude: Any) -> Georeference | None:
    """Return a lattice of ground control points from 2-D latitudes and longitudes."""
    indices = {
        dim: np.unique(np.linspace(0, latitude.sizes[dim] - 1, GCPS_PER_AXIS).round().astype(int))
        for dim in FINE_DIMS
    }
    x, y = (array.isel(indices).transpose(*FINE_DIMS).values for array in (longitude, latitude))
    rows, columns = np.meshgrid(*indices.values(), indexing="ij")
    gcps = np.stack([rows + 0.5, columns + 0.5, x, y, np.zeros_like(x)], axis=-1)
    gcps = gcps[np.isfinite(gcps).all(axis=-1)]
    return Georeference(None, gcps, None) if gcps.size else None


def _read_reference_systems(images: dict[str, xr.DataArray]) -> dict[str, Any]:
    """Return the rasterio CRS of each image that declares one, or has latitudes."""
    declared = {role: image.rio.crs for role, image in images.items() if image.rio.crs}
    default = import_extra("rasterio", "geo").CRS.from_string(_DEFAULT_GEOGRAPHIC_CRS)
    geographic_crs = next((crs for crs in declared.values() if crs.is_geographic), default)
    crs_by_role = {}
    for role, image in images.items():
        latitude = _find_coordinate(image, "latitude")
        if role in declared:
            crs_by_role[role] = declared[role]
        elif latitude is not None and (latitude.ndim == 1 or not _has_map_axes(image)):
            crs_by_role[role] = geographic_crs
    return crs_by_role


def _convert_crs(georeference: Georeference, source_crs: Any, target_crs: Any) -> Georeference:
    """Return `georeference` in `target_crs`, or raise InputError if that needs resampling."""
    # ESRI's and EPSG's definitions of one CRS may differ in their axis order.
    pyproj = import_extra("pyproj", "geo")
    if pyproj.CRS(source_crs).equals(target_crs, ignore_axis_order=True):
        return georeference
    if georeference.gcps is None:
        raise InputError(
            f"the infrared is in {source_crs.to_string()[:_MAX_CRS_NAME_LENGTH]} and the guide in "
            f"{target_crs.to_string()[:_MAX_CRS_NAME_LENGTH]}; reproject one to the other's CRS"
        )
    rows, columns, *position = georeference.gcps.T
    position = import_extra("rasterio.warp", "geo").transform(source_crs, target_crs, *position)
    return georeference._replace(gcps=np.column_stack([rows, columns, *position]))


def _wrap_longitudes(
    georeferences: dict[str, Georeference], images: dict[str, xr.DataArray]
) -> dict[str, Georeference]:
    """Give the infrared the guide's range of longitudes, such as -180 to 180 for 0 to 360."""
    centres = {
        role: georeference.transform[:3] @ [images[role].sizes["x"] / 2, 0, 1]
        for role, georeference in georeferences.items()
        if georeference.transform is not None
    }
    if centres.keys() != {"infrared", "guide"}:
        return georeferences
    turn_count = np.rint((centres["guide"] - centres["infrared"]) / _FULL_TURN_DEGREES)
    infrared = georeferences["infrared"]
    transform = infrared.transform + np.array([0, 0, turn_count * _FULL_TURN_DEGREES, 0, 0, 0])
    return georeferences | {"infrared": infrared._replace(transform=transform)}
