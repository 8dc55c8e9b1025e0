"""The Dataset contract for `attrs`: every attribute's stored name, type, producer and lifetime.

Read with `RIG.get(scene)` or `RIG.is_set(scene)`. Write by passing the stored name as a keyword to
`assign_variables`. Values must be storable in NetCDF: strings, numbers and 1-D arrays, never None.
Attributes that are not declared here belong to the user and pass through every stage.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, overload

import numpy as np
import xarray as xr

type InvalidationEvent = Literal["registration", "method"]


@dataclass(frozen=True)
class Attribute[T]:
    """The declaration of one key of `Dataset.attrs`, and its typed accessor.

    `producer` is the function that normally sets it. `invalidated_by` is the event that removes
    it: a new registration, or a new result from an upsampling method. `needed_by_tiles` means
    that a tile must inherit it from the whole scene.
    """

    name: str
    value_type: type[T]
    producer: str
    _: KW_ONLY
    invalidated_by: InvalidationEvent | None = None
    needed_by_tiles: bool = False

    def is_set(self, scene: xr.Dataset) -> bool:
        """Return whether `scene.attrs` contains this attribute."""
        return self.name in scene.attrs

    @overload
    def get(self, scene: xr.Dataset) -> T | None: ...

    @overload
    def get[Default](self, scene: xr.Dataset, default: Default) -> T | Default: ...

    def get(self, scene: xr.Dataset, default: object = None) -> object:
        """Return the stored value without conversion, or `default` if it is absent."""
        return scene.attrs.get(self.name, default)


# Provenance.
FORMAT_VERSION = Attribute("infrasharp_format", int, "open_scene")
CONVENTIONS = Attribute("Conventions", str, "open_scene")
SOURCE = Attribute("source", str, "open_scene")
INFRARED_FILE = Attribute("infrared_file", str, "open_scene")
GUIDE_FILE = Attribute("guide_file", str, "open_scene")

# Radiometry.
EMISSIVITY = Attribute("emissivity", float, "open_scene")
# In degrees Celsius.
REFLECTED_TEMPERATURE = Attribute("reflected_temperature", float, "open_scene")
# The name of the colour map that was inverted to obtain the infrared.
PALETTE = Attribute("palette", str, "open_scene")
# Planck's B in kelvin. Present only if the infrared contains absolute temperatures.
PLANCK_B = Attribute("planck_b", float, "open_scene", needed_by_tiles=True)
# Planck's F, a camera's calibration constant; 1 if absent.
PLANCK_F = Attribute("planck_f", float, "open_scene", needed_by_tiles=True)
# The (gain, offset) that `read` applied to the infrared, and that dark and flat files also need.
GAIN_OFFSET = Attribute("gain_offset", np.ndarray, "open_scene")
# 1 on a tile whose whole scene is counts or radiance, which the tile's dtype does not show.
NON_NEGATIVE = Attribute("non_negative", int, "upsample")
# The top of the camera's measuring range, in the infrared's units.
SATURATION_LEVEL = Attribute("saturation_level", float, "open_scene")
# The number of infrared pixels in an undeclared fill region, which were read as no-data.
MASKED_FILL_COUNT = Attribute("masked_fill_count", int, "open_scene")

# Input geometry.
# (rows, columns) of the result, for a scene without a guide.
SHARP_SHAPE = Attribute("sharp_shape", np.ndarray, "open_scene")
# (width, height) of the guide before `scale` downsampled it.
GUIDE_SIZE_AS_READ = Attribute("guide_size_as_read", np.ndarray, "open_scene")
# The camera's prior for the infrared field of view: (centre x, centre y, width) in guide pixels.
INFRARED_VIEW = Attribute("infrared_view", np.ndarray, "open_scene")
# Geotransforms (a, b, c, d, e, f), measured from the image's corner:
# x = a * column + b * row + c and y = d * column + e * row + f.
INFRARED_TRANSFORM = Attribute("infrared_transform", np.ndarray, "open_scene")
GUIDE_TRANSFORM = Attribute("guide_transform", np.ndarray, "open_scene")
# Ground control points as consecutive (row, column, x, y, z), measured from the image's corner.
INFRARED_GCPS = Attribute("infrared_gcps", np.ndarray, "open_scene")
GUIDE_GCPS = Attribute("guide_gcps", np.ndarray, "open_scene")
# The coordinate reference system as WKT.
CRS = Attribute("crs", str, "open_scene")

# Registration.
# "given", "aligned", "estimated", "rig" or "failed".
REGISTRATION = Attribute("registration", str, "align", needed_by_tiles=True)
REGISTRATION_FAILURE = Attribute(
    "registration_failure", str, "align", invalidated_by="registration"
)
# "infrared" once `warp_guide` has put the output grid in the infrared's view; otherwise absent.
VIEW = Attribute("view", str, "warp_guide", invalidated_by="registration")
# `Rig.to_yaml()`; `registration.get_rig` parses it.
RIG = Attribute("rig", str, "rectify", invalidated_by="registration")
# The sensor grid in guide pixels: (row pitch, column pitch, corner row, corner column).
PLACEMENT = Attribute("placement", np.ndarray, "register", invalidated_by="registration")
# (minimum, maximum) of the disparity search range, in guide pixels.
DISPARITY_LIMITS = Attribute(
    "disparity_limits", np.ndarray, "estimate_disparity", invalidated_by="registration"
)
# Registered samples per sensor pixel, along each axis.
OVERSAMPLING = Attribute(
    "oversampling", float, "warp", invalidated_by="registration", needed_by_tiles=True
)
# The fitted (down, right) shift and the blur's standard deviation, in guide pixels.
SENSOR_SHIFT = Attribute(
    "sensor_shift", np.ndarray, "fit_sensor", invalidated_by="registration", needed_by_tiles=True
)
SENSOR_BLUR = Attribute(
    "sensor_blur", float, "fit_sensor", invalidated_by="registration", needed_by_tiles=True
)
# How far the guide reduces the log misfit of the sensor fit below chance; 0 means unrelated.
GUIDE_MATCH = Attribute("guide_match", float, "fit_sensor", invalidated_by="registration")

# The model, and the graph settings stored with it.
MODEL_KIND = Attribute("model_kind", str, "extract_features", invalidated_by="method")
MODEL_SHA256 = Attribute("model_sha256", str, "extract_features", invalidated_by="method")
MODEL_DETAIL_SPREAD = Attribute("model_detail_spread", float, "enlarge", invalidated_by="method")
GRAPH_LAM = Attribute("graph_lam", float, "extract_features", invalidated_by="method")
GRAPH_MU = Attribute("graph_mu", float, "extract_features", invalidated_by="method")
GRAPH_EXPONENT = Attribute("graph_exponent", float, "extract_features", invalidated_by="method")
GRAPH_FLOOR = Attribute("graph_floor", float, "extract_features", invalidated_by="method")
GRAPH_K = Attribute("graph_k", float, "extract_features", invalidated_by="method")

# The upsampling method and the solver's diagnostics.
METHOD = Attribute("method", str, "solve", invalidated_by="registration")
SOLVER_HISTORY = Attribute("solver_history", np.ndarray, "solve", invalidated_by="method")
SOLVER_ITERATIONS = Attribute("solver_iterations", int, "solve", invalidated_by="method")
SOLVER_RESIDUAL = Attribute("solver_residual", float, "solve", invalidated_by="method")
SOLVER_ERROR = Attribute("solver_error", float, "solve", invalidated_by="method")
SOLVER_PRECONDITIONER = Attribute("solver_preconditioner", str, "solve", invalidated_by="method")

# Every declaration above, by stored name.
ATTRIBUTES: dict[str, Attribute[Any]] = {
    value.name: value for value in list(globals().values()) if isinstance(value, Attribute)
}


def get_tile_attributes(scene: xr.Dataset) -> dict[str, Any]:
    """Return the attributes that a tile inherits from the whole scene."""
    return {
        name: value
        for name, value in scene.attrs.items()
        if name in ATTRIBUTES and ATTRIBUTES[name].needed_by_tiles
    }


def drop_invalidated_attributes(scene: xr.Dataset, event: InvalidationEvent) -> xr.Dataset:
    """Return a shallow copy of `scene` without the attributes that `event` invalidates."""
    result = scene.copy(deep=False)
    for attribute in ATTRIBUTES.values():
        if attribute.invalidated_by == event:
            result.attrs.pop(attribute.name, None)
    return result
