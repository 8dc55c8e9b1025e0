"""Conversion of paths and arrays to infrared and guide images with named dimensions."""

import os

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from infrasharp.io.axes import assign_axis_names
from infrasharp.io.decoding import decode_values, mask_invalid_range
from infrasharp.io.input_files import get_source_files
from infrasharp.io.palettes import invert_palette
from infrasharp.io.reading import read
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.attributes import GAIN_OFFSET
from infrasharp.stages.dataset.contract import FINE_DIMS, STACK_DIMS
from infrasharp.stages.dataset.radiance import parse_temperature_units
from infrasharp.stages.errors import InputError

Source = PathLike | ArrayLike | xr.DataArray

# Replacements for the dtypes that NetCDF or the Numba kernels do not support.
_DTYPE_REPLACEMENTS = {"b1": "u1", "f2": "f4", "f16": "f8"}
_RGB_CHANNEL_COUNT = 3
_RGBA_CHANNEL_COUNT = 4


def open_array(source: Source, role: str) -> xr.DataArray:
    """Return a decoded, C-ordered copy of `source` with named dimensions; dask arrays stay lazy.

    `role` names the image in error messages.
    """
    if isinstance(source, str | os.PathLike):
        source = read(source)
    elif isinstance(source, xr.Dataset):
        source = _select_only_image(source, role)
    elif np.ma.is_masked(source):
        source = np.where(np.ma.getmaskarray(source), np.float32("nan"), source)
    if not isinstance(source, xr.DataArray):
        try:
            source = xr.DataArray(source if hasattr(source, "dask") else np.asarray(source))
        except ValueError as error:
            raise InputError(f"the {role} image is not a rectangular array ({error})") from error
    if source.dtype.kind not in "buif":
        raise InputError(f"the {role} image has the dtype {source.dtype}; give real numbers")
    image = assign_axis_names(source, f"the {role} image")
    image.encoding = source.encoding
    # Arithmetic keeps the attributes but not the encoding, and makes a stored range obsolete.
    image = decode_values(mask_invalid_range(image) if "source" in image.encoding else image)
    # Omitting the byte-order character converts to the native byte order.
    type_code = image.dtype.str[1:]
    dtype = _DTYPE_REPLACEMENTS.get(type_code, type_code)
    return image.copy(deep=False, data=image.data.astype(dtype, order="C"))


def _select_only_image(dataset: xr.Dataset, role: str) -> xr.DataArray:
    """Return the only variable of `dataset` that has two or more dimensions."""
    names = [
        name for name, variable in dataset.data_vars.items() if variable.ndim >= len(FINE_DIMS)
    ]
    if len(names) != 1:
        raise InputError(
            f"{role} is a Dataset with the images {names}; give one of its variables, "
            f"as in dataset[{role if role in names else 'name'!r}]"
        )
    return dataset[names[0]]


def open_infrared(source: Source) -> xr.DataArray:
    """Return the infrared image with the dimensions ([time], [band], y, x)."""
    image = open_array(source, "infrared")
    encoding = image.encoding
    if encoding.get("is_display_image"):
        raise InputError(
            "the infrared image is a FLIR JPEG without its measurement; give the file as the "
            "camera wrote it, since image editors and messaging apps strip the radiometric data"
        )
    if "channel" in image.dims:
        image = _remove_channel_dimension(image)
    image.encoding = encoding
    return image


def _remove_channel_dimension(image: xr.DataArray) -> xr.DataArray:
    """Interpret equal channels as grey, 8-bit RGB(A) as false colour and any others as bands."""
    first_channel = image.isel(channel=0, drop=True)
    if not (image.notnull() & (image != first_channel)).any():
        return first_channel
    if image.sizes["channel"] in (_RGB_CHANNEL_COUNT, _RGBA_CHANNEL_COUNT) and _is_8_bit(image):
        return _decode_false_colour(image, first_channel)
    if "band" in image.dims:
        raise InputError(
            f"the infrared image has both bands and channels, {dict(image.sizes)}; "
            "give one axis of bands"
        )
    return image.rename(channel="band").transpose(*STACK_DIMS, ..., missing_dims="ignore")


