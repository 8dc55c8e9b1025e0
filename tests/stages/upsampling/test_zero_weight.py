"""The value of a sample of weight 0 changes no variable that `upsample` computes."""

import numpy as np
import pytest
import xarray as xr

from infrasharp import Rig, upsample
from infrasharp.stages.numerics.sensor import downsample_area

REPLACEMENTS = [1e30, -1e30, np.nan, np.inf, 100.0, 0.0]


@pytest.mark.parametrize("units", [None, "K"])
@pytest.mark.parametrize("geometry", ["unguided", "guided", "rig"])
@pytest.mark.parametrize("method", [None, "linear"])
def test_value_of_zero_weight_sample_has_no_effect(photo, method, geometry, units):
    truth, guide = (image[:128, 80:240] for image in photo)
    infrared = 280 + 60 * downsample_area(truth, (32, 40))
    rng = np.random.default_rng(0)
    is_masked = rng.random(infrared.shape) < 0.03
    is_masked[10:14, :5] = True
    options = {
        "unguided": {"scale": 4},
        "guided": {"guide": guide},
        "rig": {"guide": guide, "rig": Rig.rectified((160, 128), (40, 32))},
    }[geometry]

    def upsample_with(values):
        replaced = np.where(is_masked, values, infrared).astype(np.float32)
        result = upsample(replaced, **options, method=method, units=units, weight=~is_masked)
        return result.drop_vars("infrared")

    expected = upsample_with(infrared)
    for values in (np.nan, 100.0, rng.choice(REPLACEMENTS, infrared.shape)):
        xr.testing.assert_identical(upsample_with(values), expected)
