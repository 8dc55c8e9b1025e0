"""The stage that estimates each guide pixel's disparity in the infrared."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import ndimage

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages._utils.threads import parallelise_rows
from infrasharp.stages.dataset.contract import assign_variables
from infrasharp.stages.dataset.registration import get_layout, is_warp_free, record_failure
from infrasharp.stages.dataset.scene import get_guide_planes
from infrasharp.stages.dataset.stacks import share_across_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.layout import GridLayout
from infrasharp.stages.inference.network import BUNDLED_MODELS, load_network
from infrasharp.stages.numerics.normalise import compute_guide_moments
from infrasharp.stages.numerics.sensor import Sensor, downsample_area
from infrasharp.stages.registration.frames import build_frames

from ._readout_numba import refine_discontinuities
from .disparity_sign import estimate_disparity_sign
from .matching import estimate_disparity_range, match_frames

# With a smaller fraction of reliable matches than this, the frames are considered unrelated.
_MIN_MATCHED_FRACTION = 0.04
# Above this absolute mean sign, disparity is taken to be zero at infinity, which gives its sign.
# Otherwise the cameras converge.
_ONE_SIDED_MEAN_SIGN = 0.8
# In infrared pixels: neighbours whose disparities differ by more lie on different surfaces.
_MIN_DISPARITY_JUMP = 1.0
# Multiplies the mean squared difference of the standardised guide in the bilateral weights.
_GUIDE_DISTANCE_WEIGHT = 30


@share_across_frames(outputs=("disparity", "confidence"))
def estimate_disparity(
    scene: xr.Dataset,
    *,
    disparity: ArrayLike | None = None,
    depth: ArrayLike | None = None,
    limits: tuple[float, float] | None = None,
    model: PathLike = BUNDLED_MODELS["matcher"],
    strict: bool = False,
    device: str = "cpu",
) -> xr.Dataset:
    """Estimate the disparity between the guide and the infrared, or record a known one.

    A zero-mean normalised cross-correlation (ZNCC) cost along each epipolar curve is aggregated
    semi-globally, refined by a network, and upsampled along the guide's edges. All bands and times
    of a stack share one estimate.

    Parameters
    ----------
    scene : xarray.Dataset
        The output of `rectify` or `align`.
    disparity : array_like of shape (y, x), optional
        A known disparity on the guide's grid, in guide pixels, to use instead of an estimate. NaN
        marks unknown pixels, which get the nearest known value and a confidence of 0.
    depth : array_like of shape (y, x), optional
        An alternative to `disparity`: depth along the guide's optical axis, in the units of the
        rig's baseline. NaN and 0 mark unknown pixels. The rig must have a pose.
    limits : tuple of float, optional
        The (minimum, maximum) disparity to search, in guide pixels. By default they are estimated
        at low resolution. Giving them disables the check that the frames match.
    model : str or path-like, optional
        An ONNX matcher written by ``infrasharp export``. The default is the bundled one.
    strict : bool, default False
        Raise instead of warning if the frames do not match.
    device : {"cpu", "cuda", "coreml"}, default "cpu"
        The device that runs the matcher.

    Returns
    -------
    xarray.Dataset
        `scene` with ``disparity`` (y, x), in guide pixels along the baseline, and ``confidence``
        (y, x), the matcher's probability that the error is within one infrared pixel. The searched
        range is in ``attrs["disparity_limits"]``. A scene that needs no warp is returned as a copy.

    Raises
    ------
    InputError
        If the scene has no rig, `limits` is invalid, both maps are given, or the given map has the
        wrong shape, has no known value, or is a depth for a rig without a pose.
    RegistrationError
        If the frames do not match and `strict` is true.

    Warns
    -----
    RegistrationWarning
        If the frames do not match and `strict` is false. The disparity is then NaN.

    References
    ----------
    H. Hirschmüller, "Stereo Processing by Semiglobal Matching and Mutual Information", IEEE
    Transactions on Pattern Analysis and Machine Intelligence 30(2), 2008.

    G. Facciolo, C. de Franchis and E. Meinhardt, "MGM: A Significantly More Global Matching for
    Stereovision", British Machine Vision Conference, 2015.

    Examples
    --------
    >>> from infrasharp import open_scene, simulate, stages
    >>> pair = simulate(
    ...     3, guide_size=(240, 180), infrared_size=(64, 48), scale=4, disparities=(1, 7)
    ... )
    >>> scene = stages.rectify(open_scene(pair.infrared, pair.guide), rig=pair.rig)
    >>> scene = stages.estimate_disparity(scene)
    >>> scene["disparity"].shape
    (180, 240)
    >>> float(abs(scene["disparity"] - pair.disparity).median()) < 1  # guide pixels
    True
    """
    has_given_map = disparity is not None or depth is not None
    if not has_given_map and is_warp_free(scene):
        return scene.copy()
    layout = get_layout(scene)
    if has_given_map:
        return assign_variables(scene, _convert_given_map(layout, disparity, depth))
    if layout.pixels_per_disparity == 0:
        return assign_variables(scene, _build_constant_maps(layout, disparity=0, confidence=1))

    rig = layout.rig
    network = load_network(model, "matcher", device=device)
    frames = build_frames(scene, layout.working_shape)
    disparity_range = estimate_disparity_range(frames, rig)
    is_constant = frames.standardisation.signed_std == 0
    matched_fraction = disparity_range.matched_fraction
    if limits is None and not is_constant and matched_fraction < _MIN_MATCHED_FRACTION:
        reason = (
            "the frames have nothing in common along the rig's baseline "
            f"({matched_fraction:.1%} of samples match, minimum {_MIN_MATCHED_FRACTION:.0%})"
        )
        return assign_variables(
            record_failure(scene, reason, strict),
            _build_constant_maps(layout, disparity=np.nan, confidence=0),
        )

    low, high = limits or (disparity_range.low, disparity_range.high)
    max_disparity = max(layout.fine_shape)
    if not -max_disparity <= low < high <= max_disparity:
        raise InputError(
            f"limits is {limits}; give (minimum, maximum) in increasing order, between "
            f"{-max_disparity} and {max_disparity} guide pixels"
        )
    if rig.near == 0:
        if abs(disparity_range.mean_sign) > _ONE_SIDED_MEAN_SIGN:
            near = int(np.sign(disparity_range.mean_sign))
        else:
            near = estimate_disparity_sign(frames, rig, disparity_range, network)
        rig = replace(rig, near=near)

    coarse_disparity, confidence, matched_layout = match_frames(frames, rig, low, high, network)
    min_jump = _MIN_DISPARITY_JUMP / matched_layout.pixels_per_disparity
    maps = _upsample_maps(coarse_disparity, confidence, get_guide_planes(scene), min_jump)
    return assign_variables(scene, maps, rig=rig.to_yaml(), disparity_limits=np.array([low, high]))


def _build_constant_maps(
    layout: GridLayout, *, disparity: float, confidence: float
) -> dict[str, np.ndarray]:
    """Return uniform `disparity` and `confidence` maps on the guide's grid."""
    return {
        "disparity": np.full(layout.fine_shape, disparity, np.float32),
        "confidence": np.full(layout.fine_shape, confidence, np.float32),
    }


