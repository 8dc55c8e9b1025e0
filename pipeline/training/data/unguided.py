"""Batches for the networks without a guide."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.numerics.normalise import fit_standardisation
from infrasharp.stages.numerics.sensor import Sensor, downsample_area
from infrasharp.stages.upsampling.unguided import compute_detail

from .batches import build_bicubic_downsampler
from .corpus import Corpus
from .images import TrainingImage

# The relative frequency of each scale.
_SCALE_FREQUENCIES = {4: 48, 2: 12, 3: 12, 6: 7, 8: 6} | dict.fromkeys(
    [1.3, 1.6, 2.5, 3.5, 5, 7], 2.5
)
# A colour photo is sharper than infrared optics, and downsampling hides its compression.
_PHOTO_ZOOMS, _INFRARED_ZOOMS = (1, 1.3, 1.7), (1, 1, 1, 1, 1, 1.25)
_PHOTO_BLUR_PROBABILITY = 0.6
_TRANSPOSE_PROBABILITY = 0.4
# The fraction of patches measured by pixel area; the rest use the papers' antialiased bicubic.
_AREA_SENSOR_PROBABILITY = 0.35
# The noise is in standard deviations of the detail.
_NOISE_PROBABILITY, _MAX_NOISE = 0.12, 0.4
_HOT_OBJECT_PROBABILITY = 0.06
# In samples: the optical blur that the network learns to remove from hot objects.
_MAX_HOT_OBJECT_BLUR = 0.45


class UnguidedBatch(NamedTuple):
    """The samples' standardised detail, and the truth minus their bicubic interpolation."""

    detail: np.ndarray
    residual: np.ndarray
    sensor: Sensor


def sample_scale(rng: Generator) -> float:
    """Return a random upsampling factor."""
    frequencies = np.array(list(_SCALE_FREQUENCIES.values()))
    return float(rng.choice(list(_SCALE_FREQUENCIES), p=frequencies / frequencies.sum()))


def sample_unguided_batch(
    rng: Generator,
    corpus: Corpus,
    scale: float,
    patch_size: int,
    patch_count: int,
    augment: bool = True,
) -> UnguidedBatch:
    """Downsample patches bicubically; `augment` adds area sensors, noise and hot objects."""
    sample_count = max(round(patch_size / scale), 4)
    sensor = Sensor((patch_size, patch_size), (sample_count, sample_count))
    scale = sensor.scale[0]
    downsample_bicubic = build_bicubic_downsampler(sensor)
    measurements, truths = [], []
    for _ in range(max(patch_count, 1)):
        truth = _sample_standardised_patch(rng, corpus.sample_image(rng), patch_size, scale)
        if augment and rng.random() < _HOT_OBJECT_PROBABILITY:
            truth, samples = _simulate_hot_objects(rng, truth, sensor)
        else:
            is_area_sensor = augment and rng.random() < _AREA_SENSOR_PROBABILITY
            samples = sensor.measure(truth) if is_area_sensor else downsample_bicubic(truth)
            if augment and rng.random() < _NOISE_PROBABILITY:
                noise_std = _MAX_NOISE * rng.random() ** 2
                samples += noise_std * rng.standard_normal(samples.shape, np.float32)
        measurements.append(samples)
        truths.append(truth)
    stack = np.stack(measurements)
    residual = np.stack(truths) - sensor.build_cubic()(stack)
    return UnguidedBatch(compute_detail(stack), residual, sensor)


def _simulate_hot_objects(
    rng: Generator, background: np.ndarray, sensor: Sensor
) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth and the samples of uniform sharp-edged objects on a faint background."""
    size, scale = sensor.fine[0], sensor.scale[0]
    y, x = np.ogrid[:size, :size]
    objects = np.zeros_like(background)
    for _ in range(rng.integers(1, 6)):
        row, column = rng.uniform(0, size, 2)
        radius = scale * np.exp(rng.uniform(np.log(0.7), np.log(10)))
        offset = (x - column) + 1j * (y - row)
        if rng.random() < 0.5:
            offset = offset * np.exp(1j * rng.uniform(0, np.pi))
        across, down = np.abs(offset.real) * np.exp(rng.normal(0, 0.2)), np.abs(offset.imag)
        distance = np.hypot(across, down) if rng.random() < 0.5 else np.maximum(across, down)
        coverage = (0.5 + (radius - distance) / rng.uniform(0.3, 1.2)).clip(0, 1)
        objects += coverage * (rng.uniform(0.4, 1) - objects)
    contrast = np.exp(rng.uniform(np.log(8), np.log(150)))
    truth = rng.random() ** 4 * background + np.float32(contrast) * objects
    # Rounding lets the sensor reuse its cached matrices.
    blur = round(rng.uniform(-0.1, _MAX_HOT_OBJECT_BLUR) * scale, 1)
    samples = sensor.with_shift_and_blur((0, 0), max(blur, 0)).measure(truth)
    samples += 0.2 * rng.random() ** 3 * rng.standard_normal(samples.shape, np.float32)
    return truth, samples


def _sample_standardised_patch(
    rng: Generator, image: TrainingImage, patch_size: int, scale: float
) -> np.ndarray:
    """Return a patch in units of the detail that the surrounding image has at `scale`."""
    planes = image.guide if image.infrared is None else image.infrared
    # The planes of a grey image share their memory.
    is_colour = len(planes) > 1 and planes.strides[0] > 0
    plane = planes[rng.integers(len(planes))]
    zoom = rng.choice(_PHOTO_ZOOMS if is_colour else _INFRARED_ZOOMS)
    side = min(int(patch_size * zoom), *plane.shape)
    top, left = rng.integers(np.array(plane.shape) - side + 1)
    patch = plane[top : top + side, left : left + side].astype(np.float32)
    if side >= patch_size:
        patch = downsample_area(patch, (patch_size, patch_size))
    else:
        patch = Sensor((patch_size, patch_size), (side, side)).build_cubic()(patch)
    if is_colour and rng.random() < _PHOTO_BLUR_PROBABILITY:
        patch = smooth_gaussian(patch, round(rng.uniform(0.5, 1.2), 1))
    pixels_per_sample = scale * side / patch_size
    coarse = downsample_area(
        plane, [max(round(size / pixels_per_sample), 2) for size in plane.shape]
    )
    signed_std = fit_standardisation(compute_detail(coarse), np.ones_like(coarse)).signed_std
    std = max(abs(signed_std) * np.exp(rng.normal(0, 0.15)), patch.std() / 30, 1e-12)
    patch = (patch - patch.mean()) / np.float32(np.copysign(std, signed_std))
    patch = patch[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    return np.ascontiguousarray(patch.T if rng.random() < _TRANSPOSE_PROBABILITY else patch)
