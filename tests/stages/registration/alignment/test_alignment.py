"""`align`, through `upsample`, on synthetic warps of one band of a photograph."""

import re
import warnings
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import xarray as xr
from helpers import compute_psnr
from skimage import data

from infrasharp import RegistrationError, RegistrationWarning, stages, upsample
from infrasharp.stages import Flag
from infrasharp.stages.dataset.registration import get_rig
from infrasharp.stages.geometry.rig import compute_resize_homography
from infrasharp.stages.numerics.sensor import downsample_area

RGB = data.astronaut().astype(np.float32) / 255
TRUTH, GUIDE = RGB[..., 0], RGB[..., 1:].mean(axis=2)
ROWS, COLUMNS = np.indices(GUIDE.shape)


class WarpCase(NamedTuple):
    """A result, and the true (xy, row, column) infrared position of each guide pixel."""

    scene: xr.Dataset
    expected_position: np.ndarray

    @property
    def border_distance(self):
        """Infrared pixels from the border of the square sensor; positive outside it."""
        length = len(self.scene["infrared"])
        return np.abs(self.expected_position - (length - 1) / 2).max(axis=0) - length / 2

    def compute_mean_position_error(self):
        """Return the estimated rig's mean error within the sensor, in infrared pixels."""
        actual_position = get_rig(self.scene).to_infrared(COLUMNS, ROWS)
        error = np.hypot(*(actual_position - self.expected_position))
        return error[self.border_distance < 0].mean()


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((1.03, 0, 0, 0), id="scale"),
        pytest.param((1, 0, 30, 0), id="translation"),
        pytest.param((0.8, -5, 20, 0), id="wide-view"),
        pytest.param((1.3, 12, -40, 2e-4), id="perspective"),
        pytest.param((3, 2, 50, 0), id="narrow-view"),
        pytest.param((1.2, 93, 0, 0), id="quarter-turn"),
    ],
)
def homography_case(request):
    """An infrared image of inverted polarity, warped by a known homography."""
    scale, degrees, translation, perspective = request.param
    warp = np.vstack([cv2.getRotationMatrix2D((256, 256), degrees, scale), [perspective, 0, 1]])
    warp[0, 2] += translation
    warped = cv2.warpPerspective(TRUTH, warp, (512, 512), borderMode=cv2.BORDER_REFLECT)
    scene = upsample(1 - downsample_area(warped, (96, 96)), GUIDE, method="linear")
    homography = compute_resize_homography((512, 512), (96, 96)) @ warp
    projected = np.tensordot(homography, [COLUMNS, ROWS, np.ones_like(ROWS)], 1)
    return WarpCase(scene, projected[:2] / projected[2])


def test_align_recovers_homography(homography_case):
    assert homography_case.scene.attrs["registration"] == "estimated"
    assert homography_case.compute_mean_position_error() < 0.1


def test_homography_masks_pixels_out_of_view(homography_case):
    is_outside = homography_case.border_distance > 1
    assert (homography_case.scene["flags"].values[is_outside] == Flag.OUT_OF_VIEW).all()
    assert homography_case.scene["sharp"].isnull().values[is_outside].all()


def test_homography_result_matches_truth(homography_case):
    is_inside = homography_case.border_distance < -1
    assert compute_psnr(1 - homography_case.scene["sharp"], TRUTH, is_inside) > 29


def test_align_preserves_aligned_pair(pair):
    scene = upsample(*pair)
    assert scene.attrs["registration"] == "aligned"
    np.testing.assert_array_equal(scene["sharp"], upsample(*pair, align=False)["sharp"])


UNWARPED_INFRARED = downsample_area(TRUTH, (64, 64))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(data.camera(), id="photograph"),
        pytest.param(data.brick(), id="texture"),
        pytest.param(GUIDE[::-1], id="mirrored"),
        pytest.param(np.zeros((512, 512)), id="constant"),
    ],
)
def unrelated_guide(request):
    return request.param


@pytest.fixture(scope="module")
def failed_registration(unrelated_guide):
    """(scene, warnings raised) for a guide that does not match the infrared."""
    with warnings.catch_warnings(record=True, action="always") as records:
        scene = upsample(UNWARPED_INFRARED, unrelated_guide)
    return scene, records


@pytest.fixture(scope="module")
def unguided_result():
    return upsample(UNWARPED_INFRARED, scale=512 / len(UNWARPED_INFRARED))["sharp"]


def test_unrelated_guide_reports_failure(failed_registration):
    scene, records = failed_registration
    assert scene.attrs["registration"] == "failed"
    assert [record.category for record in records] == [RegistrationWarning]
    assert re.search("rig.*align=False", str(records[0].message))


def test_unrelated_guide_is_ignored(failed_registration, unguided_result):
    scene, _ = failed_registration
    np.testing.assert_array_equal(scene["sharp"], unguided_result)


