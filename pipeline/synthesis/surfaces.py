"""Random textured surfaces at several depths, which make up a simulated stereo scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from infrasharp.stages.numerics.banded import (
    Banded,
    Separable,
    build_sampling_matrix,
    smooth_gaussian,
)
from infrasharp.stages.numerics.sensor import build_area_weights

from .patterns import compute_coverage
from .recolour import BandMapping, sample_band_mapping

# Relative disparity is 0 at the far limit of the scene and 1 at the near limit.
_BACKGROUND_RELATIVE_DISPARITY = 0.1
_OBJECT_RELATIVE_DISPARITY_RANGE = (0.15, 0.95)
_TILT_PROBABILITY = 0.7
_TILT_STDS = (0.3, 0.15)  # relative disparity per half canvas, along rows and along columns
_MAX_BULGE = 0.15  # relative disparity at the centre of an object as large as the canvas

# Object sizes, as fractions of the mean canvas side. Thin objects resemble poles or rails.
_OBJECT_SIDE_RANGE = (0.08, 0.7)
_THIN_OBJECT_PROBABILITY = 0.1
_THIN_OBJECT_SIDE_RANGE = (0.015, 0.06)
_MIN_OBJECT_PIXELS = 4

# Branching objects resemble stems, handles or wires.
_BRANCHING_PROBABILITY = 0.3
_BRANCH_RADIUS_RANGE = (0.008, 0.035)  # fraction of the mean canvas side
_BRANCH_COUNT_RANGE = (1, 6)
_BRANCH_ENDPOINT_RANGE = (0.08, 0.92)  # fraction of the object's sides
_MAX_BRANCH_TAPER = 0.7  # fraction of the radius

# Silhouettes, in coordinates that run from -1 to 1 across the object.
_SHEAR_PROBABILITY = 0.6
_MAX_SHEAR = 0.5
_BOX_PROBABILITY = 0.4
_BOX_HALF_SIDE = 0.9
_BLOB_RADIUS = 0.75
_LOBE_COUNT_RANGE = (2, 9)
_MAX_LOBE_AMPLITUDE = 0.2
_MAX_LOBE_PHASE = 7  # in radians
_SOLID_PROBABILITY = 0.85
_HOLE_RADIUS = 0.7  # fraction of the outline's radius
_MIN_GRADIENT = 1e-9

# Cutouts: the blur in pixels before thresholding, and the fraction of the texture removed.
_CUTOUT_SIGMA_RANGE = (1, 3)
_CUTOUT_QUANTILE_RANGE = (0.3, 0.7)

_LOG_ZOOM_RANGE = (-1, 1.2)  # natural logarithm of photograph pixels per surface pixel
# Equally likely texture contrasts. Nearly textureless surfaces make stereo matching hard.
_CONTRAST_CHOICES = (1, 1, 1, 0.5, 0.2, 0.04)
_BAND_LOG_GAIN_STD = 0.25
_MEAN_SHADING = 0.8
_MAX_SHADING_GRADIENT_STD = 0.3
_MIN_SHADING = 0.2


class Surface(NamedTuple):
    """A patch in the guide's view, at (`top`, `left`) on the canvas; the last band is infrared."""

    top: int
    left: int
    bands: np.ndarray
    opacity: np.ndarray
    disparity: np.ndarray


