import cv2
import numpy as np
import pytest
import yaml
from reference_rig import (
    FISHEYE,
    GUIDE,
    INFRARED,
    ROTATION,
    TRANSLATION,
    assert_rig_matches_opencv,
    build_camera_matrix,
)

from infrasharp import InputError, Rig, import_rig
from infrasharp.cli import main


def write_opencv_file(path, nodes):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in nodes.items():
        storage.write(name, np.array(value, float))
    storage.release()
    return path


@pytest.fixture(params=[".xml", ".yml"])
def opencv_paths(request, tmp_path):
    """The paths of an intrinsics file and an extrinsics file, without image sizes."""
    intrinsics = {
        "M1": build_camera_matrix(GUIDE),
        "D1": GUIDE.distortion,
        "camera_matrix_right": build_camera_matrix(INFRARED),
        "distCoeffsR": INFRARED.distortion,
    }
    extrinsics = {"R": ROTATION, "T": TRANSLATION}
    return (
        write_opencv_file(tmp_path / f"intrinsics{request.param}", intrinsics),
        write_opencv_file(tmp_path / f"extrinsics{request.param}", extrinsics),
    )


def test_import_rig_command_converts_opencv_files(opencv_paths, tmp_path):
    output_path = tmp_path / "rig.yaml"
    sizes = ["--guide-size", "1280x720", "--infrared-size", "160x120"]
    assert main(["import-rig", *map(str, opencv_paths), *sizes, "-o", str(output_path)]) == 0
    assert_rig_matches_opencv(Rig.load(output_path))


def test_import_rig_requires_opencv_image_sizes(opencv_paths):
    with pytest.raises(InputError, match="image size"):
        import_rig(*opencv_paths)


def test_import_rig_requires_opencv_extrinsics(opencv_paths):
    intrinsics_path, _ = opencv_paths
    with pytest.raises(InputError, match="the pose between"):
        import_rig(intrinsics_path)


def test_import_rig_rejects_malformed_opencv_matrix(opencv_paths):
    _, extrinsics_path = opencv_paths
    extrinsics_path.write_text(extrinsics_path.read_text().replace("dt", "type"))
    with pytest.raises(InputError, match=r"matrix R in .* is damaged"):
        import_rig(*opencv_paths)


@pytest.fixture
def kalibr_chain():
    """A Kalibr camera chain with the infrared camera first, and no pose."""
    return {
        name: {
            "camera_model": "pinhole",
            "intrinsics": [*camera.focal, *camera.centre],
            "distortion_model": camera.model,
            "distortion_coeffs": list(camera.distortion),
            "resolution": list(camera.size),
        }
        for name, camera in (("cam0", FISHEYE), ("cam1", GUIDE))
    }


def test_import_rig_reads_kalibr_chain_with_infrared_first(kalibr_chain, tmp_path):
    pose = np.vstack([np.column_stack([ROTATION, TRANSLATION]), [0, 0, 0, 1]])
    kalibr_chain["cam1"]["T_cn_cnm1"] = np.linalg.inv(pose).tolist()
    (tmp_path / "chain.yaml").write_text(yaml.safe_dump(kalibr_chain))
    assert_rig_matches_opencv(import_rig(tmp_path / "chain.yaml"), FISHEYE)


def test_import_rig_requires_kalibr_pose(kalibr_chain, tmp_path):
    (tmp_path / "chain.yaml").write_text(yaml.safe_dump(kalibr_chain))
    with pytest.raises(InputError, match="T_cn_cnm1"):
        import_rig(tmp_path / "chain.yaml")


def write_ros_camera_info(path, camera, rectification, projection):
    matrices = {
        "camera_matrix": build_camera_matrix(camera),
        "distortion_coefficients": camera.distortion,
        "rectification_matrix": rectification,
        "projection_matrix": projection,
    }
    content = {name: {"data": np.ravel(value).tolist()} for name, value in matrices.items()}
    content |= {"image_width": camera.size[0], "image_height": camera.size[1]}
    path.write_text(yaml.safe_dump(content | {"distortion_model": "plumb_bob"}))
    return path


@pytest.fixture
def ros_paths(tmp_path):
    """The paths of the guide's and the infrared's camera_info files."""
    left_rotation, right_rotation, left_projection, right_projection, *_ = cv2.stereoRectify(
        build_camera_matrix(GUIDE),
        np.array(GUIDE.distortion),
        build_camera_matrix(INFRARED),
        np.array(INFRARED.distortion),
        GUIDE.size,
        ROTATION,
        TRANSLATION[:, None],
    )
    return (
        write_ros_camera_info(tmp_path / "left.yaml", GUIDE, left_rotation, left_projection),
        write_ros_camera_info(tmp_path / "right.yaml", INFRARED, right_rotation, right_projection),
    )


def test_import_rig_reads_ros_camera_info_in_either_order(ros_paths):
    assert_rig_matches_opencv(import_rig(*ros_paths))
    assert_rig_matches_opencv(import_rig(*reversed(ros_paths)))


def test_import_rig_requires_both_ros_cameras(ros_paths):
    with pytest.raises(InputError, match="second camera"):
        import_rig(ros_paths[0])
