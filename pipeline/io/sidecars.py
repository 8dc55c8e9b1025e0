"""The names of the files that accompany a result, and which existing ones belong to it."""

from collections.abc import Collection
from pathlib import Path

from infrasharp.stages.dataset.contract import VARIABLES
from infrasharp.stages.errors import InputError

from .writers.formats import IMAGE_FORMATS

# For each variable that has sidecars: the variable that the sidecar of each role stores.
SIDECAR_VARIABLES = {
    "sharp": {"flags": "flags", "uncertainty": "uncertainty"},
    "registered": {"flags": "flags"},
    "repaired": {"flags": "sensor_flags"},
}
# GDAL's statistics, overviews and mask of a file, which override that file's own contents.
_DERIVED_SUFFIXES = (".aux.xml", ".ovr", ".msk")
# Every writer stores the program's name and the variable's `long_name` within this prefix.
_HEADER_SIZE_BYTES = 2**16


def get_sidecar_paths(path: Path) -> dict[str, Path]:
    """Return the path of each sidecar of the result `path`, by role."""
    if path.suffix.lower() not in IMAGE_FORMATS:
        return {}
    # A PNG cannot store uncertainty, and NAME.uncertainty.tif belongs to NAME.tif.
    is_png = path.suffix.lower() == ".png"
    uncertainty_suffix = (
        f"{path.suffix}.uncertainty.tif" if is_png else f".uncertainty{path.suffix}"
    )
    return {
        "flags": path.with_suffix(f".flags{path.suffix}"),
        "uncertainty": path.with_suffix(uncertainty_suffix),
    }


def list_format_files(path: Path) -> list[Path]:
    """Return `path`, and its data file if it is a header."""
    image_format = IMAGE_FORMATS.get(path.suffix.lower())
    if image_format is None or image_format.data_suffix is None:
        return [path]
    return [path, path.with_suffix(image_format.data_suffix)]


def list_replaced_files(path: Path, roles: Collection[str]) -> list[Path]:
    """Return the files to write or remove for the result `path` with the sidecars of `roles`.

    A file that is not a sidecar is omitted, or raises InputError if it would be overwritten.
    """
    images = [path]
    for role, sidecar in get_sidecar_paths(path).items():
        if _is_sidecar(sidecar, role):
            images.append(sidecar)
        elif role in roles:
            _check_absent(sidecar, path)
            images.append(sidecar)
    files = []
    for image in images:
        for data_path in list_format_files(image)[1:]:
            # A data file belongs to another raster unless `image` is its only header.
            _check_absent(data_path.with_name(f"{data_path.name}.hdr"), path)
            if not image.is_file():
                _check_absent(data_path, path)
        files += list_format_files(image)
    return files + list_derived_files(files)


def list_derived_files(files: list[Path]) -> list[Path]:
    """Return the existing files that GDAL derived from `files`, which a new version outdates."""
    derived = [Path(f"{file}{suffix}") for file in files for suffix in _DERIVED_SUFFIXES]
    return [file for file in derived if file.is_file()]


def _is_sidecar(path: Path, role: str) -> bool:
    """Return whether `path` is empty, or an image of a variable of `role` that `save` wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE_BYTES)
    names = {variables[role] for variables in SIDECAR_VARIABLES.values() if role in variables}
    has_variable = any(VARIABLES[name].long_name.encode() in header for name in names)
    return not header or (b"infrasharp" in header and has_variable)


def _check_absent(other: Path, path: Path) -> None:
    """Raise InputError if `other` exists."""
    if other.exists():
        raise InputError(
            f"{other} is not part of an earlier result but conflicts with the files of {path}; "
            "move it away, or choose another output name"
        )
