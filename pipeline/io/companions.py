"""The companion files that determine an image's values or position, found without reading it."""

from pathlib import Path

from .rasters import ENVI_DATA_SUFFIXES
from .world_files import find_world_file

_ENVI_SUFFIXES = (".hdr", *ENVI_DATA_SUFFIXES)
# Projections, GDAL's auxiliary metadata and external masks.
_METADATA_SUFFIXES = (".prj", ".aux.xml", ".msk")


def list_image_files(path: Path) -> list[Path]:
    """Return `path`, and then every other existing file that `read` may use with it."""
    files = [path]
    if path.suffix.lower() in _ENVI_SUFFIXES:
        files += _find_companions([path], _ENVI_SUFFIXES)
    elif world_file := find_world_file(path):
        files.append(world_file)
    return list(dict.fromkeys(files + _find_companions(files, _METADATA_SUFFIXES)))


def _find_companions(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files named like one of `paths`, with one of `suffixes` added or substituted."""
    candidates = (
        path.parent / f"{base_name}{variant}"
        for path in paths
        for base_name in (path.stem, path.name)
        for suffix in suffixes
        for variant in (suffix, suffix.upper())
    )
    return [candidate for candidate in candidates if candidate.is_file()]
