"""Interpolation at arbitrary positions."""

import numpy as np
from scipy import ndimage

from infrasharp.stages.numerics.resample import sample_bilinear, sample_spline


def test_sample_bilinear_matches_scipy_inside_and_outside_image():
    rng = np.random.default_rng(0)
    image = rng.random((30, 45), np.float32)
    row, column = rng.uniform(-3, 48, (2, 7, 9))
    expected = ndimage.map_coordinates(image, [row, column], order=1, mode="nearest")
    np.testing.assert_allclose(sample_bilinear(image[None], column, row)[0], expected, atol=1e-5)


def test_sample_spline_matches_scipy():
    rng = np.random.default_rng(0)
    image = rng.random((30, 32), np.float32)
    row, column = rng.uniform(1, 28, (2, 7, 9))
    expected = ndimage.map_coordinates(image, [row, column], order=3, mode="nearest")
    np.testing.assert_allclose(sample_spline(image[None], column, row)[0], expected, atol=5e-4)