def _upsample_maps(
    disparity: np.ndarray, confidence: np.ndarray, guide: np.ndarray, min_jump: float
) -> dict[str, np.ndarray]:
    """Upsample both maps bilinearly, and align disparity jumps over `min_jump` to guide edges."""
    sensor = Sensor(guide.shape[1:], disparity.shape)
    interpolate_bilinear = sensor.build_interpolator(lambda offset: 1 - np.abs(offset), 1)
    fine_disparity = interpolate_bilinear(disparity)
    coarse_guide = downsample_area(guide, disparity.shape)
    _, guide_std = compute_guide_moments(coarse_guide, confidence)
    channel_weights = _GUIDE_DISTANCE_WEIGHT / len(guide) / guide_std**2
    parallelise_rows(
        refine_discontinuities,
        len(disparity),
        fine_disparity.size,
        disparity,
        confidence,
        coarse_guide,
        guide,
        min_jump,
        channel_weights,
        fine_disparity,
    )
    return {"disparity": fine_disparity, "confidence": interpolate_bilinear(confidence).clip(0, 1)}


def _convert_given_map(
    layout: GridLayout, disparity: ArrayLike | None, depth: ArrayLike | None
) -> dict[str, np.ndarray]:
    """Validate the caller's `disparity` or `depth`, and return a dense disparity and its mask."""
    if disparity is not None and depth is not None:
        raise InputError("both disparity and depth were given; give one of them")
    parameter = "disparity" if depth is None else "depth"
    values: np.ndarray = np.array(disparity if depth is None else depth, np.float32)
    if values.shape != layout.fine_shape:
        raise InputError(
            f"{parameter} has shape {values.shape}; give it on the guide's grid, "
            f"{layout.fine_shape}"
        )
    if depth is not None:
        rig = layout.rig
        if not rig.baseline:
            raise InputError(
                f"depth needs a rig with a pose, but the rig's baseline is {rig.baseline}; "
                "calibrate from several views, or give disparity"
            )
        values = rig.guide.focal[0] * rig.baseline / np.where(values > 0, values, np.nan)
    is_known = np.isfinite(values)
    if not is_known.any():
        raise InputError(
            f"{parameter} has no known value; give at least one finite disparity or positive depth"
        )
    if not is_known.all():
        nearest_row, nearest_column = ndimage.distance_transform_edt(
            ~is_known, return_distances=False, return_indices=True
        )
        values = values[nearest_row, nearest_column]
    return {"disparity": values, "confidence": is_known}
