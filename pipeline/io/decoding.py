"""The CF attributes that declare missing and packed values."""

import numpy as np
import xarray as xr

_FILL_VALUE_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")
_RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")
_RANGE_TOLERANCE = 1e-6  # relative; a value at a limit may have been rounded to float32


def decode_values(image: xr.DataArray, nodata: float | None = None) -> xr.DataArray:
    """Mask `nodata`, then apply the CF fill-value, scale and offset attributes.

    As in xarray, the scale and offset move from the attributes to the encoding.
    """
    attrs = dict(image.attrs)
    values = image.data
    declared_fill_values = [attrs.pop(name, np.nan) for name in _FILL_VALUE_ATTRIBUTES]
    for fill_values in (*declared_fill_values, np.nan if nodata is None else nodata):
        for fill_value in np.ravel(fill_values).tolist():
            if fill_value is not None and not np.isnan(fill_value):
                values = np.where(values == fill_value, np.float32("nan"), values)
    scale_factor = attrs.pop("scale_factor", 1)
    add_offset = attrs.pop("add_offset", 0)
    packing = {}
    if scale_factor != 1 or add_offset != 0:
        values = np.float64(scale_factor) * values + add_offset
        packing = {"scale_factor": scale_factor, "add_offset": add_offset}
    image = image.copy(deep=False, data=values)
    image.attrs = attrs
    image.encoding = image.encoding | packing
    return image


def mask_invalid_range(image: xr.DataArray) -> xr.DataArray:
    """Apply and remove `valid_range`, `valid_min` and `valid_max`, before `decode_values`."""
    if image.attrs.keys().isdisjoint(_RANGE_ATTRIBUTES):
        return image
    attrs = image.attrs
    minimum, maximum = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    is_invalid = False
    for limit, direction in ((minimum, -1.0), (maximum, 1.0)):
        if limit is not None:
            values, limit = _convert_to_common_units(image, np.ravel(limit)[0])
            is_invalid = is_invalid | (direction * (values - limit) > _RANGE_TOLERANCE * abs(limit))
    image = image.copy(deep=False, data=np.where(is_invalid, np.float32("nan"), image.data))
    image.attrs = {name: value for name, value in attrs.items() if name not in _RANGE_ATTRIBUTES}
    return image


def _convert_to_common_units(image: xr.DataArray, limit: np.number) -> tuple[np.ndarray, float]:
    """Return the values of `image` and `limit` in the same units, packed or unpacked.

    CF states limits in packed units, but a fractional type on packed integers means unpacked ones.
    """
    attrs, encoding = image.attrs, image.encoding
    has_stored_integers = np.dtype(encoding.get("dtype", image.dtype)).kind in "ui"
    if has_stored_integers and limit.dtype.kind == "f":
        return image.data * attrs.get("scale_factor", 1.0) + attrs.get(
            "add_offset", 0
        ), limit.item()
    if encoding.get("_Unsigned") == "true" and limit < 0:
        limit = limit.astype(f"u{limit.itemsize}")
    # xarray has already applied a scale and offset that are in the encoding.
    packed = (image.data - encoding.get("add_offset", 0)) / encoding.get("scale_factor", 1)
    return np.rint(packed) if has_stored_integers else packed, limit.item()
