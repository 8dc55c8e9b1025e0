"""Kernels for the feature distances between neighbouring pixels."""

import numpy as np

from infrasharp.stages._utils.compiling import compile_kernel

from .grid import DOWN, RIGHT

# The default exponent has its own loops: a square root vectorises, whereas a power does not.
_SQRT_EXPONENT = 1.5


@compile_kernel
def _accumulate_power(
    a: np.ndarray, b: np.ndarray, exponent: float, gain: float, out: np.ndarray
) -> None:
    """Compute out += gain * |a - b|^exponent over the length of `b`."""
    typed_gain = out.dtype.type(gain)
    if exponent == _SQRT_EXPONENT:
        for j in range(len(b)):
            distance = abs(a[j] - b[j])
            out[j] += typed_gain * distance * np.sqrt(distance)
    else:
        for j in range(len(b)):
            out[j] += typed_gain * abs(a[j] - b[j]) ** exponent


@compile_kernel
def compute_distances(
    start: int, stop: int, features: np.ndarray, exponent: float, gain: float, out: np.ndarray
) -> None:
    """Write gain * sum |f_i - f_j|^exponent, summed over features, to the per-edge array `out`."""
    for i in range(start, stop):
        right, down = out[RIGHT, i], out[DOWN, i]
        right[:] = 0
        down[:] = 0
        for plane in features:
            _accumulate_power(plane[i], plane[i, 1:], exponent, gain, right)
            if i + 1 < len(plane):
                _accumulate_power(plane[i], plane[i + 1], exponent, gain, down)
