"""What `save` writes, `read`, GDAL and the CF checker read back."""

import cf_units
import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from compliance_checker.cf.cf import CF1_9Check
from compliance_checker.suite import CheckSuite
from hypothesis import example, given, settings
from hypothesis import strategies as st
from saved_scenes import STACKS, TRANSFORM, assert_netcdf_stores, build_result

import infrasharp
from infrasharp import InputError, stages
from infrasharp.io.writers.cf_units import is_cf_units

GCPS = np.array([[0, 0, 15, 50, 0], [0, 48, 15.1, 50, 0], [40, 0, 15, 49.9, 2.5]]).ravel()
ROTATED_TRANSFORM = np.array([8.0, 6, 500_000, 6, -8, 4_000_000])


def save_and_read(scene, path, variable="sharp"):
    infrasharp.save(scene, path, variable)
    return infrasharp.read(path, select=variable if path.suffix == ".nc" else None)


@pytest.mark.parametrize(
    ("suffix", "stack"),
    [
        *((suffix, stack) for suffix in (".tif", ".hdr", ".nc") for stack in ("frame", "cube")),
        (".nc", "series"),
        (".nc", "both"),
        (".tif", "series"),
        (".hdr", "series"),
    ],
)
@example(seed=0, shape=(258, 520), units="K", crs=32633, chunk_size=200)
@given(
    seed=st.integers(0, 100),
    shape=st.tuples(st.integers(4, 40), st.integers(4, 40)),
    units=st.sampled_from(["K", "degC", "DN", "W/(m² sr µm)", "a<b & c"]),
    crs=st.sampled_from([None, 32633, 3857]),
    chunk_size=st.sampled_from([None, 17]),
)
@settings(max_examples=8)
def test_read_returns_saved_values_units_and_coordinates(
    tmp_path_factory, suffix, stack, seed, shape, units, crs, chunk_size
):
    scene = build_result(seed, shape, stack, units, crs)
    scene["sharp"].values += scene["uncertainty"].where(scene["flags"] > 0).values
    expected = scene["sharp"]
    scene = scene.chunk(y=chunk_size, x=chunk_size) if chunk_size else scene
    actual = save_and_read(scene, tmp_path_factory.mktemp("result") / f"a{suffix}")
    xr.testing.assert_equal(actual.variable, expected.variable)
    assert actual.attrs["units"] == expected.attrs["units"]
    for name in expected.coords.keys() - {"spatial_ref"}:
        xr.testing.assert_equal(actual[name].variable, expected[name].variable)
        assert expected[name].attrs.get("units") in (None, actual[name].attrs.get("units"))
    assert (actual.rio.crs and actual.rio.crs.to_epsg()) == crs


def test_png_preserves_units(tmp_path):
    assert save_and_read(build_result(units="DN"), tmp_path / "a.png").attrs["units"] == "DN"


def test_tiff_preserves_times_and_bands(tmp_path):
    scene = build_result(stack="both")
    xr.testing.assert_equal(save_and_read(scene, tmp_path / "a.tif"), scene["sharp"])


@pytest.mark.parametrize("name", ["a.tif", "a.hdr"])
def test_selected_band_keeps_its_name_and_wavelength(tmp_path, name):
    actual = save_and_read(build_result(stack="cube").isel(band=1), tmp_path / name)
    assert (actual["band"].item(), actual["wavelength"].item()) == ("thermique é", 10.9)


