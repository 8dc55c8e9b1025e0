"""A file that is cut at any length is rejected, unless it loses nothing."""

import h5py
import numpy as np
import pytest
import rasterio
import tifffile
import xarray as xr
from PIL import Image
from scipy.io import savemat

from infrasharp import InputError, read

STACK = np.random.default_rng(0).integers(5000, 9000, (6, 12, 16), np.int16)
CUT_COUNT = 40


def write_pillow_stack(path, **options):
    first, *others = map(Image.fromarray, STACK.astype(np.uint16))
    first.save(path, save_all=True, append_images=others, **options)


def write_geotiff(path):
    transform = rasterio.Affine(30, 0, 600_000, 0, -30, 5_000_000)
    with rasterio.open(path, "w", "GTiff", 16, 12, 6, "EPSG:32632", transform, "int16") as raster:
        raster.write(STACK)
        # A change after the data makes GDAL write the tags at the end of the file.
        raster.scales = [0.04] * len(STACK)


def write_netcdf(path, engine):
    dataset = xr.Dataset({"t": (("time", "y", "x"), STACK)})
    dataset.to_netcdf(path, engine=engine, unlimited_dims=["time"])


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["frame"] = STACK[0]


WRITERS = {
    "shaped.tif": lambda path: tifffile.imwrite(path, STACK),
    "big.tif": lambda path: tifffile.imwrite(path, STACK, bigtiff=True, metadata=None),
    "zlib.tif": lambda path: tifffile.imwrite(path, STACK, compression="zlib"),
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True),
    "one_ifd.tif": lambda path: tifffile.imwrite(path, STACK, truncate=True),
    "imagej_one_ifd.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "pillow.tif": write_pillow_stack,
    "libtiff.tif": lambda path: write_pillow_stack(path, compression="tiff_lzw"),
    "geo.tif": write_geotiff,
    "classic.nc": lambda path: write_netcdf(path, "scipy"),
    "hdf5.nc": lambda path: write_netcdf(path, "h5netcdf"),
    "a.h5": write_hdf5,
    "a.npy": lambda path: np.save(path, STACK[0]),
    "a.npz": lambda path: np.savez(path, STACK[0]),
    "a.mat": lambda path: savemat(path, {"frame": STACK[0]}),
    "zlib.mat": lambda path: savemat(path, {"frame": STACK[0]}, do_compression=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_is_rejected_or_complete(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    expected, content = read(path), path.read_bytes()
    for size in np.linspace(0, len(content) - 1, CUT_COUNT, dtype=int):
        cut_path = tmp_path / f"{size}_{name}"
        cut_path.write_bytes(content[:size])
        try:
            actual = read(cut_path)
        except InputError:
            continue
        xr.testing.assert_identical(actual, expected)


@pytest.mark.parametrize("fraction", [0.3, 0.6, 0.9])
def test_truncated_stack_error_names_cause(tmp_path, fraction):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="is truncated"):
        read(path)