def sample_surfaces(
    rng: Generator,
    canvas_shape: np.ndarray,
    disparity_range: tuple[float, float],
    object_count: int,
    photos: Sequence[np.ndarray],
    cutout_probability: float,
) -> list[Surface]:
    """Sample a background and then `object_count` objects, ordered from far to near."""
    band_mapping = sample_band_mapping(rng, colour=False)
    min_disparity, max_disparity = disparity_range
    object_levels = np.sort(rng.uniform(*_OBJECT_RELATIVE_DISPARITY_RANGE, object_count))
    surfaces = []
    for index, level in enumerate([_BACKGROUND_RELATIVE_DISPARITY, *object_levels]):
        is_object = index > 0
        if is_object:
            shape = _sample_object_shape(rng, canvas_shape)
            top, left = rng.integers(0, canvas_shape - shape + 1)
            opacity = _sample_object_opacity(rng, shape, canvas_shape)
        else:
            shape, top, left = canvas_shape, 0, 0
            opacity = np.ones(shape, np.float32)
        relative_disparity = _sample_relative_disparity(rng, level, shape, canvas_shape, is_object)
        disparity = min_disparity + (max_disparity - min_disparity) * relative_disparity
        rgb = _sample_texture(rng, photos[int(rng.integers(len(photos)))], shape)
        if is_object and cutout_probability and rng.random() < cutout_probability:
            opacity = _sample_silhouette(rng, shape) * _sample_cutout(rng, rgb)
        bands = _sample_shaded_bands(rng, band_mapping, rgb, shape)
        surfaces.append(Surface(top, left, bands, opacity, disparity.astype(np.float32)))
    return surfaces


