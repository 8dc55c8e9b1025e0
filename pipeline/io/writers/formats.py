"""The table of image formats, and the output of several images in one pass."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import NamedTuple

from infrasharp.stages.errors import InputError

from ..blocks import iter_joint_blocks
from .envi import ENVI_DATA_SUFFIX, open_envi
from .png import open_png
from .rasters import BlockWriter, Raster
from .tiff import open_tiff


class ImageFormat(NamedTuple):
    """An output format for one variable.

    Attributes
    ----------
    name
        The format's name in error messages.
    open_writer
        Creates the file, which is complete when the context exits.
    max_ndim
        The maximum number of dimensions, or None for no limit.
    data_suffix
        The suffix of the file that holds the pixels, if the named file is only a header.
    """

    name: str
    open_writer: Callable[[Raster, Path], AbstractContextManager[BlockWriter]]
    max_ndim: int | None = None
    data_suffix: str | None = None


IMAGE_FORMATS = {
    ".tif": ImageFormat("TIFF", open_tiff),
    ".tiff": ImageFormat("TIFF", open_tiff),
    ".png": ImageFormat("PNG", open_png, max_ndim=2),
    ".hdr": ImageFormat("ENVI", open_envi, max_ndim=3, data_suffix=ENVI_DATA_SUFFIX),
}


def write_rasters(rasters: Mapping[Path, Raster], progress: bool) -> None:
    """Write each raster to its path. Lazy rasters that share tasks compute them once."""
    with ExitStack() as stack:
        writers = {}
        for path, raster in rasters.items():
            image_format, values = IMAGE_FORMATS[path.suffix.lower()], raster.values
            if image_format.max_ndim is not None and values.ndim > image_format.max_ndim:
                raise InputError(
                    f"{values.name!r} has the dimensions {values.dims} but {image_format.name} "
                    f"stores at most {image_format.max_ndim}; select one frame, or write a .nc "
                    "file instead"
                )
            writers[path] = stack.enter_context(image_format.open_writer(raster, path))
        arrays = {path: raster.values for path, raster in rasters.items()}
        for path, window, block in iter_joint_blocks(arrays, progress):
            writers[path](window, block.astype(arrays[path].dtype, copy=False))
