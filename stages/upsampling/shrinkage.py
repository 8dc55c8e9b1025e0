"""Shrinkage of regression slopes where the guide's detail would add more error than it removes.

The slopes are fitted to sample means, in which the guide's noise has averaged out, but they are
applied to single pixels, in which it has not.
"""

import numpy as np

from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.regression import WIDE_SIGMA

from .pair import GUIDE_PLANES, INFRARED_PLANE, ImagePair

# The penalties on per-pixel noise and on misfit, tuned on the training pairs with added noise.
_NOISE_PENALTY = 120
_MISFIT_PENALTY = 6
# Clean pairs leave up to this fraction of the infrared's local variance unexplained.
_USUAL_MISFIT = 0.3
_NOISE_WINDOW_SIGMA = 2.5  # samples
# The variance of a Gaussian variable over the geometric mean of its square.
_GEOMETRIC_MEAN_BIAS = 3.56
# Avoids 0 / 0 where the standardised infrared is constant.
_VARIANCE_EPSILON = np.float32(1e-12)


def shrink_slopes(pair: ImagePair) -> np.ndarray:
    """Return the narrow window's slopes times a local gain from 0 to 1, which is 1 at no misfit."""
    slopes, details = pair.fit.narrow_slopes, pair.fit.details
    residual = details[INFRARED_PLANE] - np.einsum("cij,cij->ij", slopes, details[GUIDE_PLANES])
    noise = _estimate_robust_std(np.einsum("cij,cij->ij", slopes, _sample_guide_noise(pair)))
    variances = smooth_gaussian(pair.weight * np.stack([residual, noise]) ** 2, WIDE_SIGMA)
    misfit, noise_ratio = variances / (pair.fit.wide_moments[INFRARED_PLANE] + _VARIANCE_EPSILON)
    np.minimum(misfit, 1, out=misfit)
    # Fine texture is indistinguishable from noise, except that it leaves no misfit. Noise that
    # spans several pixels appears only in the misfit, and less so in a larger sample.
    excess = np.maximum(misfit - _USUAL_MISFIT, 0) / (1 - _USUAL_MISFIT)
    scale = float(np.mean(pair.sensor.scale))
    penalty = _NOISE_PENALTY * misfit**1.5 * noise_ratio + _MISFIT_PENALTY * scale * excess**2
    return slopes * ((1 - excess) / (1 + penalty))


def _estimate_robust_std(noise: np.ndarray) -> np.ndarray:
    """Return the local standard deviation, by a geometric mean, which edges barely raise."""
    log_squares = np.log(noise**2 + _VARIANCE_EPSILON)
    return np.sqrt(_GEOMETRIC_MEAN_BIAS * np.exp(smooth_gaussian(log_squares, _NOISE_WINDOW_SIGMA)))


def _sample_guide_noise(pair: ImagePair) -> np.ndarray:
    """Return the guide's diagonal Haar coefficient at each sample, which measures white noise."""
    neighbours = []
    for edges, size in zip(pair.sensor.compute_pixel_edges(), pair.sensor.fine, strict=True):
        centres = (edges[:-1] + edges[1:]) // 2
        neighbours.append(np.clip([centres - 1, centres], 0, size - 1))
    (above, below), (left, right) = neighbours
    vertical = np.subtract(
        pair.guide.take(above, axis=1), pair.guide.take(below, axis=1), dtype=np.float32
    )
    diagonal = (vertical.take(left, axis=2) - vertical.take(right, axis=2)) / 2
    normalisation = pair.normalisation
    without_offset = normalisation._replace(guide_offset=np.zeros_like(normalisation.guide_offset))
    return without_offset.standardise_guide(diagonal)
