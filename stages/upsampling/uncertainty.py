"""Conversion of a network's error estimate to `uncertainty`."""

import math

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import OVERSAMPLING
from infrasharp.stages.dataset.radiance import get_planck_converter


def compute_error_std(contrast: np.ndarray | float, log_error: np.ndarray) -> np.ndarray:
    """Return sqrt(2) times the Laplace scale, which is `contrast * exp(log_error - 1)`."""
    return contrast * np.exp(log_error + np.float32(math.log(2) / 2 - 1))


def convert_uncertainty(scene: xr.Dataset, std: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Convert the standard deviation `std` of linear `values` to the units of the infrared."""
    # Interpolated samples are not independent, so a network underestimates its error.
    std *= OVERSAMPLING.get(scene, 1) ** 2
    converter = get_planck_converter(scene)
    return std if converter is None else converter.to_temperature_difference(std, values)
