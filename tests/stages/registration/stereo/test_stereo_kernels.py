import numpy as np

from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.stages.registration.stereo._matching_numba import aggregate_semi_globally
from infrasharp.stages.registration.stereo._readout_numba import (
    compute_subpixel_labels,
    refine_discontinuities,
)
from infrasharp.stages.registration.stereo._warp_numba import splat_pixels


def compute_reference_aggregation(cost, edge_weights, step_penalty, jump_penalty):
    """Return the sum of the two downward sweeps, by the direct recursion."""
    height, width, label_count = cost.shape
    distance = np.abs(np.subtract.outer(range(label_count), range(label_count)))
    step_penalties = step_penalty * np.select(
        [distance == 0, distance == 1, distance == 2], [0, 1, 2.5], np.inf
    )

    def compute_message(path_cost, edge_weight):
        penalties = np.minimum(step_penalties * edge_weight**0.5, jump_penalty * edge_weight)
        return 0.5 * (path_cost + penalties).min(axis=1)

    total = np.zeros(cost.shape)
    for column_step in (1, -1):
        path_cost = cost.astype(float)
        for i in range(height):
            for j in range(width)[::column_step]:
                if i > 0:
                    edge_weight = edge_weights[1, i - 1, j]
                    path_cost[i, j] += compute_message(path_cost[i - 1, j], edge_weight)
                previous_j = j - column_step
                if 0 <= previous_j < width:
                    edge_weight = edge_weights[0, i, min(j, previous_j)]
                    path_cost[i, j] += compute_message(path_cost[i, previous_j], edge_weight)
                path_cost[i, j] -= path_cost[i, j].min()
        total += path_cost - 0.75 * cost
    return total


def test_aggregation_matches_reference_recursion():
    random = np.random.default_rng(0)
    cost = random.random((4, 5, 6), np.float32)
    edge_weights = random.random((2, 4, 5), np.float32)
    actual = np.zeros_like(cost)
    aggregate_semi_globally(cost, edge_weights, 0.1, 0.6, row_step=1, out=actual)
    expected = compute_reference_aggregation(cost, edge_weights, 0.1, 0.6)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_subpixel_label_ignores_distant_mode():
    probability = np.array([0.2, 0, 0, 0, 0, 0.6, 0.2], np.float32)[:, None, None]
    mean_label, confidence = np.empty((2, 1, 1), np.float32)
    compute_subpixel_labels(probability, mean_label, confidence)
    np.testing.assert_allclose([mean_label.item(), confidence.item()], [5.25, 0.8], rtol=1e-6)


def test_refined_discontinuity_follows_guide_edge():
    guide = np.tile(np.arange(16) > 8, (1, 4, 1)).astype(np.float32)
    disparity = np.array([[2, 2, 9, 9]], np.float32)
    refined = np.zeros((4, 16), np.float32)
    refine_discontinuities(
        start=0,
        stop=1,
        disparity=disparity,
        confidence=np.ones_like(disparity),
        coarse_guide=downsample_area(guide, disparity.shape),
        fine_guide=guide,
        min_jump=1.0,
        channel_weights=np.full(1, 99, np.float32),
        out=refined,
    )
    np.testing.assert_allclose(refined[0, 4:12], [2] * 5 + [9] * 3, rtol=1e-6)


def test_splatting_aligned_grid_equals_area_mean():
    image = np.random.default_rng(0).random((1, 15, 20), np.float32)
    pixel_size = 0.4
    row, column = (np.indices((15, 20), np.float32) + 0.5) * pixel_size - 0.5
    area = np.full((15, 20), pixel_size**2, np.float32)
    sums = np.zeros((8, 10, 2), np.float32)
    splat_pixels(column, row, pixel_size, area, image, sums)
    np.testing.assert_allclose(sums[1:-1, 1:-1, 0], downsample_area(image[0], (6, 8)), atol=1e-5)
