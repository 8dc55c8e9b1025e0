"""Per-pixel ridge regression."""

import numpy as np
import pytest

from infrasharp.stages.numerics.regression import compute_weighted_products, solve_ridge_slopes


@pytest.mark.parametrize("channel_count", [1, 3, 5])
def test_ridge_slopes_match_normal_equations(channel_count):
    rng = np.random.default_rng(0)
    shape, pixel = (4, 5), (2, 3)
    ridge, relative_ridge = 0.5, 0.1
    observations = rng.normal(size=(20, channel_count + 1, *shape)).astype(np.float32)
    prior = rng.normal(size=(channel_count, *shape)).astype(np.float32)
    weight = np.ones(shape, np.float32)
    moments = sum(compute_weighted_products(planes, weight) for planes in observations)

    actual = solve_ridge_slopes(moments, channel_count, ridge, relative_ridge, prior)

    x, y = observations[:, :-1, *pixel], observations[:, -1, *pixel]
    penalty = ridge * channel_count + relative_ridge * np.sum(x**2)
    expected = np.linalg.solve(
        x.T @ x + penalty * np.eye(channel_count), x.T @ y + penalty * prior[:, *pixel]
    )
    np.testing.assert_allclose(actual[:, *pixel], expected, atol=1e-5)