def test_gdal_reads_band_names_units_and_tags(tmp_path):
    infrasharp.save(build_result(stack="cube", crs=32633, method="a&b"), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.descriptions == tuple(STACKS["cube"]["band"])
        assert (raster.units, raster.tags()["method"]) == (("K", "K"), "a&b")


def test_envi_stores_many_bands(tmp_path):
    wavelengths = np.linspace(400, 2500, 2000) / 7
    cube = xr.DataArray(
        np.ones((2000, 2, 2)), {"wavelength": ("band", wavelengths)}, ("band", *"yx")
    )
    actual = save_and_read(xr.Dataset({"sharp": cube}), tmp_path / "a.hdr")
    np.testing.assert_array_equal(actual["wavelength"], wavelengths)


def test_envi_rejects_band_name_with_comma(tmp_path):
    scene = build_result(stack="cube").assign_coords(band=["a, b", "c"])
    with pytest.raises(InputError, match="cannot store the character ','"):
        infrasharp.save(scene, tmp_path / "a.hdr")


@pytest.mark.parametrize("name", ["a.tif", "a.hdr"])
def test_registered_image_is_georeferenced(tmp_path, name):
    scene = infrasharp.register(build_result(crs=32633), align=False)
    actual = save_and_read(scene, tmp_path / name, "registered")
    assert actual.rio.transform() == rasterio.Affine(*TRANSFORM) @ rasterio.Affine.scale(2)


@pytest.mark.parametrize("name", ["a.tif", "a.nc"])
def test_ground_control_points_are_preserved(tmp_path, name):
    image = save_and_read(build_result(crs=4326, guide_gcps=GCPS), tmp_path / name)
    np.testing.assert_array_equal(infrasharp.open_scene(image).attrs["infrared_gcps"], GCPS)


@pytest.mark.parametrize("name", ["a.tif", "a.nc"])
def test_rotated_transform_is_preserved(tmp_path, name):
    scene = build_result(crs=32633, guide_transform=ROTATED_TRANSFORM)
    actual = save_and_read(scene, tmp_path / name).rio.transform()
    np.testing.assert_allclose(actual[:6], ROTATED_TRANSFORM)


@pytest.mark.parametrize(
    "attrs", [{"guide_gcps": GCPS}, {"guide_transform": np.array([10.0, 3, 0, 0, -10, 0])}]
)
def test_envi_rejects_georeference_that_it_would_lose(tmp_path, attrs):
    with pytest.raises(InputError, match="ENVI format cannot store"):
        infrasharp.save(build_result(crs=4326, **attrs), tmp_path / "a.hdr")


def test_png_rejects_uncertainty(tmp_path):
    with pytest.raises(InputError, match="fractional values of 'uncertainty'"):
        infrasharp.save(build_result(), tmp_path / "a.png", "uncertainty")


@pytest.mark.parametrize("crs", [None, 32633])
def test_guide_reads_back_as_written(tmp_path, crs):
    scene = build_result(crs=crs)
    actual = save_and_read(scene, tmp_path / "a.tif", "guide")
    xr.testing.assert_equal(actual.variable, scene["guide"].variable)


def list_cf_violations(path):
    """Return the messages of every failed CF 1.9 check, of any priority."""
    suite = CheckSuite()
    suite.checkers = {"cf:1.9": CF1_9Check}
    with netCDF4.Dataset(path) as dataset:
        results, errors = suite.run_all(dataset, ["cf:1.9"], skip_checks=[])["cf:1.9"]
    failures = [result.msgs for result in results if result.value[0] != result.value[1]]
    return failures + [repr(error) for error, _ in errors.values()]


@pytest.mark.parametrize("crs", [None, 32633, 4326])
@pytest.mark.parametrize("stack", STACKS)
def test_netcdf_passes_cf_checker(tmp_path, stack, crs):
    transform = {"guide_transform": np.array([0.1, 0, 15, 0, -0.1, 50])} if crs == 4326 else {}
    scene = build_result(stack=stack, crs=crs, **transform)
    infrasharp.save(scene, tmp_path / "a.nc")
    assert list_cf_violations(tmp_path / "a.nc") == []
    assert_netcdf_stores(tmp_path / "a.nc", scene)


def test_netcdf_of_every_stage_passes_cf_checker(tmp_path, pair):
    options = {"rig": "rectified", "disparity": np.ones_like(pair[1]), "keep": True}
    infrasharp.save(infrasharp.upsample(*pair, **options), tmp_path / "a.nc")
    assert list_cf_violations(tmp_path / "a.nc") == []


@pytest.mark.parametrize(
    "options",
    [{"units": "DN"}, {"crs": 3857}, {"crs": 32633, "guide_transform": ROTATED_TRANSFORM}],
)
def test_netcdf_claims_no_convention_that_cannot_express_it(tmp_path, options):
    infrasharp.save(build_result(**options), tmp_path / "a.nc")
    assert "Conventions" not in xr.load_dataset(tmp_path / "a.nc").attrs


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("crs", [None, 32633])
@pytest.mark.parametrize("variable", ["sharp", "infrared"])
def test_netcdf_is_upright_in_gdal(tmp_path, variable, crs):
    scene = build_result(crs=crs)
    infrasharp.save(scene, tmp_path / "a.nc")
    with rasterio.open(f"netcdf:{tmp_path / 'a.nc'}:{variable}") as raster:
        np.testing.assert_array_equal(raster.read(1), scene[variable])


@pytest.mark.parametrize("crs", [None, 32633])
def test_result_of_loaded_netcdf_is_saved_upright(tmp_path, crs):
    infrasharp.save(infrasharp.register(build_result(crs=crs), align=False), tmp_path / "a.nc")
    scene = stages.linear(xr.load_dataset(tmp_path / "a.nc"))
    infrasharp.save(scene, tmp_path / "b.nc")
    assert list_cf_violations(tmp_path / "b.nc") == []
    with rasterio.open(f"netcdf:{tmp_path / 'b.nc'}:sharp") as raster:
        np.testing.assert_array_equal(raster.read(1), scene["sharp"])


def test_loaded_netcdf_can_be_registered_to_another_grid(tmp_path):
    infrasharp.save(infrasharp.register(build_result(), align=False), tmp_path / "a.nc")
    rig = infrasharp.Rig.planar((48, 40), (24, 20), np.diag([0.3, 0.3, 1]), direction=(0, 0))
    scene = infrasharp.register(xr.load_dataset(tmp_path / "a.nc"), rig=rig, align=False)
    assert scene["registered"].shape != (20, 24)


@pytest.mark.parametrize(
    "units",
    [
        *("K", "mK", "degC", "degF", "°C", "counts", "%", "Nanometers", "0.3048 metre"),
        *("W m-2 sr-1 um-1", "W/(m² sr µm)", "mW/cm^2/sr/nm", "DN", "palette level", "Unknown"),
    ],
)
def test_recognised_units_agree_with_udunits(units):
    try:
        expected = not cf_units.Unit(units).is_unknown()
    except ValueError:
        expected = False
    assert is_cf_units(units) == expected


def test_netcdf_rejects_attribute_that_it_cannot_store(tmp_path):
    with pytest.raises(InputError, match="NetCDF cannot store"):
        infrasharp.save(build_result(note=None), tmp_path / "a.nc")
