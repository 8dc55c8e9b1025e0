"""`calibrate` on simulated chessboard views."""

import io
from contextlib import redirect_stdout

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from infrasharp import Camera, InputError, Rig, calibrate
from infrasharp.cli import main
from infrasharp.synthesis import simulate_boards

GUIDE = Camera((640, 480), (520, 522), (315, 245), (-0.08, 0.02))
INFRARED = Camera((160, 120), (170, 170), (81, 58), (-0.25, 0.05))
CORNERS, SQUARE, VIEW_COUNT = (7, 5), 0.03, 8
SHIFTED_VIEW, BLANK_VIEW = 2, 5


def build_rig(roll=0):
    """Return the true rig, with the infrared camera rolled by `roll` radians."""
    rotation = Rotation.from_euler("xyz", [0.02, -0.03, roll]).as_matrix()
    return Rig.from_pose(GUIDE, INFRARED, rotation, rotation @ [-0.04, 0.02, 0])


def compute_max_transfer_error(actual, expected, depth):
    """Return the largest distance between two rigs over the guide's centre, in infrared pixels."""
    column, row = np.meshgrid(np.linspace(220, 420, 5), np.linspace(160, 320, 5))
    positions = [
        rig.to_infrared(column, row, rig.guide.focal[0] * rig.baseline / depth)
        for rig in (actual, expected)
    ]
    return np.hypot(*np.subtract(*positions)).max()


@pytest.fixture(scope="module")
def board_views():
    """(infrared views, guide views)."""
    return simulate_boards(build_rig(), CORNERS, SQUARE, VIEW_COUNT)


@pytest.mark.parametrize(("roll", "corners"), [(0, CORNERS), (np.pi, CORNERS), (np.pi / 2, (5, 5))])
def test_calibrate_recovers_rig_at_any_roll(roll, corners):
    expected = build_rig(roll)
    infrared, guide = simulate_boards(expected, corners, SQUARE, VIEW_COUNT)
    calibration = calibrate(infrared, guide, corners, square=SQUARE)
    assert calibration.error("infrared") < 0.1
    assert calibration.rig.baseline == pytest.approx(expected.baseline, rel=0.05)
    np.testing.assert_allclose(calibration.rig.infrared.focal, INFRARED.focal, rtol=0.02)
    assert compute_max_transfer_error(calibration.rig, expected, depth=0.5) < 0.15
    assert compute_max_transfer_error(calibration.rig, expected, depth=2) < 0.5


@pytest.fixture(scope="module")
def cli_result(board_views, tmp_path_factory):
    """(output directory, standard output) of the command, given two corrupted infrared views."""
    directory = tmp_path_factory.mktemp("calibration")
    infrared, guide = list(board_views[0]), board_views[1]
    infrared[SHIFTED_VIEW] = np.roll(infrared[SHIFTED_VIEW], 4, axis=1)
    infrared[BLANK_VIEW] = np.zeros((120, 160))
    arguments = ["calibrate", "--corners", "7x5", "--square", str(SQUARE)]
    arguments += ["-o", str(directory / "rig.yaml")]
    for camera, images in (("infrared", infrared), ("guide", guide)):
        arguments.append(f"--{camera}")
        for index, image in enumerate(images):
            # The figure must not parse the dollar signs as mathtext.
            path = directory / f"{camera}${index}_$.npy"
            np.save(path, image)
            arguments.append(str(path))
    with redirect_stdout(io.StringIO()) as output:
        assert main(arguments) == 0
    return directory, output.getvalue()


def test_calibrate_command_reports_rejected_views(cli_result):
    _, output = cli_result
    rows = [line for line in output.splitlines() if line.startswith("infrared$")]
    rejected = [index for index, row in enumerate(rows) if not row.endswith("used")]
    assert rejected == [SHIFTED_VIEW, BLANK_VIEW]
    assert "dropped" in rows[SHIFTED_VIEW]
    assert "no board in the infrared" in rows[BLANK_VIEW]


def test_calibrate_command_recovers_rig_despite_outliers(cli_result):
    directory, _ = cli_result
    actual = Rig.load(directory / "rig.yaml")
    assert compute_max_transfer_error(actual, build_rig(), depth=0.5) < 0.2


def test_calibrate_command_writes_error_figure(cli_result):
    directory, _ = cli_result
    assert (directory / "rig-errors.png").stat().st_size > 10_000


@pytest.fixture(scope="module")
def planar_calibration(board_views):
    infrared, guide = board_views
    return calibrate(infrared[:1], guide[:1], CORNERS, direction=(0, 2))


def test_single_view_recovers_board_plane(planar_calibration):
    guide_corners, infrared_corners = planar_calibration.views["corners"].values[:, 0]
    actual = np.transpose(planar_calibration.rig.to_infrared(*guide_corners.T))
    np.testing.assert_allclose(actual, infrared_corners, atol=0.6)


def test_single_view_applies_given_direction(planar_calibration):
    rig = planar_calibration.rig
    np.testing.assert_allclose(rig.to_infrared(300, 200, disparity=10), rig.to_infrared(300, 190))


@pytest.mark.parametrize(
    ("build_arguments", "message"),
    [
        (lambda infrared, guide: (infrared[:1], guide[:1], (9, 6)), "no board of 9x6"),
        (lambda infrared, guide: (infrared[:2], guide[:2], CORNERS), "only 2 views"),
        (lambda infrared, guide: (infrared, guide[:3], CORNERS), "in pairs"),
        (lambda infrared, guide: (infrared[:1] * 3, guide[:1] * 3, CORNERS), "tilt it"),
        (lambda infrared, guide: (infrared[:5], guide[1:6], CORNERS), "same order"),
        (lambda infrared, guide: ([infrared[0], infrared[1][1:]], guide[:2], CORNERS), "sizes"),
        (lambda infrared, guide: (infrared[0], guide[0], CORNERS), "infrared has type ndarray"),
        (lambda infrared, guide: (infrared, [], CORNERS), "guide is empty"),
        (lambda infrared, guide: (infrared, guide, (2, 5)), r"corners is \(2, 5\)"),
    ],
)
def test_calibrate_rejects_invalid_input(board_views, build_arguments, message):
    with pytest.raises(InputError, match=message):
        calibrate(*build_arguments(*board_views))
