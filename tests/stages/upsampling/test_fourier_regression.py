"""Local regression on Fourier features of the guide's brightness."""

import numpy as np

from infrasharp.stages import Sensor
from infrasharp.stages.numerics.banded import smooth_gaussian
from infrasharp.stages.upsampling.fourier_regression import FourierRegression
from infrasharp.stages.upsampling.pair import ImagePair


def test_fourier_regression_reduces_residual_of_linear_regression():
    # Three materials mix, and their (guide, infrared) values are far from collinear.
    field = smooth_gaussian(np.random.default_rng(0).standard_normal((256, 256), np.float32), 3.0)
    material = np.digitize(field / field.std(), [-0.45, 0.45])
    guide = np.float32([0, 0.5, 1])[material]
    truth = np.float32([0, 1.2, 1])[material]
    sensor = Sensor(guide.shape, (32, 32))
    pair = ImagePair(sensor.measure(truth), sensor.coverage_weight, guide[None], sensor)
    rows = columns = slice(None)
    base, detail = pair.split_base_and_detail(rows, columns)
    linear_detail = pair.transfer_detail(pair.fit.narrow_slopes, detail, rows, columns)
    linear_residual = pair.normalisation.infrared.apply(truth) - base - linear_detail

    brightness = pair.normalisation.standardise_guide(pair.guide)[0]
    correction = FourierRegression(pair, brightness).transfer_detail(detail, rows, columns)

    assert (linear_residual - correction).std() < 0.3 * linear_residual.std()
