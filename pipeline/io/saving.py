"""`save` and `save_preview`: atomic output that never overwrites an input file."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

from infrasharp.stages._utils.storage import PathLike, replace_files, validate_output_path
from infrasharp.stages.dataset.contract import VARIABLES
from infrasharp.stages.dataset.input_files import get_input_files
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.normalise import stretch_contrast

from .sidecars import SIDECAR_VARIABLES, get_sidecar_paths, list_format_files, list_replaced_files
from .world_files import find_world_file
from .writers.formats import IMAGE_FORMATS, write_rasters
from .writers.netcdf import write_netcdf
from .writers.png import PNG_COMPRESSION_LEVEL, check_png_rounding
from .writers.rasters import Raster

_NETCDF_SUFFIX = ".nc"
WRITABLE_SUFFIXES = (*IMAGE_FORMATS, _NETCDF_SUFFIX)
MAX_PREVIEW_SIDE_PIXELS = 4096


def save(
    scene: xr.Dataset, path: PathLike, variable: str = "sharp", progress: bool = False
) -> None:
    """Write one variable as TIFF, ENVI or PNG, or the whole Dataset as NetCDF.

    Values keep their units and coordinates. The flags and the uncertainty of an image ``x.tif``
    are written to the sidecars ``x.flags.tif`` and ``x.uncertainty.tif``. Existing files are
    replaced only when all the new ones are complete. A lazy result is computed once, tile by tile.

    Parameters
    ----------
    scene : xarray.Dataset
        The result of `upsample`, `register` or a stage.
    path : str or path-like
        The output file. Its suffix selects the format:

        - ``.tif``, ``.tiff``: TIFF in the variable's dtype; GeoTIFF if `scene` is georeferenced.
        - ``.hdr``: an ENVI header, with the data in an ``.img`` file beside it.
        - ``.png``: 16-bit PNG, for one frame computed from integer counts.
        - ``.nc``: NetCDF, with every variable and attribute.
    variable : str, default "sharp"
        The variable to write. NetCDF ignores it.
    progress : bool, default False
        Show a progress bar on a terminal while a lazy result is computed.

    Raises
    ------
    InputError
        If `path` or a sidecar is an input file of `scene`, an unrelated file has a sidecar's name,
        the suffix is unknown, `scene` has no `variable`, the format cannot store the values or
        their metadata, or a file cannot be written in full.

    See Also
    --------
    save_preview : Write an 8-bit image for display.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> scene = infrasharp.upsample(np.full((8, 10), 21.5), scale=2, method="bicubic", units="degC")
    >>> infrasharp.save(scene, "sharp.tif")
    >>> image = infrasharp.read("sharp.tif")
    >>> image.shape, image.attrs["units"]
    ((16, 20), 'degC')
    """
    path = Path(path)
    check_output_files(scene, path)
    if path.suffix.lower() == _NETCDF_SUFFIX:
        with _replace_result(scene, path) as staging_directory:
            write_netcdf(scene, staging_directory / path.name, progress)
        return

    rasters = {path.name: _extract_raster(scene, variable)}
    if path.suffix.lower() == ".png":
        check_png_rounding(scene, variable)
    elif rasters[path.name].georeference is None and (world_file := find_world_file(path)):
        raise InputError(
            f"{world_file} would be read as the georeference of {path}; "
            "move it away, or choose another output name"
        )
    sidecar_variables = SIDECAR_VARIABLES.get(variable, {})
    roles = [role for role, name in sidecar_variables.items() if name in scene]
    for role in roles:
        rasters[get_sidecar_paths(path)[role].name] = _extract_raster(
            scene, sidecar_variables[role]
        )
    with _replace_result(scene, path, roles) as staging_directory:
        staged_rasters = {staging_directory / name: raster for name, raster in rasters.items()}
        write_rasters(staged_rasters, progress)


def save_preview(scene: xr.Dataset, path: PathLike, variable: str = "sharp") -> None:
    """Write the first frame of a variable as a contrast-stretched 8-bit PNG.

    The preview is for display only: it does not keep the units. No-data pixels are transparent,
    and an image of more than 4096 pixels on a side is subsampled.

    Parameters
    ----------
    scene : xarray.Dataset
        The result of `upsample`, `register` or a stage.
    path : str or path-like
        The output file, with the suffix ``.png``.
    variable : str, default "sharp"
        The variable to show.

    Raises
    ------
    InputError
        If `path` is an input file of `scene`, has another suffix or is in a directory that does
        not exist, or if `scene` has no `variable`.

    Examples
    --------
    >>> import numpy as np
    >>> from PIL import Image
    >>> import infrasharp
    >>> infrared = np.arange(80.0).reshape(8, 10)
    >>> infrasharp.save_preview(infrasharp.upsample(infrared, scale=2, method="bicubic"), "a.png")
    >>> with Image.open("a.png") as preview:
    ...     preview.size, preview.mode
    ((20, 16), 'LA')
    """
    path = Path(path)
    _check_scene(scene)
    validate_output_path(path, get_input_files(scene), (".png",))
    values = _extract_raster(scene, variable).values
    first_frame = values.isel(dict.fromkeys(values.dims[:-2], 0))
    stride = math.ceil(max(first_frame.shape) / MAX_PREVIEW_SIDE_PIXELS)
    image = first_frame[::stride, ::stride].values
    grey_and_alpha = np.dstack([np.nan_to_num(stretch_contrast(image)), np.isfinite(image)])
    preview = Image.fromarray(np.rint(255 * grey_and_alpha).astype(np.uint8))
    with _replace_result(scene, path) as staging_directory:
        preview.save(staging_directory / path.name, compress_level=PNG_COMPRESSION_LEVEL)


def list_output_files(path: PathLike) -> list[Path]:
    """Return every file that `save` may write for `path`, starting with `path`."""
    images = (Path(path), *get_sidecar_paths(Path(path)).values())
    return [file for image in images for file in list_format_files(image)]


def check_output_files(scene: xr.Dataset, path: Path) -> None:
    """Raise InputError if `path` is not writable, or it or a sidecar is an input of `scene`."""
    _check_scene(scene)
    validate_output_path(path, get_input_files(scene), WRITABLE_SUFFIXES)
    _check_not_inputs(scene, list_output_files(path)[1:])


@contextmanager
def _replace_result(scene: xr.Dataset, path: Path, roles: Collection[str] = ()) -> Iterator[Path]:
    """Yield the staging directory for `path` and its sidecars of `roles`; remove stale ones."""
    files = list_replaced_files(path, roles)
    _check_not_inputs(scene, files)
    with replace_files(files) as staging_directory:
        yield staging_directory


def _check_not_inputs(scene: xr.Dataset, paths: list[Path]) -> None:
    """Raise InputError if one of `paths` is a directory or an input of `scene`."""
    for path in paths:
        validate_output_path(path, get_input_files(scene), (path.suffix.lower(),))


def _check_scene(scene: object) -> None:
    """Raise InputError unless `scene` is a Dataset."""
    if not isinstance(scene, xr.Dataset):
        raise InputError(
            f"scene has type {type(scene).__name__}; give the Dataset that upsample returns"
        )


def _extract_raster(scene: xr.Dataset, name: str) -> Raster:
    """Return the variable `name`, or raise an InputError that names the stage which adds it."""
    if name not in scene:
        producer = VARIABLES[name].producer if name in VARIABLES else "no stage"
        raise InputError(f"the scene has no {name!r}; {producer} adds it")
    return Raster.from_scene(scene, name)
