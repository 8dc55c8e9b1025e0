"""The TIFF reader. GeoTIFF, files with GDAL metadata and very large files are delegated to GDAL."""

import re
from pathlib import Path

import numpy as np
import tifffile
import xarray as xr

from infrasharp.stages.errors import InputError

from .common import (
    TILING_THRESHOLD_PIXELS,
    ReadRequest,
    apply_orientation,
    check_size,
    find_sidecar,
    select_array_name,
)
from .lazy import create_lazy_array
from .rasters import read_gdal_raster
from .stack_labels import apply_stack_labels, parse_tiff_description
from .tiff_integrity import check_file_complete, check_series_complete
from .tiff_samples import decode_samples
from .world_files import attach_world_file, find_world_file

_GEOTIFF_TAGS = ("GeoKeyDirectoryTag", "ModelTiepointTag", "ModelTransformationTag")
# The items of GDAL's XML metadata that affect a result, unlike band statistics.
_GDAL_ITEM_PATTERN = re.compile(
    "scale|offset|unit|description|wavelength|nodata|geotransform|gcp|srs|alpha",
    re.IGNORECASE,
)
_AXIS_BY_CODE = {"Y": "y", "X": "x", "C": "band", "E": "band"}
_COLOUR_PHOTOMETRICS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def read_tiff(request: ReadRequest) -> xr.DataArray:
    """Open one image series of a TIFF file lazily."""
    file = request.resources.enter_context(tifffile.TiffFile(request.path))
    check_file_complete(request.path, file)
    series = _select_series(request, file)
    check_series_complete(request.path, file, series)
    if _needs_gdal(request.path, file, series):
        image = _open_with_gdal(request, file, series)
    else:
        image = _open_series(series)
    description = parse_tiff_description(series.keyframe.description)
    if units := description.get("units"):
        image.attrs.setdefault("units", units)
    image = apply_stack_labels(image, description)
    if not {"y", "x"} <= set(image.dims):
        return image
    grid_mapping = image.coords["spatial_ref"].attrs if "spatial_ref" in image.coords else None
    # A georeference applies to the pixels in their stored order.
    if grid_mapping is None and find_world_file(request.path) is None:
        return apply_orientation(image, series.keyframe.tags.valueof("Orientation", 1))
    if _has_geotiff_tags(series.keyframe) or "crs_wkt" in (grid_mapping or {}):
        return image
    return attach_world_file(image, request.path)


def _select_series(request: ReadRequest, file: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """Select a series by its index, ignoring masks and reduced-resolution ones."""
    candidates = {
        str(index): series
        for index, series in enumerate(file.series)
        if index == 0 or not (series.keyframe.is_reduced or series.keyframe.is_mask)
    }
    shapes = {name: series.shape for name, series in candidates.items()}
    return candidates[select_array_name(request, shapes)]


def _has_geotiff_tags(page: tifffile.TiffPage) -> bool:
    """Return whether `page` stores a georeference."""
    return any(name in page.tags for name in _GEOTIFF_TAGS)


def _needs_gdal(path: Path, file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> bool:
    """Return whether `series` needs tiling, or has metadata or a mask that only GDAL reads."""
    page = series.keyframe
    is_large = page.imagelength * page.imagewidth > TILING_THRESHOLD_PIXELS
    metadata = str(page.tags.valueof("GDAL_METADATA", ""))
    if (auxiliary_path := find_sidecar(path, (".aux.xml",))) is not None:
        metadata += auxiliary_path.read_text(errors="replace")
    return (
        _has_geotiff_tags(page)
        or (is_large and len(series) == 1)
        or _GDAL_ITEM_PATTERN.search(metadata) is not None
        or any(other.keyframe.is_mask for other in file.series)
        or find_sidecar(path, (".msk",)) is not None
    )


def _open_with_gdal(
    request: ReadRequest, file: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> xr.DataArray:
    """Open `series` with GDAL; several pages are loaded as a time stack."""
    if len(series) == 1 and series is file.series[0] and not _has_other_images(file):
        return read_gdal_raster(request, "GTiff")
    check_size(request.path, series.shape)
    page_indices = [page.index for page in series if page is not None]
    first, *others = (read_gdal_raster(request, "GTiff", index) for index in page_indices)
    if not others:
        return first
    if any(page.coords and not page.coords.identical(first.coords) for page in others):
        raise InputError(
            f"the pages of {request.path} have different coordinates; save each in its own file"
        )
    frames = xr.Variable.concat([page.variable for page in (first, *others)], "time")
    image = xr.DataArray(frames, first.coords, attrs=first.attrs)
    image.encoding = first.encoding
    return image


def _has_other_images(file: tifffile.TiffFile) -> bool:
    """Return whether `file` has a full-resolution image after its first series."""
    return not all(other.keyframe.is_reduced or other.keyframe.is_mask for other in file.series[1:])


def _open_series(series: tifffile.TiffPageSeries) -> xr.DataArray:
    """Wrap `series` in a lazy array, with standard dimension names if they are unambiguous."""
    page = series.keyframe

    def read_slice(key: tuple) -> np.ndarray:
        if isinstance(key[0], int) and len(series.pages) == series.shape[0] > 1:
            return series.asarray(key=key[0]).reshape(series.shape[1:])[key[1:]]
        return series.asarray()[key]

    image = create_lazy_array(series.shape, series.dtype, read_slice)
    axis_codes = dict(zip(image.dims, series.axes, strict=True))
    image = image.squeeze(
        [dim for dim, code in axis_codes.items() if code not in "YX" and image.sizes[dim] == 1]
    )
    is_colour = page.photometric in _COLOUR_PHOTOMETRICS
    axis_by_code = _AXIS_BY_CODE | {"S": "channel" if is_colour else "band"}
    sample_dim = next((dim for dim in image.dims if axis_codes[dim] == "S"), None)
    # Any other axis, such as a plain sequence of pages, is time.
    axis_by_dim = {dim: axis_by_code.get(axis_codes[dim], "time") for dim in image.dims}
    if len(set(axis_by_dim.values())) == image.ndim:
        image = image.rename(axis_by_dim)
        sample_dim = axis_by_dim.get(sample_dim)
    return decode_samples(image, page, sample_dim)
