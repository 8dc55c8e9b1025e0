import numpy as np

from infrasharp.stages.registration.alignment._blocks_numba import compute_cell_products


def test_block_products_match_numpy():
    random = np.random.default_rng(0)
    reference = random.random((2, 4, 6), np.float32)
    padded_moving = random.random((2, 6, 8), np.float32)
    sums = np.zeros((2, 2, 3, 3, 3), np.float32)
    compute_cell_products(0, 2, reference, padded_moving, 2, sums)
    window = padded_moving[:, 3:5, 6:8]
    expected = [np.sum(reference[:, 2:, 4:] * window), np.sum(window**2)]
    np.testing.assert_allclose(sums[:, 1, 2, 1, 2], expected, rtol=1e-5)
