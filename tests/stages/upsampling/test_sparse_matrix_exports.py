import numpy as np
import pytest

import infrasharp
from infrasharp import stages

ROW, COLUMN, WIDTH = 5, 7, 320
PIXEL_INDEX = ROW * WIDTH + COLUMN


@pytest.fixture(scope="module")
def scene(pair):
    return infrasharp.upsample(*pair, keep=True)


def test_adjacency_matrix_contains_affinities(scene):
    adjacency = stages.adjacency_matrix(scene)
    right_affinity, down_affinity = scene["affinity"].values[:, ROW, COLUMN]
    assert adjacency[PIXEL_INDEX + 1, PIXEL_INDEX] == right_affinity
    assert adjacency[PIXEL_INDEX, PIXEL_INDEX + WIDTH] == down_affinity


def test_laplacian_matrix_is_degree_minus_adjacency(scene):
    adjacency, laplacian = stages.adjacency_matrix(scene), stages.laplacian_matrix(scene)
    assert laplacian[PIXEL_INDEX, PIXEL_INDEX + 1] == -adjacency[PIXEL_INDEX, PIXEL_INDEX + 1]
    np.testing.assert_allclose(laplacian.sum(axis=1), 0, atol=1e-12)
