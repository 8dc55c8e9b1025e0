"""Guided batches: patches as an imperfect sensor measures them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from infrasharp.stages.numerics.banded import Separable
from infrasharp.stages.numerics.sensor import Sensor, build_cubic_weights
from infrasharp.stages.upsampling.pair import ImagePair
from infrasharp.synthesis import patterns
from infrasharp.synthesis.recolour import sample_hsv_band

from .images import TrainingImage
from .patches import Patch, sample_crop, sample_patch

# The relative frequency of each scale.
_SCALE_FREQUENCIES = (
    {8: 40, 4: 26, 2: 7, 6: 5, 7.6: 4}
    | dict.fromkeys([1.2, 1.6, 2.7, 3.3], 2)
    | dict.fromkeys([5.2, 6.8, 8.7, 9.6, 10.7, 12, 13.7, 16], 3)
)
# At this scale the two axes differ by one sample.
_ANISOTROPIC_SCALE = 6.8
# Below this scale, samples are dense and costly, so patches are small and count for extra pixels.
_MIN_LARGE_PATCH_SCALE = 4
_SMALL_PATCH_SIZE, _LARGE_PATCH_SIZE, _MIN_PATCH_COST_PIXELS = 64, 128, 80**2
_SHIFT_PROBABILITY, _BLUR_PROBABILITY = 0.3, 0.25
# The probability that the true sensor differs from the fitted one, which is ideal or not.
_IDEAL_MISFIT_PROBABILITY, _FITTED_MISFIT_PROBABILITY = 0.15, 0.6
# Standard deviations of that difference, in samples.
_SHIFT_ERROR_STD, _BLUR_ERROR_STD = 0.03, 0.06
# The noise is in standard deviations of the infrared.
_NOISE_PROBABILITY, _MAX_NOISE = 0.3, 0.08
_CORRUPTION_PROBABILITY = 0.15
# The probability of bicubic downsampling in place of an area sensor, for real pairs and for photos.
_PAIR_BICUBIC_PROBABILITY, _PHOTO_BICUBIC_PROBABILITY = 0.35, 0.03
# In samples: the largest blur that `fit_sensor` is assumed to fit to bicubic downsampling.
_MAX_BICUBIC_BLUR = 0.3
_PAPER_PATCH_SIZE, _PAPER_SCALE = 256, 8


class GuidedBatch(NamedTuple):
    """Pairs that share one sensor, and their standardised truths, NaN where not scored."""

    pairs: list[ImagePair]
    truth: np.ndarray

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the truth, s, W and the two dense factors of D."""
        rows, columns = self.pairs[0].sensor.measure
        return {
            "truth": self.truth,
            "samples": np.stack([pair.samples for pair in self.pairs]),
            "weight": np.stack([pair.weight for pair in self.pairs]),
            "sensor_rows": rows.to_dense(),
            "sensor_columns": columns.to_dense(),
        }


def choose_patch_size(scale: float) -> int:
    """Return the side of a patch in high-resolution pixels."""
    return _LARGE_PATCH_SIZE if scale >= _MIN_LARGE_PATCH_SCALE else _SMALL_PATCH_SIZE


def count_patches(patch_size: int, pixel_count: int) -> int:
    """Return the number of patches in a batch of about `pixel_count` pixels."""
    return max(round(pixel_count / max(patch_size**2, _MIN_PATCH_COST_PIXELS)), 1)


def sample_aligned_batch(
    rng: Generator, sample_image: Callable[[Generator], TrainingImage], pixel_count: int
) -> GuidedBatch:
    """Return augmented patches of random images, measured by one random sensor."""
    sensor = _sample_sensor(rng)
    size = sensor.fine[0]
    pairs, truths = [], []
    for _ in range(count_patches(size, pixel_count)):
        image = sample_image(rng)
        patch = sample_patch(rng, image, sample_image(rng), size)
        samples, weight = _simulate_measurement(rng, patch, sensor, image.infrared is None)
        pairs.append(ImagePair(samples, weight, patch.guide, sensor, patch.normalisation))
        truths.append(patch.normalisation.infrared.apply(patch.truth))
    return GuidedBatch(pairs, np.stack(truths))


