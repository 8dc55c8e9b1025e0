"""A rig from several views of a board: initialisation, bundle adjustment and outlier rejection."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from infrasharp.stages.errors import InputError, import_extra
from infrasharp.stages.geometry.rig import Rig

from .bundle import (
    GUIDE,
    INFRARED,
    INTRINSIC_COUNT,
    K1,
    LOG_FOCAL,
    RELATIVE_POSE,
    ROTATION,
    TRANSLATION,
    BundleProblem,
    get_intrinsics,
    pack_shared,
)
from .ordering import match_corner_order, order_infrared_corners

MIN_VIEW_COUNT = 3
# The focal lengths are unobservable unless two of the board's normals differ by this much.
_MIN_TILT_DEGREES = 5

# The standard deviation of the corner positions, in each camera's pixels.
_INITIAL_NOISE_STD = (1.0, 0.3)  # guide, infrared
_MIN_NOISE_STD = 0.03
# Motion of the board between the exposures affects both cameras, so the more precise one is
# assigned at least this fraction of the other's angular noise.
_MIN_ANGULAR_NOISE_RATIO = 0.6

# A view is an outlier if its RMS error in either camera exceeds both of these.
_OUTLIER_NOISE_MULTIPLE = 3
_MIN_OUTLIER_ERROR = 0.3  # pixels
# Beyond this fraction of the views, a view must exceed that threshold by this factor.
_MAX_OUTLIER_FRACTION = 0.2
_GROSS_OUTLIER_FACTOR = 3


class RigFit(NamedTuple):
    """A fitted rig. `corners` and `residuals` are (camera, view, corner, xy), in pixels."""

    rig: Rig
    corners: np.ndarray
    residuals: np.ndarray
    is_inlier: np.ndarray


def compute_rms_errors(residuals: np.ndarray) -> np.ndarray:
    """Reduce (..., corner, xy) residuals to their RMS length over the corners."""
    return np.sqrt((residuals**2).sum(axis=-1).mean(axis=-1))


def fit_views(
    guide_grids: np.ndarray, infrared_grids: np.ndarray, sizes: list[tuple[int, int]], square: float
) -> RigFit:
    """Fit a rig to (view, row, column, xy) corners, rejecting views that are outliers."""
    problem = _build_problem(guide_grids, infrared_grids, sizes)
    shared, poses = _initialise_parameters(problem)
    shared, poses, is_inlier = _adjust_with_outlier_rejection(problem, shared, poses)
    relative_pose = shared[RELATIVE_POSE]
    rig = Rig.from_pose(
        problem.build_camera(shared, GUIDE),
        problem.build_camera(shared, INFRARED),
        Rotation.from_rotvec(relative_pose[ROTATION]).as_matrix(),
        square * relative_pose[TRANSLATION],
    )
    return RigFit(rig, problem.corners, problem.compute_residuals(shared, poses), is_inlier)


def _build_problem(
    guide_grids: np.ndarray, infrared_grids: np.ndarray, sizes: list[tuple[int, int]]
) -> BundleProblem:
    """Return the observations, with the corners in one order in every image."""
    view_count, row_count, column_count, _ = guide_grids.shape
    rows, columns = np.indices((row_count, column_count))
    board = np.stack([columns, rows, np.zeros(rows.shape)], axis=-1).reshape(-1, 3)
    # The board's deformation is shared between views only if they all start at the same corner.
    guide_grids = np.stack([match_corner_order(grid, guide_grids[0]) for grid in guide_grids])
    infrared_grids = order_infrared_corners(guide_grids, infrared_grids)
    corners = np.stack([guide_grids, infrared_grids]).reshape(2, view_count, -1, 2)
    return BundleProblem(board, corners, sizes)


def _initialise_parameters(problem: BundleProblem) -> tuple[np.ndarray, np.ndarray]:
    """Return initial `shared` and `poses` from a separate calibration of each camera."""
    guide_intrinsics, guide_poses = _calibrate_camera(problem, GUIDE)
    infrared_intrinsics, infrared_poses = _calibrate_camera(problem, INFRARED)
    _check_tilt(guide_poses)
    intrinsics = np.stack([guide_intrinsics, infrared_intrinsics])
    relative_pose = _estimate_relative_pose(guide_poses, infrared_poses)
    return pack_shared(intrinsics, relative_pose, problem.board), guide_poses


def _calibrate_camera(problem: BundleProblem, camera_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one camera's intrinsics and board poses, fitting only the focal length and k1."""
    cv2 = import_extra("cv2", "opencv")
    flags = (
        cv2.CALIB_FIX_PRINCIPAL_POINT
        | cv2.CALIB_FIX_ASPECT_RATIO
        | cv2.CALIB_ZERO_TANGENT_DIST
        | cv2.CALIB_FIX_K2
        | cv2.CALIB_FIX_K3
    )
    image_points = list(problem.corners[camera_index].astype(np.float32))
    object_points = [problem.board.astype(np.float32)] * len(image_points)
    _, matrix, distortion, rotations, translations = cv2.calibrateCamera(
        object_points, image_points, problem.sizes[camera_index], np.eye(3), None, flags=flags
    )
    intrinsics = np.zeros(INTRINSIC_COUNT)
    intrinsics[LOG_FOCAL] = np.log(matrix[0, 0])
    intrinsics[K1] = distortion.flat[0]
    poses = np.hstack([np.reshape(rotations, (-1, 3)), np.reshape(translations, (-1, 3))])
    return intrinsics, poses


