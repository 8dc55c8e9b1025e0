"""The conversion from the counts of a FLIR camera to object temperatures."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from infrasharp.stages.dataset.radiance import ZERO_CELSIUS_KELVIN

# The logarithm of the saturated water vapour density in g/m³, as a polynomial in °C.
_LOG_VAPOUR_DENSITY_COEFFICIENTS = (1.5587, 6.939e-2, -2.7816e-4, 6.8455e-7)
# Some cameras store the relative humidity as a percentage; a fraction is at most this.
_MAX_HUMIDITY_FRACTION = 1


class FlirParameters(NamedTuple):
    """A camera's calibration and the operator's settings, in kelvin and metres.

    A black body gives ``r1 / (r2 * (exp(b / kelvin) - f)) - o`` counts.
    """

    emissivity: float
    distance: float
    reflected_kelvin: float
    atmosphere_kelvin: float
    window_kelvin: float
    window_transmission: float
    humidity: float
    planck_r1: float
    planck_b: float
    planck_f: float
    alpha1: float
    alpha2: float
    beta1: float
    beta2: float
    mixing_x: float
    clipping_kelvin: float
    planck_o: float
    planck_r2: float
    max_counts: float


def compute_celsius(counts: np.ndarray, parameters: FlirParameters) -> np.ndarray:
    """Return object temperatures in °C; NaN where none is consistent with `parameters`.

    The radiation that the object emits and reflects passes once through the atmosphere, and then
    through the window in front of the lens. Both emit what they do not transmit.
    """
    radiance = (counts.astype(np.float64) + parameters.planck_o) / _get_responsivity(parameters)
    for transmission, source_kelvin in (
        (parameters.window_transmission, parameters.window_kelvin),
        (_compute_atmospheric_transmission(parameters), parameters.atmosphere_kelvin),
        (parameters.emissivity, parameters.reflected_kelvin),
    ):
        if transmission != 1:
            radiance -= (1 - transmission) * _compute_radiance(source_kelvin, parameters)
            radiance /= transmission
    radiance[radiance <= 0] = np.nan
    return parameters.planck_b / np.log(1 / radiance + parameters.planck_f) - ZERO_CELSIUS_KELVIN


def compute_saturation_celsius(parameters: FlirParameters) -> float:
    """Return the object temperature at which the camera clips, or NaN if the file has no range."""
    limits = [parameters.max_counts] if parameters.max_counts > 0 else []
    if parameters.clipping_kelvin > ZERO_CELSIUS_KELVIN:
        radiance = _compute_radiance(parameters.clipping_kelvin, parameters)
        limits.append(round(_get_responsivity(parameters) * radiance - parameters.planck_o))
    return compute_celsius(np.array([min(limits, default=np.nan)]), parameters).item()


def _get_responsivity(parameters: FlirParameters) -> float:
    """Return the counts per unit of relative radiance."""
    return parameters.planck_r1 / parameters.planck_r2


def _compute_radiance(kelvin: float, parameters: FlirParameters) -> float:
    """Return the relative radiance of a black body."""
    # This form underflows to 0, instead of overflowing, for a source near 0 K.
    boltzmann_factor = math.exp(-parameters.planck_b / kelvin) if kelvin > 0 else 0
    return boltzmann_factor / (1 - parameters.planck_f * boltzmann_factor)


def _compute_atmospheric_transmission(parameters: FlirParameters) -> float:
    """Return the transmission over the whole distance, from FLIR's two-term model."""
    humidity = parameters.humidity
    if humidity > _MAX_HUMIDITY_FRACTION:
        humidity /= 100
    air_celsius = parameters.atmosphere_kelvin - ZERO_CELSIUS_KELVIN
    vapour_density = humidity * math.exp(polyval(air_celsius, _LOG_VAPOUR_DENSITY_COEFFICIENTS))
    first_term, second_term = (
        math.exp(-math.sqrt(parameters.distance) * (alpha + beta * math.sqrt(vapour_density)))
        for alpha, beta in (
            (parameters.alpha1, parameters.beta1),
            (parameters.alpha2, parameters.beta2),
        )
    )
    return parameters.mixing_x * first_term + (1 - parameters.mixing_x) * second_term
