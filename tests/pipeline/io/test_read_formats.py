"""Behaviour that all binary formats share: stored values, truncation and size limits."""

import struct
import sys
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
import xarray as xr
from scipy.io import savemat

from infrasharp import InfrasharpError, InputError, open_scene, read
from infrasharp.io import read_image

COUNTS = np.random.default_rng(0).integers(5000, 9000, (6, 8, 3), np.uint16)
TWELVE_BIT_COUNTS = COUNTS[..., 0] // 4
KELVIN = (COUNTS[..., 0] / 25).astype(np.float32)
MASKED_KELVIN = np.where(KELVIN > 300, KELVIN, np.nan)
GDAL_NODATA_TAG = 42113


def write_opaque_png(path):
    imagecodecs.imwrite(path, np.insert(COUNTS, 3, 65535, axis=2))


def write_twelve_bit_tiff(path):
    tifffile.imwrite(path, TWELVE_BIT_COUNTS, bitspersample=12)


def write_planar_tiff(path):
    tifffile.imwrite(path, np.moveaxis(COUNTS, 2, 0), photometric="rgb", planarconfig="separate")


def write_nodata_tiff(path):
    values = np.nan_to_num(MASKED_KELVIN, nan=-9999)
    tifffile.imwrite(path, values, extratags=[(GDAL_NODATA_TAG, "s", 0, "-9999")])


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["Cube/Images"] = KELVIN[None]
        file["Cube/Exposure"] = [0.1, 0.2]


def write_mat_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("frame", data=KELVIN.T).attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_packed_netcdf(path, engine):
    packing = {"dtype": "i2", "scale_factor": 0.04, "add_offset": 100, "_FillValue": -1}
    dataset = xr.Dataset({"t": (("x", "y"), MASKED_KELVIN.T)})
    dataset.to_netcdf(path, engine=engine, encoding={"t": packing})


# File name: (writer, expected values).
FORMATS = {
    "colour16.png": (lambda path: imagecodecs.imwrite(path, COUNTS), COUNTS),
    "opaque.png": (write_opaque_png, COUNTS),
    "lzw.TIF": (lambda path: tifffile.imwrite(path, KELVIN, compression="lzw"), KELVIN),
    "big_endian.tiff": (lambda path: tifffile.imwrite(path, KELVIN, byteorder=">"), KELVIN),
    "twelve_bit.tif": (write_twelve_bit_tiff, TWELVE_BIT_COUNTS),
    "one_page_stack.tif": (lambda path: tifffile.imwrite(path, KELVIN[None]), KELVIN),
    "planar.tif": (write_planar_tiff, COUNTS),
    "nodata.tif": (write_nodata_tiff, MASKED_KELVIN),
    "array.npy": (lambda path: np.save(path, KELVIN), KELVIN),
    "arrays.npz": (lambda path: np.savez(path, frame=KELVIN, exposure=3), KELVIN),
    "v5.mat": (lambda path: savemat(path, {"shot": {"frame": KELVIN, "name": "a"}}), KELVIN),
    "v73.mat": (write_mat_73, KELVIN),
    "camera.h5": (write_hdf5, KELVIN),
    "netcdf3.nc": (lambda path: write_packed_netcdf(path, "scipy"), MASKED_KELVIN),
    "netcdf4.nc": (lambda path: write_packed_netcdf(path, "h5netcdf"), MASKED_KELVIN),
}


@pytest.mark.parametrize("name", FORMATS)
def test_read_returns_stored_values(tmp_path, name):
    write, expected = FORMATS[name]
    write(tmp_path / name)
    np.testing.assert_allclose(read_image(tmp_path / name), expected, rtol=1e-6)


@pytest.mark.parametrize("name", FORMATS)
def test_read_rejects_truncated_file(tmp_path, name):
    write, _ = FORMATS[name]
    path = tmp_path / name
    write(path)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match="again"):
        read(path)


@pytest.fixture
def archive_path(tmp_path):
    np.savez(tmp_path / "a.npz", thermal=KELVIN, visible=COUNTS)
    return tmp_path / "a.npz"


def test_read_lists_arrays_when_ambiguous(archive_path):
    with pytest.raises(InputError, match=r"thermal \(6, 8\), visible \(6, 8, 3\).*select"):
        read(archive_path)


def test_read_applies_gain_and_offset_to_selected_array(archive_path):
    image = read(archive_path, select="visible", gain=0.5, offset=1)
    np.testing.assert_array_equal(image, COUNTS / 2 + 1)


def test_read_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path / "objects.npy")


def test_read_names_missing_extra(tmp_path, monkeypatch):
    savemat(tmp_path / "a.mat", {"frame": KELVIN})
    monkeypatch.setitem(sys.modules, "pymatreader", None)
    with pytest.raises(InfrasharpError, match=r"\[mat\]"):
        read(tmp_path / "a.mat")


@pytest.fixture(params=["bsq", "bil", "bip"])
def envi_header_path(tmp_path, request):
    axis_order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[request.param]
    header = f"""ENVI
samples = 8
lines = 6
bands = 3
header offset = 4
data type = 12
byte order = 1
interleave = {request.param}
data ignore value = {COUNTS[0, 0, 0]}
wavelength units = nm
wavelength = {{1000, 1200, 1400}}
"""
    (tmp_path / "cube.hdr").write_text(header)
    values = COUNTS.transpose(axis_order).astype(">u2")
    (tmp_path / "cube.dat").write_bytes(b"skip" + values.tobytes())
    return tmp_path / "cube.hdr"


@pytest.mark.parametrize("suffix", [".hdr", ".dat"])
def test_envi_is_read_from_header_or_data_path(envi_header_path, suffix):
    expected = np.where(COUNTS[0, 0, 0] == COUNTS, np.nan, COUNTS)
    np.testing.assert_array_equal(read_image(envi_header_path.with_suffix(suffix)), expected)


def test_envi_wavelengths_become_band_coordinate(envi_header_path):
    assert open_scene(envi_header_path)["band"].values.tolist() == [1000, 1200, 1400]


def test_envi_size_mismatch_is_rejected(envi_header_path):
    envi_header_path.write_text(envi_header_path.read_text().replace("lines = 6", "lines = 7"))
    with pytest.raises(InputError, match="292 bytes but its header declares 340"):
        read(envi_header_path)


def write_oversized_png(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 16, 0, 0, 0, 0)
    valid = imagecodecs.png_encode(COUNTS)
    path.write_bytes(valid[:12] + header + struct.pack(">I", zlib.crc32(header)) + valid[33:])


def write_oversized_tiff(path):
    tifffile.imwrite(path, KELVIN, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[tag].overwrite(60_000)


def write_oversized_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("frame", (90_000, 90_000), "f4", chunks=True)


def write_oversized_npy(path):
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f8", "fortran_order": False, "shape": (90_000, 90_000)}
        )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", write_oversized_png),
        ("a.tif", write_oversized_tiff),
        ("a.h5", write_oversized_hdf5),
        ("a.npy", write_oversized_npy),
    ],
)
def test_read_rejects_oversized_header(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(InputError, match=r"declares|greater than file size"):
        read(tmp_path / name)
