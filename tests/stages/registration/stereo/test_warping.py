"""Tests of `warp` and `reconstruct_occlusions`, given the simulator's true disparity."""

import numpy as np
import pytest
from helpers import compute_psnr

from infrasharp import open_scene, stages
from infrasharp.stages import Flag
from infrasharp.stages.numerics.sensor import downsample_area


@pytest.fixture(scope="module")
def warped(simulation):
    scene = stages.rectify(open_scene(simulation.infrared, simulation.guide), rig=simulation.rig)
    return stages.warp(stages.estimate_disparity(scene, disparity=simulation.disparity))


@pytest.fixture(scope="module")
def flags(warped):
    return warped["flags"].values


@pytest.fixture(scope="module")
def reconstructed(warped):
    return stages.reconstruct_occlusions(warped)


@pytest.fixture(scope="module")
def sharp(reconstructed):
    return stages.linear(reconstructed)["sharp"].values


@pytest.fixture(scope="module")
def sharp_without_reconstruction(warped):
    return stages.linear(warped)["sharp"].values


@pytest.fixture(scope="module")
def occlusion_masks(simulation, flags):
    return {"all": simulation.occluded, "detected": simulation.occluded & (flags == Flag.OCCLUDED)}


def test_warp_flags_occlusions_away_from_right_edge(simulation, flags):
    is_misflagged = (flags == Flag.OCCLUDED) != simulation.occluded
    # At the right edge, the occluder may lie outside the guide's view.
    assert is_misflagged[:, :440].sum() < 0.05 * simulation.occluded.sum()


@pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="occluders outside the guide's view go undetected"
)
def test_warp_flags_occlusions_over_whole_frame(simulation, flags):
    is_misflagged = (flags == Flag.OCCLUDED) != simulation.occluded
    assert is_misflagged.sum() < 0.15 * simulation.occluded.sum()


def test_warp_flags_out_of_view_pixels(simulation, flags):
    np.testing.assert_array_equal(flags == Flag.OUT_OF_VIEW, simulation.out_of_view)


def test_warp_is_accurate_at_visible_pixels(simulation, flags, sharp):
    assert compute_psnr(sharp, simulation.truth, (flags == 0) & ~simulation.occluded) > 35


@pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="undetected occlusions limit the PSNR to 28 dB"
)
def test_warp_is_accurate_at_unflagged_pixels(simulation, flags, sharp):
    assert compute_psnr(sharp, simulation.truth, flags == 0) > 35


@pytest.mark.parametrize("occlusions", ["detected", "all"])
def test_reconstruction_assigns_small_weight(reconstructed, occlusion_masks, occlusions):
    weight = reconstructed["weight"].values
    occluded_area = downsample_area(occlusion_masks[occlusions].astype(np.float32), weight.shape)
    assert 0 < np.median(weight[occluded_area == 1]) < 0.3


@pytest.mark.parametrize("occlusions", ["detected", "all"])
def test_reconstruction_improves_psnr(
    simulation, sharp, sharp_without_reconstruction, occlusion_masks, occlusions
):
    mask = occlusion_masks[occlusions]
    baseline_psnr = compute_psnr(sharp_without_reconstruction, simulation.truth, mask)
    assert compute_psnr(sharp, simulation.truth, mask) > baseline_psnr + 1
