"""Assignment of the standard dimension names `time`, `band`, `y`, `x` and `channel`."""

from collections.abc import Hashable

import xarray as xr

from infrasharp.stages.errors import InputError

_AXIS_ORDER = ("time", "band", "y", "x", "channel")
_AXIS_BY_ALIAS = {
    **dict.fromkeys(("time", "t", "frame", "frames", "page"), "time"),
    **dict.fromkeys(("band", "bands", "wavelength", "wavelengths", "spectral", "variable"), "band"),
    **dict.fromkeys(("channel", "channels", "rgb", "color", "colour"), "channel"),
    **dict.fromkeys(("y", "row", "rows", "line", "lines", "sensor_y", "coarse_y"), "y"),
    **dict.fromkeys(("lat", "latitude", "northing"), "y"),
    **dict.fromkeys(("x", "col", "column", "columns", "sensor_x", "coarse_x"), "x"),
    **dict.fromkeys(("lon", "longitude", "easting"), "x"),
}
_MAX_COLOUR_CHANNELS = 4  # RGBA
_SPATIAL_AXES = ("y", "x")
_GEOGRAPHIC_NAME_BY_ALIAS = {
    **dict.fromkeys(("lat", "latitude"), "latitude"),
    **dict.fromkeys(("lon", "longitude"), "longitude"),
    "northing": "projection_y_coordinate",
    "easting": "projection_x_coordinate",
}
# The spellings that CF allows, in lower case and without underscores.
_GEOGRAPHIC_NAME_BY_UNITS = {
    **dict.fromkeys(("degreesnorth", "degreenorth", "degreesn", "degreen"), "latitude"),
    **dict.fromkeys(("degreeseast", "degreeeast", "degreese", "degreee"), "longitude"),
}
_AXIS_BY_GEOGRAPHIC_NAME = {
    **dict.fromkeys(("latitude", "grid_latitude", "projection_y_coordinate"), "y"),
    **dict.fromkeys(("longitude", "grid_longitude", "projection_x_coordinate"), "x"),
}


def assign_axis_names(image: xr.DataArray, label: object, axes: str | None = None) -> xr.DataArray:
    """Rename the dimensions of `image` to the standard names, in the standard order.

    `axes`, such as "band,y,x", overrides the stored names. Unrecognised dimensions are read as
    (row, column) or (row, column, channel) if their sizes allow it. `label` identifies the image
    in error messages.
    """
    if axes is not None:
        image = _override_dimensions(image, label, axes)
    axis_by_dim = {dim: axis for dim in image.dims if (axis := _identify_axis(image, dim))}
    unassigned_axes = [axis for axis in _SPATIAL_AXES if axis not in axis_by_dim.values()]
    unknown_dims = [dim for dim in image.dims if dim not in axis_by_dim]
    image, unknown_dims = _squeeze_surplus_dimensions(image, unknown_dims, len(unassigned_axes))

    has_spectral_axis = not {"band", "channel"}.isdisjoint(axis_by_dim.values())
    if len(unknown_dims) == len(unassigned_axes) + 1 and not has_spectral_axis:
        sizes = [image.sizes[dim] for dim in unknown_dims]
        if sizes[-1] == min(sizes) or sizes[-1] <= _MAX_COLOUR_CHANNELS:
            unassigned_axes.append("channel")
    axis_by_dim.update(zip(unknown_dims, unassigned_axes, strict=False))
    if (
        len(unknown_dims) != len(unassigned_axes)
        or len(set(axis_by_dim.values())) != image.ndim
        or image.size == 0
    ):
        raise InputError(
            f"{label} has shape {image.shape}; expected (row, column) or (row, column, channel), "
            "or named axes, as in a DataArray or with --axes band,y,x"
        )

    return _rename_dimensions(image, axis_by_dim).transpose(*_AXIS_ORDER, missing_dims="ignore")


def get_geographic_name(coordinate: xr.DataArray) -> str | None:
    """Return the CF standard name of a map coordinate, from its attributes or else its name."""
    if coordinate.dtype.kind not in "uif":
        return None
    if (standard_name := coordinate.attrs.get("standard_name")) in _AXIS_BY_GEOGRAPHIC_NAME:
        return standard_name
    units = str(coordinate.attrs.get("units", "")).lower().replace("_", "").replace(" ", "")
    name = str(coordinate.name).lower()
    return _GEOGRAPHIC_NAME_BY_UNITS.get(units) or _GEOGRAPHIC_NAME_BY_ALIAS.get(name)


