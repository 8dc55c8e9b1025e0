"""Files from real cameras, in the directory that INFRASHARP_SHARED names."""

import numpy as np
import pytest

import infrasharp
from infrasharp import InputError, import_rig, read, stages
from infrasharp.cli import main


@pytest.fixture(scope="module")
def formats_directory(shared):
    return shared / "data" / "formats"


@pytest.mark.parametrize(
    ("name", "shape", "minimum", "maximum", "mean"),
    [
        ("m4t_pylon.jpg", (512, 640), 17276, 18548, 18419.14),
        ("corn.hdr", (580, 31, 43), 0, 2887, 601.544),
        ("corn.raw", (580, 31, 43), 0, 2887, 601.544),
        ("ax8_pipe.jpg", (60, 80), 24.349, 25.456, 25.019),
        ("c2_breaker_panel.jpg", (60, 80), 4.069, 17.878, 9.911),
        ("e40bx_sunflower.jpg", (120, 160), 4.043, 37.442, 18.4755),
        ("e40bx_sunflower.csv", (120, 160), 4.043, 37.442, 18.4755),
        ("landsat5_b6.tif", (310, 287), 131, 146, 137.593),
        ("multipage.tif", (2, 15, 10), 0, 255, 127.147),
        ("sc660_raw16.png", (480, 640), 17917, 20218, 18899.35),
        ("vineyard_kelvin.tif", (466, 166), 299.355, 343.817, 309.820),
        ("ingaas_checker.h5", (640, 512), 1331, 3389, 1744.75),
    ],
)
def test_real_file_statistics(formats_directory, name, shape, minimum, maximum, mean):
    values = infrasharp.open_scene(formats_directory / name)["infrared"].values.astype(float)
    assert values.shape == shape
    np.testing.assert_allclose(
        [values.min(), values.max(), values.mean()], [minimum, maximum, mean], rtol=0, atol=0.006
    )


def test_envi_cube_is_in_band_row_column_order(formats_directory):
    assert read(formats_directory / "corn.hdr")[300, 15, 20] == 2423


@pytest.mark.parametrize(
    ("name", "shape"), [("exif_orientation6.jpg", (1200, 1800, 3)), ("rgba.png", (480, 640, 3))]
)
def test_colour_image_shape(formats_directory, name, shape):
    assert read(formats_directory / name).shape == shape


def test_geotiff_keeps_crs(formats_directory):
    assert read(formats_directory / "landsat5_b6.tif").rio.crs.to_epsg() == 32622


def test_kalibr_import_recovers_focal_lengths_and_baseline(formats_directory):
    rig = import_rig(formats_directory / "kalibr_euroc_camchain.yaml", infrared=1)
    assert (rig.guide.focal[0], rig.infrared.focal[0]) == pytest.approx((461.34185, 459.68204))
    assert rig.baseline == pytest.approx(0.110066, abs=1e-5)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("opencv_lepton_*.xml", r"second camera.*image size"), ("ros_boson640.yaml", "second camera")],
)
def test_single_camera_calibration_is_rejected(formats_directory, pattern, message):
    paths = list(formats_directory.glob(pattern))
    assert paths
    with pytest.raises(InputError, match=message):
        import_rig(*paths)


@pytest.fixture(scope="module", params=["ax8_pipe.jpg", "c2_breaker_panel.jpg"])
def flir_scene(formats_directory, request):
    return infrasharp.upsample(formats_directory / request.param)


def test_flir_embedded_image_is_used_as_guide(flir_scene):
    assert flir_scene.attrs["registration"] == "estimated"
    assert flir_scene["guide_weight"].mean() > 0.2


def test_flir_result_has_infrared_framing(flir_scene):
    height, width = flir_scene["sharp"].shape
    assert height % 60 == 0
    assert height * 80 == width * 60
    assert np.isfinite(flir_scene["sharp"]).all()


def test_flir_result_stays_near_measured_range(flir_scene):
    low, high = flir_scene["infrared"].min(), flir_scene["infrared"].max()
    margin = 0.15 * (high - low)
    assert low - margin < flir_scene["sharp"].min() < flir_scene["sharp"].max() < high + margin


def test_flir_guide_view_has_grid_of_embedded_image(formats_directory):
    scene = infrasharp.upsample(formats_directory / "c2_breaker_panel.jpg", view="guide")
    assert scene["sharp"].shape == (480, 640)


def test_flir_upsampling_preserves_units_and_mean(flir_scene):
    sharp = flir_scene["sharp"]
    assert sharp.attrs["units"] == "degC"
    assert sharp.mean().item() == pytest.approx(flir_scene["infrared"].mean().item(), abs=0.05)


def measure_edge_gradient(scene):
    return np.nanpercentile(np.hypot(*np.gradient(scene["sharp"].values)), 99.5)


def test_flir_upsampling_has_steeper_edges_than_bicubic(flir_scene):
    bicubic_gradient = measure_edge_gradient(stages.bicubic(flir_scene))
    assert measure_edge_gradient(flir_scene) > 1.2 * bicubic_gradient


@pytest.fixture(scope="module")
def unguided_flir_path(formats_directory):
    """A radiometric JPEG with no embedded visible image."""
    return formats_directory / "e40bx_sunflower.jpg"


def test_emissivity_and_reflected_change_temperatures(unguided_flir_path):
    default = read(unguided_flir_path)
    low_emissivity = read(unguided_flir_path, emissivity=0.7)
    cold_reflection = read(unguided_flir_path, emissivity=0.7, reflected=-20)
    assert default.max() + 3 < low_emissivity.max() < cold_reflection.max() - 3


def test_unguided_flir_file_has_default_scale(unguided_flir_path, tmp_path, capsys):
    assert main(["upsample", str(unguided_flir_path), "-o", str(tmp_path / "a.tif")]) == 0
    height, width = infrasharp.read(unguided_flir_path).shape
    assert f"{4 * width}x{4 * height}" in capsys.readouterr().out


def test_unguided_flir_upsampling_preserves_mean(unguided_flir_path):
    sharp = infrasharp.upsample(unguided_flir_path, scale=4)["sharp"]
    assert sharp.mean() == pytest.approx(18.46, abs=0.05)


def test_lepton_false_colour_is_rejected(shared):
    with pytest.raises(InputError, match="not a measurement"):
        infrasharp.open_scene(shared / "data" / "rigs" / "lepton_zed" / "00_ir.png")
