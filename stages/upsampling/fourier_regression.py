"""Local ridge regression with Fourier features, for regions where three or more materials meet.

In such regions the infrared is not a linear function of the guide. Sines and cosines of the guide
brightness are added as regressors; their means over a sample encode which levels it mixes.
"""

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows
from infrasharp.stages.numerics import regression

from .pair import GUIDE_PLANES, INFRARED_PLANE, ImagePair

# Angular frequencies, in radians per standard deviation of brightness.
_FREQUENCIES = (2, 5)
# Factor on the variance-proportional ridge of `fit_local_regression`.
_RELATIVE_RIDGE_FACTOR = 0.43
# Soft compression of brightness, per standard deviation, so a highlight spans few periods.
_BRIGHTNESS_COMPRESSION = 0.2
# The guide channel count at which the Fourier features have a gain of 1.
_REFERENCE_CHANNEL_COUNT = 3
# Rows per block, few enough to stay in the CPU cache.
_BLOCK_ROWS = 32


class FourierRegression:
    """The regression of `pair`, refitted as `fit` with Fourier features of guide `brightness`."""

    def __init__(self, pair: ImagePair, brightness: np.ndarray) -> None:
        self._pair = pair
        channel_count = len(pair.coarse_guide)
        feature_count = 2 * len(_FREQUENCIES)
        # Both scale with `channel_count`, so a grey guide stored as RGB gives the same fit.
        gain = (channel_count / _REFERENCE_CHANNEL_COUNT) ** 0.5
        ridge_factor = channel_count / (channel_count + feature_count)

        features = np.empty((feature_count, *brightness.shape), np.float32)
        parallelise_rows(
            _write_fourier_features, len(brightness), features.size, brightness, gain, features
        )
        coarse_features = regression.inpaint_low_weight(pair.sensor.measure(features), pair.weight)
        self._features = features
        self._spline_coefficients = pair.sensor.prefilter(coarse_features)

        planes = np.concatenate(
            [pair.planes[GUIDE_PLANES], coarse_features, pair.planes[INFRARED_PLANE][None]]
        )
        self.fit = regression.fit_local_regression(
            planes, pair.weight, ridge_factor, _RELATIVE_RIDGE_FACTOR
        )
        self._guide_slope_change = self.fit.narrow_slopes[:channel_count] - pair.fit.narrow_slopes
        self._feature_slopes = self.fit.narrow_slopes[channel_count:]

    def transfer_detail(self, detail: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
        """Return the correction to the linear prediction a . h from a window's `detail` h."""
        pair = self._pair
        feature_base = pair.sensor.spline.apply_window(self._spline_coefficients, rows, columns)
        feature_detail = np.subtract(
            self._features[:, rows, columns], feature_base, out=feature_base
        )
        correction = pair.transfer_detail(self._guide_slope_change, detail, rows, columns)
        correction += pair.transfer_detail(self._feature_slopes, feature_detail, rows, columns)
        return correction


def _write_fourier_features(
    start: int, stop: int, brightness: np.ndarray, gain: float, out: np.ndarray
) -> None:
    """Write a sine and a cosine plane per frequency to the rows `start:stop` of `out`."""
    for top in range(start, stop, _BLOCK_ROWS):
        rows = slice(top, min(top + _BLOCK_ROWS, stop))
        compressed = brightness[rows] / (1 + _BRIGHTNESS_COMPRESSION * np.abs(brightness[rows]))
        for index, frequency in enumerate(_FREQUENCIES):
            angle = frequency * compressed
            np.divide(np.sin(angle), frequency / gain, out=out[2 * index, rows])
            np.divide(np.cos(angle), frequency / gain, out=out[2 * index + 1, rows])
