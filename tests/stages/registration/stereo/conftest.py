import pytest
from skimage import data

from infrasharp.stages.numerics.sensor import downsample_area


@pytest.fixture(scope="session")
def motorcycle():
    """(infrared, guide, truth, disparity) from a real rectified pair, at a scale of 4."""
    left, right, disparity = (array[:, :740] for array in data.stereo_motorcycle())
    infrared = downsample_area(right[..., 0], (125, 185)) / 255
    return infrared, left[..., 1:].mean(axis=2), left[..., 0] / 255, disparity
