"""A calibrated rig, with OpenCV's projection as the reference for its geometry."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from infrasharp import Camera

GUIDE = Camera((1280, 720), (900, 905), (630, 370), (-0.1, 0.03, 0.001, -0.002, 0.004))
INFRARED = Camera((160, 120), (150, 151), (81, 58), (-0.3, 0.1, 0.002, 0.001, 0))
FISHEYE = Camera((160, 120), (100, 101), (81, 58), (0.02, -0.01, 0.003, 0.001), "equidistant")
ROTATION = Rotation.from_rotvec([0.02, -0.03, 0.01]).as_matrix()
TRANSLATION = np.array([-0.05, 0.01, 0.002])
POINTS = np.random.default_rng(0).uniform([-0.4, -0.3, 1], [0.4, 0.3, 3], (50, 3))


def build_camera_matrix(camera):
    (fx, fy), (cx, cy) = camera.focal, camera.centre
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def project_with_opencv(camera, points):
    """Return the (column, row) of 3-D points in the camera's frame."""
    project = cv2.fisheye.projectPoints if camera.model == "equidistant" else cv2.projectPoints
    matrix, distortion = build_camera_matrix(camera), np.array(camera.distortion)
    pixels, _ = project(points[None], np.zeros(3), np.zeros(3), matrix, distortion)
    return pixels.reshape(-1, 2).T


def assert_rig_matches_opencv(rig, infrared=INFRARED):
    disparity = GUIDE.focal[0] * rig.baseline / POINTS[:, 2]
    expected = project_with_opencv(infrared, POINTS @ ROTATION.T + TRANSLATION)
    actual = rig.to_infrared(*project_with_opencv(GUIDE, POINTS), disparity)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
