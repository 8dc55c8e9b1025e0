"""Radial distortion of the infrared lens, from the displacements of matched blocks."""

from dataclasses import replace

import numpy as np

from infrasharp.stages.geometry.camera import Camera
from infrasharp.stages.geometry.layout import is_on_sensor
from infrasharp.stages.geometry.rig import Rig
from infrasharp.stages.numerics.resample import sample_bilinear
from infrasharp.stages.registration.frames import Frames

from .blocks import BlockMatches, match_blocks
from .homography import build_intrinsic_matrix, transform_points
from .level import AlignmentLevel

# Blocks match better once the frame is nearly undistorted, so fitting and matching alternate.
_REMATCH_ITERATION_COUNT = 3
# The largest fraction of the initially displaced blocks that may remain after each iteration,
# and after the last.
_MAX_INTERMEDIATE_DISPLACED_RATIO = 0.7
_MAX_FINAL_DISPLACED_RATIO = 0.2

# The parameter vector: the first 8 entries of a homography update, then k1 and k2.
_HOMOGRAPHY_UPDATE = slice(0, 8)
_RADIAL_COEFFICIENTS = slice(8, 10)
_K2 = 9
_PARAMETER_COUNT = 10

_LOSS_SCALE = 0.4  # level pixels
# The residual of a point beyond the valid radius of the lens model, in multiples of _LOSS_SCALE.
_INVALID_RESIDUAL = 10
_K2_PENALTY = 3
_MAX_EVALUATION_COUNT = 12


def fit_radial_distortion(matches: BlockMatches, homography: np.ndarray) -> Rig | None:
    """Return a rig without parallax whose lens explains the displaced blocks, or None."""
    frames, size = matches.level.full_frames, matches.level.infrared_size
    # Ideal coordinates are 0 at the centre of the sensor and have radius 1 at its corners.
    radius = np.hypot(*size) / 2
    pinhole = Camera(size, (radius, radius), ((size[0] - 1) / 2, (size[1] - 1) / 2))
    intrinsics = build_intrinsic_matrix(pinhole)
    guide_to_ideal = tuple(np.linalg.solve(intrinsics, homography))
    rig = Rig(Camera(matches.level.guide_size), pinhole, guide_to_ideal, (0, 0, 0), near=1)

    initial_count = matches.displaced_count
    for _ in range(_REMATCH_ITERATION_COUNT):
        rig = _refine_rig(rig, matches, intrinsics)
        level = AlignmentLevel(_undistort_infrared(frames, rig.infrared, pinhole), rig.guide.size)
        matches = match_blocks(level, intrinsics @ rig.homography)
        if (
            matches.displaced_count > _MAX_INTERMEDIATE_DISPLACED_RATIO * initial_count
            or matches.stationary_count < initial_count
        ):
            return None
    return rig if matches.displaced_count < _MAX_FINAL_DISPLACED_RATIO * initial_count else None


def _undistort_infrared(frames: Frames, camera: Camera, pinhole: Camera) -> Frames:
    """Resample the infrared of `frames` from `camera` to the distortion-free `pinhole`."""
    height, width = frames.infrared.shape
    rows, columns = np.indices((height, width))
    x, y = camera.to_pixels(*pinhole.to_ideal(columns, rows))
    infrared, weight = sample_bilinear(np.stack([frames.infrared, frames.weight]), x, y)
    return frames._replace(infrared=infrared, weight=weight * is_on_sensor(x, y, camera.size))


def _refine_rig(rig: Rig, matches: BlockMatches, intrinsics: np.ndarray) -> Rig:
    """Fit the homography, k1 and k2 to `matches` made on a frame undistorted with `rig`."""
    from scipy.optimize import least_squares  # slow to import, and seldom needed

    level_to_ideal = np.linalg.inv(matches.level.binning @ intrinsics)
    level_to_guide = np.linalg.inv(rig.homography) @ level_to_ideal
    ideal_points = transform_points(level_to_ideal, *matches.position)
    infrared_points = np.array(rig.infrared.to_pixels(*ideal_points))
    guide_points = transform_points(level_to_guide, *(matches.position + matches.offset))
    loss_scale = _LOSS_SCALE / matches.level.binning_scale

    def build_rig(parameters: np.ndarray) -> Rig:
        """Return `rig` updated by `parameters`."""
        update = np.eye(3) + np.append(parameters[_HOMOGRAPHY_UPDATE], 0).reshape(3, 3)
        camera = replace(rig.infrared, distortion=tuple(parameters[_RADIAL_COEFFICIENTS]))
        return replace(rig, homography=tuple(update @ rig.homography), infrared=camera)

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        """Return the scaled reprojection errors, followed by the penalty on k2."""
        projected_points = np.array(build_rig(parameters).to_infrared(*guide_points))
        residuals = (projected_points - infrared_points) / loss_scale
        penalty = _K2_PENALTY * parameters[_K2]
        return np.append(np.nan_to_num(residuals, nan=_INVALID_RESIDUAL), penalty)

    initial = np.zeros(_PARAMETER_COUNT)
    initial[_RADIAL_COEFFICIENTS] = rig.infrared.distortion or (0, 0)
    fit = least_squares(compute_residuals, initial, loss="soft_l1", max_nfev=_MAX_EVALUATION_COUNT)
    return build_rig(fit.x)
