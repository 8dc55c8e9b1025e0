"""Readers that use GDAL: ENVI, GeoTIFF, and TIFF that has GDAL metadata or needs tiling."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.geography import Georeference, convert_gcps
from infrasharp.stages.errors import InputError, import_extra

from .common import (
    TILING_THRESHOLD_PIXELS,
    ReadRequest,
    check_size,
    find_sidecar,
    invert_grey_levels,
)
from .raster_metadata import assign_raster_metadata

ENVI_DATA_SUFFIXES = (".img", ".raw", ".dat", ".bil", ".bip", ".bsq", ".bin", "")
_MAX_SIDE_PIXELS = 200_000
_CHUNK_SIDE_PIXELS = 1536


def read_envi(request: ReadRequest) -> xr.DataArray:
    """Open an ENVI raster, given the path of its header or of its data file."""
    if request.path.suffix.lower() == ".hdr":
        request = request._replace(path=_find_envi_data_file(request.path))
    return read_gdal_raster(request, driver="ENVI")


def _find_envi_data_file(header_path: Path) -> Path:
    """Return the data file that has the same stem as `header_path`."""
    stem = header_path.with_suffix("")
    data_path = find_sidecar(stem, ENVI_DATA_SUFFIXES)
    if data_path is None:
        raise InputError(
            f"{header_path} has no ENVI data file; add {stem.name}.img to its directory"
        )
    return data_path


def read_gdal_raster(
    request: ReadRequest, driver: str, page_index: int | None = None
) -> xr.DataArray:
    """Open a raster or one page of a TIFF lazily, backed by dask above TILING_THRESHOLD_PIXELS."""
    rasterio = import_extra("rasterio", "geo")
    rioxarray = import_extra("rioxarray", "geo")
    # A dask worker may have another working directory.
    path = request.path.absolute()
    name = path if page_index is None else f"GTIFF_DIR:{page_index + 1}:{path}"
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(name, driver=driver) as source,
    ):
        # `_decode_bands` applies the alpha band that GDAL ignores if there is a no-data value.
        warnings.simplefilter("ignore", rasterio.errors.NodataShadowWarning)
        _check_raster(request.path, source)
        chunking = {}
        if math.prod(source.shape) > TILING_THRESHOLD_PIXELS:
            import_extra("dask", "dask")
            chunking = {"chunks": dict.fromkeys(("y", "x"), _CHUNK_SIDE_PIXELS), "lock": False}
        image = rioxarray.open_rasterio(
            name,
            mask_and_scale=_has_mask_or_scaling(source),
            parse_coordinates=False,
            driver=driver,
            **chunking,
        )
        request.resources.callback(image.close)
        # A raster that was converted from NetCDF names its first dimension after the original's.
        image = xr.DataArray(image.variable.copy(deep=False))
        image.variable.dims = ("band", "y", "x")
        is_alpha = np.array([colour.name == "alpha" for colour in source.colorinterp])
        band_indices = np.flatnonzero(~is_alpha)
        image = _decode_bands(request.path, image, source, is_alpha)
        image = assign_raster_metadata(image, request.path, source, band_indices)
        if (georeference := _read_georeference(source)) is not None:
            image = image.assign_coords(georeference.build_coordinates(source.shape))
        image.encoding = {"sidecar_files": source.files}
        if _has_scaling(source) and len(set(zip(source.scales, source.offsets, strict=True))) == 1:
            # As in xarray, the encoding records the packing, from which stored values follow.
            image.encoding |= {"scale_factor": source.scales[0], "add_offset": source.offsets[0]}
    return image


def _decode_bands(
    path: Path, image: xr.DataArray, source: Any, is_alpha: np.ndarray
) -> xr.DataArray:
    """Drop the alpha bands, set transparent pixels to NaN, and make 0 black."""
    bit_depth = _get_inverted_bit_depth(source)
    if bit_depth is None and not is_alpha.any():
        return image
    if image.chunks is None:
        check_size(path, image.shape)
    bands = image[~is_alpha]
    if bit_depth is not None:
        bands = invert_grey_levels(bands, bit_depth)
    if not is_alpha.any():
        return bands
    # An alpha value of 0 is NaN if it is also the no-data value.
    return bands.where((image[is_alpha] > 0).all("band"))


def _is_min_is_white(source: Any) -> bool:
    """Return whether the rasterio dataset is a TIFF in which 0 is white."""
    return source.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"


def _get_inverted_bit_depth(source: Any) -> int | None:
    """Return the bit depth of unscaled, unsigned samples in which 0 is white, or else None."""
    dtype = np.dtype(source.dtypes[0])
    if not _is_min_is_white(source) or dtype.kind != "u" or _has_scaling(source):
        return None
    return int(source.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", np.iinfo(dtype).bits))


def _read_georeference(source: Any) -> Georeference | None:
    """Return the transform or else the ground control points of a rasterio dataset, or None."""
    if not source.transform.is_identity:
        crs = source.crs.to_wkt() if source.crs else None
        return Georeference(np.array(source.transform[:6]), None, crs)
    points, gcp_crs = source.gcps
    return convert_gcps(points, gcp_crs.to_wkt() if gcp_crs else None) if points else None


def _check_raster(path: Path, source: Any) -> None:
    """Raise InputError if the rasterio dataset is too large, truncated or palette-indexed."""
    if max(source.shape) > _MAX_SIDE_PIXELS:
        raise InputError(
            f"{path} declares shape {source.shape}, over the limit of {_MAX_SIDE_PIXELS:,} "
            "pixels per side; crop it"
        )
    if source.driver == "ENVI":
        data_size = math.prod(source.shape) * source.count * np.dtype(source.dtypes[0]).itemsize
        expected_size = data_size + int(source.tags(ns="ENVI").get("header_offset", 0))
        actual_size = path.stat().st_size
        if actual_size != expected_size:
            raise InputError(
                f"{path} has {actual_size:,} bytes but its header declares {expected_size:,}; "
                "copy both files again"
            )
    # GDAL describes a TIFF in which 0 is white with a palette.
    if source.colorinterp[0].name == "palette" and not _is_min_is_white(source):
        raise InputError(f"{path} contains palette indices; export the measured values")


def _has_mask_or_scaling(source: Any) -> bool:
    """Return whether any band of the rasterio dataset has a mask, a scale or an offset."""
    has_mask = any(
        [flag.name for flag in band_flags] != ["all_valid"] for band_flags in source.mask_flag_enums
    )
    return has_mask or _has_scaling(source)


def _has_scaling(source: Any) -> bool:
    """Return whether any band of the rasterio dataset has a scale or an offset."""
    return set(source.scales) != {1} or any(source.offsets)
