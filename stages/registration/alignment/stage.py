"""The stage that registers an image pair without a rig."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages.dataset.attributes import INFRARED_VIEW
from infrasharp.stages.dataset.contract import get_variable
from infrasharp.stages.dataset.geography import register_by_coordinates
from infrasharp.stages.dataset.placement import check_size_order
from infrasharp.stages.dataset.registration import record_failure, reset_registration
from infrasharp.stages.dataset.stacks import share_across_frames
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.registration.dense import estimate_flow

from .blocks import BlockMatches, match_blocks
from .distortion import fit_radial_distortion
from .estimation import (
    Estimate,
    Hypothesis,
    estimate_by_search,
    estimate_from_consensus,
    estimate_globally,
    estimate_near_prior,
    select_motion_model,
)
from .flow import fit_flow
from .homography import MotionModel
from .level import AlignmentLevel, build_alignment_level
from .parallax import fit_parallax

_MIN_INFRARED_LENGTH = 6  # infrared pixels
_TRANSLATION_ITERATION_COUNT = 5

# Parallax is fitted above this `BlockMatches.displaced_fraction`.
_PARALLAX_DISPLACED_FRACTION = 0.08
# A homography alone is insufficient above this `BlockMatches.outlier_fraction`.
_MAX_OUTLIER_FRACTION = 0.15
# The median gain over the mean gain. Different scenes that share one object, such as a test chart,
# fall below this.
_MIN_MEDIAN_GAIN_RATIO = 0.35

# The largest translation that is left to `fit_sensor`, in infrared pixels.
_MAX_SENSOR_SHIFT = 1.2
# The largest distance from the best homography to the best translation in an aligned pair: if the
# homography has a significantly higher gain, and if it does not.
_MAX_SIGNIFICANT_DISTANCE = 0.08  # infrared pixels
_MAX_INSIGNIFICANT_DISTANCE = 1  # level pixels
# A gain is significantly higher if it exceeds the other by one standard error, an absolute margin
# and a relative margin. The last grows with distance, because correcting a real displacement of
# half a pixel about doubles the gain.
_ABSOLUTE_GAIN_MARGIN = 0.03
_RELATIVE_GAIN_MARGIN = 0.05
_RELATIVE_GAIN_MARGIN_PER_PIXEL = 0.25
_GAIN_MARGIN_SATURATION_DISTANCE = 0.5  # level pixels


class _Outcome(NamedTuple):
    """An estimated rig or the reason for a failure; neither if the pair is already aligned."""

    rig: Rig | None = None
    failure_reason: str | None = None
    needs_flow: bool = False


_PARTIAL_MATCH = _Outcome(failure_reason="only a small part of the view matches the guide")


@share_across_frames(outputs=("flow",))
def align(scene: xr.Dataset, *, strict: bool = False) -> xr.Dataset:
    """Estimate the geometry between the infrared and the guide from the images alone.

    The estimate is a homography, with either parallax or radial distortion of the infrared lens
    where the images require it. No image is resampled. Two georeferenced images are registered by
    their coordinates instead.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene from `open_scene`, with ``infrared`` and ``guide``. One geometry is estimated for
        all the frames of a stack.
    strict : bool, default False
        Raise `RegistrationError` instead of warning if registration fails.

    Returns
    -------
    xarray.Dataset
        The scene without the results of any earlier registration. Unless it is georeferenced,
        ``attrs["registration"]`` is one of:

        ``"aligned"``
            The images share one field of view, up to a shift of about an infrared pixel, which
            `fit_sensor` estimates.
        ``"estimated"``
            ``attrs["rig"]`` holds the estimated `Rig` as YAML.
        ``"failed"``
            ``attrs["registration_failure"]`` holds the reason, and later stages ignore the guide.

    Raises
    ------
    InputError
        If the scene has no guide, or the infrared is larger than the guide.
    RegistrationError
        If registration fails and `strict` is true.

    Warns
    -----
    RegistrationWarning
        If registration fails and `strict` is false.

    See Also
    --------
    rectify : Register with a calibrated rig.
    fit_sensor : Estimate the remaining subpixel shift and the blur.

    Notes
    -----
    The search covers guides whose field of view is 0.5 to 3.6 times as wide as the infrared's, and
    rotations within 14 degrees of any quarter turn. It correlates gradient orientation fields, and
    refines the best candidates from coarse to fine by Gauss-Newton on the residuals of local linear
    regressions. Both steps are invariant to contrast and polarity. Block matching then detects
    parallax and lens distortion. A homography that fits poorly is judged on held-out samples after
    adding a smooth flow, which the scene then gets as from `estimate_flow`.

    Examples
    --------
    >>> from skimage import data, transform
    >>> import infrasharp
    >>> guide = data.camera()[:256, 128:384] / 255
    >>> infrared = 1 - transform.downscale_local_mean(guide, 8)
    >>> scene = infrasharp.stages.align(infrasharp.open_scene(infrared, guide))
    >>> scene.attrs["registration"]
    'aligned'
    """
    georeferenced = register_by_coordinates(scene)
    if georeferenced is not None:
        return georeferenced
    guide_shape = get_variable(scene, "guide").shape[:2]
    infrared_shape = get_variable(scene, "infrared").shape
    check_size_order(guide_shape, infrared_shape)
    scene = reset_registration(scene, "aligned")

    height, width = infrared_shape
    level = build_alignment_level(scene)
    if level.frames.standardisation.signed_std == 0:  # a constant image is invariant to any warp
        return scene
    if min(infrared_shape) < _MIN_INFRARED_LENGTH:
        reason = (
            f"the infrared image is too small to match ({width}x{height} pixels; each side needs "
            f"at least {_MIN_INFRARED_LENGTH})"
        )
        return record_failure(scene, reason, strict)

    outcome = _estimate_geometry(level, INFRARED_VIEW.get(scene))
    if outcome.failure_reason is not None:
        reason = _diagnose_mirroring(level) or outcome.failure_reason
        return record_failure(scene, reason, strict)
    if outcome.rig is None:
        return scene
    scene = reset_registration(scene, "estimated", rig=outcome.rig.to_yaml())
    return estimate_flow(scene) if outcome.needs_flow else scene


def _estimate_geometry(level: AlignmentLevel, infrared_view: np.ndarray | None) -> _Outcome:
    """Estimate a homography, then choose between distortion, parallax, failure and no warp."""
    translation = _fit_translation(level)
    from_prior = None if infrared_view is None else estimate_near_prior(level, infrared_view)
    estimate = estimate_globally(level, translation) if from_prior is None else from_prior
    estimate, matches = _verify_with_blocks(level, estimate)

    rig = _fit_residual_displacement(level, estimate, matches)
    if rig is not None:
        return _Outcome(rig)
    if not estimate.is_reliable or matches.outlier_fraction > _MAX_OUTLIER_FRACTION:
        return _verify_with_flow(level, estimate)
    if _is_aligned(level, estimate.hypothesis, translation):
        return _Outcome()

    hypothesis = select_motion_model(level, estimate.hypothesis)
    if from_prior is None and _is_partial_match(level, hypothesis):
        return _PARTIAL_MATCH
    return _Outcome(_build_planar_rig(level, hypothesis.homography))


def _is_partial_match(level: AlignmentLevel, hypothesis: Hypothesis) -> bool:
    """Return whether a small part of the view accounts for most of the gain."""
    median_gain = level.compute_median_gain(hypothesis.homography)
    return median_gain < _MIN_MEDIAN_GAIN_RATIO * hypothesis.score.gain


def _build_planar_rig(level: AlignmentLevel, homography: np.ndarray) -> Rig:
    """Return the rig without parallax for `homography`."""
    return Rig.planar(level.guide_size, level.infrared_size, homography, direction=(0, 0))


def _verify_with_flow(level: AlignmentLevel, estimate: Estimate) -> _Outcome:
    """Judge a homography that fits poorly by held-out samples, after adding a smooth flow."""
    homography = estimate.hypothesis.homography
    fit = fit_flow(level, homography)
    if not fit.is_improvement:
        if estimate.is_reliable:
            return _PARTIAL_MATCH
        return _Outcome(
            failure_reason="the guide matches the infrared at no scale, rotation or shift"
        )
    if level.compute_median_gain(homography, fit.flow) < _MIN_MEDIAN_GAIN_RATIO * fit.gain:
        return _PARTIAL_MATCH
    return _Outcome(_build_planar_rig(level, homography), needs_flow=True)


def _diagnose_mirroring(level: AlignmentLevel) -> str | None:
    """Return a failure reason that names the flip under which the images match, if there is one."""
    frames = level.full_frames
    flipped = frames._replace(
        infrared=np.flip(frames.infrared, 1).copy(), weight=np.flip(frames.weight, 1).copy()
    )
    level = AlignmentLevel(flipped, level.guide_size)
    # A half turn of the left-right flip is the top-bottom flip.
    hypothesis, is_reliable = estimate_by_search(level, quarter_turns=[0, 2])
    if not (is_reliable or fit_flow(level, hypothesis.homography).is_improvement):
        return None
    if _is_partial_match(level, hypothesis):
        return None
    flip = "left to right" if hypothesis.homography[0, 0] > 0 else "top to bottom"
    return f"the infrared image is a mirror image of the guide (flip one of them {flip})"


def _fit_translation(level: AlignmentLevel) -> Hypothesis:
    """Refine the nominal homography by a translation only."""
    homography = level.refine_homography(
        level.nominal_homography, MotionModel.TRANSLATION, _TRANSLATION_ITERATION_COUNT
    )
    return Hypothesis(homography, level.compute_score(homography))


def _verify_with_blocks(level: AlignmentLevel, estimate: Estimate) -> tuple[Estimate, BlockMatches]:
    """Return `estimate`, or a better one that its displaced blocks agree on, with its matches."""
    matches = match_blocks(level, estimate.hypothesis.homography)
    if matches.has_displacement:
        consensus = estimate_from_consensus(level, estimate.hypothesis, matches)
        if consensus is not None:
            return consensus, match_blocks(level, consensus.hypothesis.homography)
    return estimate, matches


def _fit_residual_displacement(
    level: AlignmentLevel, estimate: Estimate, matches: BlockMatches
) -> Rig | None:
    """Return a rig whose lens distortion or parallax explains the displaced blocks, or None."""
    homography = estimate.hypothesis.homography
    if estimate.is_reliable and matches.has_displacement:
        rig = fit_radial_distortion(matches, homography)
        if rig is not None:
            return rig
    # Parallax alone can be the reason that no homography is reliable.
    if matches.displaced_fraction > _PARALLAX_DISPLACED_FRACTION or not estimate.is_reliable:
        return fit_parallax(level, homography)
    return None


def _is_aligned(level: AlignmentLevel, best: Hypothesis, translation: Hypothesis) -> bool:
    """Return whether `translation` is small enough for `fit_sensor` and equivalent to `best`."""
    distance = level.compute_distance(best.homography, translation.homography)
    saturated_distance = min(distance, _GAIN_MARGIN_SATURATION_DISTANCE)
    relative_margin = _RELATIVE_GAIN_MARGIN + _RELATIVE_GAIN_MARGIN_PER_PIXEL * saturated_distance
    standard_error = 1 / np.sqrt(best.score.effective_sample_count)
    margin = _ABSOLUTE_GAIN_MARGIN + relative_margin * best.score.gain + standard_error
    max_distance: float = _MAX_SIGNIFICANT_DISTANCE * level.binning_scale
    if best.score.gain - translation.score.gain < margin:
        max_distance = _MAX_INSIGNIFICANT_DISTANCE
    shift = level.compute_distance(translation.homography, level.nominal_homography)
    return shift < _MAX_SENSOR_SHIFT * level.binning_scale and distance < max_distance
