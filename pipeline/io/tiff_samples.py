"""The meaning of a TIFF page's samples: alpha, palette indices, inverted grey and no-data."""

from collections.abc import Callable, Hashable

import numpy as np
import tifffile
import xarray as xr

from .common import invert_grey_levels
from .lazy import create_lazy_array

_ALPHA_SAMPLES = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)


def decode_samples(
    image: xr.DataArray, page: tifffile.TiffPage, sample_dim: Hashable | None
) -> xr.DataArray:
    """Lazily apply the page's alpha samples, palette or inverted grey scale, and no-data value."""
    first_extra_index = page.samplesperpixel - len(page.extrasamples)
    alpha_indices = [
        index
        for index, meaning in enumerate(page.extrasamples, first_extra_index)
        if meaning in _ALPHA_SAMPLES
    ]
    value_indices = [index for index in range(page.samplesperpixel) if index not in alpha_indices]
    is_indexed = page.photometric == tifffile.PHOTOMETRIC.PALETTE
    is_inverted = (
        page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        and image.dtype.kind == "u"  # tifffile writes every boolean mask with this tag
        and not page.parent.is_imagej  # which stores only its display setting in this tag
    )
    nodata = page.nodata if "GDAL_NODATA" in page.tags else None
    if not (alpha_indices or is_indexed or is_inverted):
        return image if nodata is None else image.assign_attrs(_FillValue=nodata)

    def decode_pixels(samples: np.ndarray) -> np.ndarray:
        stored = values = samples[..., value_indices].astype(np.result_type(samples, np.uint8))
        if is_indexed:
            values = _get_palette(page)[stored[..., 0]]
        elif is_inverted:
            values = invert_grey_levels(stored, page.bitspersample)
        is_valid = (samples[..., alpha_indices] != 0).all(axis=-1, keepdims=True)
        if nodata is not None:
            is_valid = is_valid & (stored != nodata)
        return values if is_valid.all() else np.where(is_valid, values, np.float32("nan"))

    value_count = _get_palette(page).shape[1] if is_indexed else len(value_indices)
    decoded = _map_pixels(image, sample_dim, decode_pixels, value_count)
    if value_count == 1:
        return decoded.squeeze("channel")
    return decoded if is_indexed or sample_dim == "channel" else decoded.rename(channel=sample_dim)


def _map_pixels(
    image: xr.DataArray,
    sample_dim: Hashable | None,
    decode_pixels: Callable[[np.ndarray], np.ndarray],
    value_count: int,
) -> xr.DataArray:
    """Lazily map the samples of each pixel to `value_count` values along a last axis, `channel`."""
    pixel_dims = [dim for dim in image.dims if dim != sample_dim]

    def read_slice(key: tuple) -> np.ndarray:
        selection = image.isel(dict(zip(pixel_dims, key[:-1], strict=True))).compute()
        if sample_dim is None:
            return decode_pixels(selection.values[..., None])[..., key[-1]]
        return decode_pixels(selection.transpose(..., sample_dim).values)[..., key[-1]]

    shape = (*(image.sizes[dim] for dim in pixel_dims), value_count)
    # The values stay integers if the pixels that are read are all valid.
    decoded = create_lazy_array(shape, np.result_type(image.dtype, np.float32), read_slice)
    return decoded.rename(dict(zip(decoded.dims, (*pixel_dims, "channel"), strict=True)))


def _get_palette(page: tifffile.TiffPage) -> np.ndarray:
    """Return the (index, RGB) colour table as uint8; files store it with 8 or 16 bits."""
    assert page.colormap is not None
    shift_bits = 8 if page.colormap.max() > 255 else 0
    return (page.colormap.T >> shift_bits).astype(np.uint8)
