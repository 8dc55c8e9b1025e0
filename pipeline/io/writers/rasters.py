"""`Raster`: one variable of a scene, with the metadata that image formats store."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from infrasharp.stages._utils.storage import escape_surrogates
from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.dataset.attributes import CONVENTIONS, SOURCE
from infrasharp.stages.dataset.contract import (
    COARSE_DIMS,
    FINE_DIMS,
    SENSOR_DIMS,
    STACK_DIMS,
    VARIABLES,
)
from infrasharp.stages.dataset.geography import Georeference, get_georeference
from infrasharp.stages.errors import InputError

GRIDS = (FINE_DIMS, COARSE_DIMS, SENSOR_DIMS)
# ENVI's names for the centre and the width of each band, and for its bad band list.
_SPECTRAL_NAMES = ("wavelength", "fwhm", "bbl")

# Stores a block at a window of `Raster.values`.
type BlockWriter = Callable[[Window, np.ndarray], None]


@dataclass(frozen=True)
class Raster:
    """A variable with the dimensions (..., row, column), its georeference and its attributes."""

    values: xr.DataArray
    georeference: Georeference | None
    attributes: dict[str, Any]

    @classmethod
    def from_scene(cls, scene: xr.Dataset, name: str) -> Self:
        """Extract the variable `name`, or raise InputError if it is not a numeric image."""
        values = scene[name]
        if values.sizes.get("channel") == 1:
            values = values.squeeze("channel", drop=True)
        if values.ndim < len(FINE_DIMS) or values.dtype.kind not in "buif" or not values.size:
            raise InputError(
                f"variable={name!r} has shape {values.shape} and dtype {values.dtype}, so it is "
                "not an image; write a .nc file instead"
            )
        grid = next((dims for dims in GRIDS if set(dims) <= set(values.dims)), values.dims[-2:])
        stack_dims = [dim for dim in STACK_DIMS if dim not in grid]
        values = values.transpose(*stack_dims, ..., *grid, missing_dims="ignore")
        dtype = np.uint8 if values.dtype.kind == "b" else values.dtype.newbyteorder("<")

        # These two come first, because `sidecars` searches the start of a file for them.
        identity = {
            "long_name": VARIABLES[name].long_name if name in VARIABLES else name,
            SOURCE.name: SOURCE.get(scene, "infrasharp"),
        }
        attributes = identity | scene.attrs | values.attrs | identity
        attributes.pop(CONVENTIONS.name, None)
        return cls(
            values.astype(dtype, copy=False),
            get_georeference(scene, grid),
            {str(key): _convert_to_json(value) for key, value in attributes.items()},
        )

    @property
    def units(self) -> str:
        """The units of the values, or ""."""
        return self.attributes.get("units", "")

    @property
    def band_count(self) -> int:
        """The number of 2-D planes."""
        return int(np.prod(self.values.shape[:-2]))

    def get_band_names(self) -> list[str]:
        """Return the label of each plane of a raster with at most three dimensions, or []."""
        dim = self.values.dims[0] if self.values.ndim > len(FINE_DIMS) else "band"
        if dim not in self.values.coords:
            return []
        return [escape_surrogates(str(label)) for label in self.values[dim].values.ravel()]

    def get_spectral_coordinates(self) -> dict[str, xr.DataArray]:
        """Return those of `wavelength`, `fwhm` and `bbl` that have one number for each plane."""
        coordinates = {name: self.values.coords.get(name) for name in _SPECTRAL_NAMES}
        band = self.values.coords.get("band")
        if coordinates["wavelength"] is None and band is not None and "units" in band.attrs:
            coordinates["wavelength"] = band
        return {
            name: coordinate
            for name, coordinate in coordinates.items()
            if coordinate is not None
            and coordinate.dtype.kind in "buif"
            and coordinate.dims == self.values.dims[:-2]
        }

    def build_metadata(self) -> dict[str, Any]:
        """Return the attributes, the non-spatial dimensions and their coordinates, for JSON."""
        stack_sizes = dict(list(self.values.sizes.items())[:-2])
        coordinates = {
            name: {
                "dims": list(coordinate.dims),
                "dtype": coordinate.dtype.str,
                "data": _convert_to_json(coordinate.values),
                "attrs": _convert_to_json(coordinate.attrs),
            }
            for name, coordinate in self.values.coords.items()
            if set(coordinate.dims) <= stack_sizes.keys() and name != "spatial_ref"
        }
        return self.attributes | {"stack_sizes": stack_sizes, "stack_coordinates": coordinates}

    def encode_metadata(self) -> str:
        """Return `build_metadata` as ASCII JSON."""
        return json.dumps(self.build_metadata())


def format_numbers(coordinate: xr.DataArray) -> list[str]:
    """Return the shortest exact text of each number; booleans become 0 and 1."""
    numbers = coordinate.values.ravel()
    return (numbers.astype(int) if numbers.dtype.kind == "b" else numbers).astype(str).tolist()


def _convert_to_json(value: Any) -> Any:
    """Return `value` as JSON types; anything else, such as a time, becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        value = (value.astype(str) if value.dtype.kind in "MS" else value).tolist()
    match value:
        case dict():
            return {str(key): _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
        case None | int() | float():
            return value
    return escape_surrogates(str(value))
