import numpy as np
import pytest
import torch
from helpers import compute_psnr

import infrasharp
from infrasharp.cli import main
from infrasharp.stages.inference.network import BUNDLED_MODELS, load_network
from infrasharp.training import export, loop, train
from infrasharp.training.checkpoint import read_checkpoint, read_model

SHORT_RUN = {"steps": 4, "pixels": 10_000, "progress": False, "device": "cpu"}
SCRATCH_RUN = {"start": "scratch", "pixels": 30_000, "progress": False}


def assert_equal_weights(first_path, second_path):
    first, second = read_model(first_path), read_model(second_path)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.fixture(scope="module")
def scratch_checkpoint(image_directory, tmp_path_factory):
    checkpoint = tmp_path_factory.mktemp("scratch") / "model.pt"
    train([image_directory], checkpoint, steps=120, **SCRATCH_RUN)
    return checkpoint


@pytest.fixture(scope="module")
def scratch_result(scratch_checkpoint, pair):
    exported = scratch_checkpoint.with_suffix(".onnx")
    assert main(["export", str(scratch_checkpoint), "-o", str(exported)]) == 0
    return infrasharp.upsample(*pair, method=exported)


def test_training_lowers_validation_loss(image_directory, scratch_checkpoint, tmp_path):
    _, initial_loss = train([image_directory], tmp_path / "a.pt", steps=1, **SCRATCH_RUN)[-1]
    _, final_loss = read_checkpoint(scratch_checkpoint)[1]["history"][-1]
    assert final_loss < initial_loss - 0.03


def test_export_carries_trained_settings(scratch_checkpoint, scratch_result):
    expected_lam = read_model(scratch_checkpoint).lam.item()
    assert scratch_result.attrs["graph_lam"] == pytest.approx(expected_lam)
    assert scratch_result.attrs["model_sha256"] != load_network(BUNDLED_MODELS["graph"]).sha256


def test_trained_model_beats_bicubic(scratch_result, pair, photo):
    bicubic = infrasharp.upsample(*pair, method="bicubic")["sharp"]
    assert compute_psnr(scratch_result["sharp"], photo[0]) > compute_psnr(bicubic, photo[0]) + 3


def test_interrupted_run_resumes_to_same_weights(image_directory, tmp_path, monkeypatch):
    train([image_directory], tmp_path / "uninterrupted.pt", **SHORT_RUN)
    write_checkpoint = loop.write_checkpoint

    def write_and_interrupt(*arguments):
        write_checkpoint(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(loop, "write_checkpoint", write_and_interrupt)
        train([image_directory], tmp_path / "resumed.pt", **SHORT_RUN)
    history = train([image_directory], tmp_path / "resumed.pt", **SHORT_RUN)
    assert [step for step, _ in history] == [1, 4]
    assert_equal_weights(tmp_path / "uninterrupted.pt", tmp_path / "resumed.pt")


def test_worker_process_gives_same_weights(image_directory, tmp_path):
    for workers in (0, 1):
        checkpoint = tmp_path / f"{workers}.pt"
        train([image_directory], checkpoint, kind="srcnn", workers=workers, **SHORT_RUN)
    assert_equal_weights(tmp_path / "0.pt", tmp_path / "1.pt")


@pytest.mark.parametrize("kind", ["graph", "matcher"])
def test_bundled_weights_fine_tune_on_stereo_scenes(stereo_directory, tmp_path, kind):
    checkpoint, exported = tmp_path / "tuned.pt", tmp_path / "tuned.onnx"
    arguments = ["train", str(stereo_directory), "-o", str(checkpoint), "--kind", kind]
    assert main([*arguments, "--steps", "2"]) == 0
    assert export(checkpoint, exported) < 1e-3
    bundled, tuned = read_model(BUNDLED_MODELS[kind]), read_model(exported)
    assert 0 < (bundled.network.stem.weight - tuned.network.stem.weight).abs().max() < 1e-3


@pytest.mark.parametrize("kind", ["subpixel", "skipnet", "srcnn", "vdsr", "gunet", "fdkn", "gad"])
def test_fine_tuning_starts_from_bundled_weights(image_directory, tmp_path, pair, kind):
    train([image_directory], tmp_path / "a.pt", kind=kind, steps=2, pixels=20_000, progress=False)
    export(tmp_path / "a.pt", tmp_path / "a.onnx")
    tuned = infrasharp.upsample(*pair, method=tmp_path / "a.onnx", align=False)
    bundled = infrasharp.upsample(*pair, method=kind, align=False)
    assert tuned.attrs["method"] == bundled.attrs["method"] == kind
    assert 0 < np.abs(tuned["sharp"] - bundled["sharp"]).mean() < 2e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("kind", ["graph", "subpixel", "gunet"])
def test_training_on_cuda(image_directory, tmp_path, kind):
    options = {"kind": kind, "steps": 20, "device": "cuda", "progress": False}
    assert train([image_directory], tmp_path / "cuda.pt", **options)[-1][1] < 0
    assert export(tmp_path / "cuda.pt", tmp_path / "cuda.onnx") < 1e-3


@pytest.mark.parametrize("budget_flag", ["--cpu-minutes", "--minutes"])
def test_time_budget_ends_run(image_directory, tmp_path, budget_flag):
    arguments = ["train", str(image_directory), "-o", str(tmp_path / "a.pt"), "--kind", "srcnn"]
    assert main([*arguments, budget_flag, "0.01"]) == 0
    assert read_checkpoint(tmp_path / "a.pt")[1]["seconds"] >= 0.6


def test_checkpoint_keeps_graph_settings(image_directory, tmp_path):
    arguments = ["train", str(image_directory), "-o", str(tmp_path / "a.pt"), "--kind", "gunet"]
    assert main([*arguments, "--steps", "2", "--set", "exponent=4"]) == 0
    graph = read_model(tmp_path / "a.pt").get_metadata()["graph"]
    assert graph["exponent"] == 4
    assert graph["lam"] != pytest.approx(0.02)


def test_train_preserves_file_that_is_not_checkpoint(image_directory, tmp_path):
    (tmp_path / "notes.pt").write_text("not a checkpoint")
    with pytest.raises(infrasharp.InputError, match="cannot be read as a checkpoint"):
        train([image_directory], tmp_path / "notes.pt")
    assert (tmp_path / "notes.pt").read_text() == "not a checkpoint"


def test_train_rejects_guide_without_infrared(tmp_path):
    np.save(tmp_path / "lone_guide.npy", np.zeros((99, 99)))
    with pytest.raises(infrasharp.InputError, match="add lone_ir"):
        train([tmp_path], tmp_path / "model.pt")


def test_train_rejects_unknown_setting(image_directory, tmp_path):
    with pytest.raises(infrasharp.InputError, match="no such setting"):
        train([image_directory], tmp_path / "model.pt", kind="skipnet", settings={"depth": 3})
