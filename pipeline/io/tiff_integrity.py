"""Detection of truncated TIFF files, which tifffile reads as far as it can."""

import json
import math
import struct
from pathlib import Path

import numpy as np
import tifffile

from infrasharp.stages.errors import InputError

# No codec reaches this ratio, so a file that implies a higher one is corrupt.
_MAX_COMPRESSION_RATIO = 100_000


def check_file_complete(path: Path, file: tifffile.TiffFile) -> None:
    """Raise InputError if the chain of pages, or the first or last page, is cut short."""
    try:
        pages = [file.pages.first, file.pages[-1]]
    except (tifffile.TiffFileError, IndexError) as error:
        raise _build_truncation_error(path) from error
    assert file.pages.next_page_offset is not None
    file.filehandle.seek(file.pages.next_page_offset)
    next_offset = file.filehandle.read(file.tiff.offsetsize)
    # The last page of a complete file has 0 as the offset of the next.
    is_chain_complete = (
        len(next_offset) == file.tiff.offsetsize
        and struct.unpack(file.tiff.offsetformat, next_offset)[0] == 0
    )
    if not is_chain_complete or not all(
        _has_all_tag_values(file, page.offset) and _has_all_data(file, page) for page in pages
    ):
        raise _build_truncation_error(path)


def check_series_complete(
    path: Path, file: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> None:
    """Raise InputError if `series` has fewer frames than the file's description declares."""
    last_page = series.pages[-1]
    if (
        _count_frames(series) < _count_declared_frames(file, series.keyframe)
        or last_page is None
        or not _has_all_data(file, last_page)
        or (series.is_truncated and (series.dataoffset or 0) + series.nbytes > file.filehandle.size)
    ):
        raise _build_truncation_error(path)


def _count_frames(series: tifffile.TiffPageSeries) -> int:
    """Return the number of page-sized frames in `series`."""
    return series.size // series.keyframe.size


def _count_declared_frames(file: tifffile.TiffFile, page: tifffile.TiffPage) -> int:
    """Return the number of frames that an ImageJ or tifffile description declares, or else 1."""
    # A tool that extracts one page may copy the description, but writes its tags after its data.
    if page.offset > page.dataoffsets[0]:
        return 1
    description = page.shaped_description or ""
    if description.startswith("{"):
        shape = json.loads(description)["shape"]
        # An editor may keep the description of an image that it has resized.
        return math.prod(shape[: -page.ndim]) if tuple(shape[-page.ndim :]) == page.shape else 1
    return (file.imagej_metadata or {}).get("images", 1) if page.samplesperpixel == 1 else 1


def _build_truncation_error(path: Path) -> InputError:
    """Return the error for a file that ends early."""
    return InputError(
        f"{path} is truncated: it contains less data than its header declares; "
        "copy or export it again"
    )


def _has_all_tag_values(file: tifffile.TiffFile, page_offset: int) -> bool:
    """Return whether every tag value of a page, such as its georeference, is inside the file."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(page_offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    tags = struct.iter_unpack(layout.tagheaderformat, handle.read(tag_count * layout.tagsize))
    for _, data_type, count, value in tags:
        byte_count = count * struct.calcsize("=" + tifffile.TIFF.DATA_FORMATS.get(data_type, "0B"))
        is_inline = byte_count <= layout.tagoffsetthreshold
        if (
            not is_inline
            and struct.unpack(layout.offsetformat, value)[0] + byte_count > handle.size
        ):
            return False
    return True


def _has_all_data(file: tifffile.TiffFile, page: tifffile.TiffPage | tifffile.TiffFrame) -> bool:
    """Return whether the file can contain the data that `page` declares."""
    keyframe = page.keyframe
    assert keyframe is not None
    byte_counts = page.databytecounts
    decoded_size = math.prod(keyframe.shape) * keyframe.bitspersample // 8
    max_ratio = 1 if keyframe.compression == tifffile.COMPRESSION.NONE else _MAX_COMPRESSION_RATIO
    is_sparse = not all(byte_counts)  # a sparse file omits its empty blocks
    return (
        (is_sparse or sum(byte_counts) * max_ratio >= decoded_size)
        and len(byte_counts) >= math.prod(keyframe.chunked)
        and max(np.add(page.dataoffsets, byte_counts)) <= file.filehandle.size
    )
