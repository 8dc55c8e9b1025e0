"""The reader for FLIR's FFF container, which a radiometric JPEG carries in its APP1 segments."""

import io
import math
import struct
from enum import IntEnum

import imagecodecs
import numpy as np
import xarray as xr
from PIL import Image

from infrasharp.stages.dataset.radiance import ZERO_CELSIUS_KELVIN
from infrasharp.stages.errors import InputError

from .common import ReadRequest, wrap_image
from .flir_radiometry import FlirParameters, compute_celsius, compute_saturation_celsius


class _RecordType(IntEnum):
    """The types of the records that are read."""

    COUNTS = 0x01
    VISIBLE_IMAGE = 0x0E
    PARAMETERS = 0x20
    OVERLAY = 0x2A


# The layouts are `struct` formats, as documented by ExifTool.
_HEADER_LAYOUT = "24x2I"  # index offset, entry count
_VERSION_OFFSET = 20  # of a small 32-bit integer, which shows the header's byte order
_INDEX_ENTRY_LAYOUT = "H10x2I12x"  # record type, offset, length
_IMAGE_HEADER_LAYOUT = "2x2H26x"  # width, height
_OVERLAY_LAYOUT = "f2h"  # visible width per thermal width, offset x, offset y
_PARAMETERS_LAYOUT = "32x6f4xf24x3f12x5f20xf620xif2xH"  # the fields of FlirParameters
_PNG_SIGNATURE = b"\x89PNG"

# Detection of a black border around the visible image. Levels are 8-bit.
_MAX_BORDER_LEVEL = 2  # of every pixel in the outermost rows or columns
_CONTENT_LEVEL_THRESHOLD = 12  # a brighter pixel is scene content
_CONTENT_FRACTION_THRESHOLD = 0.3  # a row or column with more content is inside the border
_BORDER_MARGIN_PIXELS = 2  # JPEG compression blurs the edge of the border


def read_flir_container(request: ReadRequest, container: bytes) -> xr.DataArray:
    """Load temperatures in °C, with any embedded visible image in `encoding["visible_image"]`."""
    records = _split_records(container)
    if not {_RecordType.COUNTS, _RecordType.PARAMETERS} <= records.keys():
        raise InputError(
            f"{request.path} has missing or truncated radiometric data; "
            "copy it from the camera again"
        )
    parameters = _read_parameters(request, records[_RecordType.PARAMETERS])
    image = wrap_image(compute_celsius(_decode_counts(records[_RecordType.COUNTS]), parameters))
    image.attrs = {
        "units": "degC",
        "planck_b": parameters.planck_b,
        "planck_f": parameters.planck_f,
        "emissivity": parameters.emissivity,
        "reflected_temperature": parameters.reflected_kelvin - ZERO_CELSIUS_KELVIN,
    }
    if math.isfinite(saturation_level := compute_saturation_celsius(parameters)):
        image.attrs["saturation_level"] = saturation_level
    if _RecordType.VISIBLE_IMAGE in records:
        image.encoding["visible_image"] = _decode_visible_image(records)
    return image


def _split_records(container: bytes) -> dict[int, bytes]:
    """Return the first complete record of each type."""
    byte_order = _detect_byte_order(container[_VERSION_OFFSET:])
    index_offset, entry_count = struct.unpack_from(byte_order + _HEADER_LAYOUT, container)
    entry = struct.Struct(byte_order + _INDEX_ENTRY_LAYOUT)
    index = container[index_offset : index_offset + entry_count * entry.size]
    records: dict[int, bytes] = {}
    for record_type, offset, length in entry.iter_unpack(index):
        if length and offset + length <= len(container):
            records.setdefault(record_type, container[offset : offset + length])
    return records


def _detect_byte_order(data: bytes) -> str:
    """Return the `struct` byte order of `data`, which starts with an integer from 1 to 255."""
    return "<" if data[0] else ">"


