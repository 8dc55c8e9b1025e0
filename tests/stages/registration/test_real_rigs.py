"""Real cameras and the independent scorer, in the directory that INFRASHARP_SHARED names."""

import runpy
from functools import cache

import cv2
import numpy as np
import pytest

from infrasharp import calibrate, open_scene, register, stages, upsample
from infrasharp.io import read_image
from infrasharp.stages.numerics.sensor import downsample_area

# The dataset's own affine maps from each infrared camera to the guide camera, cam4.
REFERENCE_TRANSFORMS = {
    "cam5": [[1.000205, 0.007766, -86.246], [-0.000479, 0.999214, -15.498]],
    "cam1": [[0.995082, -0.000573, 44.961], [0.001485, 1.002073, -123.171]],
}
LAB_CORNERS, LAB_INFRARED_SHAPE = (11, 8), (150, 200)
THERMAL_CORNERS = (4, 6)
# The regression bounds for the bundled models, in dB. The targets are 25.7 for thermal and 27 for
# stereo.
MIN_PSNR = {"cave": 36.3, "swir": 30.0, "nir": 38.3, "thermal": 25.45, "stereo": 26.0}
UNALIGNED_PAIR_COUNT = 41

ignore_registration_warnings = pytest.mark.filterwarnings("ignore::infrasharp.RegistrationWarning")


@pytest.fixture(scope="module")
def rigs_directory(shared):
    return shared / "data" / "rigs"


@pytest.fixture(scope="module")
def get_metrics(shared):
    """A function from the name of a benchmark to its metrics, which scores each only once."""
    scorer = runpy.run_path(str(shared / "score.py"))
    return cache(lambda benchmark_name: scorer["score"](benchmark_name, upsample))


@pytest.mark.parametrize("benchmark_name", MIN_PSNR)
def test_benchmark_meets_psnr_bound(get_metrics, benchmark_name):
    assert get_metrics(benchmark_name)["psnr"] >= MIN_PSNR[benchmark_name]


@pytest.mark.parametrize("benchmark_name", MIN_PSNR)
def test_benchmark_uncertainty_is_calibrated(get_metrics, benchmark_name):
    metrics = get_metrics(benchmark_name)
    assert 0.9 <= metrics["covered"] <= 0.98
    assert metrics["doubted_error"] >= 2


def test_stereo_benchmark_recovers_disparity(get_metrics):
    assert get_metrics("stereo")["disparity_error"] <= 0.5


def test_stereo_benchmark_masks_pixels_out_of_view(get_metrics):
    assert get_metrics("stereo")["nan_outside"] >= 0.8


@ignore_registration_warnings
def test_upsample_tolerates_degraded_input(get_metrics):
    gains = get_metrics("trust")
    assert min(gains.values()) >= 1
    assert min(gains["shifted"], gains["inverted"]) >= gains["clean"] - 0.5
    assert gains["ink"] >= 4.5
    assert gains["blurred"] >= 5


@ignore_registration_warnings
def test_unaligned_benchmark_does_not_regress(get_metrics):
    metrics = get_metrics("unaligned")
    assert metrics["recovered"] >= 0.8
    assert round(metrics["silently_wrong"] * UNALIGNED_PAIR_COUNT) <= 1


@ignore_registration_warnings
@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="34 of 41 pairs are recovered: align also removes the offset between the bands, which "
    "the ground truth retains",
)
def test_unaligned_benchmark_reaches_target_recovery(get_metrics):
    assert get_metrics("unaligned")["recovered"] >= 0.9


@ignore_registration_warnings
@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="1 of 41 pairs is over 1 dB worse than bicubic without a warning",
)
def test_unaligned_benchmark_has_no_silent_failure(get_metrics):
    assert get_metrics("unaligned")["silently_wrong"] == 0


@pytest.fixture(scope="module")
def swir_scene(rigs_directory):
    return upsample(rigs_directory / "gunet" / "swir.png", rigs_directory / "gunet" / "vis.png")


def compute_chart_sharpness(image):
    """Return the 99th percentile of the gradient magnitude on the SWIR scene's test chart."""
    return np.percentile(np.hypot(*np.gradient(image[1000:1350, 620:1200])), 99)


def extract_logo_detail(image):
    """Return the high-pass detail where only the SWIR scene's guide shows a logo."""
    return (image - cv2.GaussianBlur(image, (0, 0), 10))[1530:1720, 530:720]


def test_swir_result_is_sharper_than_bicubic(swir_scene):
    bicubic_sharpness = compute_chart_sharpness(stages.bicubic(swir_scene)["sharp"].values)
    assert compute_chart_sharpness(swir_scene["sharp"].values) > 1.5 * bicubic_sharpness


