"""Masks, scaling, band metadata and georeferencing of the rasters that GDAL reads."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from infrasharp import InputError, open_scene, read, save, upsample
from infrasharp.io import rasters
from infrasharp.io.input_files import get_input_files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

COUNTS = np.random.default_rng(0).integers(100, 250, (2, 6, 8), np.uint16)
TRANSFORM = rasterio.Affine(30, 0, 600_000, 0, -30, 5_000_000)
GEOREFERENCE = {"crs": "EPSG:32632", "transform": TRANSFORM}
WORLD_FILE = "30\n0\n0\n-30\n600015\n4999985\n"
IS_OPAQUE = np.arange(48).reshape(6, 8) % 5 > 0


def create_raster(path, values, **profile):
    count, height, width = values.shape
    return rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **profile)


def write_raster(path, values, profile=GEOREFERENCE, tags=None, band_tags=(), **properties):
    with create_raster(path, values, **profile) as raster:
        for name, value in properties.items():
            setattr(raster, name, value)
        raster.update_tags(**tags or {})
        for number, items in enumerate(band_tags, start=1):
            raster.update_tags(number, **items)
        raster.write(values)
    return path


@pytest.fixture(params=["in_memory", "dask"])
def array_backend(request, monkeypatch):
    if request.param == "dask":
        monkeypatch.setattr(rasters, "TILING_THRESHOLD_PIXELS", 10)


@pytest.mark.usefixtures("array_backend")
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("band_count", [1, 2])
def test_transparent_pixels_are_no_data(tmp_path, dtype, band_count):
    values = np.concatenate([COUNTS[:band_count] * IS_OPAQUE, [255 * IS_OPAQUE]]).astype(dtype)
    colours = [*[ColorInterp.gray, ColorInterp.undefined][:band_count], ColorInterp.alpha]
    image = read(write_raster(tmp_path / "a.tif", values, colorinterp=colours))
    np.testing.assert_array_equal(image, np.where(IS_OPAQUE, COUNTS[:band_count], np.nan).squeeze())


def test_alpha_applies_beside_nodata_value(tmp_path):
    values = np.stack([*COUNTS, COUNTS[0], 255 * IS_OPAQUE]).astype("u1")
    image = read(write_raster(tmp_path / "a.tif", values, GEOREFERENCE | {"nodata": 1}))
    np.testing.assert_array_equal(image.notnull().any("band"), IS_OPAQUE)


@pytest.mark.parametrize("is_internal", [True, False])
def test_mask_of_unreferenced_tiff_is_no_data(tmp_path, is_internal):
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal),
        create_raster(tmp_path / "a.tif", COUNTS[:1]) as raster,
    ):
        raster.write(COUNTS[:1])
        raster.write_mask(IS_OPAQUE)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), np.where(IS_OPAQUE, COUNTS[0], np.nan))


@pytest.mark.parametrize("profile", [{}, {"PROFILE": "BASELINE"}], ids=["tag", "aux_xml"])
def test_scale_of_unreferenced_tiff_is_applied(tmp_path, profile):
    path = write_raster(tmp_path / "a.tif", COUNTS[:1], profile, scales=[0.5], offsets=[200])
    np.testing.assert_array_equal(read(path), COUNTS[0] / 2 + 200)


@pytest.mark.parametrize("profile", [{}, GEOREFERENCE], ids=["plain", "georeferenced"])
@pytest.mark.parametrize(
    "metadata", [{"units": ["K"]}, {"tags": {"units": "K"}}, {"band_tags": [{"UNITS": "K"}]}]
)
def test_units_are_read(tmp_path, profile, metadata):
    assert read(write_raster(tmp_path / "a.tif", COUNTS[:1], profile, **metadata)).units == "K"


def test_units_of_one_band_do_not_apply_to_others(tmp_path):
    image = read(write_raster(tmp_path / "a.tif", COUNTS, units=["K", "percent"]))
    assert "units" not in image.attrs
    assert image["band_units"].values.tolist() == ["K", "percent"]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_min_is_white_geotiff_is_inverted(tmp_path, dtype):
    values = COUNTS[:1].astype(dtype)
    path = write_raster(tmp_path / "a.tif", values, GEOREFERENCE | {"photometric": "MINISWHITE"})
    np.testing.assert_array_equal(read(path), np.iinfo(dtype).max - values[0])


@pytest.mark.parametrize(
    ("descriptions", "expected"),
    [
        (["B10", "B11"], ["B10", "B11"]),
        (["B10", ""], ["B10", "Band 2"]),
        (["01", "02"], ["01", "02"]),
        (["10", "11"], [10, 11]),
        (["", ""], [1, 2]),
    ],
)
def test_band_descriptions_become_band_coordinate(tmp_path, descriptions, expected):
    image = read(write_raster(tmp_path / "a.tif", COUNTS, descriptions=descriptions))
    assert image["band"].values.tolist() == expected


def write_envi(directory, extra_header):
    COUNTS.astype("<u2").tofile(directory / "a.img")
    header = "ENVI\nsamples = 8\nlines = 6\nbands = 2\ndata type = 12\ninterleave = bsq\n"
    (directory / "a.hdr").write_text(f"{header}byte order = 0\n{extra_header}\n")
    return directory / "a.hdr"


def test_envi_band_metadata_become_coordinates(tmp_path):
    header = (
        "band names = {short, long}\nwavelength units = Nanometers\ndata units = K\n"
        "Wavelength = {\n1000.5,\n1200}\nfwhm = {10, 12}\nbbl = {1.0, 0.0}"
    )
    expected = xr.DataArray(
        COUNTS,
        {
            "band": ["short", "long"],
            "wavelength": ("band", [1000.5, 1200], {"units": "Nanometers"}),
            "fwhm": ("band", [10.0, 12.0], {"units": "Nanometers"}),
            "bbl": ("band", [1, 0]),
        },
        ("band", "y", "x"),
        attrs={"units": "K"},
    )
    xr.testing.assert_identical(read(write_envi(tmp_path, header)), expected)


def test_envi_wavelength_count_must_match_band_count(tmp_path):
    with pytest.raises(InputError, match="3 values of wavelength for 2 bands"):
        read(write_envi(tmp_path, "wavelength = {1, 2, 3}"))


def test_lazy_raster_is_independent_of_working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "TILING_THRESHOLD_PIXELS", 10)
    (tmp_path / "other").mkdir()
    write_raster(tmp_path / "a.tif", COUNTS)
    write_raster(tmp_path / "other" / "a.tif", COUNTS + 1)
    monkeypatch.chdir(tmp_path)
    serialised = pickle.dumps(read("a.tif"))
    monkeypatch.chdir(tmp_path / "other")
    np.testing.assert_array_equal(pickle.loads(serialised), COUNTS)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
@pytest.mark.usefixtures("array_backend")
def test_read_closes_geotiff(tmp_path):
    image = read(write_raster(tmp_path / "a.tif", COUNTS[:1]))
    open_paths = [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert Path(image.encoding["source"]) not in open_paths


def test_axes_keep_georeferencing(tmp_path):
    image = read(write_raster(tmp_path / "a.tif", COUNTS), axes="time,y,x")
    assert image.dims == ("time", "y", "x")
    assert (image.rio.crs, image.rio.transform()) == ("EPSG:32632", TRANSFORM)


def test_geotiff_pages_become_time_axis(tmp_path):
    path = write_raster(tmp_path / "a.tif", COUNTS[:1])
    write_raster(path, COUNTS[1:], GEOREFERENCE | {"APPEND_SUBDATASET": "YES"})
    image = read(path)
    np.testing.assert_array_equal(image.transpose("time", "y", "x"), COUNTS)
    assert image.rio.transform() == TRANSFORM


@pytest.mark.parametrize("name", ["a.tfw", "a.TFW", "a.tifw", "a.wld"])
def test_world_file_gives_transform(tmp_path, name):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[0])
    (tmp_path / name).write_text(WORLD_FILE)
    scene = open_scene(tmp_path / "a.tif")
    np.testing.assert_array_equal(scene.attrs["infrared_transform"], TRANSFORM[:6])
    assert tmp_path / name in get_input_files(scene)


@pytest.mark.parametrize(("name", "world_name"), [("a.png", "a.pgw"), ("a.jpg", "a.jgw")])
def test_world_file_georeferences_png_and_jpeg(tmp_path, name, world_name):
    Image.fromarray(COUNTS[0].astype(np.uint8)).save(tmp_path / name)
    (tmp_path / world_name).write_text(WORLD_FILE)
    scene = open_scene(tmp_path / name)
    np.testing.assert_array_equal(scene.attrs["infrared_transform"], TRANSFORM[:6])


@pytest.mark.parametrize("suffix", [".tif", ".hdr", ".nc"])
def test_single_band_keeps_its_wavelength(tmp_path, suffix):
    wavelength = ("band", [1600.0, 2200.0], {"units": "nm"})
    coordinates = {"band": ["swir1", "swir2"], "wavelength": wavelength}
    cube = xr.DataArray(COUNTS[:2], coordinates, ("band", "y", "x"))
    save(upsample(cube.isel(band=1), scale=2, method="bicubic"), tmp_path / f"a{suffix}")
    select = "sharp" if suffix == ".nc" else None
    assert read(tmp_path / f"a{suffix}", select=select)["wavelength"].item() == 2200


def test_prj_file_matches_equivalent_crs(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[0])
    (tmp_path / "a.tfw").write_text("2\n0\n0\n-2\n11\n49\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(4326).to_wkt(version="WKT1_ESRI"))
    profile = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 10, 0, -1, 50)}
    scene = open_scene(tmp_path / "a.tif", write_raster(tmp_path / "guide.tif", COUNTS, profile))
    assert rasterio.CRS.from_wkt(scene.attrs["crs"]).to_epsg() == 4326


def test_incomplete_world_file_is_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[0])
    (tmp_path / "a.tfw").write_text("30\n0\n0\n")
    with pytest.raises(InputError, match=r"a\.tfw does not contain six numbers"):
        read(tmp_path / "a.tif")


def test_ground_control_points_are_read(tmp_path):
    expected = [[0, 0, 10, 50, 0], [0, 8, 11, 50, 0], [6, 0, 10, 49, 5]]
    profile = {"crs": "EPSG:4326", "gcps": [GroundControlPoint(*point) for point in expected]}
    scene = open_scene(write_raster(tmp_path / "a.tif", COUNTS, profile))
    assert scene.attrs["infrared_gcps"].reshape(-1, 5).tolist() == expected
    assert rasterio.CRS.from_wkt(scene.attrs["crs"]).to_epsg() == 4326
