import numpy as np
import pytest

from infrasharp import Rig
from infrasharp.stages.geometry.layout import compute_layout
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.frames import standardise_frames
from infrasharp.stages.registration.stereo.channels import SliceChannel
from infrasharp.stages.registration.stereo.volume import CostVolume

TRUE_DISPARITY = 6
TRUE_LABEL = 3


@pytest.fixture(scope="module")
def volume():
    """The cost volume of a noise image and its shifted area mean."""
    guide = np.random.default_rng(0).random((1, 32, 64), np.float32)
    infrared = downsample_area(np.roll(guide[0], -TRUE_DISPARITY, axis=1), (8, 16))
    frames = standardise_frames(infrared, np.ones_like(infrared), guide)
    return CostVolume(frames, compute_layout(Rig.rectified((64, 32), (16, 8))), 0, 12)


def test_initial_disparity_recovers_shift_at_every_sample(volume):
    np.testing.assert_array_equal(volume.initial_disparity[:, 3:-1], TRUE_DISPARITY)


def test_median_cost_separates_true_label_from_distant_labels(volume):
    cost = volume.cost[1:-1, 3:-1]
    assert np.median(cost[..., TRUE_LABEL]) < 0.35 < np.median(cost[..., [0, 5]])


def test_cost_is_minimal_at_true_label(volume):
    np.testing.assert_array_equal(volume.cost[1:-1, 3:-1].argmin(axis=2), TRUE_LABEL)


def test_infrared_weight_channel_is_zero_off_sensor(volume):
    slices = volume.build_inputs(slice(0, 8))["volume"]
    # Each slice shifts the view by one more infrared pixel.
    for shift, weight in enumerate(slices[:, SliceChannel.INFRARED_WEIGHT]):
        np.testing.assert_array_equal(weight[:, :shift], 0)
        np.testing.assert_array_equal(weight[:, shift:], 1)
