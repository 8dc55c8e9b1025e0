"""The forward model and its interpolators."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from infrasharp.stages import Sensor


@st.composite
def draw_sensor(draw):
    coarse = draw(st.tuples(st.integers(1, 9), st.integers(1, 9)))
    fine = tuple(draw(st.integers(size, 16 * size)) for size in coarse)
    shift = draw(st.tuples(st.floats(-3, 3), st.floats(-3, 3)))
    return Sensor(fine, coarse, shift, draw(st.sampled_from([0, 0.3, 2.5])))


def test_measure_matches_gunet_paper_figure_3():
    sample_area = 1.5**2
    overlaps = Sensor((3, 3), (2, 2)).measure.to_sparse().toarray() * sample_area
    np.testing.assert_allclose(
        overlaps[0].reshape(3, 3), [[1, 0.5, 0], [0.5, 0.25, 0], [0, 0, 0]], rtol=1e-6
    )
    np.testing.assert_allclose(
        overlaps[3].reshape(3, 3), [[0, 0, 0], [0, 0.25, 0.5], [0, 0.5, 1]], rtol=1e-6
    )


@pytest.mark.parametrize("blur", [0, 1.5])
def test_measure_matches_supersampled_shift_blur_and_area_mean(blur):
    image = np.random.default_rng(0).random((23, 30))
    # Supersampled by 10, the shift is (7, -12) pixels and a sample covers 46x25 pixels.
    supersampled = np.pad(image.repeat(10, axis=0).repeat(10, axis=1), 100, "edge")
    shifted = ndimage.gaussian_filter(supersampled, 10 * blur)[107:337, 88:388]
    expected = shifted.reshape(5, 46, 12, 25).mean(axis=(1, 3))
    sensor = Sensor((23, 30), (5, 12), shift=(0.7, -1.2), blur=blur)
    np.testing.assert_allclose(sensor.measure(image), expected, atol=3e-4)


def test_measure_with_pitch_covers_part_of_image():
    image = np.random.default_rng(0).random((30, 40))
    actual = Sensor((30, 40), (4, 5), shift=(3, 7), pitch=(5, 6)).measure(image)
    expected = image[3:23, 7:37].reshape(4, 5, 5, 6).mean(axis=(1, 3))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@given(draw_sensor())
def test_measure_matches_sparse_matrix(sensor):
    stack = np.random.default_rng(0).random((2, *sensor.fine))
    expected = sensor.measure.to_sparse() @ stack[1].ravel()
    np.testing.assert_allclose(sensor.measure(stack)[1].ravel(), expected, rtol=1e-6)


@given(draw_sensor())
def test_adjoint_matches_transposed_sparse_matrix(sensor):
    samples = np.random.default_rng(0).random(sensor.coarse)
    actual = sensor.measure.transpose()(samples)
    expected = sensor.measure.to_sparse().T @ samples.ravel()
    np.testing.assert_allclose(actual.ravel(), expected, rtol=1e-6, atol=1e-9)


@given(draw_sensor())
def test_measure_rows_sum_to_one(sensor):
    np.testing.assert_allclose(sensor.measure.to_sparse().sum(axis=1), 1, rtol=1e-5)


def test_prefiltered_spline_reproduces_samples(pair):
    samples, _ = pair
    sensor = Sensor((245, 306), (32, 40), shift=(1, -2))
    residual = sensor.measure(sensor.spline(sensor.prefilter(samples))) - samples
    assert residual[2:-2, 2:-2].std() < 0.015 * samples.std()