def _build_unit_grid(shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return broadcastable float32 coordinates (y, x) that run from -1 to 1 across `shape`."""
    y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    return y.astype(np.float32), x.astype(np.float32)


def _sample_object_shape(rng: Generator, canvas_shape: np.ndarray) -> np.ndarray:
    """Sample the (height, width) of an object's bounding box."""
    canvas_side = canvas_shape.mean()
    min_side, max_side = _OBJECT_SIDE_RANGE
    shape = canvas_side * np.exp(rng.uniform(np.log(min_side), np.log(max_side), 2))
    if rng.random() < _THIN_OBJECT_PROBABILITY:
        thickness = canvas_side * rng.uniform(*_THIN_OBJECT_SIDE_RANGE)
        shape[rng.integers(2)] = thickness
    return np.clip(shape.astype(int), _MIN_OBJECT_PIXELS, canvas_shape)


def _sample_object_opacity(
    rng: Generator, shape: np.ndarray, canvas_shape: np.ndarray
) -> np.ndarray:
    """Sample the opacity of a branching or a compact object."""
    if rng.random() < _BRANCHING_PROBABILITY:
        radius = canvas_shape.mean() * rng.uniform(*_BRANCH_RADIUS_RANGE)
        return _sample_branches(rng, shape, radius)
    return _sample_silhouette(rng, shape)


def _sample_relative_disparity(
    rng: Generator, level: float, shape: np.ndarray, canvas_shape: np.ndarray, is_convex: bool
) -> np.ndarray:
    """Sample a plane through `level`, often tilted, plus a paraboloid if `is_convex`."""
    y, x = _build_unit_grid(shape)
    tilt = rng.normal(0, _TILT_STDS) * shape / canvas_shape
    if rng.random() >= _TILT_PROBABILITY:
        tilt[:] = 0
    bulge = rng.uniform(0, _MAX_BULGE) * shape.min() / canvas_shape.min()
    relative_disparity = level + tilt[0] * y + tilt[1] * x
    if is_convex:
        relative_disparity += bulge * (1 - x * x - y * y)
    return relative_disparity.clip(0, 1)


def _sample_shaded_bands(
    rng: Generator, band_mapping: BandMapping, rgb: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """Map `rgb` to bands, each with a random gain, under a shared linear shading."""
    y, x = _build_unit_grid(shape)
    bands = band_mapping(rgb)
    gains = np.exp(rng.normal(0, _BAND_LOG_GAIN_STD, (len(bands), 1, 1))).astype(np.float32)
    gradient_std = _MAX_SHADING_GRADIENT_STD * rng.random()
    shading = _MEAN_SHADING + gradient_std * (rng.normal() * x + rng.normal() * y)
    return bands * gains * shading.clip(_MIN_SHADING)


def _sample_silhouette(rng: Generator, shape: np.ndarray) -> np.ndarray:
    """Sample the antialiased opacity of a sheared blob or box, sometimes with a hole."""
    y, x = _build_unit_grid(shape)
    shear = rng.uniform(-_MAX_SHEAR, _MAX_SHEAR)
    if rng.random() >= _SHEAR_PROBABILITY:
        shear = 0.0
    x = (x + shear * y) / (1 - abs(shear))
    # `radius` is 1 on the outline.
    if rng.random() < _BOX_PROBABILITY:
        radius = np.maximum(np.abs(x), np.abs(y)) / _BOX_HALF_SIDE
    else:
        lobe_count = int(rng.integers(*_LOBE_COUNT_RANGE))
        amplitude = rng.uniform(0, _MAX_LOBE_AMPLITUDE)
        phase = rng.uniform(0, _MAX_LOBE_PHASE)
        outline = _BLOB_RADIUS + amplitude * np.cos(lobe_count * np.arctan2(y, x) + phase)
        radius = np.hypot(x, y) / outline
    interior = 1 - radius
    if rng.random() >= _SOLID_PROBABILITY:
        interior = np.minimum(interior, radius - _HOLE_RADIUS)
    signed_distance = interior / (np.hypot(*np.gradient(radius)) + _MIN_GRADIENT)
    return compute_coverage(signed_distance).astype(np.float32)


def _sample_cutout(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """Threshold a random colour projection of `rgb`, giving an opacity with natural outlines."""
    field = np.einsum("c,cij->ij", rng.standard_normal(3, np.float32), rgb)
    field = smooth_gaussian(field, round(rng.uniform(*_CUTOUT_SIGMA_RANGE), 1))
    field -= np.quantile(field, rng.uniform(*_CUTOUT_QUANTILE_RANGE))
    return compute_coverage(field / (np.hypot(*np.gradient(field)) + _MIN_GRADIENT))


def _sample_branches(rng: Generator, shape: np.ndarray, radius: float) -> np.ndarray:
    """Sample the opacity of tapering line segments, each starting on the previous one."""
    # Points are complex numbers: row + 1j * column.
    positions = np.add.outer(np.arange(shape[0]), 1j * np.arange(shape[1])).astype(np.complex64)

    def sample_endpoint() -> complex:
        return complex(*(shape * rng.uniform(*_BRANCH_ENDPOINT_RANGE, 2)))

    signed_distance = np.full(shape, -1, np.float32)
    start = sample_endpoint()
    for _ in range(rng.integers(*_BRANCH_COUNT_RANGE)):
        segment = sample_endpoint() - start
        length_fraction = ((positions - start) / segment).real.clip(0, 1)
        local_radius = radius * (1 - rng.uniform(0, _MAX_BRANCH_TAPER) * length_fraction)
        axis_distance = np.abs(positions - start - length_fraction * segment)
        np.maximum(signed_distance, local_radius - axis_distance, out=signed_distance)
        start += segment * rng.random()
    return compute_coverage(signed_distance)


def _sample_texture(rng: Generator, photo: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Resize a random crop of the 8-bit `photo` to `shape`, as RGB planes from 0 to 1."""
    photo_shape = np.array(photo.shape[1:])
    zoom = min(np.exp(rng.uniform(*_LOG_ZOOM_RANGE)), *(photo_shape / shape))
    crop_shape = np.maximum((zoom * shape).astype(int), 1)
    top, left = rng.integers(0, photo_shape - crop_shape + 1)
    crop_height, crop_width = crop_shape.tolist()
    height, width = shape.tolist()
    resize = Separable(
        _build_resize_matrix(crop_height, height), _build_resize_matrix(crop_width, width)
    )
    rgb = resize(photo[:, top : top + crop_height, left : left + crop_width]) / 255
    mean = rgb.mean(axis=(1, 2), keepdims=True)
    contrast = float(rng.choice(_CONTRAST_CHOICES))
    return (mean + contrast * (rgb - mean)).clip(0, 1)


def _build_resize_matrix(input_size: int, output_size: int) -> Banded:
    """Build area averaging if the axis is downsampled, and linear interpolation otherwise."""
    if input_size >= output_size:
        return build_area_weights(input_size, output_size)
    centres = np.linspace(0, input_size - 1, output_size)
    return build_sampling_matrix(centres, lambda t: 1 - abs(t), 1, input_size)
