"""The files that an image was read from, and those that a scene was computed from."""

from pathlib import Path

import xarray as xr

from infrasharp.stages.dataset.input_files import get_input_files, record_input_files

__all__ = ["get_input_files", "get_source_files", "record_input_files"]


def get_source_files(image: xr.DataArray) -> list[Path]:
    """Return the file that `image` was read from and its sidecars, such as ENVI data."""
    paths = list(image.encoding.get("sidecar_files", []))
    if "source" in image.encoding:
        paths.insert(0, image.encoding["source"])
    return [Path(path).absolute() for path in paths]
