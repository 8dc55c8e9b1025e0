"""Conversion between temperature and radiance, the quantity that a sensor pixel averages."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import xarray as xr

from .attributes import PLANCK_B, PLANCK_F

# The second radiation constant divided by a wavelength of 10 µm, in kelvin.
THERMAL_PLANCK_B = 1439.0
ZERO_CELSIUS_KELVIN = 273.15
# A lower temperature is cryogenic: its radiance is under 1 % of that at room temperature.
MIN_ABSOLUTE_KELVIN = 150.0
# Planck's law applies with at most this many cryogenic samples per warmer sample, or with one.
_MAX_CRYOGENIC_RATIO = 0.05
# Absolute zero is matched to within this many kelvin, which allows for float32 rounding.
_ABSOLUTE_ZERO_TOLERANCE_KELVIN = 1e-3
# What may precede a unit's name. "o" and "â" remain of a substituted or misdecoded degree sign.
_DEGREE_PREFIX_PATTERN = re.compile("^(degrees?|degs?|grad|o|â)")
# Clamps that keep Planck's law and its inverse finite.
_MIN_KELVIN = 10
_MIN_RADIANCE = 1e-30


class PlanckConverter(NamedTuple):
    """Planck's law for temperatures in units where ``kelvin = gain * value + offset``.

    The radiance is relative: ``1 / (exp(planck_b / kelvin) - planck_f)``.
    """

    gain: float
    offset: float
    planck_b: float = THERMAL_PLANCK_B
    planck_f: float = 1

    @property
    def absolute_zero(self) -> float:
        """The highest value that counts as 0 K."""
        return self.from_kelvin(_ABSOLUTE_ZERO_TOLERANCE_KELVIN)

    def to_kelvin(self, values: np.ndarray) -> np.ndarray:
        """Convert temperatures to float64 kelvin."""
        return np.float64(self.gain) * values + self.offset

    def from_kelvin[Values: (float, np.ndarray)](self, kelvin: Values) -> Values:
        """Invert `to_kelvin`."""
        return (kelvin - self.offset) / self.gain

    def to_radiance(self, values: np.ndarray) -> np.ndarray:
        """Convert temperatures to float64 radiance."""
        kelvin = np.maximum(self.to_kelvin(values), _MIN_KELVIN)
        return 1 / (np.expm1(self.planck_b / kelvin) + (1 - self.planck_f))

    def to_temperature(self, radiance: np.ndarray) -> np.ndarray:
        """Convert radiance to float64 temperatures."""
        reciprocal = 1 / np.maximum(radiance, _MIN_RADIANCE, dtype=np.float64)
        reciprocal += self.planck_f - 1
        return self.from_kelvin(self.planck_b / np.log1p(reciprocal))

    def to_temperature_difference(self, radiance: np.ndarray, around: np.ndarray) -> np.ndarray:
        """Convert the increment `radiance` at the radiance `around` to a temperature increment."""
        return self.to_temperature(around + radiance) - self.to_temperature(around)


class TemperatureCounts(NamedTuple):
    """The numbers of samples at or below 0 K, below MIN_ABSOLUTE_KELVIN, and above it."""

    impossible: int
    cryogenic: int
    warm: int

    @property
    def is_absolute(self) -> bool:
        """Whether Planck's law applies; differences and cryogenic scenes are upsampled linearly."""
        max_cryogenic_count = max(1, _MAX_CRYOGENIC_RATIO * self.warm)
        is_mostly_warm = self.warm > self.impossible + self.cryogenic
        return is_mostly_warm and self.cryogenic <= max_cryogenic_count


def count_temperatures(values: np.ndarray, converter: PlanckConverter) -> TemperatureCounts:
    """Classify the samples that are not NaN; a dask array is computed once."""
    limit = converter.from_kelvin(MIN_ABSOLUTE_KELVIN)
    masks = (values <= converter.absolute_zero, values < limit, values >= limit)
    impossible, cold, warm = np.asarray(np.stack([mask.sum() for mask in masks])).tolist()
    return TemperatureCounts(impossible, cold - impossible, warm)


def parse_temperature_units(units: str) -> PlanckConverter | None:
    """Return the converter for a spelling of K, °C or °F, or None for any other units."""
    # This expands the single characters "℃" and "℉", and turns "º" into "o".
    units = unicodedata.normalize("NFKC", units)
    if "/" in units or any(character.isdigit() for character in units):
        return None
    name = "".join(character for character in units.lower() if character.isalpha())
    match _DEGREE_PREFIX_PATTERN.sub("", name):
        case "k" | "kelvin" | "kelvins":
            return PlanckConverter(gain=1, offset=0)
        case "c" | "celsius" | "celcius" | "centigrade" | "cel":
            return PlanckConverter(gain=1, offset=ZERO_CELSIUS_KELVIN)
        case "f" | "fahrenheit":
            return PlanckConverter(gain=5 / 9, offset=459.67 * 5 / 9)
    return None


def get_planck_converter(scene: xr.Dataset) -> PlanckConverter | None:
    """Return the scene's converter, or None unless the infrared holds absolute temperatures."""
    planck_b = PLANCK_B.get(scene)
    if planck_b is None:
        return None
    converter = parse_temperature_units(scene.variables["infrared"].attrs.get("units", ""))
    if converter is None:
        return None
    return converter._replace(planck_b=float(planck_b), planck_f=float(PLANCK_F.get(scene, 1)))


def drop_planck_if_differences(scene: xr.Dataset) -> xr.Dataset:
    """Disable Planck's law if a dark frame has turned `repaired` into temperature differences."""
    converter = get_planck_converter(scene)
    if converter is None or count_temperatures(scene["repaired"].data, converter).is_absolute:
        return scene
    result = scene.copy(deep=False)
    for attribute in (PLANCK_B, PLANCK_F):
        result.attrs.pop(attribute.name, None)
    return result


def convert_to_linear(scene: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """Convert `values` to radiance if they are temperatures; otherwise return them unchanged."""
    converter = get_planck_converter(scene)
    return values if converter is None else converter.to_radiance(values)


def convert_from_linear(scene: xr.Dataset, values: np.ndarray) -> np.ndarray:
    """Invert `convert_to_linear`."""
    converter = get_planck_converter(scene)
    return values if converter is None else converter.to_temperature(values)
