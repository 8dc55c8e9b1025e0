"""The infrared's units and weights, and the exclusion of samples that are not measurements."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.stages.dataset.contract import FINE_DIMS
from infrasharp.stages.dataset.radiance import (
    MIN_ABSOLUTE_KELVIN,
    PlanckConverter,
    count_temperatures,
    parse_temperature_units,
)
from infrasharp.stages.dataset.scene import validate_weight
from infrasharp.stages.errors import InputError

from .fill import mask_undeclared_fill, mask_values
from .sources import open_array

_UNCALIBRATED_UNITS = ("count", "counts", "dn", "adu", "digital number", "palette level")
# The value of the CF attribute `units_metadata` that declares temperature differences.
_DIFFERENCE_DECLARATION = "temperature: difference"


class Samples(NamedTuple):
    """The infrared with NaN at every excluded sample, and what was found in it."""

    image: xr.DataArray
    weight: xr.DataArray | None
    masked_fill_count: int
    is_absolute_temperature: bool


def resolve_units(image: xr.DataArray, units: str | None) -> str:
    """Return `units`, or else those of `image`; raise InputError if its file contradicts them."""
    declared_units = str(image.attrs.get("units") or "")
    if not units:
        return declared_units
    converter = parse_temperature_units(str(units))
    if converter is None or not declared_units or "source" not in image.encoding:
        return str(units)
    if declared_units.lower() in _UNCALIBRATED_UNITS:
        raise InputError(
            f"units={units!r} contradicts the file, whose units are {declared_units!r}; "
            "omit units, or convert the values with gain and offset (--gain, --offset)"
        )
    if "planck_b" in image.attrs and converter != parse_temperature_units(declared_units):
        raise InputError(
            f"units={units!r} contradicts the camera's file, which is read in {declared_units}; "
            "omit units, or convert the values with gain and offset (--gain, --offset)"
        )
    return str(units)


def open_weight(weight: ArrayLike, image: xr.DataArray) -> xr.DataArray:
    """Return a validated float32 copy of `weight`; a DataArray is aligned to `image` by name."""
    if isinstance(weight, xr.DataArray):
        weight = open_array(weight, "weight")
        for dim in FINE_DIMS:
            is_indexed = dim in weight.indexes and dim in image.indexes
            if is_indexed and weight.indexes[dim][::-1].equals(image.indexes[dim]):
                weight = weight.isel({dim: slice(None, None, -1)})
        weight = weight.squeeze([dim for dim in weight.dims[:-2] if weight.sizes[dim] == 1])
    if np.shape(weight) != image.shape[-2:]:
        raise InputError(
            f"weight has shape {np.shape(weight)}; give the infrared's shape, {image.shape[-2:]}"
        )
    return xr.DataArray(validate_weight(np.array(weight, np.float32)), dims=FINE_DIMS)


def select_samples(
    image: xr.DataArray, weight: xr.DataArray | None, units: str, *, is_map: bool
) -> Samples:
    """Exclude samples of weight 0, undeclared fill and impossible temperatures, in that order.

    `is_map` means that the image is georeferenced.
    """
    if weight is not None and not weight.all():
        image = mask_values(image, weight == 0)
    converter = parse_temperature_units(units)
    is_difference = image.attrs.get("units_metadata") == _DIFFERENCE_DECLARATION
    # Outside a map, 0 is an ordinary value of a temperature scale or of a palette.
    has_ordinary_zero = "palette" in image.attrs or (
        converter is not None and image.encoding.get("gain_offset", (1, 0)) == (1, 0)
    )
    image, fill_count = mask_undeclared_fill(
        image, is_map=is_map, can_be_zero_filled=is_map or not has_ordinary_zero
    )
    if converter is None or is_difference:
        return Samples(image, weight, fill_count, is_absolute_temperature=False)
    counts = count_temperatures(image.data, converter)
    samples = Samples(image, weight, fill_count, counts.is_absolute)
    if counts.is_absolute and (counts.impossible or counts.cryogenic):
        return _exclude_impossible_temperatures(samples, converter)
    return samples


def _exclude_impossible_temperatures(samples: Samples, converter: PlanckConverter) -> Samples:
    """Give weight 0 to isolated cryogenic samples, and mask any others at or below 0 K.

    Optical blur rules out one pixel with a hundredth of the radiance of all its neighbours.
    """
    image = samples.image
    is_cold = image < converter.from_kelvin(MIN_ABSOLUTE_KELVIN)
    is_dead = is_cold
    for dim in FINE_DIMS:
        for shift in (-1, 1):
            is_dead = is_dead & ~is_cold.shift({dim: shift}, fill_value=False)
    is_fill = (image <= converter.absolute_zero) & ~is_dead
    weight = (~is_dead).astype(np.float32)
    if samples.weight is not None:
        weight = weight * samples.weight
    return samples._replace(
        image=mask_values(image, is_dead | is_fill),
        weight=weight,
        masked_fill_count=samples.masked_fill_count + int(is_fill.sum()),
    )
