"""Models and checkpoints that released versions wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import infrasharp
from infrasharp.stages.inference.network import load_network
from infrasharp.training import train
from infrasharp.training.checkpoint import read_checkpoint, read_model
from infrasharp.training.loading import convert_to_tensors

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
STORED_FORMATS = {"graph": 1, "matcher": 1, "graph-format-2": 2, "subpixel-format-2": 2}


@pytest.mark.parametrize("name", STORED_FORMATS)
def test_stored_checkpoint_matches_its_export(name):
    model = read_model(STORED_DIRECTORY / f"{name}.pt")
    exported = load_network(STORED_DIRECTORY / f"{name}.onnx")
    assert exported.metadata["format"] == STORED_FORMATS[name]
    inputs = model.build_example_inputs(2)
    (actual,) = model.network(**convert_to_tensors(inputs))
    np.testing.assert_allclose(actual.detach(), exported.run(inputs)[0], atol=1e-4)


@pytest.mark.parametrize("name", STORED_FORMATS)
def test_stored_export_restores_all_weights(name):
    torch.testing.assert_close(
        read_model(STORED_DIRECTORY / f"{name}.onnx").network.state_dict(),
        read_model(STORED_DIRECTORY / f"{name}.pt").network.state_dict(),
    )


@pytest.mark.parametrize(("name", "feature_count"), [("graph", 4), ("graph-format-2", 2)])
def test_stored_graph_model_upsamples(pair, name, feature_count):
    scene = infrasharp.upsample(*pair, method=STORED_DIRECTORY / f"{name}.onnx", keep=True)
    assert scene.sizes["feature"] == feature_count


def test_stored_subpixel_model_upsamples_without_uncertainty(pair):
    method = STORED_DIRECTORY / "subpixel-format-2.onnx"
    scene = infrasharp.upsample(pair[0], scale=3, method=method)
    assert np.isfinite(scene["sharp"]).all()
    assert "uncertainty" not in scene


@pytest.mark.parametrize("name", STORED_FORMATS)
def test_stored_checkpoint_resumes(stereo_directory, image_directory, tmp_path, name):
    checkpoint = shutil.copy(STORED_DIRECTORY / f"{name}.pt", tmp_path)
    model = read_model(checkpoint)
    directory = image_directory if model.kind == "subpixel" else stereo_directory
    train([directory], checkpoint, kind=model.kind, steps=4, progress=False)
    resumed, state = read_checkpoint(checkpoint)
    assert state["step"] == 4
    assert 0 < (resumed.network.stem.weight - model.network.stem.weight).abs().max() < 1e-3
