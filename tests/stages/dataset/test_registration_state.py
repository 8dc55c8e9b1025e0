import warnings

import numpy as np
import pytest
import xarray as xr

from infrasharp import RegistrationWarning, open_scene, stages, upsample
from infrasharp.stages.dataset.registration import record_failure, reset_registration


@pytest.mark.parametrize(("action", "expected_count"), [(None, 3), ("ignore", 0)])
def test_record_failure_warns_on_every_call_unless_filtered(action, expected_count):
    with warnings.catch_warnings(record=True) as caught:
        warnings.resetwarnings()
        if action is not None:
            warnings.simplefilter(action, RegistrationWarning)
        for _ in range(3):
            record_failure(xr.Dataset(), "no match", strict=False)
    assert [warning.category for warning in caught].count(RegistrationWarning) == expected_count


@pytest.mark.parametrize("register", [upsample, lambda *pair: open_scene(*pair).pipe(stages.align)])
def test_registration_warning_points_at_caller(register):
    rng = np.random.default_rng(0)
    with pytest.warns(RegistrationWarning) as caught:
        register(rng.random((32, 32)), rng.random((64, 64)))
    assert caught[0].filename == __file__


def test_reset_registration_drops_model_and_solver_attributes():
    scene = xr.Dataset(attrs={"model_kind": "graph", "graph_lam": 1, "solver_iterations": 3})
    assert reset_registration(scene, "aligned").attrs == {"registration": "aligned"}


@pytest.mark.parametrize("name", ["guide_match", "disparity_limits", "method"])
def test_reset_registration_drops_stale_attribute(name):
    assert name not in reset_registration(xr.Dataset(attrs={name: 1}), "aligned").attrs
