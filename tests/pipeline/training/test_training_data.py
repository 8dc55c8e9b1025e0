import numpy as np
from PIL import Image

from infrasharp.stages import Sensor
from infrasharp.synthesis.recolour import sample_hsv_band
from infrasharp.training.data.batches import build_bicubic_downsampler


def test_hsv_band_gives_each_hue_its_own_level():
    levels = np.random.default_rng(0).random(12)
    red, cyan, white, black = [1, 0, 0], [0, 1, 1], [1, 1, 1], [0, 0, 0]
    colours = np.array([red, cyan, white, black], np.float32).T[:, None]
    actual = sample_hsv_band(np.random.default_rng(0))(colours)[0]
    np.testing.assert_allclose(actual, levels[[0, 5, 10, 11]], 1e-6)


def test_bicubic_downsampler_matches_pillow(photo):
    image = np.ascontiguousarray(photo[0])
    expected = np.array(Image.fromarray(image).resize((80, 64), Image.Resampling.BICUBIC))
    actual = build_bicubic_downsampler(Sensor(image.shape, (64, 80)))(image)
    np.testing.assert_allclose(actual[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)
