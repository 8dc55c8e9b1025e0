"""Calibration inputs as shells and ROS produce them."""

import numpy as np
import pytest
import yaml

from infrasharp import InputError, calibrate
from infrasharp.calibration.formats import read_calibration_file

CAMERA_INFO = {
    "height": 120,
    "width": 160,
    "distortion_model": "plumb_bob",
    "d": [0.0] * 5,
    "k": [170, 0, 80, 0, 170, 60, 0, 0, 1],
    "r": np.eye(3).ravel().tolist(),
    "p": [170, 0, 80, -8.5, 0, 170, 60, 0, 0, 0, 1, 0],
}


def write_topic_echo(path, messages):
    documents = [{"header": {"stamp": index}} | fields for index, fields in enumerate(messages)]
    path.write_text("".join(f"{yaml.safe_dump(document)}---\n" for document in documents))
    return path


@pytest.mark.parametrize("message_count", [1, 3])
def test_topic_echo_output_is_read(tmp_path, message_count):
    path = write_topic_echo(tmp_path / "info.yaml", [CAMERA_INFO] * message_count)
    assert [camera.size for camera in read_calibration_file(path).cameras] == [(160, 120)]


def test_topic_echo_of_different_cameras_is_rejected(tmp_path):
    path = write_topic_echo(tmp_path / "info.yaml", [CAMERA_INFO, CAMERA_INFO | {"width": 640}])
    with pytest.raises(InputError, match="different calibrations"):
        read_calibration_file(path)


def test_calibrate_expands_patterns(tmp_path):
    directory = tmp_path / "boards [1]"
    directory.mkdir()
    squares = np.pad(np.indices((5, 6)).sum(axis=0) % 2, 1, constant_values=1)
    for name, size in (("ir", 12), ("guide", 48)):
        np.save(directory / f"{name}_0.npy", np.kron(squares, np.ones((size, size))))
    calibration = calibrate(str(directory / "ir_*.npy"), [directory / "guide_?.npy"], (5, 4))
    assert calibration.views["view"].values.tolist() == ["ir_0.npy"]


def test_calibrate_rejects_pattern_without_matches(tmp_path):
    with pytest.raises(InputError, match="in infrared matches no file"):
        calibrate([tmp_path / "*.png"], [tmp_path / "*.jpg"], (5, 4))