def _check_tilt(poses: np.ndarray) -> None:
    """Raise InputError if the board's planes are nearly parallel in all `poses`."""
    normals = Rotation.from_rotvec(poses[:, ROTATION]).apply([0, 0, 1])
    max_tilt = np.degrees(np.arccos((normals @ normals.T).min().clip(-1, 1)))
    if max_tilt < _MIN_TILT_DEGREES:
        raise InputError(
            f"the board's orientation varies by only {max_tilt:.1f} degrees, which leaves the "
            f"focal lengths undetermined; tilt it by at least {_MIN_TILT_DEGREES} degrees between "
            "views, or give one view for a planar rig"
        )


def _estimate_relative_pose(guide_poses: np.ndarray, infrared_poses: np.ndarray) -> np.ndarray:
    """Return the medoid rotation and the median translation from the guide to the infrared."""
    guide_rotations = Rotation.from_rotvec(guide_poses[:, ROTATION])
    rotations = Rotation.from_rotvec(infrared_poses[:, ROTATION]) * guide_rotations.inv()
    total_angles = [(rotations * rotation.inv()).magnitude().sum() for rotation in rotations]
    medoid = rotations[int(np.argmin(total_angles))]
    translations = infrared_poses[:, TRANSLATION] - medoid.apply(guide_poses[:, TRANSLATION])
    return np.concatenate([medoid.as_rotvec(), np.median(translations, axis=0)])


def _adjust_with_outlier_rejection(
    problem: BundleProblem, shared: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Alternate bundle adjustment, noise estimation and the rejection of the worst view.

    Return the optimised `shared` and `poses`, and the mask of inlier views.
    """
    view_count = len(poses)
    is_inlier = np.ones(view_count, bool)
    noise_std = np.array(_INITIAL_NOISE_STD)
    for iteration in range(view_count):
        focal = np.exp(get_intrinsics(shared)[:, LOG_FOCAL])
        noise_floor = _MIN_ANGULAR_NOISE_RATIO * focal * (noise_std / focal).max()
        shared, poses = problem.adjust_bundle(
            shared, poses, is_inlier, np.maximum(noise_std, noise_floor)
        )
        errors = compute_rms_errors(problem.compute_residuals(shared, poses))
        noise_std = np.maximum(np.median(errors[:, is_inlier], axis=1), _MIN_NOISE_STD)
        outlier_index = _find_outlier_view(errors, noise_std, is_inlier)
        if outlier_index is not None:
            is_inlier[outlier_index] = False
        elif iteration > 0:  # the first iteration is weighted by _INITIAL_NOISE_STD only
            break
    return shared, poses, is_inlier


def _find_outlier_view(
    errors: np.ndarray, noise_std: np.ndarray, is_inlier: np.ndarray
) -> int | None:
    """Return the index of the next view to reject, given (camera, view) `errors`, or None."""
    if is_inlier.sum() <= MIN_VIEW_COUNT:
        return None
    threshold = np.maximum(_OUTLIER_NOISE_MULTIPLE * noise_std, _MIN_OUTLIER_ERROR)
    error_ratio = np.where(is_inlier, (errors / threshold[:, None]).max(axis=0), 0)
    next_outlier_fraction = (np.sum(~is_inlier) + 1) / len(is_inlier)
    max_ratio = 1 if next_outlier_fraction <= _MAX_OUTLIER_FRACTION else _GROSS_OUTLIER_FACTOR
    return int(error_ratio.argmax()) if error_ratio.max() > max_ratio else None
