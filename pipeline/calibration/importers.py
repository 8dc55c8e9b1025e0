"""Conversion of OpenCV, Kalibr and ROS calibrations to a rig."""

import numpy as np

from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.errors import InputError
from infrasharp.stages.geometry.camera import Camera
from infrasharp.stages.geometry.rig import Rig

from .formats import CameraRecord, read_calibration_file

_LENS_MODEL_ALIASES = {
    "plumb_bob": "radtan",
    "rational_polynomial": "radtan",
    "none": "radtan",
    "equi": "equidistant",
    "fisheye": "equidistant",
}
# Both lens models accept this many distortion coefficients.
_AMBIGUOUS_COEFFICIENT_COUNT = 4
# The ratio of pixel counts from which the smaller camera is assumed to be the infrared.
_MIN_PIXEL_COUNT_RATIO = 1.2
_MAX_SKEW = 1e-3  # fraction of the focal length


def import_rig(
    *files: PathLike,
    infrared: int | None = None,
    infrared_size: tuple[int, int] | None = None,
    guide_size: tuple[int, int] | None = None,
    lens: str | None = None,
) -> Rig:
    """Convert a Kalibr camchain, two ROS camera_info files, or OpenCV XML or YAML files to a rig.

    Parameters
    ----------
    *files : path-like
        Files that together contain two cameras and their relative pose. OpenCV's ``R`` and ``T``
        map points from the first camera's frame to the second's.
    infrared : {0, 1}, optional
        The index of the infrared camera, in the order of the files. By default it is the camera
        with fewer pixels.
    infrared_size, guide_size : tuple of int, optional
        The (width, height) in pixels, if the files omit it.
    lens : {"radtan", "equidistant"}, optional
        The lens model, if OpenCV files contain four distortion coefficients and name no model.

    Returns
    -------
    Rig
        A rig with a pose, whose baseline is in the length unit of the files.

    Raises
    ------
    InputError
        If a file is missing or malformed, or the calibration is incomplete, ambiguous, unsupported
        or inconsistent with the arguments. The message names what to supply.

    See Also
    --------
    calibrate : Calibrate a rig from chessboard images.

    Notes
    -----
    OpenCV files require the ``opencv`` extra.

    Examples
    --------
    >>> from pathlib import Path
    >>> import infrasharp
    >>> camchain = '''
    ... cam0:
    ...   camera_model: pinhole
    ...   intrinsics: [520, 520, 319.5, 239.5]
    ...   distortion_model: radtan
    ...   distortion_coeffs: [-0.08, 0.02, 0, 0]
    ...   resolution: [640, 480]
    ... cam1:
    ...   camera_model: pinhole
    ...   intrinsics: [170, 170, 79.5, 59.5]
    ...   distortion_model: radtan
    ...   distortion_coeffs: [-0.25, 0.05, 0, 0]
    ...   resolution: [160, 120]
    ...   T_cn_cnm1: [[1, 0, 0, -0.05], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    ... '''
    >>> _ = Path("camchain.yaml").write_text(camchain)
    >>> rig = infrasharp.import_rig("camchain.yaml")
    >>> rig.infrared.size, rig.baseline
    ((160, 120), 0.05)
    """
    cameras: list[CameraRecord] = []
    pose = None
    for path in files:
        calibration = read_calibration_file(path)
        cameras += calibration.cameras
        if calibration.relative_pose is not None:
            pose = calibration.relative_pose
    if len(cameras) > 2:
        raise InputError(f"the files contain {len(cameras)} cameras; keep only the rig's two")
    if pose is None and len(cameras) == 2:
        pose = _compute_relative_pose(cameras[0], cameras[1])
    if pose is None or len(cameras) < 2:
        has_sizes = infrared_size is not None and guide_size is not None
        missing = _describe_missing_data(cameras, pose is not None, has_sizes)
        raise InputError(f"the calibration lacks {missing}; give files that contain it")

    if infrared is None:
        infrared = _infer_infrared_index(cameras)
    if infrared not in (0, 1):
        raise InputError(f"infrared is {infrared!r}; give the camera's index, 0 or 1")
    guide_to_infrared = pose if infrared == 1 else np.linalg.inv(pose)
    return Rig.from_pose(
        _build_camera(cameras[1 - infrared], guide_size, lens, "guide"),
        _build_camera(cameras[infrared], infrared_size, lens, "infrared"),
        guide_to_infrared[:3, :3],
        guide_to_infrared[:3, 3],
    )


def _compute_relative_pose(first: CameraRecord, second: CameraRecord) -> np.ndarray | None:
    """Return the 4x4 pose from `first` to `second`, or None if it is unknown or has no baseline."""
    if first.pose is None or second.pose is None:
        return None
    pose = second.pose @ np.linalg.inv(first.pose)
    return pose if pose[:3, 3].any() else None


def _describe_missing_data(cameras: list[CameraRecord], has_pose: bool, has_sizes: bool) -> str:
    """List everything that an incomplete calibration lacks, for an error message."""
    absent_cameras = ("first", "second")[len(cameras) :]
    missing = [f"the {ordinal} camera's intrinsics" for ordinal in absent_cameras]
    if not has_pose:
        missing.append("the pose between the cameras (R and T, T_cn_cnm1, or a baseline in P)")
    if not has_sizes and any(camera.size is None for camera in cameras):
        missing.append("the image size")
    return ", and ".join(missing)


def _infer_infrared_index(cameras: list[CameraRecord]) -> int:
    """Return the index of the camera with clearly fewer pixels."""
    # An unknown size is approximated by twice the principal point.
    pixel_counts = [
        np.prod(2 * camera.matrix[:2, 2] if camera.size is None else camera.size)
        for camera in cameras
    ]
    if max(pixel_counts) < _MIN_PIXEL_COUNT_RATIO * min(pixel_counts):
        raise InputError(
            f"the cameras have similar sizes ({pixel_counts[0]:.0f} and {pixel_counts[1]:.0f} "
            "pixels); give infrared as the infrared camera's index, 0 or 1"
        )
    return int(np.argmin(pixel_counts))


def _build_camera(
    record: CameraRecord, size: tuple[int, int] | None, lens: str | None, role: str
) -> Camera:
    """Convert `record`, using `size` and `lens` for what it omits; `role` names it in errors."""
    if record.size is None and size is None:
        raise InputError(f"the calibration lacks the {role}'s image size; give it as {role}_size")
    if record.size is not None and size is not None and tuple(record.size) != tuple(size):
        stored_size = tuple(np.ravel(record.size).tolist())
        raise InputError(f"{role}_size is {size}, but the files give {stored_size}; omit it")
    is_ambiguous = np.size(record.distortion) == _AMBIGUOUS_COEFFICIENT_COUNT
    model = record.model or (lens if is_ambiguous else "radtan")
    if model is None:
        raise InputError(
            f"the {role}'s {_AMBIGUOUS_COEFFICIENT_COUNT} distortion coefficients fit two lens "
            "models; give lens as radtan or equidistant"
        )
    (fx, skew, cx), (_, fy, cy), last_row = record.matrix
    if abs(skew) > _MAX_SKEW * abs(fx) or not np.allclose(last_row, [0, 0, 1]):
        raise InputError(
            f"the {role}'s camera matrix {record.matrix.tolist()} is skewed or transposed; give "
            "it as [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]"
        )
    model = _LENS_MODEL_ALIASES.get(model, model)
    return Camera(size or record.size, (fx, fy), (cx, cy), record.distortion, model)