def _decode_false_colour(image: xr.DataArray, first_channel: xr.DataArray) -> xr.DataArray:
    """Return the palette levels of an 8-bit RGB(A) image, or its values if it is grey."""
    if set(STACK_DIMS) & set(image.dims):
        raise InputError(
            "the infrared image is a stack of false-colour frames; export the measured values"
        )
    rgb = image[..., :_RGB_CHANNEL_COUNT]
    if rgb.notnull().all() and (rgb == first_channel).all():
        return first_channel
    levels, palette = invert_palette(rgb.values)
    return first_channel.copy(data=levels).assign_attrs(units="palette level", palette=palette)


def _is_8_bit(image: xr.DataArray) -> bool:
    """Return whether `image` is uint8, or was before its transparent pixels became NaN."""
    if image.dtype == np.uint8:
        return True
    if image.dtype.kind != "f" or not image.isnull().any():
        return False
    is_byte = (image % 1 == 0) & (image >= 0) & (image <= np.iinfo(np.uint8).max)
    return bool((image.isnull() | is_byte).all())


def open_guide(source: Source) -> xr.DataArray:
    """Return the guide with the dimensions (y, x, channel); for a FLIR JPEG, its embedded photo."""
    image = open_array(source, "guide")
    encoding = image.encoding
    if "planck_b" in image.attrs:
        if "visible_image" not in encoding:
            raise InputError("the guide is a thermal file with no photo; give the infrared first")
        photo = open_guide(encoding["visible_image"])
        # The photo has no file of its own: its input file is the JPEG that embeds it.
        photo.encoding = photo.encoding | {"sidecar_files": get_source_files(image)}
        return photo
    singleton_dims = [dim for dim in STACK_DIMS if image.sizes.get(dim) == 1]
    image = image.squeeze(singleton_dims, drop=True)
    if "time" in image.dims or {"band", "channel"} <= set(image.dims):
        raise InputError(
            f"the guide has the axes {dict(image.sizes)}; "
            "choose one frame, or use `infrasharp batch`"
        )
    if "band" in image.dims:
        image = image.rename(band="channel")
    elif "channel" not in image.dims:
        image = image.expand_dims("channel")
    image = image.transpose(*FINE_DIMS, ...)
    image.encoding = encoding
    return image


def open_correction_frame(scene: xr.Dataset, source: Source, role: str) -> np.ndarray:
    """Return a dark or flat frame as a (row, column) array in the units of the scene's infrared.

    A file, or the result of `read` without a gain or offset, gets the infrared's gain and offset
    unless it declares units that show it to be converted. An array is taken to be converted.
    """
    image = open_array(source, role)
    values = image.transpose(..., *FINE_DIMS).values
    frames = values.reshape(-1, *values.shape[-2:])
    frame = frames[0].astype(np.float64)
    if not all(np.array_equal(other, frame, equal_nan=True) for other in frames[1:]):
        raise InputError(
            f"the {role} image has the axes {dict(image.sizes)}; give one frame of one band"
        )
    units = str(image.attrs.get("units", ""))
    scene_units = str(scene["infrared"].attrs.get("units", ""))
    if units and units == scene_units:
        return frame
    converter, scene_converter = map(parse_temperature_units, (units, scene_units))
    if converter and scene_converter:
        return scene_converter.from_kelvin(converter.to_kelvin(frame))
    if GAIN_OFFSET.is_set(scene) and image.encoding.get(GAIN_OFFSET.name) == (1, 0):
        gain, offset = scene.attrs[GAIN_OFFSET.name]
        return gain * frame + offset
    if units and scene_units and (converter or scene_converter):
        raise InputError(
            f"the {role} frame is in {units} and the infrared in {scene_units}; "
            "give both in the same units"
        )
    return frame
