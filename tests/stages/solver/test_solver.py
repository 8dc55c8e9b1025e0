"""The solver's accuracy and its choice of preconditioner, through `stages.solve`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import infrasharp
from infrasharp import stages
from infrasharp.stages import Sensor
from infrasharp.stages.solver import strategy

CROP = np.s_[60:130, 100:181]
CROP_SHAPE = (70, 81)


def build_graph_scene(samples, guide, weight, floor, shift, blur):
    """Return a scene with a graph on the grey levels of `guide`."""
    scene = infrasharp.open_scene(samples, guide, weight=weight)
    scene = stages.fit_sensor(scene, shift=shift, blur=blur)
    scene = scene.assign(features=(("feature", "y", "x"), guide[None]))
    return stages.build_graph(scene, mu=0.003, floor=floor)


def build_cropped_scene(photo, floor, coarse=(9, 11), shift=(0, 0), blur=0):
    """Return a scene of shape CROP_SHAPE with random sample weights."""
    truth, guide = photo
    weight = np.random.default_rng(0).choice([0, 0.3, 1, 1, 1], coarse)
    samples = Sensor(CROP_SHAPE, coarse, shift, blur).measure(truth[CROP])
    return build_graph_scene(samples, guide[CROP], weight, floor, shift, blur)


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.fixture
def without_bounds(monkeypatch):
    monkeypatch.setattr(
        "infrasharp.stages.dataset.scene.apply_bounds", lambda sharp, *_: np.zeros_like(sharp)
    )


@pytest.fixture(scope="module")
def high_contrast_scene(photo):
    return build_cropped_scene(photo, floor=1e-3)


@pytest.fixture(scope="module")
def moderate_contrast_scene(photo):
    return build_cropped_scene(photo, floor=0.01)


@pytest.mark.parametrize(
    ("coarse", "shift", "blur"),
    [
        ((9, 11), (0, 0), 0),
        ((9, 20), (1.3, -2), 2.5),
        ((47, 54), (0.3, 0), 0),
        (CROP_SHAPE, (0, 0), 0.6),
    ],
)
@pytest.mark.parametrize(
    ("lam", "floor", "preconditioner"), [(0.02, 0.04, "geometric"), (1e-4, 1e-3, "algebraic")]
)
@pytest.mark.usefixtures("without_bounds")
def test_solve_converges_to_direct_solution(photo, coarse, shift, blur, lam, floor, preconditioner):
    scene = build_cropped_scene(photo, floor, coarse, shift, blur)
    samples = scene["registered"].values
    weight = scene["weight"].values * Sensor(CROP_SHAPE, coarse, shift).coverage_weight
    sensor = stages.sensor_matrix(scene)
    weighted_adjoint = sensor.T.astype(float) @ sparse.diags_array(weight.ravel())
    matrix = weighted_adjoint @ sensor + lam * stages.laplacian_matrix(scene)
    expected = spsolve(matrix.tocsc(), weighted_adjoint @ samples.ravel())

    for tolerance in (1e-2, 5e-4, 5e-5):
        result = stages.solve(scene, lam=lam, tolerance=tolerance)
        error = compute_rms(result["sharp"].values.ravel() - expected)
        assert error < 1.5 * tolerance * np.nanstd(samples)
    assert result.attrs["solver_preconditioner"] == preconditioner
    assert 0 < result.attrs["solver_iterations"] < 80
    assert result.attrs["solver_residual"] < 1e-3


@pytest.mark.parametrize("hole_size", [0, 140])
def test_solve_from_blocks_matches_whole_system_solution(photo, hole_size):
    truth, guide = np.tile(photo, (1, 4, 3))
    weight = np.ones((256, 240), np.float32)
    weight[:hole_size, :hole_size] = 0
    samples = Sensor(truth.shape, weight.shape, blur=1.5).measure(truth)
    scene = build_graph_scene(samples, guide, weight, floor=0.04, shift=None, blur=1.5)

    actual = stages.solve(scene, lam=0.05, tolerance=5e-4)
    # This tolerance selects float64, which does not use blocks.
    expected = stages.solve(scene, lam=0.05, tolerance=9e-6)

    error = (actual["sharp"] - expected["sharp"]).values / samples.std()
    assert compute_rms(error) < 5e-4
    assert np.abs(error).max() < 4e-3
    assert actual.attrs["solver_preconditioner"] == "geometric"


def test_solve_uses_geometric_above_algebraic_size_limit(high_contrast_scene, monkeypatch):
    expected = stages.solve(high_contrast_scene, lam=0.01)
    monkeypatch.setattr(strategy, "_MAX_ALGEBRAIC_PIXELS", 1000)
    actual = stages.solve(high_contrast_scene, lam=0.01)

    assert expected.attrs["solver_preconditioner"] == "algebraic"
    assert actual.attrs["solver_preconditioner"] == "geometric"
    difference = actual["sharp"] - expected["sharp"]
    assert float(difference.std()) < 1e-3 * float(high_contrast_scene["infrared"].std())


def test_solve_raises_if_tolerance_is_not_reached(high_contrast_scene):
    with pytest.raises(infrasharp.ConvergenceError, match="raise max_iterations"):
        stages.solve(high_contrast_scene, tolerance=1e-9, max_iterations=4)


def test_solve_prefers_geometric_at_moderate_contrast(moderate_contrast_scene):
    result = stages.solve(moderate_contrast_scene, lam=0.006)
    assert result.attrs["solver_preconditioner"] == "geometric"


def test_solve_falls_back_to_algebraic_at_iteration_limit(moderate_contrast_scene):
    result = stages.solve(moderate_contrast_scene, lam=0.006, max_iterations=12)
    assert result.attrs["solver_preconditioner"] == "algebraic"


def test_iteration_count_includes_iterations_before_fallback(moderate_contrast_scene):
    result = stages.solve(moderate_contrast_scene, lam=0.006, max_iterations=12)
    assert result.attrs["solver_iterations"] > 12
