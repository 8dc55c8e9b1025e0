"""Detection of camera motion between two frames."""

import numpy as np
from scipy import fft

from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.sensor import downsample_area

# The standard deviations, in pixels, of a band-pass filter that removes noise and drift.
_NOISE_SIGMA = 1.0
_DRIFT_SIGMA = 4.0
# Translations are at most this fraction of the frame's size.
_MAX_TRANSLATION_FRACTION = 0.4
# A translation must reduce the squared difference by this factor in most blocks of this grid, which
# an object that moves in front of a stationary camera does not.
_MIN_ERROR_RATIO = 2
_BLOCK_GRID = (4, 4)


def detect_translation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the integer (row, column) translation of the whole scene, or zeros without one."""
    first, second = (
        smooth_gaussian(image, _NOISE_SIGMA) - smooth_gaussian(image, _DRIFT_SIGMA)
        for image in (first, second)
    )
    translation = _find_correlation_peak(first, second)
    overlap = tuple(slice(max(shift, 0), min(shift, 0) or None) for shift in translation)
    if np.less(first[overlap].shape, _BLOCK_GRID).any():
        return np.zeros_like(translation)
    stationary_error, translated_error = (
        downsample_area((second - image)[overlap] ** 2, _BLOCK_GRID)
        for image in (first, np.roll(first, translation, axis=(0, 1)))
    )
    is_explained = _MIN_ERROR_RATIO * translated_error < stationary_error
    return translation * (2 * is_explained.sum() > is_explained.size)


def _find_correlation_peak(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (row, column) shift of `first` that maximises its correlation with `second`."""
    correlation = fft.irfft2(fft.rfft2(second) * fft.rfft2(first).conj(), first.shape)
    limits = (int(_MAX_TRANSLATION_FRACTION * size) for size in first.shape)
    row_shifts, column_shifts = (np.arange(-limit, limit + 1) for limit in limits)
    correlation = correlation[np.ix_(row_shifts, column_shifts)]
    row, column = np.unravel_index(correlation.argmax(), correlation.shape)
    return np.array([row_shifts[row], column_shifts[column]])