def sample_gunet_paper_batch(
    rng: Generator, photos: Sequence[np.ndarray], pixel_count: int
) -> GuidedBatch:
    """Return the GUNet paper's patches: two random HSV recolourings of a photo."""
    size = _PAPER_PATCH_SIZE
    sensor = Sensor((size, size), (size // _PAPER_SCALE, size // _PAPER_SCALE))
    pairs, truths = [], []
    for _ in range(max(pixel_count // size**2, 1)):
        photo = photos[int(rng.integers(len(photos)))]
        rgb = sample_crop(rng, TrainingImage(photo, None), size)[0].clip(0) / 255
        guide, truth = sample_hsv_band(rng)(rgb), sample_hsv_band(rng)(rgb)
        pair = ImagePair(sensor.measure(truth), sensor.coverage_weight, guide[None], sensor)
        pairs.append(pair)
        truths.append(pair.normalisation.infrared.apply(truth))
    return GuidedBatch(pairs, np.stack(truths))


def build_bicubic_downsampler(sensor: Sensor) -> Separable:
    """Return antialiased bicubic downsampling, as papers use it, onto the grid of `sensor`."""
    axes = zip(sensor.compute_edges(), sensor.scale, sensor.fine, strict=True)
    return Separable(
        *(
            build_cubic_weights(edges[:-1] + (scale - 1) / 2, scale, size)
            for edges, scale, size in axes
        )
    )


def _sample_sensor(rng: Generator) -> Sensor:
    """Return a sensor with a random scale, shift and blur."""
    frequencies = np.array(list(_SCALE_FREQUENCIES.values()))
    scale = float(rng.choice(list(_SCALE_FREQUENCIES), p=frequencies / frequencies.sum()))
    size = choose_patch_size(scale)
    row_count = round(size / scale)
    column_count = row_count - 1 if scale == _ANISOTROPIC_SCALE else row_count
    sensor = Sensor((size, size), (row_count, column_count))
    shift = scale * rng.uniform(-0.5, 0.5, 2) if rng.random() < _SHIFT_PROBABILITY else (0, 0)
    blur = scale * rng.uniform(0.15, 0.7) if rng.random() < _BLUR_PROBABILITY else 0
    return sensor.with_shift_and_blur(shift, blur)


def _simulate_measurement(
    rng: Generator, patch: Patch, sensor: Sensor, is_photo: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return samples and weights from a true sensor that may differ from the fitted `sensor`."""
    scale, true_sensor = sensor.scale[0], sensor
    is_ideal = not (sensor.blur or any(sensor.shift))
    if rng.random() < (_IDEAL_MISFIT_PROBABILITY if is_ideal else _FITTED_MISFIT_PROBABILITY):
        shift_error = rng.normal(0, _SHIFT_ERROR_STD * scale, 2)
        blur = abs(sensor.blur + rng.normal(0, _BLUR_ERROR_STD * scale))
        true_sensor = sensor.with_shift_and_blur(shift_error, blur)
    bicubic_probability = _PHOTO_BICUBIC_PROBABILITY if is_photo else _PAIR_BICUBIC_PROBABILITY
    if sensor.blur < _MAX_BICUBIC_BLUR * scale and rng.random() < bicubic_probability:
        samples = build_bicubic_downsampler(true_sensor)(patch.truth)
    else:
        samples = true_sensor.measure(patch.truth)
    if rng.random() < _NOISE_PROBABILITY:
        noise_std = _MAX_NOISE * rng.random() ** 2 * abs(patch.normalisation.infrared.signed_std)
        samples += noise_std * rng.standard_normal(samples.shape, np.float32)
    weight = np.ones_like(samples)
    if rng.random() < _CORRUPTION_PROBABILITY:
        weight = _sample_weight_map(rng, *samples.shape)
        # A low-weight sample measures a nearby position, as after a stereo mismatch.
        displaced_sensor = replace(true_sensor, shift=tuple(rng.normal(0, scale, 2)))
        samples += (1 - weight) * (displaced_sensor.measure(patch.truth) - samples)
    return samples, weight * sensor.coverage_weight


def _sample_weight_map(rng: Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return weights with smooth holes and isolated zeros; the centre sample has weight 1."""
    corruption_field = patterns.generate_smooth_noise(rng, row_count, int(rng.integers(3, 10)))
    excess = corruption_field[:, :column_count] - rng.uniform(0, 0.6)
    weight = (1 - rng.uniform(1, 6) * excess).clip(0, 1)
    weight *= rng.random(weight.shape) > rng.choice([0, 0.02, 0.1])
    weight[row_count // 2, column_count // 2] = 1
    return weight
