"""Spectral recolouring: random functions from an RGB photograph to plausible spectral bands."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

# A function of (3, row, column) RGB planes from 0 to 1.
type BandMapping = Callable[[np.ndarray], np.ndarray]

_RED, _GREEN, _BLUE = 0, 1, 2
# The number of hues that get an independent grey level.
_HUE_COUNT = 10

# A linear band: the standard deviation of its minor weights, the maximum green in a blue band, and
# the floor of the sum that normalises its weights.
_CHANNEL_WEIGHT_STD = 0.2
_MAX_GREEN_IN_BLUE = 0.8
_MIN_WEIGHT_SUM = 0.5

# Entries of the `*_CHOICES` are equally likely, so repeated ones are more frequent.
_GAMMA_CHOICES = (1, 1, 1.6, 2.2)
# The dominant channels of (guide, infrared).
_CHANNEL_PAIR_CHOICES = (
    (_BLUE, _RED),
    (_BLUE, _RED),
    (_GREEN, _RED),
    (_RED, _BLUE),
    (_RED, _GREEN),
    (_BLUE, _GREEN),
)
_HSV_GUIDE_PROBABILITY = 0.1
# The fraction of an HSV band in the infrared, for a grey guide and for a colour guide.
_GREY_HSV_FRACTION_CHOICES = (0, 0, 0.3, 0.6, 1)
_COLOUR_HSV_FRACTION_RANGE = (0.4, 1)


def sample_hsv_band(rng: Generator) -> BandMapping:
    """Sample GUNet's augmentation: a random grey level for each of ten hues, white and black."""
    hue_levels = rng.random(_HUE_COUNT)
    white_level, black_level = rng.random(2).tolist()
    level_by_degree = np.interp(
        np.arange(361) / (360 / _HUE_COUNT),
        np.arange(_HUE_COUNT + 1),
        np.append(hue_levels, hue_levels[0]),
    ).astype(np.float32)

    def compute_band(rgb: np.ndarray) -> np.ndarray:
        red, green, blue = rgb
        maximum, minimum = rgb.max(axis=0), rgb.min(axis=0)
        hue = np.arctan2(np.float32(3**0.5) * (green - blue), 2 * red - green - blue)
        hue_level = level_by_degree[np.rint(np.degrees(hue) % 360).astype(np.intp)]
        return (maximum - minimum) * hue_level + minimum * white_level + (1 - maximum) * black_level

    return compute_band


def _sample_linear_band(rng: Generator, channel: int) -> BandMapping:
    """Sample a channel mixture dominated by `channel`; negative weights narrow the band."""
    weights = rng.normal(0, _CHANNEL_WEIGHT_STD, 3)
    weights[channel] = 1
    if channel != _GREEN:
        # Also drawn for red, where it is unused, to keep seeded data reproducible.
        extra_green = rng.uniform(0, _MAX_GREEN_IN_BLUE)
        if channel == _BLUE:
            weights[_GREEN] += extra_green
    normalised_weights = (weights / max(weights.sum(), _MIN_WEIGHT_SUM)).astype(np.float32)
    return lambda rgb: np.maximum(np.einsum("c,cij->ij", normalised_weights, rgb), 0)


def sample_band_mapping(rng: Generator, colour: bool) -> BandMapping:
    """Sample a mapping to the guide planes (three if `colour`, else one) and then the infrared."""
    gamma = float(rng.choice(_GAMMA_CHOICES))
    guide_channel, infrared_channel = _CHANNEL_PAIR_CHOICES[
        rng.integers(len(_CHANNEL_PAIR_CHOICES))
    ]
    if rng.random() < _HSV_GUIDE_PROBABILITY:
        guide_band = sample_hsv_band(rng)
    else:
        guide_band = _sample_linear_band(rng, guide_channel)
    linear_band = _sample_linear_band(rng, infrared_channel)
    hsv_band = sample_hsv_band(rng)
    if colour:
        hsv_fraction = rng.uniform(*_COLOUR_HSV_FRACTION_RANGE)
    else:
        hsv_fraction = float(rng.choice(_GREY_HSV_FRACTION_CHOICES))

    def compute_bands(rgb: np.ndarray) -> np.ndarray:
        if gamma != 1:
            rgb = rgb**gamma
        infrared = linear_band(rgb)
        if hsv_fraction > 0:
            infrared += hsv_fraction * (hsv_band(rgb) - infrared)
        guide = rgb if colour else guide_band(rgb)[None]
        return np.stack([*guide, infrared])

    return compute_bands
