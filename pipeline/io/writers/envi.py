"""The ENVI writer: a text header, and band-sequential pixels in a data file."""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from infrasharp.stages.errors import InputError

from .georeferences import open_template
from .rasters import BlockWriter, Raster, format_numbers
from .raw_arrays import RawArray

ENVI_DATA_SUFFIX = ".img"
_DATA_TYPE_CODES = {
    "uint8": 1,
    "int16": 2,
    "int32": 3,
    "float32": 4,
    "float64": 5,
    "uint16": 12,
    "uint32": 13,
    "int64": 14,
    "uint64": 15,
}
_GEOREFERENCE_FIELDS = ("map_info", "projection_info", "coordinate_system_string", "geo_points")
# The format has no escape sequences for these.
_RESERVED_CHARACTERS = "{}=\r\n"
_UNQUOTED_CHARACTERS = '":,[]/'
# GDAL rejects a header with very long lines.
_LINE_LENGTH = 1000


@contextmanager
def open_envi(raster: Raster, path: Path) -> Iterator[BlockWriter]:
    """Create the ENVI header `path` and its data file."""
    lines = [f"{name} = {value}" for name, value in _build_header_fields(raster).items()]
    path.write_text("\n".join(["ENVI", *lines, ""]), encoding="utf-8", newline="\n")
    shape = raster.values.shape
    with path.with_suffix(ENVI_DATA_SUFFIX).open("wb") as file:
        yield RawArray(file, 0, shape, shape[-2:]).write_block


def _build_header_fields(raster: Raster) -> dict[str, object]:
    """Return the fields of the header, or raise InputError if it cannot describe `raster`."""
    dtype = raster.values.dtype
    if dtype.name not in _DATA_TYPE_CODES:
        raise InputError(f"ENVI cannot store the dtype {dtype}; write a .tif or .nc file instead")
    height, width = raster.values.shape[-2:]
    long_name = _check_text(raster.attributes["long_name"])
    fields: dict[str, object] = {
        "description": _format_list([f"infrasharp: {long_name}"]),
        "samples": width,
        "lines": height,
        "bands": raster.band_count,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": _DATA_TYPE_CODES[dtype.name],
        "interleave": "bsq",
        "byte order": 0,
    }
    if dtype.kind == "f":
        fields["data ignore value"] = "nan"
    if raster.units:
        fields["data units"] = _check_text(raster.units)
    if raster.georeference is not None:
        with open_template(raster.georeference, "ENVI") as (template, _):
            tags = template.tags(ns="ENVI")
        fields |= {key.replace("_", " "): tags[key] for key in _GEOREFERENCE_FIELDS if key in tags}
    if band_names := raster.get_band_names():
        fields["band names"] = _format_list(_check_text(name, ",") for name in band_names)
    for name, coordinate in raster.get_spectral_coordinates().items():
        fields[name] = _format_list(format_numbers(coordinate))
        if name == "wavelength" and (units := coordinate.attrs.get("units")):
            fields["wavelength units"] = _check_text(str(units))
    metadata = quote(raster.encode_metadata(), safe=_UNQUOTED_CHARACTERS)
    fields["infrasharp metadata"] = _format_list(textwrap.wrap(metadata, _LINE_LENGTH), "\n")
    return fields


def _format_list(items: Iterable[str], separator: str = ",\n") -> str:
    """Return `items` in braces, one to a line."""
    return f"{{\n{separator.join(items)}}}"


def _check_text(text: str, separator: str = "") -> str:
    """Return `text`, or raise InputError if it has a reserved character or the `separator`."""
    if reserved := sorted(set(text) & set(_RESERVED_CHARACTERS + separator)):
        raise InputError(
            f"an ENVI header cannot store the character {reserved[0]!r} in {text!r}; "
            "write a .tif or .nc file instead"
        )
    return text
