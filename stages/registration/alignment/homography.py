"""Homographies and the generators that parametrise small updates to them."""

from enum import IntEnum

import numpy as np

from infrasharp.stages.geometry.camera import Camera

# A small update is `identity + sum(parameters[k] * GENERATORS[k])`.
GENERATORS = np.array(
    [
        [[0, 0, 1], [0, 0, 0], [0, 0, 0]],  # translation along x
        [[0, 0, 0], [0, 0, 1], [0, 0, 0]],  # translation along y
        [[1, 0, 0], [0, 1, 0], [0, 0, 0]],  # isotropic scale
        [[0, -1, 0], [1, 0, 0], [0, 0, 0]],  # rotation
        [[1, 0, 0], [0, -1, 0], [0, 0, 0]],  # aspect ratio
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],  # shear
        [[0, 0, 0], [0, 0, 0], [1, 0, 0]],  # perspective along x
        [[0, 0, 0], [0, 0, 0], [0, 1, 0]],  # perspective along y
    ],
    float,
)


class MotionModel(IntEnum):
    """A family of transforms; the value is the number of leading `GENERATORS` that span it."""

    TRANSLATION = 2
    SIMILARITY = 4
    AFFINE = 6
    PROJECTIVE = 8


def transform_points(
    homography: np.ndarray, x: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `homography` to the points (x, y), preserving their floating-point dtype."""
    u, v, w = (a * x + b * y + c for a, b, c in homography.tolist())
    w = np.maximum(w, 1e-6)
    return u / w, v / w


def compute_jacobian(homography: np.ndarray, x: float, y: float) -> np.ndarray:
    """Return the 2x2 Jacobian of `homography` at the point (x, y)."""
    u, v, w = homography @ [x, y, 1]
    return (homography[:2, :2] - np.outer([u / w, v / w], homography[2, :2])) / w


def build_intrinsic_matrix(camera: Camera) -> np.ndarray:
    """Return the homography from ideal coordinates to pixels, ignoring lens distortion."""
    (fx, fy), (cx, cy) = camera.focal, camera.centre
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
