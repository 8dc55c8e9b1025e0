"""High-resolution training patches: a guide and its true infrared, with augmentation."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.normalise import Normalisation, fit_normalisation
from infrasharp.stages.numerics.sensor import Sensor, downsample_area
from infrasharp.synthesis import patterns
from infrasharp.synthesis.recolour import sample_band_mapping

from .images import TrainingImage

# Downsampling hides a photo's compression artefacts; a real pair mostly keeps its own resolution.
_PHOTO_ZOOMS, _PAIR_ZOOMS = (1, 1.25, 1.5, 2, 2, 0.75), (1, 1, 1, 1.5, 2)
_QUARTER_TURNS = (0, 0, 0, 1, 2, 3)
_THUMBNAIL_SIZE = 40
# The probability of each augmentation, for photos.
_COLOUR_GUIDE_PROBABILITY = 0.4
_MATERIALS_PROBABILITY = 0.3
_HOT_SPOTS_PROBABILITY = 0.08
# For the guide only, the infrared only, both, and neither.
_DEFOCUS_PROBABILITIES = {"guide": 0.05, "infrared": 0.15, "both": 0.2, "none": 0.6}
# For real pairs.
_GREY_GUIDE_PROBABILITY = 0.25
# For every patch.
_UNRELATED_GUIDE_PROBABILITY = 0.03
_INK_PROBABILITY = 0.22
_BLANK_GUIDE_PROBABILITY = 0.03
_GUIDE_NOISE_PROBABILITY = 0.3
# In standard deviations of the guide.
_MAX_GUIDE_NOISE = 0.25


class Patch(NamedTuple):
    """A guide and its truth. `normalisation` is that of the whole image, as at inference."""

    guide: np.ndarray
    truth: np.ndarray
    normalisation: Normalisation


def sample_crop(rng: Generator, image: TrainingImage, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a zoomed and rotated square, and a thumbnail; any infrared is the last plane."""
    arrays = [array for array in image if array is not None]
    height, width = image.guide.shape[1:]
    zoom = rng.choice(_PHOTO_ZOOMS if image.infrared is None else _PAIR_ZOOMS)
    side = min(int(size * zoom), height, width)
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    crops = [array[:, top : top + side, left : left + side] for array in arrays]
    square = np.concatenate(crops, dtype=np.float32)
    if side < size:
        square = Sensor((size, size), (side, side)).spline(square)
    else:
        square = downsample_area(square, (size, size))
    square = np.rot90(square[..., :: rng.choice([-1, 1])], rng.choice(_QUARTER_TURNS), (1, 2))
    step = max(1, max(height, width) // _THUMBNAIL_SIZE)
    thumbnail = np.concatenate([array[:, ::step, ::step] for array in arrays], dtype=np.float32)
    return np.ascontiguousarray(square), thumbnail


def sample_patch(
    rng: Generator, image: TrainingImage, unrelated_image: TrainingImage, size: int
) -> Patch:
    """Return an augmented patch of `image`; `unrelated_image` sometimes replaces its guide."""
    planes, thumbnail = _sample_bands(rng, image, size)
    is_photo = image.infrared is None
    if is_photo and rng.random() < _MATERIALS_PROBABILITY:
        planes = _add_materials(rng, planes, thumbnail)
    if is_photo and rng.random() < _HOT_SPOTS_PROBABILITY:
        planes = _add_hot_spots(rng, planes, thumbnail)
    guide, truth, normalisation = planes[:-1], planes[-1], _fit_to_thumbnail(thumbnail)
    if rng.random() < _UNRELATED_GUIDE_PROBABILITY:
        unrelated_planes, unrelated_thumbnail = _sample_bands(rng, unrelated_image, size)
        guide = unrelated_planes[:-1]
        normalisation = _fit_to_thumbnail(unrelated_thumbnail)._replace(
            infrared=normalisation.infrared
        )
    if rng.random() < _INK_PROBABILITY:
        opacity = rng.uniform(0.3, 0.95) * rng.uniform(0.7, 1, (len(guide), 1, 1))
        guide = guide * (1 - opacity.astype(np.float32) * patterns.draw_ink_mask(rng, size))
    if is_photo:
        guide, truth = _apply_defocus(rng, guide, truth)
    if rng.random() < _BLANK_GUIDE_PROBABILITY:  # as after a failed registration
        guide = np.zeros_like(guide[:1])
        normalisation = normalisation._replace(
            guide_offset=np.zeros(1, np.float32), guide_signed_std=np.ones(1, np.float32)
        )
    elif rng.random() < _GUIDE_NOISE_PROBABILITY:
        guide_std = np.abs(np.nan_to_num(normalisation.guide_signed_std, posinf=0, neginf=0))
        noise = guide_std[:, None, None] * rng.standard_normal(guide.shape, np.float32)
        guide = guide + _MAX_GUIDE_NOISE * rng.random() ** 3 * noise
    # Objects added to a blank image would otherwise have unbounded standardised values.
    signed_std = normalisation.infrared.signed_std
    signed_std = float(np.copysign(max(abs(signed_std), truth.std() / 3), signed_std))
    infrared = normalisation.infrared._replace(signed_std=signed_std)
    return Patch(np.ascontiguousarray(guide), truth, normalisation._replace(infrared=infrared))


def _fit_to_thumbnail(thumbnail: np.ndarray) -> Normalisation:
    """Return the normalisation of guide planes followed by an infrared plane."""
    return fit_normalisation(thumbnail[-1], np.ones_like(thumbnail[-1]), thumbnail[:-1])


def _sample_bands(rng: Generator, image: TrainingImage, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `sample_crop`'s result as guide planes followed by a real or synthetic infrared."""
    square, thumbnail = sample_crop(rng, image, size)
    if image.infrared is None:
        map_bands = sample_band_mapping(rng, rng.random() < _COLOUR_GUIDE_PROBABILITY)
        peak = max(thumbnail.max(), square.max(), 1e-6)
        return map_bands(square.clip(0) / peak), map_bands(thumbnail.clip(0) / peak)
    if rng.random() < _GREY_GUIDE_PROBABILITY:
        return _average_guide_planes(square), _average_guide_planes(thumbnail)
    return square, thumbnail


def _average_guide_planes(planes: np.ndarray) -> np.ndarray:
    """Replace all planes but the last by their mean."""
    return np.stack([planes[:-1].mean(axis=0), planes[-1]])


def _add_materials(rng: Generator, planes: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    """Add shapes whose reflectance differs between bands."""
    size = planes.shape[1]
    for _ in range(rng.integers(1, 5)):
        mask = patterns.draw_shape_mask(rng, size)
        gains = np.exp(rng.normal(0, 0.45, (len(planes), 1, 1)) + rng.normal(-0.2, 0.5))
        surface = planes
        if rng.random() < 0.5:  # a smooth occluder instead of a change of reflectance
            shading = np.exp(0.3 * patterns.generate_smooth_noise(rng, size, 4))
            surface = thumbnail.mean(axis=(1, 2), keepdims=True) * shading
        planes = planes + mask * (gains.astype(np.float32) * surface - planes)
    return planes


def _add_hot_spots(rng: Generator, planes: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    """Add small objects of very high contrast, and attenuate the background."""
    mean = thumbnail.mean(axis=(1, 2), keepdims=True)
    std = thumbnail.std(axis=(1, 2), keepdims=True)
    background_gain = np.float32(rng.random(std.shape) ** 4 * (rng.random() < 0.7))
    contrast = np.float32(rng.uniform(2, 20, std.shape)) * std
    spots = patterns.draw_spots(rng, planes.shape[1])
    return mean + background_gain * (planes - mean) + contrast * spots


def _apply_defocus(
    rng: Generator, guide: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Blur either image or both, since two lenses are seldom equally sharp."""
    blurred = rng.choice(list(_DEFOCUS_PROBABILITIES), p=list(_DEFOCUS_PROBABILITIES.values()))
    # Rounding lets `smooth_gaussian` reuse its cached kernels.
    sigma = round(rng.uniform(0.5, 1.5) if blurred == "both" else rng.uniform(0.4, 1), 1)
    if blurred in ("guide", "both"):
        guide = smooth_gaussian(guide, sigma)
    if blurred in ("infrared", "both"):
        truth = smooth_gaussian(truth, sigma)
    return guide, truth
