"""Separable operators and the filters built from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from infrasharp.stages import Sensor
from infrasharp.stages.numerics.banded import (
    _build_gaussian_matrix,
    compute_box_means,
    smooth_gaussian,
)


@pytest.fixture(scope="module")
def image():
    return np.random.default_rng(0).random((30, 45), np.float32)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([0.4, 0.7, 2.5]))
def test_smooth_gaussian_matches_dense_matrices(height, width, sigma):
    image = np.random.default_rng(0).random((height, width), np.float32)
    rows = _build_gaussian_matrix(height, sigma).to_dense()
    columns = _build_gaussian_matrix(width, sigma).to_dense()
    np.testing.assert_allclose(smooth_gaussian(image, sigma), rows @ image @ columns.T, atol=1e-6)


def test_smooth_gaussian_matches_scipy(image):
    expected = ndimage.gaussian_filter(image, 2, mode="nearest", radius=5)
    np.testing.assert_allclose(smooth_gaussian(image, 2), expected, atol=1e-5)


def test_box_means_match_scipy(image):
    expected = ndimage.uniform_filter(image, (3, 5), mode="nearest")
    np.testing.assert_allclose(compute_box_means(image, (10, 9)), expected, atol=1e-5)


def test_separable_window_matches_slice_of_full_output():
    spline = Sensor((700, 600), (90, 80)).spline
    samples = np.random.default_rng(0).random((90, 80), np.float32)
    rows, columns = slice(13, 300), slice(401, 600)
    expected = spline(samples)[rows, columns]
    np.testing.assert_allclose(spline.apply_window(samples, rows, columns), expected, rtol=1e-6)


def test_separable_rejects_wrong_shape(image):
    with pytest.raises(ValueError, match=r"\(30, 45\).*\(\.\.\., 45, 30\)"):
        Sensor((45, 30), (9, 6)).measure(image)
