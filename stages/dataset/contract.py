"""The Dataset contract for variables: dimensions, dtype, units, producer and stack behaviour.

A pixel's centre is at its integer index, and aligned images share their outer edges. Stages read
with `get_variable` and write with `assign_variables`. The `attributes` module declares `attrs`.
"""

from collections.abc import Mapping
from enum import IntFlag
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.errors import InputError

RESULT_FORMAT = 1
SENSOR_DIMS = ("sensor_y", "sensor_x")
COARSE_DIMS = ("coarse_y", "coarse_x")
FINE_DIMS = ("y", "x")
# Optional leading dimensions of the infrared and of the variables derived from it.
STACK_DIMS = ("time", "band")
# The `units` of a variable that inherits the units of `infrared`.
INFRARED_UNITS = "as the infrared"


class Flag(IntFlag):
    """Bits of the `flags` and `sensor_flags` masks: why a pixel is missing or was estimated.

    Attributes
    ----------
    NO_DATA
        The infrared or the guide has no value at this pixel. `sharp` is NaN.
    DEAD
        The sensor pixel is defective. Its value was interpolated, or corrected for a stripe.
    SATURATED
        The sensor pixel is clipped. `sharp` is a lower bound.
    OCCLUDED
        The surface is hidden from the infrared camera. `sharp` was estimated from similar,
        visible surfaces.
    OUT_OF_VIEW
        The pixel is outside the infrared camera's field of view. `sharp` is NaN.
    SUSPECT
        The sensor pixel resembles a defect, but was kept as measured.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp.stages import Flag
    >>> flags = np.array([0, 2, 10], np.uint8)
    >>> (flags & Flag.OCCLUDED.value) > 0
    array([False, False,  True])
    >>> Flag(10).name
    'DEAD|OCCLUDED'
    """

    NO_DATA = 1
    DEAD = 2
    SATURATED = 4
    OCCLUDED = 8
    OUT_OF_VIEW = 16
    SUSPECT = 32


class Variable(NamedTuple):
    """The declaration of one data variable.

    Attributes
    ----------
    dims : tuple of str
        The dimensions of one frame.
    dtype : type or None
        None preserves the input's dtype.
    units : str or None
        None if the units are unknown or do not apply.
    producer : str
        The function that adds the variable.
    long_name : str
        The CF description.
    fill_value : float
        The value, in a stack, of a frame whose infrared has no valid pixel.
    stack_reduction : {"blend", "max", "first"}
        How a stack is reduced to one frame for a stage that runs once for all frames.
    is_bit_mask : bool
        Whether the values are combinations of `Flag`.
    """

    dims: tuple[str, ...]
    dtype: type | None
    units: str | None
    producer: str
    long_name: str
    fill_value: float = np.nan
    stack_reduction: Literal["blend", "max", "first"] = "blend"
    is_bit_mask: bool = False


def _declare_weight(dims: tuple[str, ...], producer: str, long_name: str) -> Variable:
    """Declare a variable of weights between 0 and 1."""
    return Variable(dims, np.float32, "1", producer, long_name, fill_value=0, stack_reduction="max")


def _declare_flags(dims: tuple[str, ...], producer: str, long_name: str) -> Variable:
    """Declare a bit mask of `Flag`."""
    return Variable(
        dims,
        np.uint8,
        None,
        producer,
        long_name,
        fill_value=Flag.NO_DATA,
        stack_reduction="first",
        is_bit_mask=True,
    )


