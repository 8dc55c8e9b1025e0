"""The units, band names and wavelengths of a raster that GDAL has opened."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.stages.errors import InputError

from .common import match_cf_attributes
from .stack_labels import apply_stack_labels, parse_envi_metadata

# ENVI's names for the centre and the width of each band, and for its bad band list.
_SPECTRAL_NAMES = ("wavelength", "fwhm", "bbl")
# The items of GDAL's IMAGERY domain, which are in micrometres.
_IMAGERY_ITEMS = {"wavelength": "CENTRAL_WAVELENGTH_UM", "fwhm": "FWHM_UM"}
_PLACEHOLDER_NAME_PATTERN = re.compile(r"(Band \d+)?")


def assign_raster_metadata(
    image: xr.DataArray, path: Path, source: Any, band_indices: np.ndarray
) -> xr.DataArray:
    """Label `image`, which has the bands at `band_indices` of the rasterio dataset `source`."""
    header = _lower_keys(source.tags() | source.tags(ns="ENVI"))
    band_tags = [_lower_keys(source.tags(number)) for number in source.indexes]
    coordinates = _read_spectral_coordinates(path, source, header, band_tags)
    if (labels := _parse_labels(_read_band_names(source, header))) is not None:
        coordinates["band"] = xr.Variable("band", labels)
    elif "wavelength" in coordinates:
        coordinates["band"] = coordinates["wavelength"]
    elif len(band_indices) > 1:
        coordinates["band"] = xr.Variable("band", np.array(source.indexes))
    coordinates = {name: variable[band_indices] for name, variable in coordinates.items()}

    units = [
        source.units[index] or _get_units(band_tags[index]) or _get_units(header)
        for index in band_indices
    ]
    image = image.copy(deep=False)
    image.attrs = {}
    if len(set(units)) > 1:
        coordinates["band_units"] = xr.Variable("band", units)
    elif units[0]:
        image.attrs["units"] = units[0]
    image = image.assign_coords(coordinates)
    image = image.squeeze("band") if len(band_indices) == 1 else image
    return apply_stack_labels(image, parse_envi_metadata(header))


def _lower_keys(tags: dict[str, str]) -> dict[str, str]:
    """Return `tags` with lower-case keys."""
    return {name.lower(): value for name, value in tags.items()}


def _split_list(text: str) -> list[str]:
    """Split a list such as "{1, 2}" into its items."""
    return [item.strip() for item in text.strip("{}[], \n").split(",")]


def _get_units(tags: dict[str, str]) -> str:
    """Return the units of the values that `tags` states, or ""."""
    names = [name for name, cf_name in match_cf_attributes(tags).items() if cf_name == "units"]
    return tags[names[0]] if names else tags.get("data_units", "")


def _read_band_names(source: Any, header: dict[str, str]) -> Sequence[str]:
    """Return the name of each band, or "" for a band that has none."""
    if source.driver != "ENVI":
        return [description or "" for description in source.descriptions]
    # GDAL's descriptions of ENVI bands include the wavelength.
    names = _split_list(header.get("band_names", ""))
    return names if len(names) == source.count else [""] * source.count


def _parse_labels(names: Sequence[str]) -> np.ndarray | None:
    """Return band `names` as numbers if that loses nothing, or None if they are placeholders."""
    if all(_PLACEHOLDER_NAME_PATTERN.fullmatch(name) for name in names):
        return None
    labels = np.array([name or f"Band {number}" for number, name in enumerate(names, start=1)])
    for dtype in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            if np.array_equal(labels.astype(dtype).astype(str), labels):
                return labels.astype(dtype)
    return labels


def _read_spectral_coordinates(
    path: Path, source: Any, header: dict[str, str], band_tags: list[dict[str, str]]
) -> dict[str, xr.Variable]:
    """Return those of `wavelength`, `fwhm` and `bbl` that the header or every band states."""
    wavelength_units = (header | band_tags[0]).get("wavelength_units")
    imagery_tags = [source.tags(number, ns="IMAGERY") for number in source.indexes]
    coordinates: dict[str, xr.Variable] = {}
    for name in _SPECTRAL_NAMES:
        units = wavelength_units
        if name in header and source.driver == "ENVI":
            items = _split_list(header[name])
        elif all(name in tags for tags in band_tags):
            items = [tags[name] for tags in band_tags]
        elif all(_IMAGERY_ITEMS.get(name) in tags for tags in imagery_tags):
            items, units = [tags[_IMAGERY_ITEMS[name]] for tags in imagery_tags], "um"
        else:
            continue
        if items == [""]:
            continue
        if len(items) != source.count:
            raise InputError(
                f"the header of {path} lists {len(items)} values of {name} for {source.count} "
                "bands; correct it, or copy it again"
            )
        try:
            values = np.array(items, np.float64)
        except ValueError:
            # Free text, such as "10.4-12.5", is not a coordinate.
            continue
        if name == "bbl":
            coordinates[name] = xr.Variable("band", values.astype(np.int8))
        else:
            coordinates[name] = xr.Variable("band", values, {"units": units} if units else {})
    return coordinates
