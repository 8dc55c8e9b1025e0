import numpy as np
import pytest
from scipy import ndimage

from infrasharp import simulate

OPTIONS = {
    "guide_size": (200, 150),
    "infrared_size": (230, 160),
    "scale": 1,
    "disparities": (5, 40),
}


@pytest.fixture(scope="module")
def scene():
    return simulate(1, **OPTIONS)


@pytest.fixture(scope="module")
def sensor_position(scene):
    row, column = np.indices(scene.truth.shape)
    return scene.rig.to_infrared(column, row, scene.disparity)


def test_simulate_repeats_with_same_seed(scene):
    np.testing.assert_array_equal(scene.infrared, simulate(1, **OPTIONS).infrared)


def test_simulate_differs_between_seeds(scene):
    assert not np.array_equal(scene.infrared, simulate(2, **OPTIONS).infrared)


def test_simulated_out_of_view_mask_matches_projection(scene, sensor_position):
    column, _ = sensor_position
    np.testing.assert_array_equal(scene.out_of_view, column < -0.5)


def test_simulated_truth_matches_infrared_except_where_occluded(scene, sensor_position):
    column, row = sensor_position
    error = np.abs(ndimage.map_coordinates(scene.infrared, [row, column], order=1) - scene.truth)
    visible = ~scene.occluded & ~scene.out_of_view
    assert np.median(error[visible]) < 0.1 * np.median(error[scene.occluded])
