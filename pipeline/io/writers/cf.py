"""The metadata that a scene needs to follow the CF conventions, and to be upright in GDAL."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.stages._utils.storage import escape_surrogates
from infrasharp.stages.dataset.attributes import CONVENTIONS, CRS, SOURCE
from infrasharp.stages.dataset.contract import FINE_DIMS
from infrasharp.stages.dataset.geography import Georeference, get_georeference
from infrasharp.stages.errors import import_extra

from .cf_units import is_cf_units
from .rasters import GRIDS

# The first version with unsigned and 64-bit integers.
CF_VERSION = "CF-1.9"
# The y coordinate decreases, because GDAL otherwise shows the first row at the bottom.
_PIXEL_GEOREFERENCE = Georeference(np.array([1, 0, -0.5, 0, -1, 0.5]), None, None)
_PIXEL_AXIS_NAMES = ("negated row index", "column index")
_MAP_AXIS_NAMES = ("y coordinate", "x coordinate")


def apply_cf_conventions(scene: xr.Dataset) -> xr.Dataset:
    """Return `scene` with CF metadata; it claims CF_VERSION only if CF can express its contents."""
    dataset = scene.copy()
    for dims in GRIDS:
        if set(dims) <= set(dataset.dims):
            dataset = _assign_grid_coordinates(dataset, dims)
    if "spatial_ref" in dataset.coords:
        dataset = _describe_grid_mapping(dataset)
    for name, variable in dataset.variables.items():
        _describe_variable(str(name), variable, is_coordinate=name in dataset.coords)

    source = SOURCE.get(scene, "infrasharp")
    defaults = {"title": "Upsampled infrared image", "history": f"Created by {source}"}
    dataset.attrs = _escape_attributes(defaults | scene.attrs | {CONVENTIONS.name: CF_VERSION})
    if not _is_expressible(dataset):
        del dataset.attrs[CONVENTIONS.name]
    return dataset


def _assign_grid_coordinates(dataset: xr.Dataset, dims: tuple[str, str]) -> xr.Dataset:
    """Add map coordinates to a grid that lacks them, or pixel coordinates if there is no map."""
    if "spatial_ref" in dataset.coords:
        georeference, long_names = get_georeference(dataset, dims), _MAP_AXIS_NAMES
    else:
        georeference, long_names = _PIXEL_GEOREFERENCE, _PIXEL_AXIS_NAMES
    # The coordinates of a loaded result are assigned again, for the variables added since.
    has_other_coordinates = any(
        dim in dataset.coords and dataset[dim].attrs != {"long_name": long_name}
        for dim, long_name in zip(dims, long_names, strict=True)
    )
    if georeference is None or has_other_coordinates:
        return dataset
    coordinates = georeference.build_coordinates((dataset.sizes[dims[0]], dataset.sizes[dims[1]]))
    if georeference.transform is None or "y" not in coordinates:
        return dataset
    for dim, axis, long_name in zip(dims, FINE_DIMS, long_names, strict=True):
        dataset.coords[dim] = (dim, coordinates[axis][1], {"long_name": long_name})
    # GDAL uses coordinates without a CF axis type only for a variable with these two attributes.
    hints = {"transform": georeference.transform, "res": np.abs(georeference.transform[::4])}
    for name in dataset.data_vars:
        if set(dims) <= set(dataset.variables[name].dims):
            dataset.variables[name].attrs.update(hints)
    return dataset


def _describe_grid_mapping(dataset: xr.Dataset) -> xr.Dataset:
    """Add the CF form of the reference system, and the meaning of the y and x coordinates."""
    grid_mapping = dataset.variables["spatial_ref"].attrs
    grid_mapping.setdefault("long_name", "coordinate reference system")
    if (wkt := CRS.get(dataset)) is None:
        return dataset
    crs = import_extra("pyproj", "geo").CRS(wkt)
    # pyproj warns about a parameter that CF lacks, but the WKT still has it.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        grid_mapping.update(crs.to_cf() | grid_mapping)
    for axis in crs.cs_to_cf():
        if (dim := axis["axis"].lower()) in FINE_DIMS and dim in dataset.coords:
            dataset.variables[dim].attrs.update(axis)
    if "guide" in dataset and "channel" in dataset["guide"].dims:
        # CF and GDAL expect the map axes last.
        dataset["guide"] = dataset["guide"].transpose("channel", ...)
    return dataset


def _describe_variable(name: str, variable: xr.Variable, is_coordinate: bool) -> None:
    """Complete the attributes and the encoding of `variable`, in place."""
    attrs = {"long_name": name} | _escape_attributes(variable.attrs)
    if attrs.get("units") == "pixel":
        attrs |= {"units": "1", "long_name": f"{attrs['long_name']}, in pixels"}
    # An input file's packing and chunking do not apply to the values that are written.
    encoding: dict[str, Any] = {}
    if "grid_mapping" in variable.encoding:
        attrs["grid_mapping"] = variable.encoding["grid_mapping"]
    if is_coordinate:
        variable.load()
        attrs.pop("bounds", None)
        encoding["_FillValue"] = None
    if variable.dtype.kind == "M" and name == "time":
        attrs["standard_name"] = "time"
    if variable.dtype.kind in "UO" and all(
        isinstance(label, str) for label in variable.values.flat
    ):
        # A coordinate variable must be numeric, so labels are stored as arrays of characters.
        encoding["dtype"] = "S1"
    if variable.dtype.kind not in "uif":
        variable.load()
    variable.attrs, variable.encoding = attrs, encoding


def _escape_attributes(attrs: dict[Any, Any]) -> dict[Any, Any]:
    """Return `attrs` with text that can be encoded as UTF-8."""
    return {
        name: escape_surrogates(value) if isinstance(value, str) else value
        for name, value in attrs.items()
    }


def _is_expressible(dataset: xr.Dataset) -> bool:
    """Return whether CF allows the georeference, the coordinates and the units of `dataset`."""
    if "spatial_ref" in dataset.coords and not (
        "grid_mapping_name" in dataset["spatial_ref"].attrs and "y" in dataset.coords
    ):
        return False
    for index in dataset.indexes.values():
        is_monotonic = index.is_monotonic_increasing or index.is_monotonic_decreasing
        if index.dtype.kind in "uifM" and not (is_monotonic and index.is_unique):
            return False
    units = (variable.attrs.get("units", "1") for variable in dataset.variables.values())
    return all(is_cf_units(str(text)) for text in units)
