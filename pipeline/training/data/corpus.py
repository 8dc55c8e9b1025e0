"""Weighted random sampling from the training directories."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from infrasharp.stages.errors import InputError

from .batches import GuidedBatch, choose_patch_size, count_patches, sample_aligned_batch
from .images import ImageSet, TrainingImage
from .registered import RegisteredScene, crop_registered_scenes, register_random_scene
from .stereo import StereoViews, sample_real_views, simulate_views

# Registering a scene costs more than a training step, so scenes are cached and cropped often.
_REGISTERED_SCENE_COUNT = 250
_CROPS_PER_SCENE = 3
_REGISTERED_SCALES = (4, 4, 8)


class Corpus:
    """Image sets, and the relative frequency with which each is sampled."""

    def __init__(self, image_sets: Sequence[ImageSet], frequencies: np.ndarray) -> None:
        self._image_sets, self._frequencies = image_sets, frequencies
        self._photos = [
            image.guide
            for image_set in image_sets
            for image in image_set.images
            if image.infrared is None and image.guide.dtype == np.uint8
        ]
        self._scene_seeds = range(_REGISTERED_SCENE_COUNT)
        self._scene_cache: dict[tuple[int, int, int], RegisteredScene] = {}

    def select_scene_shard(self, index: int, count: int) -> None:
        """Restrict this copy to its part of the registered scenes, so that workers share none."""
        self._scene_seeds = range(index, max(_REGISTERED_SCENE_COUNT, count), count)

    def require_photos(self) -> list[np.ndarray]:
        """Return the 8-bit photos, or raise if there are none."""
        if not self._photos:
            raise InputError("this preset trains on 8-bit colour photos; give a directory of them")
        return self._photos

    def sample_image(self, rng: Generator) -> TrainingImage:
        """Return a random photo, single frame or aligned pair."""
        has_images = np.array([bool(image_set.images) for image_set in self._image_sets])
        if not has_images.any():
            raise InputError("this kind cannot train on stereo scenes; give a directory of images")
        images = self._image_sets[_sample_index(rng, self._frequencies * has_images)].images
        return images[int(rng.integers(len(images)))]

    def sample_views(
        self, rng: Generator, size: tuple[int, int], max_disparity_span: float
    ) -> StereoViews:
        """Return a real stereo scene, or a simulated one if the sampled set has none."""
        if stereo_images := self._image_sets[_sample_index(rng, self._frequencies)].stereo_images:
            return sample_real_views(rng, stereo_images)
        return simulate_views(rng, self._photos, size, max_disparity_span)

    def sample_guided_batch(self, rng: Generator, pixel_count: int) -> GuidedBatch:
        """Return aligned patches, or registered ones if the sampled set has stereo scenes."""
        set_index = _sample_index(rng, self._frequencies)
        if not self._image_sets[set_index].stereo_images:
            return sample_aligned_batch(rng, self.sample_image, pixel_count)
        scale = int(rng.choice(_REGISTERED_SCALES))
        patch_size = choose_patch_size(scale)
        patch_count = count_patches(patch_size, pixel_count)
        seeds = np.repeat(rng.choice(self._scene_seeds, patch_count), _CROPS_PER_SCENE)
        scenes = [self._get_scene(set_index, scale, int(seed)) for seed in seeds[:patch_count]]
        return crop_registered_scenes(rng, scenes, scale, patch_size)

    def _get_scene(self, set_index: int, scale: int, seed: int) -> RegisteredScene:
        """Return a registered scene from the cache, registering it on first use."""
        key = set_index, scale, seed
        if key not in self._scene_cache:
            stereo_images = self._image_sets[set_index].stereo_images
            self._scene_cache[key] = register_random_scene(
                np.random.default_rng([2, seed]), stereo_images, self._photos, scale
            )
        return self._scene_cache[key]


def _sample_index(rng: Generator, frequencies: np.ndarray) -> int:
    """Return a random index with probability proportional to `frequencies`."""
    return int(rng.choice(len(frequencies), p=frequencies / frequencies.sum()))
