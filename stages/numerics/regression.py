"""Weighted local statistics on the coarse grid: inpainting, and ridge regression of detail."""

from typing import NamedTuple

import numpy as np

from infrasharp.stages._utils.threads import parallelise_rows

from ._regression_numba import solve_normal_equations
from .banded import smooth_gaussian

# Standard deviations of the two Gaussian windows, in samples.
NARROW_SIGMA = 0.7
WIDE_SIGMA = 2.5

# The `ridge` and `relative_ridge` of `solve_ridge_slopes` for each window, for standardised planes.
_NARROW_RIDGE = 1e-3
_NARROW_RELATIVE_RIDGE = 0.01
_WIDE_RIDGE = 1e-4
_WIDE_RELATIVE_RIDGE = 0.002

# The factor on the neighbourhood's mean weight in `compute_relative_weight`.
_NEIGHBOUR_WEIGHT_FACTOR = 0.5
# Avoids 0 / 0 where a sample and all its neighbours have weight 0.
_WEIGHT_EPSILON = np.float32(1e-12)
# Where the smoothed weight is below this, the next pyramid level supplies the deficit.
_MIN_SMOOTHED_WEIGHT = 0.02
# Scales the high-pass output to about the local contrast.
_HIGH_PASS_GAIN = 2


def compute_relative_weight(weight: np.ndarray) -> np.ndarray:
    """Return each sample's weight relative to its neighbourhood; 0 and 1 are unchanged."""
    if weight.min() == 1:
        return weight
    local_weight = smooth_gaussian(weight, NARROW_SIGMA)
    neighbour_weight = _NEIGHBOUR_WEIGHT_FACTOR * (1 - weight) * local_weight
    return weight / (weight + neighbour_weight + _WEIGHT_EPSILON)


def inpaint_low_weight(planes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Blend each sample with its weighted local mean; a sample of weight 0 is replaced by it."""
    if weight.min() == 1:
        return planes
    local_mean = _compute_local_mean(planes * weight, weight)
    return local_mean + compute_relative_weight(weight) * (planes - local_mean)


def _compute_local_mean(weighted_planes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Apply normalised convolution, recursing on a Gaussian pyramid to fill holes of any size."""
    if weight.size == 1:
        return weighted_planes / weight
    weighted_planes = smooth_gaussian(weighted_planes, NARROW_SIGMA)
    weight = smooth_gaussian(weight, NARROW_SIGMA)
    if weight.min() > _MIN_SMOOTHED_WEIGHT:
        return weighted_planes / weight
    height, width = weight.shape
    coarse_mean = _compute_local_mean(weighted_planes[..., ::2, ::2], weight[::2, ::2])
    upsampled = coarse_mean.repeat(2, axis=-2).repeat(2, axis=-1)[..., :height, :width]
    fallback = smooth_gaussian(upsampled, NARROW_SIGMA)
    fallback_weight = np.maximum(_MIN_SMOOTHED_WEIGHT - weight, 0)
    return (weighted_planes + fallback_weight * fallback) / (weight + fallback_weight)


def compute_high_pass(planes: np.ndarray) -> np.ndarray:
    """Return `planes` minus their narrow Gaussian blur, scaled to about the local contrast."""
    return _HIGH_PASS_GAIN * (planes - smooth_gaussian(planes, NARROW_SIGMA))


def compute_weighted_products(details: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted product of each pair of planes, as a row-major packed upper triangle."""
    weighted = details * weight
    return np.concatenate([weighted[index] * details[index:] for index in range(len(details))])


def solve_ridge_slopes(
    moments: np.ndarray,
    channel_count: int,
    ridge: float,
    relative_ridge: float,
    prior: np.ndarray | None = None,
) -> np.ndarray:
    """Regress the last plane on the first `channel_count` planes at each pixel.

    `moments` is the smoothed output of `compute_weighted_products`. The slopes shrink towards
    `prior`, or towards zero. `relative_ridge` multiplies the regressors' local variance, which
    keeps small colour differences beside a strong edge from being amplified.
    """
    slopes = np.empty((channel_count, *moments.shape[1:]), np.float32)
    if prior is None:
        prior = np.zeros_like(slopes)
    height = slopes.shape[1]
    parallelise_rows(
        solve_normal_equations, height, moments.size, moments, prior, ridge, relative_ridge, slopes
    )
    return slopes


def compute_explained_variance(moments: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the part of the last plane's local variance, `moments[-1]`, that `slopes` explain."""
    # Each row of the packed triangle ends with the covariance of one regressor and the last plane.
    row_lengths = np.arange(len(slopes) + 1, 1, -1)
    covariances = moments[np.cumsum(row_lengths) - 1]
    return np.einsum("cij,cij->ij", slopes, covariances)


class LocalFit(NamedTuple):
    """The high-pass planes, and the packed second moments and slopes for each window."""

    details: np.ndarray
    narrow_moments: np.ndarray
    wide_moments: np.ndarray
    narrow_slopes: np.ndarray
    wide_slopes: np.ndarray


def fit_local_regression(
    planes: np.ndarray, weight: np.ndarray, ridge_scale: float = 1, relative_ridge_scale: float = 1
) -> LocalFit:
    """Regress the high-pass of the last standardised plane on that of the others, in two windows.

    The wide window's slopes are the prior of the narrow window's. `ridge_scale` and
    `relative_ridge_scale` multiply the default penalties of both.
    """
    channel_count = len(planes) - 1
    details = compute_high_pass(planes)
    products = compute_weighted_products(details, weight)
    narrow_moments = smooth_gaussian(products, NARROW_SIGMA)
    wide_moments = smooth_gaussian(products, WIDE_SIGMA)
    wide_slopes = solve_ridge_slopes(
        wide_moments,
        channel_count,
        _WIDE_RIDGE * ridge_scale,
        _WIDE_RELATIVE_RIDGE * relative_ridge_scale,
    )
    narrow_slopes = solve_ridge_slopes(
        narrow_moments,
        channel_count,
        _NARROW_RIDGE * ridge_scale,
        _NARROW_RELATIVE_RIDGE * relative_ridge_scale,
        prior=wide_slopes,
    )
    narrow_slopes = smooth_gaussian(narrow_slopes, NARROW_SIGMA)
    return LocalFit(details, narrow_moments, wide_moments, narrow_slopes, wide_slopes)
