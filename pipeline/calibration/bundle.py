"""Bundle adjustment of two cameras, their relative pose, and a chessboard's shape and poses.

The unknowns are the `shared` vector, which applies to every view, and the (view, pose) array
`poses` of the board in the guide's frame. Lengths in space are in board squares.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from infrasharp.stages.geometry.camera import Camera

# Indices along every camera axis.
GUIDE, INFRARED = 0, 1
CAMERA_NAMES = ("guide", "infrared")

# The layout of one camera's intrinsics.
LOG_FOCAL = 0  # log(fx)
_LOG_ASPECT_RATIO = 1  # log(fy / fx)
_PRINCIPAL_POINT = slice(2, 4)  # (x, y) from the image's centre, as fractions of its size
_DISTORTION = slice(4, 9)  # k1, k2, p1, p2, k3
K1 = _DISTORTION.start
INTRINSIC_COUNT = 9

# The layout of one pose.
ROTATION = slice(0, 3)  # a rotation vector
TRANSLATION = slice(3, 6)
_POSE_LENGTH = 6

# The layout of `shared`.
_INTRINSICS = slice(0, 2 * INTRINSIC_COUNT)  # the guide's, then the infrared's
RELATIVE_POSE = slice(_INTRINSICS.stop, _INTRINSICS.stop + _POSE_LENGTH)  # guide to infrared
_BOARD_OFFSETS = slice(RELATIVE_POSE.stop, None)  # (x, y, z) of each corner from a perfect board

# Standard deviations of weak zero-mean priors, which constrain what the views do not determine.
_INTRINSIC_PRIOR_STD = np.empty(INTRINSIC_COUNT)
_INTRINSIC_PRIOR_STD[LOG_FOCAL] = np.inf
_INTRINSIC_PRIOR_STD[_LOG_ASPECT_RATIO] = 0.01
_INTRINSIC_PRIOR_STD[_PRINCIPAL_POINT] = 0.05
_INTRINSIC_PRIOR_STD[_DISTORTION] = 0.5, 0.2, 0.004, 0.004, 0.05
_BOARD_PRIOR_STD = 0.02  # squares

# Outlier views keep this weight, so that their poses and errors remain defined.
_OUTLIER_WEIGHT = 1e-3
_DIFFERENCE_STEP = 1e-6
_LOSS_SCALE = 2  # standard deviations of the noise
_COST_TOLERANCE = 1e-5
_MAX_EVALUATION_COUNT = 60


def pack_shared(intrinsics: np.ndarray, relative_pose: np.ndarray, board: np.ndarray) -> np.ndarray:
    """Return `shared` for (camera, intrinsic) parameters, a relative pose and a perfect board."""
    return np.concatenate([intrinsics.ravel(), relative_pose, np.zeros(board.size)])


def get_intrinsics(shared: np.ndarray) -> np.ndarray:
    """Return the (camera, intrinsic) part of `shared`."""
    return shared[_INTRINSICS].reshape(len(CAMERA_NAMES), INTRINSIC_COUNT)


class BundleProblem(NamedTuple):
    """The observations of a bundle adjustment.

    Attributes
    ----------
    board
        (corner, xyz): the corners of a perfect board.
    corners
        (camera, view, corner, xy): the detected corners, in pixels.
    sizes
        Each camera's (width, height).
    """

    board: np.ndarray
    corners: np.ndarray
    sizes: list[tuple[int, int]]

    def build_camera(self, shared: np.ndarray, camera_index: int) -> Camera:
        """Return the camera `GUIDE` or `INFRARED` that `shared` describes."""
        intrinsics, size = get_intrinsics(shared)[camera_index], self.sizes[camera_index]
        log_focal = intrinsics[LOG_FOCAL]
        focal = np.exp([log_focal, log_focal + intrinsics[_LOG_ASPECT_RATIO]])
        centre = (intrinsics[_PRINCIPAL_POINT] + 0.5) * size - 0.5
        return Camera(size, tuple(focal), tuple(centre), tuple(intrinsics[_DISTORTION]))

    def compute_residuals(self, shared: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the (camera, view, corner, xy) reprojection residuals, in pixels."""
        board = self.board + shared[_BOARD_OFFSETS].reshape(-1, 3)
        board_rotations = Rotation.from_rotvec(poses[:, ROTATION]).as_matrix()
        guide_points = board @ board_rotations.mT + poses[:, None, TRANSLATION]
        relative_pose = shared[RELATIVE_POSE]
        relative_rotation = Rotation.from_rotvec(relative_pose[ROTATION]).as_matrix()
        infrared_points = guide_points @ relative_rotation.T + relative_pose[TRANSLATION]
        projected = [
            _project_points(self.build_camera(shared, GUIDE), guide_points),
            _project_points(self.build_camera(shared, INFRARED), infrared_points),
        ]
        return np.stack(projected) - self.corners

    def adjust_bundle(
        self, shared: np.ndarray, poses: np.ndarray, is_inlier: np.ndarray, noise_std: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the optimised `shared` and `poses`, weighting each camera by `1 / noise_std`."""
        view_weight = np.where(is_inlier, 1, _OUTLIER_WEIGHT) / noise_std[:, None]
        prior_weight = np.zeros(len(shared))
        prior_weight[_INTRINSICS] = np.tile(1 / _INTRINSIC_PRIOR_STD, len(CAMERA_NAMES))
        prior_weight[_BOARD_OFFSETS] = 1 / _BOARD_PRIOR_STD
        objective = _Objective(self, view_weight, prior_weight)
        result = least_squares(
            objective.compute_residuals,
            np.append(shared, poses),
            objective.compute_jacobian,
            loss="soft_l1",
            f_scale=_LOSS_SCALE,
            x_scale="jac",
            ftol=_COST_TOLERANCE,
            max_nfev=_MAX_EVALUATION_COUNT,
        )
        return objective.unpack_parameters(result.x)


def _project_points(camera: Camera, points: np.ndarray) -> np.ndarray:
    """Project (..., xyz) points in the camera's frame to (..., xy) pixels."""
    x, y, z = np.moveaxis(points, -1, 0)
    return np.stack(camera.to_pixels(x / z, y / z), axis=-1)


class _Objective(NamedTuple):
    """The least-squares objective over one vector: `shared`, followed by the flattened `poses`.

    `view_weight` is (camera, view), and `prior_weight` has the layout of `shared`.
    """

    problem: BundleProblem
    view_weight: np.ndarray
    prior_weight: np.ndarray

    def unpack_parameters(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split `parameters` into `shared` and `poses`."""
        shared_count = len(self.prior_weight)
        return parameters[:shared_count], parameters[shared_count:].reshape(-1, _POSE_LENGTH)

    def compute_residuals(self, parameters: np.ndarray) -> np.ndarray:
        """Return the weighted reprojection residuals, followed by those of the priors."""
        shared, _ = self.unpack_parameters(parameters)
        return np.append(self._compute_data_residuals(parameters), self.prior_weight * shared)

    def compute_jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """Return the Jacobian of `compute_residuals` by forward differences.

        A residual depends on one board corner and one pose, so a single difference gives one
        coordinate's derivative for all the corners, or for all the poses.
        """
        residuals = self._compute_data_residuals(parameters)

        def compute_difference(indices: np.ndarray | int) -> np.ndarray:
            """Return the difference quotient for one simultaneous step in all of `indices`."""
            perturbed = parameters.copy()
            perturbed[indices] += _DIFFERENCE_STEP
            return (self._compute_data_residuals(perturbed) - residuals) / _DIFFERENCE_STEP

        shared_count = len(self.prior_weight)
        views, corners = np.arange(residuals.shape[1]), np.arange(residuals.shape[2])
        jacobian = np.zeros((*residuals.shape, len(parameters)))
        for index in range(_BOARD_OFFSETS.start):
            jacobian[..., index] = compute_difference(index)
        # Indexing with two separated arrays moves their common axis to the front.
        for coordinate in range(3):
            indices = _BOARD_OFFSETS.start + 3 * corners + coordinate
            jacobian[:, :, corners, :, indices] = np.moveaxis(compute_difference(indices), 2, 0)
        for coordinate in range(_POSE_LENGTH):
            indices = shared_count + _POSE_LENGTH * views + coordinate
            jacobian[:, views, :, :, indices] = np.moveaxis(compute_difference(indices), 1, 0)
        prior_jacobian = self.prior_weight[:, None] * np.eye(shared_count, len(parameters))
        return np.vstack([jacobian.reshape(-1, len(parameters)), prior_jacobian])

    def _compute_data_residuals(self, parameters: np.ndarray) -> np.ndarray:
        """Return the weighted (camera, view, corner, xy) reprojection residuals."""
        residuals = self.problem.compute_residuals(*self.unpack_parameters(parameters))
        return self.view_weight[..., None, None] * residuals