def test_failed_registration_outperforms_bicubic(failed_registration):
    scene, _ = failed_registration
    assert compute_psnr(scene["sharp"], TRUTH) > compute_psnr(stages.bicubic(scene)["sharp"], TRUTH)


def test_unrelated_guide_raises_if_strict(unrelated_guide):
    with pytest.raises(RegistrationError):
        upsample(UNWARPED_INFRARED, unrelated_guide, strict=True)


@pytest.fixture(scope="module", params=[0.03, -0.1], ids=["barrel", "pincushion"])
def distortion_coefficient(request):
    """The k with which radius r of the distorted image shows radius r * (1 + k * (r / 256)^2)."""
    return request.param


@pytest.fixture(scope="module")
def distortion_case(distortion_coefficient):
    offset = np.indices((512, 512), np.float32)[::-1] - 255.5
    squared_radius = np.sum(offset**2, axis=0)
    x, y = 255.5 + offset * (1 + distortion_coefficient * squared_radius / 256**2)
    infrared = downsample_area(cv2.remap(TRUTH, x, y, cv2.INTER_LINEAR), (128, 128))
    scene = upsample(infrared, GUIDE, method="linear")

    # The radial map is monotonic over this range, so a lookup table inverts it.
    distorted_radii = np.arange(450)
    guide_radii = distorted_radii * (1 + distortion_coefficient * (distorted_radii / 256) ** 2)
    radius = np.sqrt(squared_radius)
    distorted_offset = offset * np.interp(radius, guide_radii, distorted_radii) / radius
    return WarpCase(scene, 63.5 + distorted_offset / 4)


def test_align_recovers_radial_distortion(distortion_case, distortion_coefficient):
    assert distortion_case.scene.attrs["registration"] == "estimated"
    k1 = get_rig(distortion_case.scene).infrared.distortion[0]
    assert np.sign(k1) == -np.sign(distortion_coefficient)  # the rig stores the inverse map
    assert distortion_case.compute_mean_position_error() < 0.1


def test_distortion_result_covers_infrared_view(distortion_case):
    is_valid = distortion_case.scene["sharp"].notnull().values
    assert is_valid[distortion_case.border_distance < -1].all()


def test_distortion_masks_pixels_out_of_view(distortion_case, distortion_coefficient, request):
    if distortion_coefficient < 0:
        reason = "the fitted lens is up to 3.7 infrared pixels wrong at the corners of the view"
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason))
    is_outside = distortion_case.border_distance > 1
    assert distortion_case.scene["sharp"].isnull().values[is_outside].all()


def test_distortion_result_matches_truth(distortion_case):
    sharp = distortion_case.scene["sharp"]
    assert compute_psnr(sharp, TRUTH, sharp.notnull().values) > 29


def test_align_rejects_non_rigid_warp():
    rows, columns = np.indices((512, 512), np.float32)
    x, y = columns + 12 * np.sin(rows / 50), rows + 12 * np.sin(columns / 50)
    warped = cv2.remap(TRUTH, x, y, cv2.INTER_LINEAR)
    with pytest.raises(RegistrationError):
        upsample(downsample_area(warped, (128, 128)), GUIDE, strict=True)


def test_align_rejects_scenes_sharing_one_object():
    other_scene = data.gravel().astype(np.float32) / 255
    other_scene[60:260, 150:310] = TRUTH[20:220, 150:310]
    with pytest.raises(RegistrationError, match="only a small part"):
        upsample(downsample_area(other_scene, (96, 96)), GUIDE, strict=True)


class ParallaxCase(NamedTuple):
    """The result for a stereo pair that was rotated by `quarter_turns`."""

    scene: xr.Dataset
    psnr: float
    quarter_turns: int


@pytest.fixture(scope="module", params=[0, 1, 2], ids=["0-degrees", "90-degrees", "180-degrees"])
def parallax_case(request):
    left, right, _ = data.stereo_motorcycle()
    left = np.rot90(left[:, :740], request.param) / 255
    right = np.rot90(right[:, :740], request.param) / 255
    infrared = downsample_area(right[..., 0], [length // 4 for length in right.shape[:2]])
    scene = upsample(infrared, left[..., 1:].mean(axis=2), method="linear")
    psnr = compute_psnr(scene["sharp"], left[..., 0], scene["sharp"].notnull().values)
    return ParallaxCase(scene, psnr, request.param)


def test_align_recovers_parallax(parallax_case):
    assert parallax_case.scene.attrs["registration"] == "estimated"
    assert parallax_case.scene["sharp"].isnull().mean() < 0.06
    assert parallax_case.psnr > 21.5


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the PSNR is 22.0 to 22.2 dB")
def test_parallax_result_reaches_target_psnr(parallax_case):
    assert parallax_case.psnr > 22.5


def test_estimated_disparity_decreases_with_depth(parallax_case):
    disparity = np.rot90(parallax_case.scene["disparity"].values, -parallax_case.quarter_turns)
    engine_disparity, shelf_disparity = disparity[300, 380], disparity[40, 560]
    assert engine_disparity > shelf_disparity + 15