def _find_map_coordinate(image: xr.DataArray, dim: Hashable) -> xr.DataArray | None:
    """Return the 1-D map coordinate along `dim`, preferring its index, or None."""
    names = sorted(image.coords, key=lambda name: name != dim)
    candidates = (image[name] for name in names if image.coords.variables[name].dims == (dim,))
    return next((candidate for candidate in candidates if get_geographic_name(candidate)), None)


def _identify_axis(image: xr.DataArray, dim: Hashable) -> str | None:
    """Return the standard name that the name or the CF coordinates of `dim` imply, or None."""
    if alias := _AXIS_BY_ALIAS.get(str(dim).lower()):
        return alias
    if (coordinate := _find_map_coordinate(image, dim)) is not None:
        return _AXIS_BY_GEOGRAPHIC_NAME[str(get_geographic_name(coordinate))]
    if dim in image.coords and image[dim].dtype.kind == "M" and image.sizes[dim] > 1:
        return "time"
    cf_axis = str(image[dim].attrs.get("axis")).lower()
    return cf_axis if cf_axis in _SPATIAL_AXES else None


def _rename_dimensions(image: xr.DataArray, axis_by_dim: dict[Hashable, str]) -> xr.DataArray:
    """Rename dimensions, and keep in the coordinates what the old names implied."""
    coordinates = dict(image.coords.variables)
    indexes = {}
    for dim, axis in axis_by_dim.items():
        index = coordinates.pop(dim, None)
        map_coordinate = _find_map_coordinate(image, dim) if axis in _SPATIAL_AXES else None
        if map_coordinate is not None:
            index = map_coordinate.variable.copy(deep=False)
            index.attrs["standard_name"] = get_geographic_name(map_coordinate)
        elif index is not None and str(dim).lower().startswith("wavelength"):
            coordinates["wavelength"] = index
        if axis in coordinates and coordinates[axis].dims == (dim,) and map_coordinate is None:
            index = coordinates[axis]
        if index is not None:
            indexes[axis] = index
    auxiliary = {
        name: value for name, value in coordinates.items() if name not in axis_by_dim.values()
    }
    return _rebuild_array(image, axis_by_dim, auxiliary | indexes)


def _rebuild_array(
    image: xr.DataArray, axis_by_dim: dict[Hashable, str], coordinates: dict[Hashable, xr.Variable]
) -> xr.DataArray:
    """Return `image` with other dimension names and `coordinates`, without loading its data."""

    def rename_variable(variable: xr.Variable) -> xr.Variable:
        renamed = variable.to_base_variable()
        renamed.dims = tuple(axis_by_dim[dim] for dim in variable.dims)
        return renamed

    result = xr.DataArray(
        rename_variable(image.variable),
        {name: rename_variable(variable) for name, variable in coordinates.items()},
        name=image.name,
    )
    result.encoding = image.encoding
    return result


def _override_dimensions(image: xr.DataArray, label: object, axes: str) -> xr.DataArray:
    """Rename the dimensions to `axes`; drop the map coordinates if `axes` contradicts them."""
    names = tuple(name.strip() for name in axes.split(","))
    names_each_axis = len(names) == len(set(names)) == image.ndim
    if not names_each_axis or not set(_SPATIAL_AXES) <= set(names) <= set(_AXIS_ORDER):
        raise InputError(
            f"axes={axes!r} does not describe {label}, of shape {image.shape}; name each axis "
            f"once from {', '.join(_AXIS_ORDER)}, including y and x, as in band,y,x"
        )
    axis_by_dim = dict(zip(image.dims, names, strict=True))
    contradicted_dims = {
        dim
        for dim, axis in axis_by_dim.items()
        if (stored_axis := _identify_axis(image, dim)) not in (None, axis)
        and not {stored_axis, axis}.isdisjoint(_SPATIAL_AXES)
    }
    if contradicted_dims:
        image = image.drop_vars(
            name
            for name, coordinate in image.coords.items()
            if not coordinate.dims or contradicted_dims.intersection(coordinate.dims)
        )
    return _rename_dimensions(image, axis_by_dim)


def _squeeze_surplus_dimensions(
    image: xr.DataArray, dims: list[Hashable], target_count: int
) -> tuple[xr.DataArray, list[Hashable]]:
    """Drop singleton `dims` until `target_count` remain; return the image and the rest."""
    remaining = list(dims)
    while len(remaining) > target_count:
        singletons = [dim for dim in remaining if image.sizes[dim] == 1]
        if not singletons:
            break
        has_single_channel = len(remaining) == 3 and remaining[-1] in singletons
        dim = remaining[-1] if has_single_channel else singletons[0]
        image = image.squeeze(dim, drop=True)
        remaining.remove(dim)
    return image, remaining
