"""Graph affinities."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from infrasharp.stages.numerics.affinity import GraphSettings, compute_affinities
from infrasharp.stages.numerics.grid import DOWN, RIGHT


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 1.5, 4]))
def test_affinities_match_numpy_formula(height, width, exponent):
    features = np.random.default_rng(0).normal(size=(3, height, width)).astype(np.float32)
    settings = GraphSettings(mu=0.7, exponent=exponent, floor=0.01)

    def compute_expected(axis):
        distance = np.mean(np.abs(np.diff(features, axis=axis)) ** exponent, axis=0)
        return np.exp(-distance / settings.mu) + settings.floor

    expected = np.zeros((2, height, width), np.float32)
    expected[RIGHT, :, :-1] = compute_expected(axis=2)
    expected[DOWN, :-1] = compute_expected(axis=1)
    np.testing.assert_allclose(compute_affinities(features, settings), expected, rtol=1e-4)
