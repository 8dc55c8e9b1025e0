"""Validation of the Datasets that the figures and pages take."""

import math

import xarray as xr

from infrasharp.stages.dataset.contract import FINE_DIMS, STACK_DIMS
from infrasharp.stages.errors import InputError

# A lazy result is loaded into memory to be plotted.
_MAX_LAZY_MEGAPIXELS = 100


def check_dataset(dataset: object, parameter: str, variable: str, producer: str) -> None:
    """Raise InputError unless `dataset` is a Dataset that has `variable`."""
    if not isinstance(dataset, xr.Dataset):
        raise InputError(
            f"{parameter} has type {type(dataset).__name__}; give a Dataset from {producer}"
        )
    if variable not in dataset:
        raise InputError(f"{parameter} has no {variable!r}; give a Dataset from {producer}")


def load_first_frame(scene: xr.Dataset) -> xr.Dataset:
    """Return the first frame of `scene` in memory, or raise InputError if it is too large."""
    check_dataset(scene, "scene", "infrared", "upsample or register")
    megapixels = math.prod(scene.sizes.get(dim, 0) for dim in FINE_DIMS) / 1e6
    is_lazy = any(variable.chunks for variable in scene.variables.values())
    if is_lazy and megapixels > _MAX_LAZY_MEGAPIXELS:
        raise InputError(
            f"scene has {megapixels:.1f} megapixels, but a report takes at most "
            f"{_MAX_LAZY_MEGAPIXELS} megapixels; write a preview instead"
        )
    return scene.isel(dict.fromkeys(STACK_DIMS, 0), missing_dims="ignore").compute()
