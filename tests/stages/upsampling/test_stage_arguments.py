import numpy as np
import pytest
import xarray as xr

from infrasharp import InputError, open_scene, stages


@pytest.fixture(scope="module")
def graph_scene(pair):
    scene = open_scene(pair[0][:12, :12], pair[1][:96, :96])
    return stages.build_graph(stages.extract_features(scene))


@pytest.mark.parametrize("stage", [stages.linear, stages.bicubic, stages.enlarge])
def test_solve_is_independent_of_earlier_method(graph_scene, stage):
    expected, actual = stages.solve(graph_scene), stages.solve(stage(graph_scene))
    assert actual.attrs["graph_lam"] == expected.attrs["graph_lam"]
    xr.testing.assert_equal(actual["sharp"], expected["sharp"])


@pytest.mark.parametrize(
    ("stage", "name"),
    [
        (stages.solve, "tolerance"),
        (stages.solve, "max_iterations"),
        (stages.diffuse, "k"),
        (stages.guided_filter, "radius"),
        (stages.guided_filter, "epsilon"),
        (stages.global_smoother, "strength"),
        (stages.global_smoother, "edge"),
    ],
)
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "1"])
def test_stage_rejects_invalid_argument(graph_scene, stage, name, value):
    with pytest.raises(InputError, match=f"^{name} is"):
        stage(graph_scene, **{name: value})


def test_diffuse_with_zero_rounds_ignores_conductance(graph_scene):
    first, second = (stages.diffuse(graph_scene, rounds=0, k=k)["sharp"] for k in (0.01, 10))
    xr.testing.assert_equal(first, second)


def test_diffuse_names_source_of_features(graph_scene):
    assert stages.diffuse(graph_scene, rounds=1).attrs["method"] == "gad-graph"


@pytest.mark.parametrize(
    ("name", "value"),
    [("fine", (8,)), ("coarse", (0, 2)), ("shift", (np.nan, 0)), ("blur", -1), ("pitch", (0, 1))],
)
def test_sensor_rejects_invalid_argument(name, value):
    with pytest.raises(InputError, match=name):
        stages.Sensor(**{"fine": (8, 8), "coarse": (2, 2), name: value})
