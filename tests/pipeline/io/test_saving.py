"""`save` and `save_preview`."""

import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image
from saved_scenes import assert_netcdf_stores

import infrasharp
from infrasharp import InputError
from infrasharp.io import read_image
from infrasharp.io.input_files import get_input_files
from infrasharp.stages.inference.network import BUNDLED_MODELS


@pytest.fixture(scope="module")
def counts_scene(pair):
    counts = np.rint(4000 + 9000 * pair[0])
    return infrasharp.upsample(counts, pair[1], method="linear", units="DN")


@pytest.fixture(scope="module")
def multiband_scene(pair):
    return infrasharp.upsample(np.dstack([pair[0], 1 - pair[0] ** 2]), pair[1], method="linear")


@pytest.fixture(scope="module")
def time_stack_scene(pair):
    times = np.array(["2024-05-01T12:00", "2024-05-01T12:01"], "M8[ns]")
    stack = xr.DataArray(
        [20 + pair[0], 25 + pair[0]], {"time": times}, ("time", "y", "x"), attrs={"units": "degC"}
    )
    return infrasharp.upsample(stack, pair[1])


@pytest.fixture(scope="module")
def preview(tmp_path_factory, pair):
    """The (row, column, grey and alpha) preview of a scene with one no-data sample."""
    path = tmp_path_factory.mktemp("preview") / "a.png"
    infrared = 17_000 + 50 * pair[0]
    infrared[0, 0] = np.nan
    infrasharp.save_preview(infrasharp.upsample(infrared, scale=2), path)
    with Image.open(path) as image:
        return np.asarray(image)


@pytest.mark.parametrize(
    ("name", "quantise"), [("a.tif", np.asarray), ("a.hdr", np.asarray), ("a.png", np.rint)]
)
def test_save_preserves_values(tmp_path, counts_scene, name, quantise):
    infrasharp.save(counts_scene, tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), quantise(counts_scene["sharp"]))


def test_tiff_preserves_units(tmp_path, counts_scene):
    infrasharp.save(counts_scene, tmp_path / "a.tif")
    assert infrasharp.read(tmp_path / "a.tif").attrs["units"] == "DN"


def test_save_leaves_no_temporary_files(tmp_path, counts_scene):
    for name in ("a.tif", "a.hdr", "a.png"):
        infrasharp.save(counts_scene, tmp_path / name)
    suffixes = (".hdr", ".img", ".png", ".tif")
    expected = {f"{stem}{suffix}" for stem in ("a", "a.flags") for suffix in suffixes}
    assert {path.name for path in tmp_path.iterdir()} == expected


def test_envi_header_omits_directory(tmp_path, counts_scene):
    infrasharp.save(counts_scene, tmp_path / "a.hdr")
    assert str(tmp_path) not in (tmp_path / "a.hdr").read_text()


@pytest.mark.parametrize(("name", "select"), [("a.tif", None), ("a.hdr", None), ("a.nc", "sharp")])
def test_save_preserves_bands(tmp_path, multiband_scene, name, select):
    infrasharp.save(multiband_scene, tmp_path / name)
    actual = infrasharp.read(tmp_path / name, select=select)
    assert actual.dims == ("band", "y", "x")
    np.testing.assert_array_equal(actual, multiband_scene["sharp"])


def test_netcdf_round_trip_is_identical(tmp_path, time_stack_scene):
    infrasharp.save(time_stack_scene, tmp_path / "a.nc")
    assert_netcdf_stores(tmp_path / "a.nc", time_stack_scene)


def test_flags_have_cf_meanings(time_stack_scene):
    assert time_stack_scene["flags"].attrs["flag_meanings"].split()[3] == "occluded"


@pytest.mark.parametrize(
    ("infrared", "message"),
    [([[300.25, 301.5]], "fractional"), ([[-500, 3]], "range"), ([[np.nan, 3]], "no-data")],
)
def test_png_rejects_unrepresentable_values(tmp_path, infrared, message):
    scene = infrasharp.upsample(infrared, np.eye(4), method="bicubic", align=False)
    (tmp_path / "a.png").write_bytes(b"existing")
    with pytest.raises(InputError, match=message):
        infrasharp.save(scene, tmp_path / "a.png")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"existing"]


@pytest.mark.parametrize(
    ("name", "dims", "is_lazy"),
    [
        ("a.png", ("band",), False),
        ("a.hdr", ("time", "band"), False),
        ("a.tif", ("time", "band"), True),
    ],
)
def test_save_rejects_too_many_dimensions(tmp_path, counts_scene, name, dims, is_lazy):
    scene = counts_scene.expand_dims(dict.fromkeys(dims, 2))
    with pytest.raises(InputError, match="stores at most"):
        infrasharp.save(scene.chunk() if is_lazy else scene, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_save_rejects_symlink_to_input(tmp_path, pair):
    tifffile.imwrite(tmp_path / "in.tif", pair[0])
    (tmp_path / "link.tif").symlink_to(tmp_path / "in.tif")
    scene = infrasharp.upsample(tmp_path / "in.tif", pair[1], method="linear")
    with pytest.raises(InputError, match="is an input"):
        infrasharp.save(scene, tmp_path / "link.tif")


def test_save_rejects_header_of_envi_input(tmp_path, counts_scene):
    infrasharp.save(counts_scene, tmp_path / "cube.hdr")
    scene = infrasharp.upsample(tmp_path / "cube.img", scale=2)
    with pytest.raises(InputError, match="is an input"):
        infrasharp.save(scene, tmp_path / "cube.hdr")


@pytest.mark.parametrize("option", ["dark", "flat", "disparity"])
def test_save_rejects_auxiliary_input(tmp_path, pair, option):
    path = tmp_path / "input.tif"
    tifffile.imwrite(path, np.ones_like(pair[1] if option == "disparity" else pair[0]))
    scene = infrasharp.upsample(*pair, rig="rectified", method="bicubic", **{option: path})
    with pytest.raises(InputError, match="is an input"):
        infrasharp.save(scene, path)


def test_input_files_include_rig_and_model(tmp_path, pair):
    infrasharp.Rig.rectified((320, 256), (40, 32)).save(tmp_path / "rig.yaml")
    model = BUNDLED_MODELS["subpixel"].resolve()
    scene = infrasharp.upsample(
        *pair, rig=tmp_path / "rig.yaml", disparity=np.ones((256, 320)), method=model
    )
    assert set(get_input_files(scene)) == {tmp_path / "rig.yaml", model}


def test_register_does_not_modify_input_files_of_its_argument(tmp_path, pair):
    np.save(tmp_path / "dark.npy", np.zeros_like(pair[0]))
    scene = infrasharp.open_scene(*pair)
    registered = infrasharp.register(scene, dark=tmp_path / "dark.npy", align=False)
    assert get_input_files(registered) == [tmp_path / "dark.npy"]
    assert get_input_files(scene) == []


def test_netcdf_omits_input_paths(tmp_path, pair):
    np.save(tmp_path / "in.npy", pair[0])
    scene = infrasharp.upsample(tmp_path / "in.npy", scale=2, method="bicubic")
    infrasharp.save(scene, tmp_path / "a.nc")
    assert str(tmp_path).encode() not in (tmp_path / "a.nc").read_bytes()


def test_preview_uses_full_grey_range(preview):
    assert (preview[..., 0].min(), preview[..., 0].max()) == (0, 255)


def test_preview_makes_no_data_transparent(preview):
    assert np.argwhere(preview[..., 1] == 0).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
