import numpy as np
import pytest
from helpers import compute_psnr
from scipy import ndimage

from infrasharp import open_scene, stages
from infrasharp.stages.numerics.normalise import MAX_GUIDE_CHANNELS
from infrasharp.stages.upsampling.pair import build_image_pair


@pytest.mark.parametrize("noise_std", [0.1, 0.3, 1, 5])
@pytest.mark.parametrize("noise_sigma", [0, 1])
def test_linear_with_noisy_guide_is_not_below_bicubic(pair, photo, noise_std, noise_sigma):
    infrared, guide = pair
    noise = np.random.default_rng(0).normal(0, noise_std, guide.shape)
    scene = open_scene(infrared, guide + ndimage.gaussian_filter(noise, noise_sigma))
    bicubic_psnr = compute_psnr(stages.bicubic(scene)["sharp"], photo[0])
    assert compute_psnr(stages.linear(scene)["sharp"], photo[0]) > bicubic_psnr - 0.1


@pytest.mark.parametrize("stage", [stages.linear, stages.extract_features])
def test_repeated_channels_match_colour_guide(pair, stage):
    infrared, guide = pair
    colour = np.dstack([guide, guide**2, np.sqrt(guide)])
    name = "sharp" if stage is stages.linear else "prediction"
    actual = stage(open_scene(infrared, np.tile(colour, 10)))[name]
    np.testing.assert_allclose(actual, stage(open_scene(infrared, colour))[name], atol=2e-3)


def test_regression_size_is_independent_of_channel_count():
    rng = np.random.default_rng(0)
    pair = build_image_pair(open_scene(rng.random((16, 16)), rng.random((64, 64, 30))))
    assert len(pair.fit.narrow_slopes) == MAX_GUIDE_CHANNELS
