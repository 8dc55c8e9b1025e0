"""Parsers for the calibration files of OpenCV, Kalibr and ROS."""

import re
from typing import Any, NamedTuple

import numpy as np

from infrasharp.stages._utils.storage import PathLike, read_yaml_documents, require_file
from infrasharp.stages.errors import InputError, import_extra

# OpenCV files have no standard keys. These patterns match a key in lower case and without
# punctuation, with one of _OPENCV_CAMERA_TAGS as its prefix or suffix.
_OPENCV_KEY_PATTERNS = {
    "matrix": r"k|m|cm|mtx|cameramatrix|intrinsics?(matrix)?",
    "distortion": r"d|dist|dist(ortion)?coeff?(icient)?s?|distortion",
    "size": r"(image)?size|resolution",
    "width": r"(image)?width",
    "height": r"(image)?height",
    "fisheye": r"fisheye(model)?",
}
_OPENCV_CAMERA_TAGS = ("", "0", "1|l|left", "2|r|right")
_OPENCV_MODEL_BY_FISHEYE_FLAG = {None: None, 0: "radtan", 1: "equidistant"}


class CameraRecord(NamedTuple):
    """One camera as a file stores it; None marks what the file omits.

    `size` is (width, height). `pose` is 4x4, from a frame that all the cameras share.
    """

    matrix: np.ndarray
    distortion: Any
    model: str | None
    size: Any
    pose: np.ndarray | None


class CalibrationFile(NamedTuple):
    """The cameras in one file, and the 4x4 pose from the first to the second if it has R and T."""

    cameras: list[CameraRecord]
    relative_pose: np.ndarray | None = None


def read_calibration_file(path: PathLike) -> CalibrationFile:
    """Parse a file of any supported format, or raise an InputError that names `path`."""
    try:
        opencv_nodes = _read_opencv_nodes(path)
        if opencv_nodes:
            return _parse_opencv(opencv_nodes)
        content = _read_single_message(path)
        return _parse_kalibr(content) if "cam0" in content else _parse_ros(content)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} lacks {error}; give a complete calibration file") from error
    except (TypeError, ValueError, AttributeError, IndexError, SystemError) as error:
        raise InputError(
            f"{path} is not a valid OpenCV, Kalibr or ROS calibration; export it again"
        ) from error


def _read_single_message(path: PathLike) -> Any:
    """Parse a YAML file; `ros2 topic echo` may have repeated its document with new headers."""
    first, *repeats = (
        {key: value for key, value in document.items() if key != "header"}
        for document in read_yaml_documents(path)
    )
    if any(document != first for document in repeats):
        raise InputError(f"{path} contains different calibrations; save each in its own file")
    return first


def _build_pose(rotation: Any, translation: Any) -> np.ndarray:
    """Return the 4x4 pose of a rotation matrix or vector and a translation."""
    rotation = np.array(rotation, float)
    if rotation.size == 3:
        rotation, _ = import_extra("cv2", "opencv").Rodrigues(rotation)
    pose = np.eye(4)
    pose[:3, :3] = rotation.reshape(3, 3)
    pose[:3, 3] = np.array(translation, float).reshape(3)
    return pose


def _parse_kalibr(content: dict[str, Any]) -> CalibrationFile:
    """Parse a Kalibr camchain."""
    cameras = []
    names = sorted(key for key in content if re.fullmatch(r"cam\d+", key))
    for index, name in enumerate(names):
        fields = content[name]
        if fields["camera_model"] != "pinhole":
            raise InputError(
                f"the camera_model of {name} is {fields['camera_model']!r}; calibrate it as a "
                "pinhole camera"
            )
        fx, fy, cx, cy = np.array(fields["intrinsics"], float)
        pose = np.eye(4) if index == 0 else fields.get("T_cn_cnm1")
        cameras.append(
            CameraRecord(
                matrix=np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]),
                distortion=np.array(fields["distortion_coeffs"], float),
                model=fields["distortion_model"],
                size=np.array(fields["resolution"], int).reshape(2),
                pose=None if pose is None else np.array(pose, float).reshape(4, 4),
            )
        )
    return CalibrationFile(cameras)


def _parse_ros(content: dict[str, Any]) -> CalibrationFile:
    """Parse a ROS calibration file, or a dump of the camera_info topic, which has shorter keys."""
    fields = {key.lower(): value for key, value in content.items()}

    def get_array(file_key: str, topic_key: str) -> np.ndarray:
        """Return the numbers stored under either key."""
        value = fields[topic_key if topic_key in fields else file_key]
        return np.array(value["data"] if isinstance(value, dict) else value, float)

    # R rotates the camera's frame into the rectified frame, in which P holds its translation.
    rectification = get_array("rectification_matrix", "r").reshape(3, 3)
    projection = get_array("projection_matrix", "p").reshape(3, 4)
    translation = np.linalg.solve(projection[:, :3], projection[:, 3])
    camera = CameraRecord(
        matrix=get_array("camera_matrix", "k").reshape(3, 3),
        distortion=get_array("distortion_coefficients", "d"),
        model=fields["distortion_model"],
        size=(int(get_array("image_width", "width")), int(get_array("image_height", "height"))),
        pose=_build_pose(rectification.T, rectification.T @ translation),
    )
    return CalibrationFile([camera])


def _read_opencv_nodes(path: PathLike) -> dict[str, Any]:
    """Return the top-level matrices, lists and numbers by normalised key; empty if not OpenCV's."""
    text = require_file(path).read_text("utf-8-sig", "replace").lstrip()
    if "opencv-matrix" not in text:
        return {}
    cv2 = import_extra("cv2", "opencv")
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    nodes = {}
    for key in storage.root().keys():  # noqa: SIM118 (not a dict)
        node = storage.getNode(key)
        normalised_key = re.sub(r"[\W_]", "", key.lower())
        if node.isMap() and "data" in node.keys():  # noqa: SIM118
            try:
                nodes[normalised_key] = node.mat()
            except cv2.error as error:
                raise InputError(
                    f"the matrix {key} in {path} is damaged; export it again"
                ) from error
        elif node.isSeq():
            nodes[normalised_key] = [node.at(index).real() for index in range(node.size())]
        elif node.isInt() or node.isReal():
            nodes[normalised_key] = node.real()
    return nodes


def _parse_opencv(nodes: dict[str, Any]) -> CalibrationFile:
    """Parse the nodes of an OpenCV FileStorage."""
    cameras = []
    for tag in _OPENCV_CAMERA_TAGS:
        fields = {
            field: value
            for field, pattern in _OPENCV_KEY_PATTERNS.items()
            for key, value in nodes.items()
            if re.fullmatch(f"({pattern})({tag})|({tag})({pattern})", key)
        }
        if "matrix" not in fields:
            continue
        size = (fields["width"], fields["height"]) if "width" in fields else fields.get("size")
        cameras.append(
            CameraRecord(
                matrix=np.reshape(fields["matrix"], (3, 3)),
                distortion=fields["distortion"],
                model=_OPENCV_MODEL_BY_FISHEYE_FLAG[fields.get("fisheye")],
                size=None if size is None else np.ravel(size),
                pose=None,
            )
        )
    if "r" in nodes and "t" in nodes:
        return CalibrationFile(cameras, _build_pose(nodes["r"], nodes["t"]))
    return CalibrationFile(cameras)
