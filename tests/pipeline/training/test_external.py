"""Third-party checkpoints and models, on seeded weights."""

import math
import pickle

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import spandrel
import torch
from helpers import compute_psnr
from spandrel.architectures.SwinIR import SwinIR

import infrasharp
from infrasharp import stages
from infrasharp.cli import main
from infrasharp.stages.inference.network import load_network
from infrasharp.training import export


def test_export_converts_gunet_authors_checkpoint(tmp_path, pair):
    torch.manual_seed(0)
    network = smp.Unet("resnet50", encoder_weights=None, in_channels=1, classes=64)
    guide = np.rint(255 * pair[1][:96, :128]).astype(np.uint8)
    image = torch.from_numpy(guide / np.float32(255))[None, None]
    with torch.no_grad():
        for _ in range(20):  # gives batch normalisation statistics of its own
            network(image)
        expected = network.eval()(image)[0].numpy()
    tensors = {f"feature_extractor.{name}": value for name, value in network.state_dict().items()}
    tensors |= {
        "log_lambda": torch.tensor([math.log(0.3)]),
        "log_mu": torch.tensor([math.log(0.5)]),
    }
    torch.save(tensors, tmp_path / "gunet.pth")
    assert main(["export", str(tmp_path / "gunet.pth"), "-o", str(tmp_path / "gunet.onnx")]) == 0

    scene = infrasharp.upsample(
        pair[0][:12, :16], guide, method=tmp_path / "gunet.onnx", align=False, keep=True
    )
    np.testing.assert_allclose(scene["features"], expected, atol=2e-3)
    distance = np.mean(np.abs(np.diff(expected, axis=2)) ** 1.5, axis=0)
    np.testing.assert_allclose(
        scene["affinity"][0, :, :-1], np.exp(-distance / (0.5**2 + 1e-6)) + 1e-3, atol=2e-3
    )
    assert scene.attrs["graph_lam"] == pytest.approx(0.3)
    assert "prediction" not in scene


def test_export_runs_no_code_from_checkpoint(tmp_path):
    class CodeOnUnpickle:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"log_mu": CodeOnUnpickle()}, tmp_path / "a.pth", pickle_module=pickle)
    with pytest.raises(infrasharp.InputError, match="plain tensors"):
        export(tmp_path / "a.pth", tmp_path / "a.onnx")
    assert not (tmp_path / "ran").exists()


def test_export_rejects_unknown_architecture(tmp_path):
    torch.save({"unknown.weight": torch.ones(3)}, tmp_path / "a.pth")
    with pytest.raises(infrasharp.InputError, match="architecture is unknown"):
        export(tmp_path / "a.pth", tmp_path / "a.onnx")


@pytest.mark.filterwarnings("ignore:torch.meshgrid")
def test_export_converts_swinir_checkpoint(tmp_path, photo):
    torch.manual_seed(0)
    shape = {"embed_dim": 12, "depths": [2], "num_heads": [2], "window_size": 8, "mlp_ratio": 2}
    tensors = SwinIR(img_size=64, upscale=2, upsampler="pixelshuffledirect", **shape).state_dict()
    torch.save({"params": tensors}, tmp_path / "swinir.pth")
    export(tmp_path / "swinir.pth", tmp_path / "swinir.onnx")
    image = np.tile(photo[0][:96, :96], (1, 3, 1, 1))
    expected = spandrel.ModelLoader().load_from_state_dict(tensors).eval()(torch.from_numpy(image))
    (actual,) = load_network(tmp_path / "swinir.onnx").run({"image": image})
    np.testing.assert_allclose(actual.clip(0, 1), expected, atol=1e-4)
    scene = infrasharp.upsample(photo[0][:70, :150], scale=3, method=tmp_path / "swinir.onnx")
    assert scene["sharp"].shape == (210, 450)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("channels", "factor", "has_dynamic_size"), [(1, 1, True), (3, 4, False)])
def test_external_model_preserves_units_without_seams(
    tmp_path, photo, channels, factor, has_dynamic_size
):
    network = torch.nn.Upsample(scale_factor=factor, mode="bicubic").eval()
    axes = (
        ({2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC},) if has_dynamic_size else None
    )
    torch.onnx.export(
        network,
        (torch.rand(1, channels, 48, 48),),
        tmp_path / "a.onnx",
        dynamic_shapes=axes,
        verbose=False,
    )
    scene = infrasharp.open_scene(300 + photo[0][:100, :130], scale=4)
    actual = stages.enlarge(scene, model=tmp_path / "a.onnx")["sharp"]
    assert compute_psnr(actual, stages.bicubic(scene)["sharp"].values) > (90 if factor > 1 else 45)
