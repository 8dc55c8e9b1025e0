"""The request type, size limits and array helpers that the format readers share."""

import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.errors import InputError

# The largest array that is loaded into memory, in elements.
MAX_IN_MEMORY_VALUES = 500_000_000
# A raster with more pixels than this is read, and upsampled, in tiles.
TILING_THRESHOLD_PIXELS = 24_000_000
_MAX_LISTED_ARRAYS = 40  # in an error message
_CF_ATTRIBUTE_BY_SPELLING = {
    "unit": "units",
    "_fillvalue": "_FillValue",
    **{name: name for name in ("units", "missing_value", "scale_factor", "add_offset")},
    **{name: name for name in ("valid_range", "valid_min", "valid_max")},
}


class ReadRequest(NamedTuple):
    """The arguments of a format reader; `resources` closes the handles behind a lazy array."""

    path: Path
    select: str | None
    emissivity: float | None
    reflected: float | None
    resources: ExitStack


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Raise InputError if an array of `shape` is too large to load."""
    if math.prod(shape) > MAX_IN_MEMORY_VALUES:
        raise InputError(
            f"{path} declares shape {shape}, over the in-memory limit of "
            f"{MAX_IN_MEMORY_VALUES:,} values; crop it, or convert it to TIFF or ENVI"
        )


def find_sidecar(stem: Path, suffixes: Iterable[str]) -> Path | None:
    """Return the first existing file named `stem` plus one of `suffixes`, in either case."""
    candidates = (
        Path(f"{stem}{spelling}") for suffix in suffixes for spelling in (suffix, suffix.upper())
    )
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def select_array_name(request: ReadRequest, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """Return the name that `request.select` specifies, or else that of the file's only image."""
    image_names = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 2]
    candidates = image_names or list(shapes)
    if request.select is None:
        if len(candidates) == 1:
            return candidates[0]
    elif (selected := request.select.strip("/")) in shapes:
        return selected
    listing = ", ".join(f"{name} {shapes[name]}" for name in candidates[:_MAX_LISTED_ARRAYS])
    raise InputError(
        f"{request.path} contains {listing or 'no numeric array'}; "
        "name the array to read with select (--select)"
    )


def match_cf_attributes(names: Iterable[str]) -> dict[str, str]:
    """Map those of `names` that describe how to decode values, in any case, to their CF names."""
    return {
        name: _CF_ATTRIBUTE_BY_SPELLING[name.lower()]
        for name in names
        if name.lower() in _CF_ATTRIBUTE_BY_SPELLING
    }


def apply_alpha_mask(image: np.ndarray) -> np.ndarray:
    """Drop the last (alpha) channel, and set fully transparent pixels to NaN."""
    colour = image[..., :-1]
    transparent = image[..., -1:] == 0
    return np.where(transparent, np.float32("nan"), colour) if transparent.any() else colour


def invert_grey_levels[T: (np.ndarray, xr.DataArray, int)](values: T, bit_depth: int) -> T:
    """Convert unsigned TIFF samples in which 0 is white to samples in which 0 is black."""
    return (2**bit_depth - 1) - values


def wrap_image(values: np.ndarray) -> xr.DataArray:
    """Wrap a (row, column) or (row, column, channel) array in a DataArray."""
    return xr.DataArray(values, dims=("y", "x", "channel")[: values.ndim])


def apply_orientation(image: xr.DataArray, orientation: int) -> xr.DataArray:
    """Transpose and flip `image` as the EXIF or TIFF Orientation tag (1 to 8) specifies."""
    if orientation in (5, 6, 7, 8):
        image = image.rename(y="x", x="y")
    flipped_dims = {2: "x", 3: "xy", 4: "y", 6: "x", 7: "xy", 8: "y"}.get(orientation, "")
    return image.isel({dim: slice(None, None, -1) for dim in flipped_dims})
