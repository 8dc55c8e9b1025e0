"""`open_scene`: from files and arrays to a validated Dataset."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.io.input_files import get_source_files, record_input_files
from infrasharp.stages.dataset import attributes
from infrasharp.stages.dataset.contract import (
    FINE_DIMS,
    RESULT_FORMAT,
    SENSOR_DIMS,
    STACK_DIMS,
    assign_variables,
)
from infrasharp.stages.dataset.radiance import THERMAL_PLANCK_B
from infrasharp.stages.errors import InputError

from .fill import mask_extreme_values, mask_undeclared_fill
from .georeferencing import extract_georeferencing
from .samples import Samples, open_weight, resolve_units, select_samples
from .scaling import apply_scale
from .sources import Source, open_array, open_guide, open_infrared

_PROVENANCE = {
    attributes.FORMAT_VERSION.name: RESULT_FORMAT,
    attributes.CONVENTIONS.name: "CF-1.8",
    attributes.SOURCE.name: f"infrasharp {version('infrasharp')}",
}
# The attributes that the scene inherits from each image, and the one that stores its file name.
_INHERITED_ATTRIBUTES = {
    "infrared": (
        attributes.EMISSIVITY,
        attributes.REFLECTED_TEMPERATURE,
        attributes.PALETTE,
    ),
    "guide": (attributes.INFRARED_VIEW,),
}
_FILE_NAME_ATTRIBUTES = {"infrared": attributes.INFRARED_FILE, "guide": attributes.GUIDE_FILE}
# What identifies a single frame that was selected from a stack.
_SCALAR_COORDINATES = (*STACK_DIMS, "wavelength", "fwhm", "bbl")


def open_scene(
    infrared: Source,
    guide: Source | None = None,
    *,
    weight: ArrayLike | None = None,
    units: str | None = None,
    scale: float | None = None,
) -> xr.Dataset:
    """Create the Dataset that the stages operate on. Values are not rescaled.

    Parameters
    ----------
    infrared : path, array_like or xarray.DataArray
        Shape (row, column) or (row, column, band), in any units. A DataArray may have `time` and
        `band` dimensions in any order. NaN and masked values are no-data, as are undeclared fill
        regions and impossible temperatures; ``attrs["masked_fill_count"]`` counts those.
    guide : path, array_like or xarray.DataArray, optional
        Shape (row, column), or (row, column, channel) with colour in RGB order. If `infrared` is a
        FLIR JPEG, the default is its embedded photo.
    weight : array_like, optional
        The weight of each infrared pixel, from 0 to 1, with shape (row, column). A pixel of weight
        0 has no effect on the result and is reconstructed from its neighbours; it is NaN in
        `infrared`. A DataArray is aligned by its dimension names.
    units : str, optional
        The units of `infrared`, overriding those of the file or DataArray. Temperatures in "K",
        "degC" or "degF" are upsampled as radiance. A file's counts cannot be declared temperatures.
    scale : float, optional
        Output pixels per infrared pixel. A guide is downsampled to this scale. Without a guide,
        it must be between 1 and 16, and the later stages require it.

    Returns
    -------
    xarray.Dataset
        `infrared` with the dimensions ([time], [band], sensor_y, sensor_x) and, if given, `guide`
        (y, x, channel) and `sensor_weight` (sensor_y, sensor_x). Dask-backed inputs stay lazy.

    Raises
    ------
    InputError
        If an image cannot be read or has an unsupported shape or dtype, `weight` or `scale` is out
        of range, `units` contradicts the file, or the images have different coordinate reference
        systems.

    See Also
    --------
    register : Register the scene.
    upsample : Open, register and upsample in one call.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> scene = infrasharp.open_scene(np.full((8, 10), 293.0), np.zeros((32, 40, 3)), units="K")
    >>> scene["infrared"].dims, scene["infrared"].attrs["units"]
    (('sensor_y', 'sensor_x'), 'K')
    >>> scene["guide"].shape
    (32, 40, 3)
    """
    infrared_image = open_infrared(infrared)
    if guide is None:
        guide = infrared_image.encoding.get("visible_image")
    images = {"infrared": infrared_image}
    if guide is not None:
        images["guide"] = open_guide(guide)
    attrs = _PROVENANCE | _collect_image_attributes(images) | extract_georeferencing(images)

    units = resolve_units(infrared_image, units)
    sensor_weight = None if weight is None else open_weight(weight, infrared_image)
    is_map = attributes.INFRARED_TRANSFORM.name in attrs or attributes.INFRARED_GCPS.name in attrs
    samples = select_samples(infrared_image, sensor_weight, units, is_map=is_map)
    attrs |= _collect_radiometric_attributes(samples)
    variables = {"infrared": _to_sensor_variable(samples.image)}
    if samples.weight is not None:
        variables["sensor_weight"] = _to_sensor_variable(samples.weight)
    if guide is not None:
        is_map = attributes.GUIDE_TRANSFORM.name in attrs or attributes.GUIDE_GCPS.name in attrs
        # A lazy guide is large, so its edges are read only if the infrared has a fill region.
        if images["guide"].chunks is None or samples.masked_fill_count:
            guide_image, _ = mask_undeclared_fill(
                images["guide"], is_map=is_map, can_be_zero_filled=is_map
            )
        else:
            guide_image = mask_extreme_values(images["guide"])
        variables["guide"] = xr.Variable((*FINE_DIMS, "channel"), guide_image.data)

    coordinates = {
        name: coordinate.variable
        for name, coordinate in infrared_image.coords.items()
        if set(coordinate.dims) <= set(STACK_DIMS)
        and (coordinate.dims or name in _SCALAR_COORDINATES)
    }
    scene = assign_variables(xr.Dataset(coords=coordinates), variables, **attrs)
    if scale is not None:
        scene = apply_scale(scene, scale)
    if units:
        scene["infrared"].attrs["units"] = units
    input_files = [path for image in images.values() for path in get_source_files(image)]
    return record_input_files(scene, input_files)


def open_image(source: Source, role: str) -> np.ndarray:
    """Return a single frame as (row, column, channel); `role` names it in error messages."""
    image = open_guide(source) if role == "guide" else open_array(source, role)
    if "time" in image.dims:
        raise InputError(f"the {role} image has {image.sizes['time']} frames; give one")
    return np.atleast_3d(image.transpose(*FINE_DIMS, ...).values)


def _to_sensor_variable(image: xr.DataArray) -> xr.Variable:
    """Return the data of `image` with the sensor's dimensions in place of y and x."""
    return xr.Variable((*image.dims[:-2], *SENSOR_DIMS), image.data)


