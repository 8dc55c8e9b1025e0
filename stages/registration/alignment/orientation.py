"""Gradient orientation fields, which two bands share even when their intensities differ."""

import numpy as np

from infrasharp.stages.numerics.banded import smooth_gaussian

# The squared gradient is divided by its own magnitude plus these fractions of the local and the
# global mean magnitude.
_LOCAL_MAGNITUDE_FRACTION = 0.5
_GLOBAL_MAGNITUDE_FRACTION = 0.05
# Gaussian standard deviations, in pixels.
_LOCAL_MAGNITUDE_SIGMA = 2.0
_MEAN_ORIENTATION_SIGMA = 4.0


def compute_orientation_field(planes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the normalised squared complex gradient of (channel, row, column) `planes`.

    Squaring doubles the gradient's angle, which makes the field invariant to polarity.
    """
    gradient_y, gradient_x = np.gradient(planes, axis=(1, 2))
    field = ((gradient_x + 1j * gradient_y) ** 2).sum(axis=0)
    magnitude = np.abs(field)
    local_floor = _LOCAL_MAGNITUDE_FRACTION * smooth_gaussian(magnitude, _LOCAL_MAGNITUDE_SIGMA)
    global_floor = (
        _GLOBAL_MAGNITUDE_FRACTION * np.sum(magnitude * weight) / (weight.sum() + 1e-9) + 1e-9
    )
    field *= weight / (magnitude + local_floor + global_floor)
    # A locally dominant orientation, as near a horizon, correlates at any shift, so it is removed.
    mean_real = smooth_gaussian(field.real, _MEAN_ORIENTATION_SIGMA)
    mean_imaginary = smooth_gaussian(field.imag, _MEAN_ORIENTATION_SIGMA)
    return (field - weight * (mean_real + 1j * mean_imaginary)).astype(np.complex64)
