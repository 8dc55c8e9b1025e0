"""Loading of training images from directories, with a validation split of each."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from infrasharp.io import read_image
from infrasharp.io.directories import group_scene_files
from infrasharp.stages.errors import InputError

_MIN_SIDE_PIXELS = 64
# Indices in name order. Stereo scenes are few, so a larger fraction of them validates.
_VALIDATION_IMAGES, _VALIDATION_STEREO_SCENES = slice(4, None, 10), slice(3, None, 6)
_STORED_DISPARITY_UNITS_PER_PIXEL = 64


class TrainingImage(NamedTuple):
    """(channel, row, column) planes. A photo has no `infrared`; recolouring synthesises one."""

    guide: np.ndarray
    infrared: np.ndarray | None


class StereoImage(NamedTuple):
    """A rectified RGB pair, and the left view's disparity in pixels, NaN where unknown."""

    left: np.ndarray
    right: np.ndarray
    disparity: np.ndarray


class ImageSet(NamedTuple):
    """The training or validation split of one directory."""

    images: list[TrainingImage]
    stereo_images: list[StereoImage]


def load_directory(directory: Path) -> tuple[ImageSet, ImageSet]:
    """Return the training and validation splits of `directory`."""
    images, stereo_images = [], []
    for paths in group_scene_files(directory).values():
        if "left" in paths:
            stereo_images.append(_load_stereo_image(**paths))
        elif "guide" in paths:
            images.append(_load_pair(paths["guide"], paths.get("truth", paths["ir"])))
        else:
            images.append(TrainingImage(_load_rgb(paths["single"]), None))
    validation = ImageSet(images[_VALIDATION_IMAGES], stereo_images[_VALIDATION_STEREO_SCENES])
    del images[_VALIDATION_IMAGES], stereo_images[_VALIDATION_STEREO_SCENES]
    return ImageSet(images, stereo_images), validation


def _load_planes(path: Path) -> np.ndarray:
    """Read an image as (channel, row, column)."""
    image = np.atleast_3d(read_image(path))
    if min(image.shape[:2]) < _MIN_SIDE_PIXELS or not np.isfinite(image).all():
        raise InputError(
            f"{path} is under {_MIN_SIDE_PIXELS} pixels across or has missing values; crop or "
            "remove it"
        )
    return np.ascontiguousarray(np.moveaxis(image, 2, 0))


def _load_rgb(path: Path) -> np.ndarray:
    """Read three planes; those of a grey image share their memory."""
    planes = _load_planes(path)
    if len(planes) not in (1, 3):
        raise InputError(f"{path} has {len(planes)} channels; give a grey or RGB image")
    return np.broadcast_to(planes, (3, *planes.shape[1:]))


def _check_equal_sizes(path: Path, *images: np.ndarray) -> None:
    """Raise unless the images of the scene at `path` have one size."""
    sizes = {image.shape[-2:] for image in images}
    if len(sizes) > 1:
        raise InputError(
            f"the images of the scene {path} have the shapes {sorted(sizes)}; downsample the "
            "larger to the smaller"
        )


def _load_pair(guide_path: Path, infrared_path: Path) -> TrainingImage:
    """Read an aligned pair; the infrared channels are averaged."""
    guide, infrared = _load_planes(guide_path), _load_planes(infrared_path)
    _check_equal_sizes(guide_path, guide, infrared)
    return TrainingImage(guide, infrared.mean(axis=0, keepdims=True, dtype=np.float32))


def _load_stereo_image(left: Path, right: Path, disparity: Path) -> StereoImage:
    """Read a stereo scene; a stored disparity of 0 is unknown."""
    stored = _load_planes(disparity)[0].astype(np.float32)
    pixels = np.where(stored > 0, stored / _STORED_DISPARITY_UNITS_PER_PIXEL, np.nan)
    image = StereoImage(_load_rgb(left), _load_rgb(right), pixels)
    _check_equal_sizes(left, *image)
    return image
