import numpy as np
import pytest

from infrasharp import InputError, Rig, upsample


def test_rectify_estimates_planar_rig_baseline_with_downsampled_guide(motorcycle):
    infrared, guide, _, disparity = (array.T for array in motorcycle)
    plane_disparity = 35
    rectified = Rig.rectified(guide.shape[::-1], infrared.shape[::-1])
    homography = np.array(rectified.homography) @ [[1, 0, 0], [0, 1, -plane_disparity], [0, 0, 1]]
    rig = Rig.planar(rectified.guide.size, rectified.infrared.size, homography)
    scene = upsample(infrared, guide, rig=rig, method="bicubic", scale=2)
    expected = disparity[::2, ::2] - plane_disparity
    assert np.median(np.abs(2 * scene["disparity"] - expected)) < 1


def test_rectify_rejects_frame_size_mismatch(simulation):
    with pytest.raises(InputError, match="infrared is 128x96 but this frame is 128x95"):
        upsample(simulation.infrared[1:], simulation.guide, rig=simulation.rig)


def test_rectify_rejects_rig_without_overlap(simulation):
    rig = Rig.planar((480, 360), (128, 96), [[0.25, 0, 500], [0, 0.25, 0], [0, 0, 1]], (1, 0))
    with pytest.raises(InputError, match="no overlap"):
        upsample(simulation.infrared, simulation.guide, rig=rig)
