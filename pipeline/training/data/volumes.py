"""Batches for the matcher: cost volumes of one shape, and their true labels."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from infrasharp.stages.geometry.layout import compute_layout
from infrasharp.stages.numerics.resample import resize_nearest
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import standardise_frames
from infrasharp.stages.registration.stereo.channels import LEVEL_COMPRESSION, SliceChannel
from infrasharp.stages.registration.stereo.volume import CostVolume

from .corpus import Corpus
from .stereo import simulate_capture

_SCALE_RANGE = (2.2, 3.8)
# The blur is in samples.
_BLUR_PROBABILITY, _MAX_BLUR = 0.3, 0.6
# Crops are up to this many samples smaller than the volume, so that training includes padding.
_MAX_PADDING = 8
# Labels within this window of a true label, whose fraction reaches the minimum, have no cost.
_CORRECT_LABEL_WINDOW, _MIN_CORRECT_FRACTION = 5, 0.2
# Disparity is sampled at this many points along each axis of a sample.
_SUBSAMPLE_COUNT = 3


def sample_cost_volume(
    rng: Generator, corpus: Corpus, shape: tuple[int, int], slice_count: int
) -> dict[str, np.ndarray]:
    """Return the network's inputs, `label_fractions` and `mismatch_cost`, padded to `shape`."""
    scale = rng.uniform(*_SCALE_RANGE)
    size = round(1.15 * scale * shape[1]), round(scale * shape[0]) + 1
    views = corpus.sample_views(rng, size, (slice_count - 3) * scale)
    blur = rng.uniform(0, _MAX_BLUR) if rng.random() < _BLUR_PROBABILITY else 0
    row_count, column_count = shape - rng.integers(_MAX_PADDING, size=2)
    views, infrared, rig = simulate_capture(rng, views, scale, (row_count, column_count), blur)
    layout = compute_layout(rig)
    guide = downsample_area(views.guide[None], layout.working_shape)
    frames = standardise_frames(infrared, np.ones_like(infrared), guide)

    known = views.disparity[np.isfinite(views.disparity)]
    true_min, true_max = np.percentile(known, [0.1, 99.9]) if known.size else (0, 0)
    span = (slice_count - 0.5) / layout.pixels_per_disparity
    min_disparity = true_min - rng.uniform(0.1, 0.9) * (span - true_max + true_min)
    volume = CostVolume(frames, layout, min_disparity, min_disparity + span)
    arrays = volume.build_inputs(slice(0, layout.coarse_shape[0]))

    fractions = _compute_label_fractions(views.disparity, layout.coarse_shape, volume.labels)
    fractions = volume.to_canonical_orientation(fractions)
    truth = frames.standardisation.apply(downsample_area(views.truth, layout.coarse_shape))
    truth = volume.to_canonical_orientation(truth)
    arrays["label_fractions"] = fractions[None]
    arrays["mismatch_cost"] = _compute_mismatch_cost(arrays["volume"], truth, fractions)[None]
    for name, array in arrays.items():
        padded_shape = np.multiply(shape, 2 if name == "context" else 1)
        row_padding, column_padding = padded_shape - array.shape[2:]
        arrays[name] = np.pad(array, [(0, 0), (0, 0), (0, row_padding), (0, column_padding)])
    return arrays


def _compute_mismatch_cost(
    slices: np.ndarray, truth: np.ndarray, label_fractions: np.ndarray
) -> np.ndarray:
    """Return, for each wrong label, the squared error (at most 1) of the value that it selects.

    A label outside the sensor costs the fraction of the sample that is really on the sensor.
    """
    cues = slices[:, :, : truth.shape[0], : truth.shape[1]].repeat(2, axis=0)
    warped_infrared = cues[:, SliceChannel.INFRARED_LEVEL]
    is_off_sensor = cues[:, SliceChannel.INFRARED_WEIGHT] == 0
    compressed_truth = truth / (1 + LEVEL_COMPRESSION * np.abs(truth))
    visible_fraction = (label_fractions * ~is_off_sensor).sum(axis=0)
    squared_error = np.minimum((warped_infrared - compressed_truth) ** 2, 1)
    nearby_fraction = ndimage.maximum_filter1d(label_fractions, _CORRECT_LABEL_WINDOW, axis=0)
    is_wrong = nearby_fraction < _MIN_CORRECT_FRACTION
    return is_wrong * np.where(is_off_sensor, visible_fraction, squared_error)


def _compute_label_fractions(
    disparity: np.ndarray, coarse_shape: tuple[int, int], labels: np.ndarray
) -> np.ndarray:
    """Return (label, row, column): the fraction of each sample's area at each disparity label."""
    subsampled = resize_nearest(disparity, [_SUBSAMPLE_COUNT * size for size in coarse_shape])
    position = (subsampled - labels[0]) / (labels[1] - labels[0])
    rows, columns = np.nonzero((position >= 0) & (position < len(labels) - 1))
    upper_weight, lower_label = np.modf(position[rows, columns])
    sample_count = coarse_shape[0] * coarse_shape[1]
    index = np.ravel_multi_index(
        (lower_label.astype(int), rows // _SUBSAMPLE_COUNT, columns // _SUBSAMPLE_COUNT),
        (len(labels), *coarse_shape),
    )
    totals = np.bincount(
        np.append(index, index + sample_count),
        np.append(1 - upper_weight, upper_weight),
        len(labels) * sample_count,
    )
    return (totals / _SUBSAMPLE_COUNT**2).reshape(-1, *coarse_shape).astype(np.float32)
