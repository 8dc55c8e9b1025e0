"""The bounds on a method's result, including those that follow from the infrared's units."""

import re

import numpy as np
import xarray as xr

from infrasharp.stages.numerics import bounds
from infrasharp.stages.numerics.regression import inpaint_low_weight
from infrasharp.stages.numerics.sensor import Sensor

from .attributes import NON_NEGATIVE
from .radiance import get_planck_converter

# Counts and digital numbers, and radiance by name or as a quantity per steradian.
_NON_NEGATIVE_UNITS_PATTERN = re.compile(
    r"\b(counts?|dn|adu|digital numbers?|radiance)\b|(?<![a-z])(sr|ster|steradian)(?![a-z])",
    re.IGNORECASE,
)
# Beside a hot object, a small fraction of the contrast in radiance is many kelvin. So the guide
# lowers the bound by at most this fraction of the radiance, about 0.1 K at room temperature.
_MAX_GUIDE_RADIANCE_MARGIN = 0.002
# The bound on a temperature's radiance is at least this fraction of the lowest nearby sample.
_MIN_RADIANCE_FRACTION = 0.5


def is_non_negative(scene: xr.Dataset) -> bool:
    """Return whether the infrared is counts or radiance, by its units or by its dtype."""
    if NON_NEGATIVE.get(scene):
        return True
    infrared = scene.variables["infrared"]
    units = str(infrared.attrs.get("units", ""))
    return infrared.dtype.kind == "u" or _NON_NEGATIVE_UNITS_PATTERN.search(units) is not None


def compute_bounds(
    scene: xr.Dataset,
    samples: np.ndarray,
    weight: np.ndarray,
    sensor: Sensor,
    guide: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds on the coarse grid, in the linear units of `samples`."""
    samples = np.where(weight > 0, samples, inpaint_low_weight(samples, weight))
    lower, upper = -bounds.compute_upper_bound(-samples), bounds.compute_upper_bound(samples)
    is_temperature = get_planck_converter(scene) is not None
    if guide is not None:
        margin = bounds.compute_guide_margin(samples, guide, sensor)
        upper += margin
        if is_temperature:
            margin = np.minimum(margin, _MAX_GUIDE_RADIANCE_MARGIN * np.abs(lower))
        lower -= margin
    if is_temperature:
        minimum = bounds.compute_local_minimum(samples, bounds.WINDOW_RADIUS)
        lower = np.maximum(lower, _MIN_RADIANCE_FRACTION * minimum)
    elif is_non_negative(scene):
        # Noise is negative after dark subtraction, and clipping it would bias the mean.
        is_signed = _has_negative_measurement(scene) and (
            bounds.compute_local_minimum(samples, bounds.WINDOW_RADIUS) < 0
        )
        lower = np.where(is_signed, lower, np.maximum(lower, 0))
    return lower, np.maximum(upper, lower)


def _has_negative_measurement(scene: xr.Dataset) -> bool:
    """Return whether a sample of positive weight is negative before any resampling."""
    is_repaired = "repaired" in scene
    values = scene["repaired" if is_repaired else "infrared"].values
    weight = np.asarray(scene.get("repaired_weight" if is_repaired else "sensor_weight", 1))
    return bool(((values < 0) & (weight > 0)).any())
