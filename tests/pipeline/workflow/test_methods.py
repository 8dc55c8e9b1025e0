"""The baseline methods, upsampling without a guide, and the uncertainty estimate."""

import pickle
import shutil

import numpy as np
import pytest
from helpers import compute_psnr
from PIL import Image
from skimage import data

import infrasharp
from infrasharp import stages, upsample
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.workflow.methods import METHOD_SPECS, resolve_method

# test_upsample.py covers the three that are excluded.
METHODS = [name for name in infrasharp.METHODS if name not in ("graph", "linear", "bicubic")]
CAMERA_IMAGE = data.camera()[60:300, 120:360].astype(np.float32) / 255


def upsample_aligned(infrared, guide, method):
    return upsample(infrared, guide, method=method, align=False)["sharp"].values


@pytest.fixture(scope="module")
def truth(photo):
    return photo[0][:128, 80:240]


@pytest.fixture(scope="module")
def guide(photo):
    return photo[1][:128, 80:240]


@pytest.fixture(scope="module")
def infrared(truth):
    return downsample_area(truth, (16, 20))


@pytest.fixture(scope="module")
def bicubic_psnr(infrared, guide, truth):
    return compute_psnr(upsample_aligned(infrared, guide, "bicubic"), truth)


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def sharp(infrared, guide, method):
    return upsample_aligned(infrared, guide, method)


def test_method_exceeds_bicubic_psnr(sharp, truth, bicubic_psnr):
    assert compute_psnr(sharp, truth) > bicubic_psnr + 0.1


def test_method_is_equivariant_to_affine_units(infrared, guide, method, sharp):
    transformed = upsample_aligned(9000 - 400 * infrared, guide, method)
    np.testing.assert_allclose((transformed - 9000) / -400, sharp, atol=3e-3)


def test_method_preserves_constant_image(guide, method):
    assert (upsample_aligned(np.full((16, 20), 21.5), guide, method) == 21.5).all()


@pytest.fixture(scope="module")
def gunet_scene(pair):
    return upsample(*pair, method="gunet", align=False, keep=True)


def test_gunet_features_are_independent_of_infrared(pair, gunet_scene):
    infrared, guide = pair
    other_scene = upsample(-(infrared[::-1] ** 2), guide, method="gunet", align=False, keep=True)
    np.testing.assert_array_equal(gunet_scene["features"], other_scene["features"])


@pytest.fixture
def without_bounds(monkeypatch):
    monkeypatch.setattr(
        "infrasharp.stages.dataset.scene.apply_bounds", lambda sharp, *_: np.zeros_like(sharp)
    )


@pytest.mark.usefixtures("without_bounds")
def test_gunet_minimises_published_objective(pair, gunet_scene):
    infrared, _ = pair
    sensor = stages.sensor_matrix(gunet_scene)
    laplacian = stages.laplacian_matrix(gunet_scene)
    solution = stages.solve(gunet_scene)["sharp"].values.ravel().astype(float)
    regulariser_gradient = gunet_scene.attrs["graph_lam"] * (laplacian @ solution)
    gradient = sensor.T @ (sensor @ solution - infrared.ravel()) + regulariser_gradient
    assert np.linalg.norm(gradient) < 0.05 * np.linalg.norm(regulariser_gradient)


@pytest.mark.usefixtures("without_bounds")
def test_diffusion_reproduces_samples(pair):
    infrared, guide = pair
    scene = stages.diffuse(infrasharp.open_scene(infrared, guide), rounds=50)
    resampled = downsample_area(scene["sharp"].values, infrared.shape)
    np.testing.assert_allclose(resampled, infrared, atol=1e-5)


@pytest.fixture(scope="module", params=[1.5, 2, 3, 240 / 45, 8])
def scale(request):
    return request.param


@pytest.fixture(scope="module", params=[("bicubic", 0), ("area", 0), ("bicubic", 0.01)], ids=str)
def unguided_scene(request, scale):
    """The result for CAMERA_IMAGE, downsampled with a kernel and with noise added."""
    kernel, noise_std = request.param
    size = round(len(CAMERA_IMAGE) / scale)
    if kernel == "area":
        samples = downsample_area(CAMERA_IMAGE, (size, size))
    else:
        image = Image.fromarray(CAMERA_IMAGE)
        samples = np.array(image.resize((size, size), Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).normal(0, noise_std, samples.shape)
    return upsample(samples + noise, scale=scale)


def test_unguided_default_is_subpixel(unguided_scene):
    assert unguided_scene.attrs["method"] == "subpixel"


def test_unguided_exceeds_bicubic_psnr(unguided_scene):
    bicubic_psnr = compute_psnr(stages.bicubic(unguided_scene)["sharp"], CAMERA_IMAGE)
    assert compute_psnr(unguided_scene["sharp"], CAMERA_IMAGE) > bicubic_psnr + 0.4


def test_unguided_preserves_mean(unguided_scene):
    expected = unguided_scene["infrared"].values.mean()
    assert unguided_scene["sharp"].mean() == pytest.approx(expected, abs=1e-3)


def test_unguided_scale_of_one_is_identity():
    np.testing.assert_allclose(upsample(CAMERA_IMAGE, scale=1)["sharp"], CAMERA_IMAGE, atol=1e-6)


@pytest.fixture(scope="module")
def graph_scene(pair):
    return upsample(*pair)


@pytest.fixture(scope="module")
def graph_error(graph_scene, photo):
    return np.abs(graph_scene["sharp"].values - photo[0])


def test_uncertainty_is_calibrated(graph_scene, graph_error):
    assert 0.88 < np.mean(graph_error < 2 * graph_scene["uncertainty"].values) < 0.99


def test_uncertainty_ranks_error(graph_scene, graph_error):
    uncertainty = graph_scene["uncertainty"].values
    is_top_decile = uncertainty > np.quantile(uncertainty, 0.9)
    assert graph_error[is_top_decile].mean() > 3 * graph_error[~is_top_decile].mean()


def test_uncertainty_scales_with_units(pair, graph_scene):
    infrared, guide = pair
    actual = upsample(5 - 30 * infrared, guide)["uncertainty"]
    np.testing.assert_allclose(actual, 30 * graph_scene["uncertainty"].values, rtol=0.01)


def test_linear_drops_stale_uncertainty(graph_scene):
    assert "uncertainty" not in stages.linear(graph_scene)


def move_bundled_model(monkeypatch, kind, source, directory):
    """Simulate an installation whose bundled `kind` model is a copy of `source` in `directory`."""
    model = directory / f"{kind}.onnx"
    shutil.copy(source, model)
    monkeypatch.setitem(METHOD_SPECS, kind, METHOD_SPECS[kind]._replace(model=model))
    return model


def test_unpickled_method_uses_model_of_its_own_installation(tmp_path, monkeypatch):
    pickled = pickle.dumps(resolve_method("srcnn"))
    model = move_bundled_model(monkeypatch, "srcnn", METHOD_SPECS["srcnn"].model, tmp_path)
    assert pickle.loads(pickled).model == model


def test_method_rejects_installation_with_another_model(tmp_path, monkeypatch):
    method = resolve_method("srcnn")
    move_bundled_model(monkeypatch, "srcnn", METHOD_SPECS["vdsr"].model, tmp_path)
    with pytest.raises(infrasharp.InputError, match="every worker"):
        method(infrasharp.open_scene(CAMERA_IMAGE, scale=2))
