"""Format dispatch and value decoding for `read`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from infrasharp.stages._utils.storage import PathLike, require_file
from infrasharp.stages.errors import InfrasharpError, InputError

from . import containers, images, rasters, tables, tiff
from .axes import assign_axis_names
from .common import ReadRequest, check_size
from .decoding import decode_values, mask_invalid_range

_READERS: dict[str, Callable[[ReadRequest], xr.DataArray]] = {
    ".png": images.read_png,
    ".jpg": images.read_jpeg,
    ".jpeg": images.read_jpeg,
    ".tif": tiff.read_tiff,
    ".tiff": tiff.read_tiff,
    ".hdr": rasters.read_envi,
    ".npy": containers.read_npy,
    ".npz": containers.read_npz,
    ".mat": containers.read_mat,
    ".h5": containers.read_hdf5,
    ".hdf5": containers.read_hdf5,
    ".nc": containers.read_netcdf,
    ".nc4": containers.read_netcdf,
    ".csv": tables.read_csv,
    ".tsv": tables.read_csv,
    ".txt": tables.read_csv,
    **dict.fromkeys(rasters.ENVI_DATA_SUFFIXES, rasters.read_envi),
}
# Files with these suffixes are often not images, so they are read only when named explicitly.
_GENERIC_SUFFIXES = (".txt", *rasters.ENVI_DATA_SUFFIXES)
# The suffixes that a directory listing includes.
READABLE_SUFFIXES = tuple(suffix for suffix in _READERS if suffix not in _GENERIC_SUFFIXES)
_SINGLE_FRAME_SUFFIXES = (".png", ".jpg", ".jpeg", ".csv", ".tsv")
_MAX_REASON_CHARACTERS = 200  # of a decoder's message, when quoted in an InputError


def read(
    path: PathLike,
    *,
    select: str | None = None,
    frame: int | None = None,
    axes: str | None = None,
    nodata: float | None = None,
    gain: float = 1,
    offset: float = 0,
    emissivity: float | None = None,
    reflected: float | None = None,
) -> xr.DataArray:
    """Read an image file in its stored units, for `upsample` or `open_scene`.

    The suffix selects the format: PNG, JPEG (including FLIR and DJI radiometric files), TIFF,
    GeoTIFF, ENVI, NumPy, MATLAB, HDF5, NetCDF or delimited text. Fill values, valid ranges, scale
    factors and offsets that the file declares are applied. Values are never rescaled by data type.

    Parameters
    ----------
    path : str or os.PathLike
        The file. For ENVI, either the header or the data file.
    select : str, optional
        The name of the array to read from a file that contains several, such as
        ``"group/frame"``. The series of a TIFF are named ``"0"``, ``"1"`` and so on.
    frame : int, optional
        The zero-based index of one frame of a time stack. By default all frames are read.
    axes : str, optional
        Comma-separated names for the stored axes, such as ``"band,y,x"``, from ``time``,
        ``band``, ``y``, ``x`` and ``channel``. They replace any names in the file.
    nodata : float, optional
        A value that marks missing pixels, in addition to those that the file declares. It is
        compared before `gain` and `offset` are applied. Any value, including NaN, disables the
        detection of undeclared fill regions in `open_scene`.
    gain, offset : float, default 1 and 0
        Convert stored counts to ``gain * count + offset``. The ``units`` attribute is then
        dropped. Dark and flat files that are used with this image get the same conversion.
    emissivity : float, optional
        For a FLIR JPEG, the emissivity in (0, 1]. By default, the camera's setting.
    reflected : float, optional
        For a FLIR JPEG, the reflected apparent temperature in °C. By default, the camera's
        setting.

    Returns
    -------
    xarray.DataArray
        The image, with dimensions ``([time], [band], y, x, [channel])``, NaN at missing pixels,
        and ``attrs["units"]`` if the file states them. A TIFF or ENVI raster of over 24 megapixels
        is backed by dask; any other image is in memory.

    Raises
    ------
    InputError
        If the file is missing, corrupt, too large or of an unsupported format; if the array or its
        axes are ambiguous; or if an argument does not apply to the file.
    InfrasharpError
        If the format needs an optional dependency that is not installed.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> np.save("counts.npy", np.array([[7300, 7400], [7500, 0]], np.uint16))
    >>> image = infrasharp.read("counts.npy", nodata=0, gain=0.04)
    >>> image.dims
    ('y', 'x')
    >>> image.values
    array([[292., 296.],
           [300.,  nan]])
    """
    if gain == 0 or not np.isfinite([gain, offset]).all():
        raise InputError(f"gain={gain} and offset={offset}; use finite values and a non-zero gain")
    with _open_image(path, select, axes, emissivity, reflected) as image:
        if (emissivity is not None or reflected is not None) and "emissivity" not in image.attrs:
            raise InputError(f"{path} is not a FLIR JPEG; omit emissivity and reflected")
        if frame is not None:
            frame_count = image.sizes.get("time", 1)
            if not 0 <= frame < frame_count:
                raise InputError(
                    f"frame={frame} is out of range for {path}; "
                    f"use an index from 0 to {frame_count - 1}"
                )
            image = image.isel(time=frame, drop=True, missing_dims="ignore")
        if image.chunks is None:
            check_size(Path(path), image.shape)
            image = image.compute()
    image = decode_values(mask_invalid_range(image), nodata)
    if gain != 1 or offset != 0:
        image = image.copy(deep=False, data=np.float64(gain) * image.data + offset)
        image.attrs.pop("units", None)
        saturation_level = image.attrs.pop("saturation_level", None)
        if saturation_level is not None and gain > 0:
            image.attrs["saturation_level"] = gain * saturation_level + offset
    image.encoding = image.encoding | {
        "source": str(Path(path).resolve()),
        "gain_offset": (gain, offset),
        "has_explicit_nodata": nodata is not None,
    }
    return image


def read_image(path: PathLike) -> np.ndarray:
    """Read a single-frame file as a (row, column) or (row, column, channel) array."""
    image = read(path)
    if "time" in image.dims:
        raise InputError(
            f"{path} contains {image.sizes['time']} frames, expected 1; "
            "save the frame to use in a separate file"
        )
    return image.transpose("y", "x", ...).values


def count_frames(path: PathLike, select: str | None = None, axes: str | None = None) -> int:
    """Return the length of a file's time axis, or 1 if it has none."""
    if Path(path).suffix.lower() in _SINGLE_FRAME_SUFFIXES:
        return 1
    with _open_image(path, select, axes) as image:
        return image.sizes.get("time", 1)


@contextmanager
def _open_image(
    path: PathLike,
    select: str | None,
    axes: str | None,
    emissivity: float | None = None,
    reflected: float | None = None,
) -> Iterator[xr.DataArray]:
    """Yield the image, which may be lazy and valid only in the block; errors become InputError."""
    # A lazy array may be computed in another working directory.
    path = require_file(path).absolute()
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise InputError(
            f"{path} has the unsupported suffix {suffix}; use one of {', '.join(READABLE_SUFFIXES)}"
        )
    try:
        with ExitStack() as resources:
            image = _READERS[suffix](ReadRequest(path, select, emissivity, reflected, resources))
            resources.callback(image.close)
            yield assign_axis_names(image, path, axes)
    except InfrasharpError:
        raise
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path} has a path that is not UTF-8, which its decoder requires; rename it"
        ) from error
    except Exception as error:  # each decoder has its own exception types
        reason = " ".join(str(error).split())[:_MAX_REASON_CHARACTERS] or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {suffix or 'ENVI'} ({reason}); export the image again"
        ) from error
