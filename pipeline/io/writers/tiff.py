"""The TIFF and GeoTIFF writer."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.dataset.geography import Georeference
from infrasharp.stages.errors import InputError

from .georeferences import open_template
from .rasters import BlockWriter, Raster, format_numbers
from .raw_arrays import RawArray

_TILE_SHAPE = (256, 256)
_MAX_BANDED_NDIM = 3
_RGB_CHANNEL_COUNT = 3
# Leaves room for the metadata and the padding of tiles within the 4 GiB of a classic TIFF.
_BIGTIFF_THRESHOLD_BYTES = 2**31
# tifffile's axis codes.
_AXIS_CODES = {"time": "T", "band": "C"}
_UNKNOWN_AXIS_CODE = "Q"
_GEOTIFF_TAG_NAMES = (
    "ModelPixelScaleTag",
    "ModelTiepointTag",
    "ModelTransformationTag",
    "GeoKeyDirectoryTag",
    "GeoDoubleParamsTag",
    "GeoAsciiParamsTag",
)


@contextmanager
def open_tiff(raster: Raster, path: Path) -> Iterator[BlockWriter]:
    """Create a TIFF with one page per frame, or with GDAL's layout if `raster` needs that."""
    values = raster.values
    has_band_metadata = "time" not in values.dims and (
        "band" in values.coords or raster.get_spectral_coordinates()
    )
    is_banded = raster.georeference is not None or values.chunks or has_band_metadata
    if is_banded and values.ndim > _MAX_BANDED_NDIM:
        raise InputError(
            f"{values.name!r} has the dimensions {values.dims} but a tiled or georeferenced TIFF "
            f"stores at most {_MAX_BANDED_NDIM}; select one frame, or write a .nc file instead"
        )
    has_channels = values.dims[:-2] == ("channel",) and not is_banded
    layout = _describe_bands(raster) if is_banded else _describe_pages(raster, has_channels)
    with tifffile.TiffWriter(
        path, bigtiff=values.nbytes > _BIGTIFF_THRESHOLD_BYTES, byteorder="<"
    ) as writer:
        writer.write(dtype=values.dtype, **layout)
    with tifffile.TiffFile(path) as header:
        offset = header.pages.first.dataoffsets[0]

    with path.open("r+b") as file:

        def write_interleaved(_window: Window, block: np.ndarray) -> None:
            file.seek(offset)
            file.write(np.ascontiguousarray(np.moveaxis(block, 0, -1)).data)

        tile_shape = layout.get("tile", values.shape[-2:])
        pixels = RawArray(file, offset, values.shape, tile_shape)
        yield write_interleaved if has_channels else pixels.write_block


def _describe_pages(raster: Raster, has_channels: bool) -> dict[str, Any]:
    """Return tifffile's arguments for one page per frame, or one page of interleaved channels."""
    values = raster.values
    if has_channels:
        channel_count, *shape = values.shape
        return {
            "shape": (*shape, channel_count),
            "photometric": "rgb" if channel_count == _RGB_CHANNEL_COUNT else "minisblack",
            "planarconfig": "contig",
            "metadata": raster.build_metadata() | {"axes": "YXS"},
        }
    axes = "".join(_AXIS_CODES.get(str(dim), _UNKNOWN_AXIS_CODE) for dim in values.dims[:-2])
    return {
        "shape": values.shape,
        "photometric": "minisblack",
        "metadata": raster.build_metadata() | {"axes": f"{axes}YX"},
    }


def _describe_bands(raster: Raster) -> dict[str, Any]:
    """Return tifffile's arguments for one tiled page with a plane per band, and GDAL's tags."""
    tags: list[tuple] = [("GDAL_METADATA", "s", 0, _encode_gdal_metadata(raster), True)]
    if raster.values.dtype.kind == "f":
        tags.append(("GDAL_NODATA", "s", 0, "nan", True))
    if raster.georeference is not None:
        tags += _encode_geotiff_tags(raster.georeference)
    has_bands = raster.band_count > 1
    return {
        "shape": raster.values.shape if has_bands else raster.values.shape[-2:],
        "photometric": "minisblack",
        "planarconfig": "separate" if has_bands else None,
        "tile": _TILE_SHAPE,
        "extratags": tags,
        "description": raster.encode_metadata(),
        "metadata": None,
    }


def _encode_geotiff_tags(georeference: Georeference) -> list[tuple]:
    """Return the GeoTIFF tags of `georeference`, in the form of tifffile's `extratags`."""
    with (
        open_template(georeference, "GTiff") as (_, content),
        tifffile.TiffFile(io.BytesIO(content)) as template,
    ):
        tags = template.pages.first.tags
        return [tags[name].astuple() for name in _GEOTIFF_TAG_NAMES if name in tags]


def _encode_gdal_metadata(raster: Raster) -> bytes:
    """Return the XML in which GDAL stores tags, and each band's units, name and wavelength."""
    root = ElementTree.Element("GDALMetadata")

    def add_item(name: str, text: str, **attributes: str) -> None:
        # GDAL unescapes the text again after it has parsed the XML.
        ElementTree.SubElement(root, "Item", attributes, name=name).text = escape(text)

    def add_band_items(name: str, texts: list[str], **attributes: str) -> None:
        for index, text in enumerate(texts):
            add_item(name, text, sample=str(index), **attributes)

    for name, value in raster.attributes.items():
        add_item(name, str(value))
    if raster.units:
        add_band_items("UNITTYPE", [raster.units] * raster.band_count, role="unittype")
    add_band_items("DESCRIPTION", raster.get_band_names(), role="description")
    for name, coordinate in raster.get_spectral_coordinates().items():
        add_band_items(name, format_numbers(coordinate))
        if name == "wavelength" and (units := coordinate.attrs.get("units")):
            add_band_items("wavelength_units", [str(units)] * raster.band_count)
    return ElementTree.tostring(root, encoding="unicode").encode()
