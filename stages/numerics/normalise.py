"""Standardisation, which makes every method invariant to units and polarity; display scaling."""

from typing import NamedTuple

import numpy as np

# A guide channel whose standard deviation is at most this fraction of its mean is constant up to
# rounding error, which standardisation must not amplify.
_CONSTANT_CHANNEL_RELATIVE_STD = 1e-6
# A local regression costs the cube of its channel count, so larger guides are projected to this.
MAX_GUIDE_CHANNELS = 8
_DISPLAY_PERCENTILES = (0.5, 99.5)
# Larger images are subsampled to roughly this many pixels for the percentiles.
_DISPLAY_SAMPLE_PIXELS = 500_000


class Standardisation(NamedTuple):
    """The affine map `(value - offset) / signed_std`; `signed_std` is 0 for a constant image."""

    offset: float
    signed_std: float

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return standardised float32 values."""
        return ((values - self.offset) / (self.signed_std or 1)).astype(np.float32)

    def inverse(self, standardised: np.ndarray) -> np.ndarray:
        """Return values in the original units."""
        return standardised * self.signed_std + self.offset


class Normalisation(NamedTuple):
    """The scene-wide standardisation of the infrared and of each guide channel.

    `guide_projection` is the result of `fit_channel_projection`.
    """

    infrared: Standardisation
    guide_offset: np.ndarray
    guide_signed_std: np.ndarray
    guide_projection: np.ndarray | None = None

    def standardise_guide(self, planes: np.ndarray) -> np.ndarray:
        """Return standardised (channel, row, column) guide planes, at most `MAX_GUIDE_CHANNELS`."""
        standardised = planes - self.guide_offset[:, None, None]
        standardised /= self.guide_signed_std[:, None, None]
        return project_channels(standardised, self.guide_projection)


def project_channels(planes: np.ndarray, projection: np.ndarray | None) -> np.ndarray:
    """Apply the result of `fit_channel_projection` to (channel, row, column) `planes`."""
    return planes if projection is None else np.tensordot(projection, planes, axes=1)


def fit_channel_projection(guide: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """Fit a map from standardised `guide` planes to `MAX_GUIDE_CHANNELS`; None if they are fewer.

    It keeps the brightness (the mean over channels) and the principal components of the remainder.
    Each output is the brightness plus a mix of the components, scaled so that the mean over
    channels and the effect of a ridge penalty are unchanged.
    """
    channel_count = len(guide)
    if channel_count <= MAX_GUIDE_CHANNELS:
        return None
    from scipy.linalg import helmert  # slow to import

    # The rows of a Helmert matrix are an orthonormal basis of the vectors that sum to zero.
    colour_basis = helmert(channel_count)
    weighted = (guide * np.sqrt(weight)).reshape(channel_count, -1)
    _, eigenvectors = np.linalg.eigh(colour_basis @ (weighted @ weighted.T) @ colour_basis.T)
    components = eigenvectors[:, 1 - MAX_GUIDE_CHANNELS :].T @ colour_basis
    gain = np.sqrt(MAX_GUIDE_CHANNELS / channel_count)
    projection = 1 / channel_count + gain * helmert(MAX_GUIDE_CHANNELS).T @ components
    return projection.astype(np.float32)


def fit_standardisation(image: np.ndarray, weight: np.ndarray) -> Standardisation:
    """Return the weighted mean and standard deviation, the latter with the sign of the skewness."""
    total_weight = weight.sum(dtype=np.float64)
    # Subtracting one of the samples first makes a constant image's variance exactly zero.
    reference = np.float64(image.flat[weight.argmax()])
    centred = image - reference
    mean = np.einsum("ij,ij", weight, centred) / total_weight
    centred -= mean
    weighted_squares = weight * centred * centred
    std = np.sqrt(weighted_squares.sum() / total_weight)
    third_moment = np.einsum("ij,ij", weighted_squares, centred)
    return Standardisation(float(reference + mean), float(np.copysign(std, third_moment)))


def compute_guide_moments(guide: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel's mean and standard deviation, the latter infinite if it is constant."""
    moments = [fit_standardisation(plane, weight) for plane in guide]
    means = np.array([channel.offset for channel in moments], np.float32)
    stds = np.array([abs(channel.signed_std) for channel in moments], np.float32)
    return means, np.where(stds > _CONSTANT_CHANNEL_RELATIVE_STD * np.abs(means), stds, np.inf)


def _correlate_vertical_gradients(a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> float:
    """Return the weighted inner product of the row-to-row differences of images `a` and `b`."""
    return np.sum(weight[1:] * weight[:-1] * np.diff(a, axis=0) * np.diff(b, axis=0))


def fit_normalisation(samples: np.ndarray, weight: np.ndarray, guide: np.ndarray) -> Normalisation:
    """Fit a `Normalisation` to infrared `samples` and to `guide` planes on the same grid.

    The signs give the infrared a positive skewness and the guide a positive gradient correlation
    with it, so white-hot and black-hot data, or a guide and its negative, give the same result.
    """
    guide_means, guide_stds = compute_guide_moments(guide, weight)
    normalisation = Normalisation(fit_standardisation(samples, weight), guide_means, guide_stds)
    infrared = normalisation.infrared.apply(samples)
    standardised = normalisation.standardise_guide(guide)
    normalisation = normalisation._replace(
        guide_projection=fit_channel_projection(standardised, weight)
    )
    brightness = standardised.mean(axis=0)
    vertical = _correlate_vertical_gradients(infrared, brightness, weight)
    horizontal = _correlate_vertical_gradients(infrared.T, brightness.T, weight.T)
    if vertical + horizontal < 0:
        return normalisation._replace(guide_signed_std=-guide_stds)
    return normalisation


def compute_display_limits(image: np.ndarray) -> tuple[float, float]:
    """Return the `_DISPLAY_PERCENTILES` of the finite pixels, or (0, 1) if there are none."""
    step = max(1, int(np.sqrt(image.size / _DISPLAY_SAMPLE_PIXELS)))
    subsampled = image[::step, ::step]
    finite = subsampled[np.isfinite(subsampled)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(finite, _DISPLAY_PERCENTILES)
    return float(low), float(high)


def stretch_contrast(image: np.ndarray) -> np.ndarray:
    """Map the display limits of `image` to 0 and 1, and clip to that range."""
    low, high = compute_display_limits(image)
    return ((image - low) / (high - low or 1)).clip(0, 1)
