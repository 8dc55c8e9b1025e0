"""Real and simulated stereo scenes in two bands, with any baseline direction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.resample import sample_spline
from infrasharp.stages.numerics.sensor import Sensor
from infrasharp.synthesis import patterns, simulate
from infrasharp.synthesis.recolour import sample_band_mapping

from .images import StereoImage

# Shear is in pixels per row: of both views, and of the right view against the left.
_SHEAR_PROBABILITY, _COMMON_SHEAR_STD, _RELATIVE_SHEAR_STD = 0.6, 0.15, 0.03
_CUTOUT_FRACTION = 0.35
# The largest relative difference of brightness between the two viewpoints.
_MAX_SPECULAR_GAIN = 0.08
# In standard deviations of the image.
_MAX_GUIDE_NOISE, _MAX_INFRARED_NOISE = 0.03, 0.06
_CONVERGENCE_PROBABILITY = 0.7
_VERTICAL_BASELINE_PROBABILITY = 0.3


class StereoViews(NamedTuple):
    """Images of one size. `truth` and `second_view` are the infrared band from the two cameras."""

    guide: np.ndarray
    truth: np.ndarray
    second_view: np.ndarray
    disparity: np.ndarray


def sample_real_views(rng: Generator, images: Sequence[StereoImage]) -> StereoViews:
    """Recolour and shear a random scene; shear tilts every surface, against overfitting."""
    image = images[int(rng.integers(len(images)))]
    map_bands, peak = sample_band_mapping(rng, colour=False), np.float32(image.left.max())
    left_bands, right_bands = map_bands(image.left / peak), map_bands(image.right / peak)
    y, x = np.unstack(np.indices(image.disparity.shape, np.float32))
    slopes = rng.normal(0, [_COMMON_SHEAR_STD, _RELATIVE_SHEAR_STD]).astype(np.float32)
    slopes[rng.random(2) >= _SHEAR_PROBABILITY] = 0
    sheared_x = x + slopes[0] * (y - y.mean())
    added_disparity = slopes[1] * (y - y.mean())
    guide, truth = sample_spline(left_bands, sheared_x, y)
    (second_view,) = sample_spline(right_bands[-1:], sheared_x + added_disparity, y)
    disparity = ndimage.map_coordinates(image.disparity, (y, sheared_x), order=0, cval=np.nan)
    return StereoViews(guide, truth, second_view, disparity + added_disparity)


def simulate_views(
    rng: Generator, photos: Sequence[np.ndarray], size: tuple[int, int], max_disparity_span: float
) -> StereoViews:
    """Simulate a scene of (width, height) `size`, with specular gain and guide noise."""
    width, height = size
    min_disparity = rng.uniform(0, 0.08) * width
    scene = simulate(
        rng,
        guide_size=size,
        infrared_size=size,
        scale=1,
        disparities=(min_disparity, min_disparity + rng.uniform(0.25, 1) * max_disparity_span),
        surfaces=int(rng.integers(3, 14)),
        photos=photos,
        cutouts=_CUTOUT_FRACTION,
    )
    gain_field = patterns.generate_smooth_noise(rng, max(size), int(rng.integers(4, 30)))
    gain = 1 + _MAX_SPECULAR_GAIN * rng.random() ** 2 * gain_field[:height, :width]
    noise_std = _MAX_GUIDE_NOISE * rng.random() ** 2 * float(scene.guide.std())
    guide = scene.guide[..., 0] + noise_std * rng.standard_normal((height, width), np.float32)
    return StereoViews(guide, scene.truth, gain * scene.infrared, scene.disparity)


def simulate_capture(
    rng: Generator, views: StereoViews, scale: float, max_shape: tuple[int, int], blur: float = 0
) -> tuple[StereoViews, np.ndarray, Rig]:
    """Return a randomly oriented crop, its infrared frame of at most `max_shape`, and their rig."""
    coarse_shape = np.minimum(max_shape, np.array(views.guide.shape) // scale).astype(int)
    images = _crop_views(rng, views, np.rint(coarse_shape * scale).astype(int))
    row_step, column_step = rng.choice([1, -1], 2)
    images = [image[::row_step, ::column_step] for image in images]
    direction = (column_step, 0)
    if rng.random() < _VERTICAL_BASELINE_PROBABILITY:
        images = [image.T for image in images]
        coarse_shape, direction = coarse_shape[::-1], direction[::-1]
    views = StereoViews(*(np.ascontiguousarray(image, np.float32) for image in images))

    sensor = Sensor(views.guide.shape, tuple(coarse_shape.tolist()), blur=blur * scale)
    infrared = sensor.measure(views.second_view)
    noise_std = _MAX_INFRARED_NOISE * rng.random() ** 4 * infrared.std()
    infrared += noise_std * rng.standard_normal(infrared.shape, np.float32)
    rig = Rig.rectified(sensor.fine[::-1], sensor.coarse[::-1])
    return views, infrared, Rig.planar(rig.guide.size, rig.infrared.size, rig.homography, direction)


def _crop_views(rng: Generator, views: StereoViews, shape: np.ndarray) -> list[np.ndarray]:
    """Crop at a random position; converging cameras move zero disparity into the scene."""
    max_offset = views.guide.shape - shape
    convergence = 0
    if rng.random() < _CONVERGENCE_PROBABILITY:
        convergence = int(rng.uniform(0, np.clip(np.nanmedian(views.disparity), 0, max_offset[1])))
    top, left = rng.integers(max_offset[0] + 1), rng.integers(convergence, max_offset[1] + 1)

    def crop_image(image: np.ndarray, first_column: int) -> np.ndarray:
        return image[top : top + shape[0], first_column : first_column + shape[1]]

    return [
        crop_image(views.guide, left),
        crop_image(views.truth, left),
        crop_image(views.second_view, left - convergence),
        crop_image(views.disparity, left) - convergence,
    ]
