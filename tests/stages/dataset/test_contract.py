from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import xarray as xr
from saved_scenes import assert_netcdf_stores

import infrasharp
from infrasharp import stages
from infrasharp.stages.dataset.attributes import ATTRIBUTES
from infrasharp.stages.dataset.radiance import get_planck_converter

# The variables that each stage adds, in pipeline order.
ADDED_VARIABLES = {
    "repair": {"repaired", "repaired_weight", "sensor_flags"},
    "rectify": set(),
    "estimate_disparity": {"disparity", "confidence"},
    "warp": {"registered", "weight", "flags"},
    "reconstruct_occlusions": set(),
    "fit_sensor": {"coarse_guide"},
    "extract_features": {"features", "prediction", "solve_weight", "uncertainty"},
    "build_graph": {"affinity"},
    "solve": {"sharp"},
}


class StageCall(NamedTuple):
    input_before: xr.Dataset
    input_after: xr.Dataset
    result: xr.Dataset


def assert_contents_are_declared(scene):
    assert set(scene.data_vars) <= set(stages.VARIABLES)
    assert set(scene.attrs) <= set(ATTRIBUTES)
    for name, value in scene.attrs.items():
        assert isinstance(value, ATTRIBUTES[name].value_type), name


@pytest.fixture(scope="module")
def kelvin(simulation):
    """The simulated infrared as absolute temperatures, which are upsampled as radiance."""
    infrared = simulation.infrared
    return 280 + 60 * (infrared - infrared.min()) / np.ptp(infrared)


@pytest.fixture(scope="module")
def stage_calls(simulation, kelvin):
    scene = infrasharp.open_scene(kelvin, simulation.guide, units="K")
    calls = {}
    for name in ADDED_VARIABLES:
        stage = getattr(stages, name)
        if name == "rectify":
            stage = partial(stage, rig=simulation.rig)
        input_before = scene.copy(deep=True)
        result = scene.pipe(stage)
        calls[name] = StageCall(input_before, scene, result)
        scene = result
    return calls


@pytest.mark.parametrize("stage_name", ADDED_VARIABLES)
def test_stage_does_not_mutate_input(stage_calls, stage_name):
    call = stage_calls[stage_name]
    xr.testing.assert_identical(call.input_after, call.input_before)


@pytest.mark.parametrize("stage_name", ADDED_VARIABLES)
def test_stage_adds_variables_with_declared_dims_and_dtype(stage_calls, stage_name):
    call = stage_calls[stage_name]
    assert set(call.result) - set(call.input_before) == ADDED_VARIABLES[stage_name]
    for name in ADDED_VARIABLES[stage_name]:
        actual, declared = call.result[name], stages.VARIABLES[name]
        assert (actual.dims, actual.dtype) == (declared.dims, declared.dtype)


@pytest.mark.parametrize("stage_name", ADDED_VARIABLES)
def test_stage_adds_only_declared_variables_and_attributes(stage_calls, stage_name):
    assert_contents_are_declared(stage_calls[stage_name].result)


@pytest.mark.parametrize("method", infrasharp.METHODS)
def test_method_adds_only_declared_variables_and_attributes(pair, method):
    infrared, guide = pair
    scene = infrasharp.upsample(
        infrared[:8, :8], guide[:64, :64], method=method, align=False, keep=True
    )
    assert_contents_are_declared(scene)


@pytest.mark.parametrize("stage_name", ADDED_VARIABLES)
def test_stage_result_round_trips_through_netcdf(stage_calls, stage_name, tmp_path):
    result = stage_calls[stage_name].result
    infrasharp.save(result, tmp_path / "scene.nc")
    assert_netcdf_stores(tmp_path / "scene.nc", result)


@pytest.mark.parametrize("name", ["registered", "prediction", "sharp"])
def test_stages_convert_radiance_back_to_kelvin(stage_calls, kelvin, name):
    scene = stage_calls["solve"].result
    assert get_planck_converter(scene) is not None
    assert scene[name].attrs["units"] == "K"
    assert kelvin.min() < scene[name].median() < kelvin.max()


def test_upsample_matches_chained_stages(stage_calls, simulation, kelvin):
    actual = infrasharp.upsample(kelvin, simulation.guide, rig=simulation.rig, units="K", keep=True)
    xr.testing.assert_identical(actual, stage_calls["solve"].result)


def test_method_resumes_from_saved_registration(pair, tmp_path):
    infrasharp.save(infrasharp.register(infrasharp.open_scene(*pair)), tmp_path / "registered.nc")
    actual = stages.linear(xr.load_dataset(tmp_path / "registered.nc"))
    expected = infrasharp.upsample(*pair, method="linear")
    np.testing.assert_array_equal(actual["sharp"], expected["sharp"])


@pytest.mark.parametrize(
    ("stage", "prerequisite"),
    [
        (stages.build_graph, "extract_features"),
        (stages.solve, "build_graph"),
        (stages.warp, "rectify or align"),
        (stages.reconstruct_occlusions, "warp"),
    ],
)
def test_stage_error_names_missing_prerequisite(pair, stage, prerequisite):
    with pytest.raises(infrasharp.InputError, match=prerequisite):
        stage(infrasharp.open_scene(*pair))