def _collect_image_attributes(images: dict[str, xr.DataArray]) -> dict[str, Any]:
    """Return the file names and inherited attributes of `images`, which is keyed by role."""
    attrs = {}
    for role, image in images.items():
        for attribute in _INHERITED_ATTRIBUTES[role]:
            if attribute.name in image.attrs:
                attrs[attribute.name] = image.attrs[attribute.name]
        if "source" in image.encoding:
            # A name in another encoding contains surrogates, which no output format can store.
            name = os.fsencode(Path(image.encoding["source"]).name)
            attrs[_FILE_NAME_ATTRIBUTES[role].name] = name.decode(errors="backslashreplace")
    return attrs


def _collect_radiometric_attributes(samples: Samples) -> dict[str, Any]:
    """Return the attributes that describe the values of the infrared."""
    declared, encoding = samples.image.attrs, samples.image.encoding
    attrs: dict[str, Any] = {}
    inherited = []
    if samples.is_absolute_temperature:
        attrs[attributes.PLANCK_B.name] = THERMAL_PLANCK_B
        inherited += [attributes.PLANCK_B.name, attributes.PLANCK_F.name]
    # Arithmetic on a camera's image drops its encoding, and makes its saturation level obsolete.
    if "source" in encoding or attributes.PLANCK_B.name not in declared:
        inherited.append(attributes.SATURATION_LEVEL.name)
    attrs |= {name: declared[name] for name in inherited if name in declared}
    if fill_count := samples.masked_fill_count + declared.get(attributes.MASKED_FILL_COUNT.name, 0):
        attrs[attributes.MASKED_FILL_COUNT.name] = fill_count
    if (gain_offset := encoding.get(attributes.GAIN_OFFSET.name, (1, 0))) != (1, 0):
        attrs[attributes.GAIN_OFFSET.name] = np.array(gain_offset, np.float64)
    return attrs
