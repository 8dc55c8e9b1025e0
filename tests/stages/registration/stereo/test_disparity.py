from typing import NamedTuple

import numpy as np
import pytest
from helpers import compute_psnr
from scipy import ndimage

from infrasharp import (
    Camera,
    InputError,
    RegistrationWarning,
    Rig,
    open_scene,
    register,
    stages,
    upsample,
)

# Guide pixels per infrared pixel, in both `motorcycle` and `simulation`.
SCALE = 4


class RealPairResult(NamedTuple):
    """Disparity error in infrared pixels and confidence, where the truth is known, and PSNR."""

    error: np.ndarray
    confidence: np.ndarray
    psnr: float


@pytest.fixture(scope="module", params=[(1, 1), (-1, -30)], ids=["original", "mirrored_inverted"])
def real_pair_result(request, motorcycle):
    column_step, gain = request.param
    offset = 5
    infrared, guide, truth, disparity = (array[:, ::column_step] for array in motorcycle)
    scene = upsample(gain * infrared + offset, guide, rig="rectified")
    is_known = np.isfinite(disparity)
    sharp = (scene["sharp"] - offset) / gain
    return RealPairResult(
        error=np.abs(scene["disparity"].values - column_step * disparity)[is_known] / SCALE,
        confidence=scene["confidence"].values[is_known],
        psnr=compute_psnr(sharp, truth, sharp.notnull().values),
    )


def test_real_disparity_mean_error_is_subpixel(real_pair_result):
    assert real_pair_result.error.mean() < 0.5


def test_real_disparity_median_error_is_subpixel(real_pair_result):
    assert np.median(real_pair_result.error) < 0.15


def test_confidence_predicts_disparity_error(real_pair_result):
    error, is_confident = real_pair_result.error, real_pair_result.confidence > 0.8
    assert error[~is_confident].mean() > 3 * error[is_confident].mean()


def test_real_pair_upsamples_accurately(real_pair_result):
    assert real_pair_result.psnr > 23


def test_disparity_has_no_bias(simulation):
    scene = register(open_scene(simulation.infrared, simulation.guide), rig=simulation.rig)
    assert abs(np.median(scene["disparity"] - simulation.disparity)) / SCALE < 0.05


def test_converging_cameras_give_signed_disparity(motorcycle):
    infrared, guide, _, disparity = motorcycle
    shift = 36
    scene = upsample(
        infrared[:, : -shift // SCALE], guide[:, shift:], rig="rectified", method="bicubic"
    )
    assert np.median(np.abs(scene["disparity"] - (disparity[:, shift:] - shift))) < 0.8
    assert "near: 1" in scene.attrs["rig"]


def test_unrelated_frames_fail_registration_despite_rig(motorcycle):
    infrared, guide, _, _ = motorcycle
    with pytest.warns(RegistrationWarning, match="nothing in common"):
        scene = upsample(infrared, guide[::-1], rig="rectified", method="linear")
    assert scene.attrs["registration"] == "failed"


def test_depth_converts_to_disparity(simulation):
    rig = simulation.rig
    depth = rig.guide.focal[0] * rig.baseline / simulation.disparity
    depth[:9, :9] = 0
    scene = upsample(simulation.infrared, simulation.guide, rig=rig, depth=depth, method="bicubic")
    np.testing.assert_allclose(scene["disparity"][9:], simulation.disparity[9:], rtol=1e-5)
    np.testing.assert_array_equal(scene["confidence"], depth > 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disparity": np.ones((32, 48)), "depth": np.ones((32, 48))}, "both disparity and depth"),
        ({"depth": np.ones((8, 12))}, r"depth has shape \(8, 12\)"),
        ({"depth": np.ones((32, 48))}, "depth needs a rig with a pose"),
        ({"disparity": np.full((32, 48), np.nan)}, "disparity has no known value"),
        ({"limits": (5, 1)}, r"limits is \(5, 1\)"),
    ],
)
def test_estimate_disparity_rejects_invalid_options(options, message):
    guide = np.random.default_rng(0).random((32, 48))
    scene = stages.rectify(open_scene(guide[::4, ::4], guide), rig="rectified")
    with pytest.raises(InputError, match=message):
        stages.estimate_disparity(scene, **options)


def transpose_camera(camera):
    return Camera(camera.size[::-1], camera.focal, camera.centre[::-1])


@pytest.fixture(scope="module")
def vertical_rig_scene(simulation):
    """The result for the transposed simulation, seen by a rolled camera with lens distortion."""
    pinhole = transpose_camera(simulation.rig.infrared)
    distorted = Camera((110, 80), pinhole.focal, (54, 40), (-0.25, 0.05))
    row, column = np.indices((80, 110))
    x, y = distorted.to_ideal(column, row)
    infrared = ndimage.map_coordinates(
        simulation.infrared, pinhole.to_pixels(-y, x), mode="nearest"
    )
    roll = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    translation = roll @ [0, -simulation.rig.baseline, 0]
    rig = Rig.from_pose(transpose_camera(simulation.rig.guide), distorted, roll, translation)
    return upsample(infrared, simulation.guide[..., 0].T, rig=rig)


@pytest.fixture(scope="module")
def unflagged(vertical_rig_scene):
    return vertical_rig_scene["flags"].values == 0


def test_vertical_rig_flags_part_of_view(unflagged):
    assert 0.6 < unflagged.mean() < 0.95


def test_vertical_rig_recovers_disparity(simulation, vertical_rig_scene, unflagged):
    error = np.abs(vertical_rig_scene["disparity"].values - simulation.disparity.T)
    assert np.median(error[unflagged]) < 1


def test_vertical_rig_is_accurate_at_visible_pixels(simulation, vertical_rig_scene, unflagged):
    visible = unflagged & ~simulation.occluded.T
    assert compute_psnr(vertical_rig_scene["sharp"], simulation.truth.T, visible) > 30


@pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="undetected occlusions limit the PSNR to 28 dB"
)
def test_vertical_rig_is_accurate_at_unflagged_pixels(simulation, vertical_rig_scene, unflagged):
    assert compute_psnr(vertical_rig_scene["sharp"], simulation.truth.T, unflagged) > 30
