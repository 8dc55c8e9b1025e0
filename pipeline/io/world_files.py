"""World files (`.tfw`, `.pgw`, `.jgw`, `.wld`) and their `.prj`, which georeference an image."""

from pathlib import Path

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.geography import Georeference
from infrasharp.stages.errors import InputError

from .common import find_sidecar


def find_world_file(path: Path) -> Path | None:
    """Return the world file of the image `path`, or None if it has none."""
    suffix = path.suffix.lower()
    return find_sidecar(path.with_suffix(""), (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld"))


def attach_world_file(image: xr.DataArray, path: Path) -> xr.DataArray:
    """Return `image` with the coordinates that the world file of `path` gives, if there is one."""
    world_path = find_world_file(path)
    if world_path is None:
        return image
    crs_path = find_sidecar(path.with_suffix(""), (".prj",))
    crs = None if crs_path is None else _read_text(crs_path).strip() or None
    georeference = Georeference(_read_transform(world_path), None, crs)
    shape = image.sizes["y"], image.sizes["x"]
    image = image.assign_coords(georeference.build_coordinates(shape))
    sidecar_files = [*image.encoding.get("sidecar_files", []), world_path, crs_path]
    image.encoding = image.encoding | {"sidecar_files": list(filter(None, sidecar_files))}
    return image


def _read_text(path: Path) -> str:
    """Read a text file that may start with a byte-order mark."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _read_transform(path: Path) -> np.ndarray:
    """Return the geotransform of a world file, which locates the centre of the first pixel."""
    try:
        a, d, b, e, centre_x, centre_y = map(float, _read_text(path).replace(",", ".").split())
    except ValueError as error:
        raise InputError(
            f"the world file {path} does not contain six numbers; correct or remove it"
        ) from error
    return np.array([a, b, centre_x - (a + b) / 2, d, e, centre_y - (d + e) / 2])
