"""The PNG writer, for integer counts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, PngImagePlugin

from infrasharp.stages.errors import InputError

from .rasters import BlockWriter, Raster

PNG_COMPRESSION_LEVEL = 1
# The estimates of the infrared, which may be rounded if the infrared is integer-valued.
_ESTIMATE_NAMES = ("sharp", "registered", "repaired", "prediction")


@contextmanager
def open_png(raster: Raster, path: Path) -> Iterator[BlockWriter]:
    """Collect the blocks of `raster`, and write them as 16-bit counts, or 8-bit if they are."""
    if raster.georeference is not None:
        raise _build_error("the georeferencing")
    values = np.empty(raster.values.shape, raster.values.dtype)
    yield values.__setitem__
    counts = np.rint(values) if values.dtype.kind == "f" else values
    if raster.values.name not in _ESTIMATE_NAMES and _has_fractions(values):
        raise _build_error(f"the fractional values of {raster.values.name!r}")
    if np.isnan(counts).any():
        raise _build_error("the result's no-data pixels")
    if counts.min() < 0 or counts.max() > np.iinfo(np.uint16).max:
        raise _build_error(f"the result's range of {counts.min():.0f} to {counts.max():.0f}")
    text_chunks = PngImagePlugin.PngInfo()
    text_chunks.add_text("Description", raster.encode_metadata())
    image = Image.fromarray(counts if counts.dtype == np.uint8 else counts.astype(np.uint16))
    image.save(path, compress_level=PNG_COMPRESSION_LEVEL, pnginfo=text_chunks)


def check_png_rounding(scene: xr.Dataset, name: str) -> None:
    """Raise InputError if `name` is an estimate that has finer steps than integer counts."""
    if name in _ESTIMATE_NAMES and _has_fractions(scene.get("infrared", scene[name]).values):
        raise _build_error("the infrared's fractional values")


def _has_fractions(values: np.ndarray) -> bool:
    """Return whether any finite value is not an integer."""
    return values.dtype.kind == "f" and (values != np.rint(values))[np.isfinite(values)].any()


def _build_error(unsupported: str) -> InputError:
    """Return the error for `unsupported` content."""
    return InputError(f"a 16-bit PNG cannot store {unsupported}; write a .tif or .nc file instead")
