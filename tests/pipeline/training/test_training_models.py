import numpy as np
import pytest
import torch

import infrasharp
from infrasharp.stages import Sensor
from infrasharp.stages.inference._pixel_shuffle_numba import apply_pixel_shuffle
from infrasharp.stages.inference.network import BUNDLED_MODELS
from infrasharp.stages.numerics.affinity import GraphSettings, compute_affinities
from infrasharp.stages.solver import Solver, System
from infrasharp.stages.upsampling.baselines.diffusion import (
    build_diffusion_problem,
    compute_conductances,
    run_diffusion,
)
from infrasharp.stages.upsampling.pair import build_image_pair
from infrasharp.training.models import MODEL_CLASSES, build_model
from infrasharp.training.models.baselines import run_differentiable_diffusion
from infrasharp.training.models.solve import DenseSeparable, solve_graph


def build_dense_sensor(sensor, dtype):
    return DenseSeparable(*(torch.from_numpy(axis.to_dense()).to(dtype) for axis in sensor.measure))


def build_paper_skipnet(**shape):
    torch.manual_seed(0)
    return build_model({"kind": "skipnet", "preset": "paper", "shape": shape}).network.eval()


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_every_bundled_model_is_trainable():
    assert MODEL_CLASSES.keys() == BUNDLED_MODELS.keys()


@pytest.mark.parametrize("exponent", [1.5, 2])
def test_implicit_gradients_match_finite_differences(exponent):
    rng = np.random.default_rng(0)
    sensor = build_dense_sensor(Sensor((7, 8), (3, 2), (0.4, -0.3), 0.8), torch.float64)
    samples, weight = rng.random((2, 2, 3, 2))
    inputs = [rng.random((2, 7, 8)), rng.random((2, 2, 7, 8)), np.array(0.05), weight]
    settings = GraphSettings(mu=0.3, exponent=exponent)

    def solve(*tensors):
        return solve_graph(*tensors, torch.from_numpy(samples), sensor, settings, 60)

    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(solve, tensors, eps=1e-5, atol=1e-5, rtol=1e-3, fast_mode=True)


@pytest.mark.parametrize(("lam", "floor"), [(0.06, 0.15), (0.01, 0.01)])
@pytest.mark.parametrize("sample_count", [16, 64, 19])
def test_training_solve_matches_inference_solver(photo, lam, floor, sample_count):
    truth, guide = (image[:128, 100:228] for image in photo)
    sensor = Sensor((128, 128), (sample_count, sample_count))
    samples, settings = sensor.measure(truth), GraphSettings(lam=lam, floor=floor)
    weight, features = np.ones_like(samples), 30 * guide[None]
    system = System(sensor.measure, weight, compute_affinities(features, settings), lam)
    expected = Solver(system).solve_least_squares(samples, 1e-5, 2000).x
    actual = solve_graph(
        torch.zeros(1, 128, 128),
        torch.from_numpy(features[None]),
        torch.tensor(lam),
        torch.from_numpy(weight[None]),
        torch.from_numpy(samples[None]),
        build_dense_sensor(sensor, torch.float32),
        settings,
    )
    assert np.std(actual[0].numpy() - expected) < 0.1 * np.std(expected - truth)


def test_paper_skipnet_has_26_layers_of_128_filters():
    layer_types = torch.nn.Conv2d | torch.nn.ConvTranspose2d
    layers = [layer for layer in build_paper_skipnet().modules() if isinstance(layer, layer_types)]
    assert len(layers) == 26
    assert {layer.out_channels for layer in layers} == {128, 1}


@pytest.mark.parametrize(
    ("ablation", "parameter_change"),
    [
        ({}, 0),
        ({"residual": False}, 0),
        ({"pool": True}, -3 * (9 * 128 + 1) * 128),
        ({"concatenate": False}, -3 * 9 * 128**2),
    ],
)
def test_skipnet_ablation_changes_network(ablation, parameter_change):
    complete, ablated = build_paper_skipnet(), build_paper_skipnet(**ablation)
    assert count_parameters(ablated) - count_parameters(complete) == parameter_change
    image = torch.randn(1, 1, 16, 24)
    assert torch.equal(ablated(image)[0], complete(image)[0]) == (not ablation)


def test_torch_diffusion_matches_numba_kernel(pair):
    infrared, guide = pair[0][:7, :9], pair[1][:53, :70]
    weight = np.ones((7, 9))
    weight[3, 3] = 0
    scene = infrasharp.open_scene(infrared, guide, weight=weight)
    problem = build_diffusion_problem(build_image_pair(scene))
    conductance = compute_conductances(guide[None], 0.03)
    expected = run_differentiable_diffusion([problem], torch.from_numpy(conductance[None]), 40)[0]
    np.testing.assert_allclose(run_diffusion(problem, conductance, 40), expected, 1e-4)


def test_pixel_shuffle_kernel_matches_torch():
    packed = torch.arange(8 * 3 * 5.0).reshape(8, 3, 5)
    actual = apply_pixel_shuffle(packed.numpy())
    np.testing.assert_array_equal(actual, torch.pixel_shuffle(packed, 2))
