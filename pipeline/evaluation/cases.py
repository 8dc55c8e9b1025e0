"""Evaluation cases: registered inputs with a ground truth, built from a scene's files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.io import read_image
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.banded import Separable
from infrasharp.stages.numerics.sensor import build_cubic_weights, downsample_area
from infrasharp.workflow.chain import register
from infrasharp.workflow.opening import open_scene

_DEFAULT_SINGLE_SCALE = 4
_DEFAULT_PAIR_SCALE = 8
# Without a ground truth, the default scale leaves at least this many samples on each axis.
_MIN_REDUCED_SIDE_PIXELS = 16
# Registered samples with this weight or less are not used as a ground truth.
_TRUTH_WEIGHT_THRESHOLD = 0.5
# An image is false colour if its mean channel range exceeds this many standard deviations.
_FALSE_COLOUR_THRESHOLD = 0.05

_LARGE_STEREO_WIDTH_PIXELS = 1000
_DEFAULT_LARGE_STEREO_SCALE = 8
_DEFAULT_SMALL_STEREO_SCALE = 4
# Disparity files store fixed-point values, with 0 for unknown.
_DISPARITY_COUNTS_PER_PIXEL = 64
# The strip along the edge of the infrared's view that is not scored, in infrared pixels.
_VIEW_MARGIN_PIXELS = 2
_RED, _GREEN_AND_BLUE = 0, slice(1, 3)


class CaseOptions(NamedTuple):
    """The parameters of `compare` that determine how a case is built."""

    scale: float | None
    rig: Rig | PathLike | None
    align: bool
    grey: bool


class Case(NamedTuple):
    """A registered scene, its ground truth (NaN is not scored) and a description of that truth."""

    scene: xr.Dataset
    truth: np.ndarray
    basis: str


def build_case(files: dict[str, Path], options: CaseOptions) -> Case:
    """Build the case of one scene from its `files`, keyed by role."""
    if "single" in files:
        truth = _read_band(files["single"])
        return _build_unguided_case(truth, options.scale or _DEFAULT_SINGLE_SCALE)
    if "left" in files:
        return _build_stereo_case(files, options.scale)
    return _build_pair_case(files, options)


def _build_pair_case(files: dict[str, Path], options: CaseOptions) -> Case:
    """Score against the truth file, else a full-size infrared, else at reduced resolution."""
    scene = open_scene(_read_band(files["ir"]), files["guide"])
    if options.grey:
        scene = open_scene(scene["infrared"], scene["guide"].mean("channel"))
    infrared, guide = scene["infrared"].values, scene["guide"].values

    if "truth" in files:
        truth = _read_band(files["truth"])
        if truth.shape != guide.shape[:2]:
            raise InputError(
                f"{files['truth']} has shape {truth.shape}, but its guide has shape "
                f"{guide.shape[:2]}; resample the truth to the guide's grid"
            )
        return Case(register(scene, rig=options.rig, align=options.align), truth, "its own truth")

    if infrared.shape == guide.shape[:2]:
        scale = options.scale or _DEFAULT_PAIR_SCALE
        basis = f"the infrared, shrunk {scale:g} times by area"
        return _build_downsampled_case(infrared, guide, scale, align=options.align, basis=basis)

    native_scale = guide.shape[1] / infrared.shape[1]
    scale = options.scale or min(native_scale, min(infrared.shape) / _MIN_REDUCED_SIDE_PIXELS)
    scene = register(scene, rig=options.rig, align=options.align, strict=True)
    truth = scene["registered"].where(scene["weight"] > _TRUTH_WEIGHT_THRESHOLD).values
    basis = f"no ground truth: at reduced resolution, with both images shrunk {scale:.3g} times"
    coarse_guide = scene["coarse_guide"].values
    return _build_downsampled_case(truth, coarse_guide, scale, align=False, basis=basis)


def _build_downsampled_case(
    truth: np.ndarray, guide: np.ndarray, scale: float, *, align: bool, basis: str
) -> Case:
    """Build a guided case whose infrared is `truth` downsampled by area averaging."""
    truth = _crop_to_multiple(truth, scale)
    guide = _crop_to_multiple(guide, scale)
    scene = open_scene(downsample_area(truth, _compute_coarse_shape(truth, scale)), guide)
    return Case(register(scene, align=align), truth, basis)


def _build_unguided_case(truth: np.ndarray, scale: float) -> Case:
    """Build a case without a guide, whose infrared is `truth` downsampled bicubically."""
    truth = _crop_to_multiple(truth, scale)
    axis_weights = []
    for fine, coarse in zip(truth.shape, _compute_coarse_shape(truth, scale), strict=True):
        sample_centres = (np.arange(coarse) + 0.5) * fine / coarse - 0.5
        axis_weights.append(build_cubic_weights(sample_centres, fine / coarse, fine))
    downsample = Separable(*axis_weights)
    scene = open_scene(downsample(truth)).assign_attrs(sharp_shape=np.array(truth.shape))
    basis = f"the image at reduced resolution, shrunk {scale:g} times bicubically"
    return Case(register(scene), truth, basis)


def _build_stereo_case(files: dict[str, Path], scale: float | None) -> Case:
    """Build a cross-spectral case from a rectified RGB stereo pair.

    The infrared is the right view's red, the guide is the mean of the left view's green and blue,
    and the truth is the left view's red.
    """
    images = {
        role: _crop_to_multiple(read_image(files[role]), _DEFAULT_LARGE_STEREO_SCALE)
        for role in ("left", "right", "disparity")
    }
    left, right, disparity_counts = images.values()
    if left.ndim != 3 or left.shape != right.shape or disparity_counts.shape != left.shape[:2]:
        shapes = ", ".join(f"{role} {image.shape}" for role, image in images.items())
        raise InputError(
            f"the stereo scene of {files['left']} has shapes {shapes}; "
            "give two RGB views and a single-channel disparity of the same size"
        )
    width = left.shape[1]
    if not scale:
        is_large = width > _LARGE_STEREO_WIDTH_PIXELS
        scale = _DEFAULT_LARGE_STEREO_SCALE if is_large else _DEFAULT_SMALL_STEREO_SCALE
    infrared = downsample_area(right[..., _RED], _compute_coarse_shape(disparity_counts, scale))
    scene = open_scene(infrared, left[..., _GREEN_AND_BLUE].mean(axis=2))
    right_columns = np.arange(width) - disparity_counts / _DISPARITY_COUNTS_PER_PIXEL
    is_scored = (disparity_counts > 0) & (right_columns >= _VIEW_MARGIN_PIXELS * scale)
    truth = np.where(is_scored, left[..., _RED], np.float32("nan"))
    basis = f"the other view's red, with the infrared shrunk {scale:g} times"
    return Case(register(scene, rig="rectified"), truth, basis)


def _read_band(path: Path) -> np.ndarray:
    """Read an image as one float32 band."""
    image = read_image(path)
    if image.ndim == 3:
        mean_channel_range = np.nanmean(np.ptp(image, axis=2))
        if mean_channel_range > _FALSE_COLOUR_THRESHOLD * np.nanstd(image):
            # `open_scene` inverts a known palette and rejects any other false colour.
            return open_scene(image)["infrared"].values
    return np.atleast_3d(image).mean(axis=2, dtype=np.float64).astype(np.float32)


def _compute_coarse_shape(truth: np.ndarray, scale: float) -> list[int]:
    """Return the shape of `truth` after downsampling by `scale`."""
    if truth.ndim != 2 or not 1 <= scale <= min(truth.shape):
        raise InputError(
            f"an infrared image of shape {truth.shape} cannot be downsampled by scale={scale:g}; "
            "give one band and a scale from 1 to the length of its shorter side"
        )
    return [round(length / scale) for length in truth.shape]


def _crop_to_multiple(image: np.ndarray, scale: float) -> np.ndarray:
    """Crop the height and width to multiples of `scale`, if it is an integer that fits."""
    height, width = image.shape[:2]
    step = int(scale) if scale % 1 == 0 and scale <= min(height, width) else 1
    return image[: height // step * step, : width // step * step]
