"""The names and coordinates of the non-spatial axes, from the JSON metadata that `save` writes."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.contract import FINE_DIMS, STACK_DIMS

# Any other axis of a saved variable, such as `feature`, is read as bands or frames.
_NAMED_DIMS = {*STACK_DIMS, "channel"}


def parse_tiff_description(description: str) -> dict[str, Any]:
    """Return the items of a JSON image description, or {} for any other text."""
    try:
        return json.loads(description) if description.startswith("{") else {}
    except ValueError:
        return {}


def parse_envi_metadata(header: Mapping[str, str]) -> dict[str, Any]:
    """Return the percent-encoded JSON that `save` stores in an ENVI header, or {}."""
    text = "".join(header.get("infrasharp_metadata", "").strip("{} ").split())
    return json.loads(unquote(text)) if text else {}


def apply_stack_labels(image: xr.DataArray, metadata: Mapping[str, Any]) -> xr.DataArray:
    """Restore the axes that `metadata` describes, unless an editor has changed their sizes."""
    if "stack_sizes" not in metadata or not metadata["stack_sizes"].keys() <= _NAMED_DIMS:
        return image
    sizes = {dim: size for dim, size in metadata["stack_sizes"].items() if size > 1}
    stored_dims = [dim for dim in image.dims if dim not in FINE_DIMS]
    if [image.sizes[dim] for dim in stored_dims] != list(sizes.values()):
        return image
    image = image.drop_vars(["band", *stored_dims], errors="ignore")
    renamed_dims = {old: new for old, new in zip(stored_dims, sizes, strict=True) if old != new}
    coordinates = {
        name: xr.Variable(
            stored["dims"], np.array(stored["data"], stored["dtype"]), stored["attrs"]
        ).squeeze()
        for name, stored in metadata["stack_coordinates"].items()
    }
    return image.rename(renamed_dims).assign_coords(coordinates)