def _read_parameters(request: ReadRequest, record: bytes) -> FlirParameters:
    """Return the stored parameters, with the overrides in `request`."""
    layout = _detect_byte_order(record) + _PARAMETERS_LAYOUT
    parameters = FlirParameters(*struct.unpack_from(layout, record))
    if request.emissivity is not None:
        parameters = parameters._replace(emissivity=request.emissivity)
    if request.reflected is not None:
        if not -ZERO_CELSIUS_KELVIN <= request.reflected < math.inf:
            raise InputError(
                f"reflected={request.reflected} is out of range; use a temperature in °C"
            )
        parameters = parameters._replace(reflected_kelvin=request.reflected + ZERO_CELSIUS_KELVIN)
    if not 0 < parameters.emissivity <= 1:
        raise InputError(
            f"emissivity={parameters.emissivity} is out of range; use a value in (0, 1]"
        )
    return parameters


def _decode_counts(record: bytes) -> np.ndarray:
    """Decode the sensor counts, which are stored raw or as a PNG."""
    byte_order = _detect_byte_order(record)
    width, height = struct.unpack_from(byte_order + _IMAGE_HEADER_LAYOUT, record)
    payload = _get_image_payload(record)
    if not payload.startswith(_PNG_SIGNATURE):
        return np.frombuffer(payload, f"{byte_order}u2", width * height).reshape(height, width)
    # Most cameras swap the bytes in the PNG and nothing records it; the wrong order is noise.
    counts = imagecodecs.png_decode(payload)
    return min(
        (counts.byteswap(), counts), key=lambda values: np.abs(np.diff(values.astype(int))).sum()
    )


def _get_image_payload(record: bytes) -> bytes:
    """Return the bytes after the header of an image record."""
    return record[struct.calcsize(_IMAGE_HEADER_LAYOUT) :]


def _decode_visible_image(records: dict[int, bytes]) -> xr.DataArray:
    """Return the embedded visible image, with the camera's registration prior if it has one.

    The prior, `attrs["infrared_view"]`, is the (centre x, centre y, width) of the thermal field
    of view in visible-image pixels.
    """
    payload = _get_image_payload(records[_RecordType.VISIBLE_IMAGE])
    with Image.open(io.BytesIO(payload)) as stored:
        photo = stored.convert("RGB")
    if payload.startswith(_PNG_SIGNATURE):  # its channels are YCbCr
        photo = Image.merge("YCbCr", photo.split()).convert("RGB")
    visible = wrap_image(_mask_black_border(np.asarray(photo)))
    if _RecordType.OVERLAY in records:
        layout = _detect_byte_order(records[_RecordType.PARAMETERS]) + _OVERLAY_LAYOUT
        zoom, offset_x, offset_y = struct.unpack_from(layout, records[_RecordType.OVERLAY])
        if zoom > 0:
            centre = ((photo.width - 1) / 2 + offset_x, (photo.height - 1) / 2 + offset_y)
            visible.attrs["infrared_view"] = np.array([*centre, photo.width / zoom])
    return visible


def _mask_black_border(rgb: np.ndarray) -> np.ndarray:
    """Set the black padding that some cameras add to NaN, so that it is not taken for an edge."""
    brightness = rgb.max(axis=2)
    border = _find_border_rows(brightness)[:, None] | _find_border_rows(brightness.T)
    return np.where(border[..., None], np.float32("nan"), rgb) if border.any() else rgb


def _find_border_rows(brightness: np.ndarray) -> np.ndarray:
    """Return a mask of the padding rows; it is empty unless both outermost rows are black."""
    content_fraction = (brightness > _CONTENT_LEVEL_THRESHOLD).mean(axis=1)
    content_rows = np.flatnonzero(content_fraction > _CONTENT_FRACTION_THRESHOLD)
    is_border = np.zeros(len(brightness), bool)
    if content_rows.size and brightness[[0, -1]].max() <= _MAX_BORDER_LEVEL:
        is_border[: content_rows[0] + _BORDER_MARGIN_PIXELS] = True
        is_border[content_rows[-1] + 1 - _BORDER_MARGIN_PIXELS :] = True
    return is_border