def test_swir_result_excludes_guide_only_texture(swir_scene):
    guide_detail = extract_logo_detail(swir_scene["guide"].values[..., 0].astype(np.float32))
    result_detail = extract_logo_detail(swir_scene["sharp"].values)
    assert abs(np.sum(guide_detail * result_detail) / np.sum(guide_detail**2)) < 0.01


@pytest.mark.parametrize("camera", REFERENCE_TRANSFORMS)
def test_single_view_calibration_matches_reference(rigs_directory, camera):
    directory = rigs_directory / "camsi_lab" / "calibration"
    calibration = calibrate([directory / f"{camera}.png"], [directory / "cam4.png"], LAB_CORNERS)
    corners = calibration.views["corners"].sel(camera="guide").values[0].T
    x, y = calibration.rig.to_infrared(*corners)
    round_trip = np.array(REFERENCE_TRANSFORMS[camera]) @ [x, y, np.ones_like(x)]
    assert np.hypot(*(round_trip - corners)).max() < 0.5


def read_lab_pair(directory, camera):
    """Return the grey (infrared, guide) images in `directory`, with the infrared downsampled."""
    infrared = np.atleast_3d(read_image(directory / f"{camera}.png")).mean(axis=2, dtype=np.float32)
    guide = np.atleast_3d(read_image(directory / "cam4.png")).mean(axis=2, dtype=np.float32)
    return downsample_area(infrared, LAB_INFRARED_SHAPE), guide


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("cam5", True), id="cam5-calibrated"),
        pytest.param(("cam5", False), id="cam5-uncalibrated"),
        pytest.param(("cam1", True), id="cam1-calibrated"),
        pytest.param(("cam1", False), id="cam1-uncalibrated"),
    ],
)
def lab_scene(request, rigs_directory):
    camera, is_calibrated = request.param
    directory = rigs_directory / "camsi_lab"
    rig = None
    if is_calibrated:
        infrared_board, guide_board = read_lab_pair(directory / "calibration", camera)
        rig = calibrate([infrared_board], [guide_board], LAB_CORNERS).rig
    return register(open_scene(*read_lab_pair(directory / "scene", camera)), rig=rig)


def test_lab_scene_registers_test_chart(lab_scene):
    # The registered samples contain none of the guide's detail, so only registration can make
    # the chart's letters correlate.
    chart = np.s_[5:40, 35:90]
    infrared = lab_scene["registered"].values[chart].ravel()
    guide = lab_scene["coarse_guide"].values[chart].ravel()
    assert np.corrcoef(infrared, guide)[0, 1] > 0.98


def test_lab_scene_disparity_decreases_with_depth(lab_scene):
    orchid_disparity, wall_disparity = lab_scene["disparity"].values[750, [850, 60]]
    assert orchid_disparity > wall_disparity + 10


@pytest.fixture(scope="module")
def thermal_views(rigs_directory):
    """(infrared paths, guide paths)."""
    directory = rigs_directory / "lepton_zed"
    return sorted(directory.glob("*_ir.*")), sorted(directory.glob("*_guide.*"))


@pytest.fixture(scope="module")
def thermal_calibration(thermal_views):
    return calibrate(*thermal_views, THERMAL_CORNERS)


def test_thermal_calibration_outperforms_opencv(thermal_calibration):
    assert (thermal_calibration.views["status"] == "used").sum() >= 16
    assert thermal_calibration.error("guide") < 1.61
    assert thermal_calibration.error("infrared") < 0.41


def transfer_corners(rig, guide_corners):
    """Return the (xy, corner) infrared positions of a board whose pose the guide alone gives."""
    column_count, row_count = THERMAL_CORNERS
    board = np.array([(x, y, 0) for y, x in np.ndindex(row_count, column_count)], float)
    ideal_corners = np.stack(rig.guide.to_ideal(*guide_corners.T), axis=1)
    _, rotation_vector, translation = cv2.solvePnP(board, ideal_corners, np.eye(3), None)
    depth = (cv2.Rodrigues(rotation_vector)[0] @ board.T + translation)[2]
    return np.array(rig.to_infrared(*guide_corners.T, rig.guide.focal[0] * rig.baseline / depth))


def test_thermal_calibration_generalises_to_held_out_views(thermal_views, thermal_calibration):
    infrared, guide = thermal_views
    held_out = np.flatnonzero(thermal_calibration.views["status"] == "used")[1::4]
    retained = np.setdiff1d(np.arange(len(guide)), held_out)
    rig = calibrate(
        [infrared[index] for index in retained],
        [guide[index] for index in retained],
        THERMAL_CORNERS,
    ).rig
    errors = []
    for index in held_out:
        guide_corners, infrared_corners = thermal_calibration.views["corners"].values[:, index]
        errors.append(np.hypot(*(transfer_corners(rig, guide_corners) - infrared_corners.T)))
    assert np.mean(errors) < 0.5
