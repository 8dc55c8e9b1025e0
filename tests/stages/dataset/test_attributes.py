import pytest
import xarray as xr

from infrasharp.stages.dataset.attributes import (
    ATTRIBUTES,
    SENSOR_BLUR,
    drop_invalidated_attributes,
    get_tile_attributes,
)


@pytest.fixture
def scene():
    """A Dataset with every declared attribute and one of the user's."""
    return xr.Dataset(attrs=dict.fromkeys([*ATTRIBUTES, "operator"], 1))


def test_get_returns_stored_value(scene):
    assert SENSOR_BLUR.get(scene, 0) == 1


def test_get_returns_default_when_absent():
    assert SENSOR_BLUR.get(xr.Dataset()) is None
    assert SENSOR_BLUR.get(xr.Dataset(), 0) == 0


def test_registration_invalidates_geometry_attributes(scene):
    result = drop_invalidated_attributes(scene, "registration")
    assert scene.attrs.keys() - result.attrs.keys() == {
        "rig",
        "view",
        "placement",
        "registration_failure",
        "disparity_limits",
        "guide_match",
        "method",
        "oversampling",
        "sensor_shift",
        "sensor_blur",
    }


def test_method_invalidates_model_graph_and_solver_attributes(scene):
    result = drop_invalidated_attributes(scene, "method")
    expected = {name for name in ATTRIBUTES if name.startswith(("model_", "graph_", "solver_"))}
    assert scene.attrs.keys() - result.attrs.keys() == expected


def test_tile_inherits_only_required_attributes(scene):
    expected = {"registration", "oversampling", "sensor_shift", "sensor_blur"}
    expected |= {"planck_b", "planck_f"}
    assert get_tile_attributes(scene).keys() == expected
