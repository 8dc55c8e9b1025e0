"""Readers for PNG and JPEG, including radiometric JPEG from FLIR and DJI cameras."""

import math
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import xarray as xr
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from infrasharp.stages.errors import InputError

from .common import ReadRequest, apply_alpha_mask, apply_orientation, check_size, wrap_image
from .flir import read_flir_container
from .stack_labels import apply_stack_labels, parse_tiff_description
from .world_files import attach_world_file

_PNG_SIGNATURE_BYTES = 8
_PNG_CHUNK_HEADER = struct.Struct(">I4s")  # data length, type
_PNG_CHECKSUM_BYTES = 4
_FLIR_SEGMENT_HEADER_BYTES = 8
_CHANNEL_COUNTS_WITH_ALPHA = (2, 4)  # grey + alpha, RGBA
# A DJI file's APP3 segments are read as thermal counts only if they are larger than this.
_MIN_DJI_PAYLOAD_BYTES = 20_000
_DJI_COUNT_DTYPE = np.dtype("<u2")


def read_png(request: ReadRequest) -> xr.DataArray:
    """Load a PNG at its stored bit depth."""
    # Pillow reads only the header, because it would truncate 16-bit colour to 8 bits.
    with PngImagePlugin.PngImageFile(request.path) as header:
        check_size(request.path, (header.height, header.width))
        metadata = parse_tiff_description(header.info.get("Description", ""))
    data = request.path.read_bytes()
    values = imagecodecs.png_decode(data)
    if values.ndim == 3 and values.shape[2] in _CHANNEL_COUNTS_WITH_ALPHA:
        values = apply_alpha_mask(values)
    image = apply_stack_labels(wrap_image(values), metadata)
    if "units" in metadata:
        image.attrs["units"] = metadata["units"]
    image = apply_orientation(image, _read_png_orientation(data))
    return attach_world_file(image, request.path)


def _read_png_orientation(data: bytes) -> int:
    """Return the EXIF orientation, whose chunk may follow the pixels, or 1 if there is none."""
    exif = Image.Exif()
    offset = _PNG_SIGNATURE_BYTES
    while offset + _PNG_CHUNK_HEADER.size <= len(data):
        length, chunk_type = _PNG_CHUNK_HEADER.unpack_from(data, offset)
        offset += _PNG_CHUNK_HEADER.size
        if chunk_type == b"eXIf":
            exif.load(data[offset : offset + length])
        offset += length + _PNG_CHECKSUM_BYTES
    return exif.get(ExifTags.Base.Orientation, 1)


def read_jpeg(request: ReadRequest) -> xr.DataArray:
    """Load a JPEG; for a radiometric file, load the measurement instead of the display image."""
    with Image.open(request.path) as jpeg:
        segments = getattr(jpeg, "applist", [])
        manufacturer = str(jpeg.getexif().get(ExifTags.Base.Make))
        container = b"".join(
            data[_FLIR_SEGMENT_HEADER_BYTES:]
            for marker, data in segments
            if marker == "APP1" and data.startswith(b"FLIR\0")
        )
        if container:
            return read_flir_container(request, container)
        payload = b"".join(data for marker, data in segments if marker == "APP3")
        if manufacturer.startswith("DJI") and len(payload) > _MIN_DJI_PAYLOAD_BYTES:
            return _decode_dji_counts(request.path, payload, jpeg.size)
        oriented = ImageOps.exif_transpose(jpeg)
        if oriented.mode == "CMYK":
            oriented = oriented.convert("RGB")
        image = wrap_image(np.asarray(oriented))
    # A FLIR file with no radiometric segment contains only the rendered display image.
    image.encoding["is_display_image"] = manufacturer.upper().startswith("FLIR")
    return attach_world_file(image, request.path)


def _decode_dji_counts(path: Path, payload: bytes, display_size: tuple[int, int]) -> xr.DataArray:
    """Decode raw sensor counts, whose aspect ratio (but not size) is that of the display image."""
    display_width, display_height = display_size
    pixel_count = len(payload) / _DJI_COUNT_DTYPE.itemsize
    width = round(math.sqrt(pixel_count * display_width / display_height))
    height = round(width * display_height / display_width)
    if width * height != pixel_count:
        raise InputError(
            f"{path} has a corrupt thermal payload of {len(payload)} bytes; "
            "copy it from the camera again"
        )
    counts = np.frombuffer(payload, _DJI_COUNT_DTYPE).reshape(height, width)
    return wrap_image(counts).assign_attrs(units="counts")
