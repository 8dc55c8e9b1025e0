"""Rigs from scenes and from control points."""

import numpy as np
import pytest
from skimage import data

import infrasharp
from infrasharp import Rig
from infrasharp.stages.numerics.sensor import downsample_area

SIZES = {"infrared_size": (80, 64), "guide_size": (512, 512)}
GUIDE_POINTS = np.array([[140.0, 80], [430, 90], [420, 300], [150, 310], [290, 200]])


def map_to_sensor(points):
    return (points - [128, 64] + 0.5) / 4 - 0.5


def capture_infrared(guide, left=128):
    return downsample_area(255.0 - guide[64:320, left : left + 320], (64, 80))


@pytest.fixture(scope="module")
def guides():
    return [data.camera(), data.astronaut()[..., 0], data.astronaut()[::-1, :, 1]]


def test_estimate_rig_ignores_unmatched_and_displaced_frames(guides):
    frames = [capture_infrared(guide) for guide in guides]
    frames += [capture_infrared(guides[0], left=30), np.random.default_rng(0).random((64, 80))]
    rig = infrasharp.estimate_rig(frames, [*guides, guides[0], guides[0]])
    actual = np.transpose(rig.to_infrared(*GUIDE_POINTS.T))
    np.testing.assert_allclose(actual, map_to_sensor(GUIDE_POINTS), atol=0.1)


def test_estimate_rig_rejects_disagreeing_frames(guides):
    frames = [capture_infrared(guides[0]), capture_infrared(guides[0], left=30)]
    with pytest.raises(infrasharp.RegistrationError, match="agree"):
        infrasharp.estimate_rig(frames, [guides[0], guides[0]])


def test_estimate_rig_rejects_unequal_counts(guides):
    with pytest.raises(infrasharp.InputError, match="one guide for each"):
        infrasharp.estimate_rig([capture_infrared(guides[0])], guides)


@pytest.mark.parametrize("point_count", [2, 3, 4, 5])
def test_from_points_recovers_known_map(point_count):
    points = GUIDE_POINTS[:point_count]
    rig = Rig.from_points(map_to_sensor(points), points, **SIZES)
    actual = np.transpose(rig.to_infrared(*GUIDE_POINTS.T))
    np.testing.assert_allclose(actual, map_to_sensor(GUIDE_POINTS), atol=1e-6)


@pytest.mark.parametrize(
    "points",
    [GUIDE_POINTS[:1], np.outer(np.arange(5), [10.0, 20]), GUIDE_POINTS * np.nan, GUIDE_POINTS.T],
    ids=["single", "collinear", "nan", "transposed"],
)
def test_from_points_rejects_degenerate_points(points):
    with pytest.raises(infrasharp.InputError, match="points"):
        Rig.from_points(points / 4, points, **SIZES)
