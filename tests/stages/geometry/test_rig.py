import numpy as np
import pytest
from reference_rig import FISHEYE, GUIDE, INFRARED, ROTATION, TRANSLATION, assert_rig_matches_opencv

from infrasharp import Camera, InputError, Rig

RIG = Rig.from_pose(GUIDE, INFRARED, ROTATION, TRANSLATION)
FORMAT_1_YAML = """infrasharp_rig: 1
guide: {size: [80, 60], focal: [1.0, 1.0], centre: [0.0, 0.0], distortion: [], model: radtan}
infrared: {size: [8, 6], focal: [1.0, 1.0], centre: [0.0, 0.0], distortion: [], model: radtan}
homography: [[1e-1, 0, 1], [0, 0.1, 0], [0, 0, 1]]
parallax: [-0.1, 0, 0]
near: 1
baseline: null
"""


@pytest.mark.parametrize("infrared", [INFRARED, FISHEYE], ids=["radtan", "equidistant"])
def test_to_infrared_matches_opencv(infrared):
    assert_rig_matches_opencv(Rig.from_pose(GUIDE, infrared, ROTATION, TRANSLATION), infrared)


def test_to_infrared_returns_nan_outside_valid_radius():
    non_monotonic_camera = Camera((160, 120), (150, 150), (80, 60), (-0.3,))
    rig = Rig.from_pose(Camera((99, 99), (1, 1)), non_monotonic_camera, np.eye(3), TRANSLATION)
    assert np.isnan(rig.to_infrared(1.8, 0.0)).all()


def test_to_infrared_returns_nan_in_both_coordinates_without_distortion():
    assert np.isnan(Rig.rectified((80, 60), (8, 6)).to_infrared(30.0, 3.0, disparity=np.nan)).all()


@pytest.mark.parametrize("size", [(0, 60), (80,), (80, 60, 3), (80.5, 60), (np.nan, 60), 80])
def test_rectified_rejects_invalid_size(size):
    with pytest.raises(InputError, match="guide_size"):
        Rig.rectified(size, (8, 6))


def test_resized_preserves_projection():
    half_size_rig = RIG.resized(guide=(640, 360), infrared=(80, 60))
    expected = (np.array(RIG.to_infrared(400.5, 200.5, 30)) - 0.5) / 2
    np.testing.assert_allclose(half_size_rig.to_infrared(200, 100, 15), expected)


@pytest.mark.parametrize(
    "rig", [RIG, Rig.planar((99, 66), (9, 6), np.diag([0.1, 0.1, 1]))], ids=["pose", "planar"]
)
def test_rig_file_round_trips(tmp_path, rig):
    rig.save(tmp_path / "rig.yaml")
    assert Rig.load(tmp_path / "rig.yaml") == rig


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_reads_format_1(tmp_path, encoding):
    (tmp_path / "rig.yaml").write_text(FORMAT_1_YAML, encoding, newline="\r\n")
    np.testing.assert_allclose(Rig.load(tmp_path / "rig.yaml").to_infrared(30, 20, 5), (3.5, 2))


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("rig: 1", "rig: 2", "newer"),
        ("infrasharp_rig", "cam0", "import-rig"),
        ("infrared:", "thermal:", "no 'infrared'"),
        ("[0, 0, 1]", "[0, 0, 0]", "invertible"),
        ("[80, 60]", "[80]", "size"),
        ("near: 1\nbaseline: null\n", "", "no 'near'"),
        ("distortion: [], ", "", "no 'distortion'"),
    ],
)
def test_load_rejects_invalid_file(tmp_path, original, replacement, message):
    (tmp_path / "rig.yaml").write_text(FORMAT_1_YAML.replace(original, replacement))
    with pytest.raises(InputError, match=message):
        Rig.load(tmp_path / "rig.yaml")
