"""Guided batches from the stereo front end's own output, including its errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from infrasharp import stages
from infrasharp.stages.numerics.sensor import Sensor
from infrasharp.stages.upsampling.pair import ImagePair, build_image_pair
from infrasharp.workflow.opening import open_scene

from .batches import GuidedBatch
from .images import StereoImage
from .stereo import sample_real_views, simulate_capture, simulate_views

# By scale: the probability of a real scene rather than a simulated one.
_REAL_SCENE_PROBABILITY = {4: 0.6, 8: 0.2}
# In infrared samples.
_SIMULATED_SIZE, _MAX_DISPARITY_SPAN, _DISPARITY_MARGIN = (72, 52), 18, 3
_MAX_CAPTURE_SHAPE = (64, 88)


class RegisteredScene(NamedTuple):
    """A registered pair and its standardised truth, NaN outside the infrared's view."""

    pair: ImagePair
    truth: np.ndarray


def register_random_scene(
    rng: Generator, stereo_images: Sequence[StereoImage], photos: Sequence[np.ndarray], scale: int
) -> RegisteredScene:
    """Capture a real or simulated stereo scene, and run the registration stages on it."""
    if rng.random() < _REAL_SCENE_PROBABILITY[scale]:
        views = sample_real_views(rng, stereo_images)
    else:
        size = _SIMULATED_SIZE[0] * scale, _SIMULATED_SIZE[1] * scale
        views = simulate_views(rng, photos, size, _MAX_DISPARITY_SPAN * scale)
    views, infrared, rig = simulate_capture(rng, views, scale, _MAX_CAPTURE_SHAPE)
    # Given limits, registration succeeds even for a crop with almost no texture.
    margin = _DISPARITY_MARGIN * scale
    limits = np.nanmin(views.disparity) - margin, np.nanmax(views.disparity) + margin
    scene = stages.rectify(open_scene(infrared, views.guide), rig=rig)
    scene = stages.estimate_disparity(scene, limits=limits)
    scene = stages.reconstruct_occlusions(stages.warp(scene))
    pair = build_image_pair(scene)
    is_out_of_view = scene["flags"].values & stages.Flag.OUT_OF_VIEW.value > 0
    truth = pair.normalisation.infrared.apply(views.truth)
    return RegisteredScene(pair, np.where(is_out_of_view, np.nan, truth))


def crop_registered_scenes(
    rng: Generator, scenes: Sequence[RegisteredScene], scale: int, max_patch_size: int
) -> GuidedBatch:
    """Crop one square from each scene, around a random sample of high weight."""
    side = min(max_patch_size // scale, *(min(scene.pair.sensor.coarse) for scene in scenes))
    sensor = Sensor((scale * side, scale * side), (side, side))
    pairs, truths = [], []
    for pair, truth in scenes:
        centre = rng.choice(np.argwhere(pair.weight > 0.5 * pair.weight.max()))
        corner = (centre - side // 2).clip(0, np.array(pair.weight.shape) - side)
        coarse = tuple(slice(start, start + side) for start in corner)
        fine = tuple(slice(scale * start, scale * (start + side)) for start in corner)
        samples = pair.normalisation.infrared.inverse(pair.samples[coarse])
        guide = pair.guide[:, *fine]
        pairs.append(ImagePair(samples, pair.weight[coarse], guide, sensor, pair.normalisation))
        truths.append(truth[fine])
    return GuidedBatch(pairs, np.stack(truths))
