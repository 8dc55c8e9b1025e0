"""The epipolar direction and the sign of disparity, from the displacements of matched blocks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.inference.network import BUNDLED_MODELS, load_network
from infrasharp.stages.registration.stereo.disparity_sign import estimate_disparity_sign
from infrasharp.stages.registration.stereo.matching import estimate_disparity_range

from .blocks import BlockMatches, match_blocks
from .homography import build_intrinsic_matrix
from .level import AlignmentLevel

_CANDIDATE_ANGLES = np.radians(np.arange(0, 180, 0.5))
# The matches are subsampled to between one and two times this number.
_SUBSAMPLED_BLOCK_COUNT = 300
# The relative ridge penalty on each of `homography.GENERATORS`.
_GENERATOR_PENALTIES = (0.1, 0.1, 1, 1, 1, 1, 3, 3)
# Factors on those penalties, for a homography that was estimated and one that was calibrated.
_ESTIMATED_REGULARISATION = 0.02
_CALIBRATED_REGULARISATION = 1e4
# Scales of the Geman-McClure loss in successive reweighting iterations, in level pixels.
_LOSS_SCALES = (3, 2, 1, 0.5, 0.3, 0.3)
_MAX_INLIER_RESIDUAL = 0.5  # level pixels

_REMATCH_ITERATION_COUNT = 2
# Parallax is accepted if it explains this fraction and this number of the displaced blocks.
_MIN_INLIER_FRACTION = 0.7
_MIN_INLIER_COUNT = 20


class _EpipolarFit(NamedTuple):
    """A unit (x, y) direction, the homography update fitted with it, and their support.

    `inlier_fraction` is the fraction of the displaced blocks whose offset is parallel to
    `direction` after the update.
    """

    direction: np.ndarray
    update_parameters: np.ndarray
    inlier_fraction: float


def fit_parallax(level: AlignmentLevel, homography: np.ndarray) -> Rig | None:
    """Return a planar rig whose parallax explains the displaced blocks, or None if none does."""
    for _ in range(_REMATCH_ITERATION_COUNT):
        matches = match_blocks(level, homography)
        if not matches.has_displacement:
            return None
        fit = _fit_epipolar_direction(matches, _ESTIMATED_REGULARISATION)
        homography = matches.level.update_homography(homography, fit.update_parameters)
    inlier_count = fit.inlier_fraction * matches.displaced_count
    if fit.inlier_fraction < _MIN_INLIER_FRACTION or inlier_count < _MIN_INLIER_COUNT:
        return None
    rig = Rig.planar(level.guide_size, level.infrared_size, homography)
    return _add_parallax(matches.level, rig, fit.direction)


def estimate_baseline(level: AlignmentLevel, rig: Rig) -> Rig | None:
    """Return the planar `rig` with its baseline direction, or None if no block matches.

    The parallax is zero if the scene lies in the rig's plane.
    """
    infrared_matrix = build_intrinsic_matrix(rig.infrared)
    guide_matrix = build_intrinsic_matrix(rig.guide)
    homography = infrared_matrix @ rig.homography @ np.linalg.inv(guide_matrix)
    pixel_rig = Rig.planar(rig.guide.size, rig.infrared.size, homography)
    matches = match_blocks(level, homography)
    if matches.is_displaced.size == 0:
        return None
    if matches.displaced_count == 0:
        return pixel_rig.with_baseline_direction((0, 0))
    fit = _fit_epipolar_direction(matches, _CALIBRATED_REGULARISATION)
    return _add_parallax(matches.level, pixel_rig, fit.direction)


def _fit_epipolar_direction(matches: BlockMatches, regularisation: float) -> _EpipolarFit:
    """Find the direction normal to which a small homography update best explains the offsets.

    All candidate angles are fitted at once by iteratively reweighted ridge regression.
    """
    normals = np.stack([-np.sin(_CANDIDATE_ANGLES), np.cos(_CANDIDATE_ANGLES)], axis=1)
    stride = max(1, len(matches.is_displaced) // _SUBSAMPLED_BLOCK_COUNT)
    basis = matches.level.compute_motion_basis(*matches.position[:, ::stride])
    design = np.einsum("ac,mcn->anm", normals, basis)  # (angle, block, generator)
    normal_offset = normals @ matches.offset[:, ::stride]  # (angle, block)
    ridge = regularisation * np.diag(_GENERATOR_PENALTIES)

    residual = normal_offset
    for scale in _LOSS_SCALES:
        weighted = (design / ((1 + (residual / scale) ** 2) ** 2)[..., None]).mT
        parameters = np.linalg.solve(weighted @ design + ridge, weighted @ normal_offset[..., None])
        residual = normal_offset - (design @ parameters)[..., 0]

    squared_scale = _LOSS_SCALES[-1] ** 2
    data_cost = (residual**2 / (residual**2 + squared_scale)).sum(axis=1)
    ridge_cost = (parameters.mT @ ridge @ parameters).ravel() / squared_scale
    best = (data_cost + ridge_cost).argmin()
    is_inlier = np.abs(residual[best, matches.is_displaced[::stride]]) < _MAX_INLIER_RESIDUAL
    angle = _CANDIDATE_ANGLES[best]
    return _EpipolarFit(
        direction=np.array([np.cos(angle), np.sin(angle)]),
        update_parameters=parameters[best, :, 0],
        inlier_fraction=float(is_inlier.mean()) if is_inlier.size else 0.0,
    )


def _add_parallax(level: AlignmentLevel, rig: Rig, direction: np.ndarray) -> Rig:
    """Add parallax to `rig` along `direction`, signed so that disparity falls with depth."""
    homography = np.array(rig.homography)
    guide_direction = level.compute_footprint(homography) @ direction
    # The infrared displacement per guide pixel of disparity. It has one direction over the whole
    # sensor, even if the homography has perspective.
    step = np.linalg.solve(level.binning, np.append(direction, 0)) / np.hypot(*guide_direction)
    guide_centre = [rig.guide.size[0] / 2, rig.guide.size[1] / 2, 1]
    rig = replace(rig, parallax=tuple(-step * (homography[2] @ guide_centre)))

    network = load_network(BUNDLED_MODELS["matcher"])
    disparity_range = estimate_disparity_range(level.full_frames, rig)
    sign = estimate_disparity_sign(level.full_frames, rig, disparity_range, network)
    return replace(rig, parallax=tuple(sign * np.array(rig.parallax)), near=1)
