"""The matrix-free operator and its geometric preconditioner."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infrasharp.stages import Sensor
from infrasharp.stages.solver import System, build_laplacian
from infrasharp.stages.solver.geometric import build_geometric_preconditioner

SHAPES = st.tuples(st.integers(1, 12), st.integers(1, 12))


def build_random_system(shape, rng):
    coarse = tuple(math.ceil(size / 3) for size in shape)
    affinity = rng.random((2, *shape), np.float32) + 0.01
    return System(Sensor(shape, coarse).measure, np.ones(coarse, np.float32), affinity, lam=0.3)


@given(SHAPES)
def test_system_apply_matches_sparse_matrix(shape):
    rng = np.random.default_rng(0)
    system = build_random_system(shape, rng)
    x = rng.random(shape)
    sensor = system.measure.to_sparse().astype(float)
    expected = (sensor.T @ sensor + build_laplacian(system.edges)) @ x.ravel()

    actual = np.empty(shape)
    quadratic_form = system.apply(x, actual)

    np.testing.assert_allclose(actual.ravel(), expected, atol=1e-7)
    assert quadratic_form == pytest.approx(x.ravel() @ expected)


@given(SHAPES)
def test_geometric_preconditioner_is_symmetric_positive_definite(shape):
    system = build_random_system(shape, np.random.default_rng(0))
    precondition = build_geometric_preconditioner(system, np.float64)
    matrix = np.empty((system.pixel_count, system.pixel_count))
    for unit_vector, row in zip(np.eye(system.pixel_count), matrix, strict=True):
        precondition(unit_vector.reshape(shape), row.reshape(shape))
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-8)
    assert np.linalg.eigvalsh(matrix).min() > 0