VARIABLES = {
    "infrared": Variable(SENSOR_DIMS, None, INFRARED_UNITS, "open_scene", "infrared as read"),
    "sensor_weight": _declare_weight(SENSOR_DIMS, "open_scene", "weight of each pixel as read"),
    "repaired": Variable(
        SENSOR_DIMS, np.float32, INFRARED_UNITS, "repair", "infrared with defects corrected"
    ),
    "repaired_weight": _declare_weight(SENSOR_DIMS, "repair", "weight of each corrected pixel"),
    "sensor_flags": _declare_flags(SENSOR_DIMS, "repair", "quality flags of each sensor pixel"),
    "guide": Variable((*FINE_DIMS, "channel"), None, None, "open_scene", "guide as read"),
    "disparity": Variable(
        FINE_DIMS, np.float32, "pixel", "estimate_disparity", "disparity along the baseline"
    ),
    "confidence": Variable(
        FINE_DIMS, np.float32, "1", "estimate_disparity", "confidence of the disparity"
    ),
    "flow": Variable(
        ("component", *SENSOR_DIMS), np.float32, "pixel", "estimate_flow", "residual misalignment"
    ),
    "guide_weight": _declare_weight(FINE_DIMS, "warp_guide", "weight of the guided result"),
    "registered": Variable(
        COARSE_DIMS, np.float32, INFRARED_UNITS, "warp", "infrared from the guide's viewpoint"
    ),
    "weight": _declare_weight(COARSE_DIMS, "warp", "weight of each registered sample"),
    "coarse_guide": Variable(
        (*COARSE_DIMS, "channel"),
        np.float32,
        None,
        "fit_sensor",
        "guide as the sensor would record it",
    ),
    "flags": _declare_flags(FINE_DIMS, "warp", "quality flags of each output pixel"),
    "features": Variable(
        ("feature", *FINE_DIMS), np.float32, "1", "extract_features", "graph features"
    ),
    "prediction": Variable(
        FINE_DIMS, np.float32, INFRARED_UNITS, "extract_features", "predicted image"
    ),
    "solve_weight": _declare_weight(
        COARSE_DIMS, "extract_features", "weight after outlier suppression"
    ),
    "uncertainty": Variable(
        FINE_DIMS, np.float32, INFRARED_UNITS, "extract_features", "expected error of sharp"
    ),
    "affinity": Variable(
        ("edge", *FINE_DIMS),
        np.float32,
        "1",
        "build_graph",
        "weight to the right and downward neighbour",
    ),
    "sharp": Variable(
        FINE_DIMS, np.float32, INFRARED_UNITS, "solve", "infrared on the guide's grid"
    ),
}
"""The declaration of every data variable that a stage can add, by name.

Each value has the fields `dims`, `dtype`, `units`, `producer`, `long_name`, `fill_value`,
`stack_reduction` and `is_bit_mask`. For example, ``VARIABLES["sharp"].dims`` is ``("y", "x")``.
"""

# The variables that `assign_sharp` can add.
METHOD_OUTPUTS = ("sharp", "flags", "uncertainty")


def get_variable(scene: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable's values with the declared dtype and dimension order. Do not mutate."""
    declaration = VARIABLES[name]
    if name not in scene.variables:
        raise InputError(
            f"the scene has no variable {name!r}; run {declaration.producer} first to add it"
        )
    variable = scene.variables[name]
    if set(variable.dims) != set(declaration.dims):
        raise InputError(f"{name!r} has the dimensions {variable.dims}; give it {declaration.dims}")
    return np.asarray(variable.transpose(*declaration.dims).values, declaration.dtype)


def list_variables_from(*stages: str) -> list[str]:
    """List the names of the variables whose producer is one of `stages`."""
    return [name for name, declaration in VARIABLES.items() if declaration.producer in stages]


def assign_variables(
    scene: xr.Dataset, arrays: Mapping[str, np.ndarray | xr.Variable], **attrs: Any
) -> xr.Dataset:
    """Return a shallow copy of `scene` with `arrays` and `attrs` added.

    An ndarray gets the declared dimensions and dtype. An `xr.Variable` keeps its own, so it can be
    a stack or a lazy array.
    """
    variables = {}
    for name, values in arrays.items():
        declaration = VARIABLES[name]
        metadata = _build_cf_metadata(scene, declaration)
        if isinstance(values, xr.Variable):
            variables[name] = xr.Variable(values.dims, values.data, metadata)
        else:
            data = np.asarray(values, declaration.dtype)
            variables[name] = xr.Variable(declaration.dims, data, metadata)
    result = scene.assign(variables)
    result.attrs = scene.attrs | attrs
    return result


def _build_cf_metadata(scene: xr.Dataset, declaration: Variable) -> dict[str, Any]:
    """Build the CF attributes of a variable that is added to `scene`."""
    metadata: dict[str, Any] = {"long_name": declaration.long_name}
    units = declaration.units
    if units == INFRARED_UNITS:
        units = scene.variables["infrared"].attrs.get("units") if "infrared" in scene else None
    if units:
        metadata["units"] = units
    if "spatial_ref" in scene.coords and declaration.dims[-2:] == FINE_DIMS:
        metadata["grid_mapping"] = "spatial_ref"
    if declaration.is_bit_mask:
        metadata["flag_masks"] = np.array(list(Flag), np.uint8)
        metadata["flag_meanings"] = " ".join(name.lower() for name in Flag.__members__)
    return metadata
