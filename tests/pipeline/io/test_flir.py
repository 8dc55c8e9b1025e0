"""FLIR radiometric JPEG: the container, the temperatures and the camera's constants."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from infrasharp import InputError, open_scene, read, upsample
from infrasharp.stages.dataset.radiance import get_planck_converter

R1, R2, B, F, OFFSET = 14124.0, 0.025, 1382.0, 1.625, -6780
MAX_COUNTS = 59000
COUNTS = np.arange(10000, 10480, 10, dtype=np.uint16).reshape(6, 8)


def compute_black_body_celsius(counts):
    return B / np.log(R1 / (R2 * (np.asarray(counts, float) + OFFSET)) + F) - 273.15


def encode_png(values):
    stream = io.BytesIO()
    Image.fromarray(values).save(stream, "PNG")
    return stream.getvalue()


def build_parameter_record(order, distance, humidity):
    record = bytearray(0x320)
    struct.pack_into(order + "H", record, 0, 2)
    struct.pack_into(order + "6f", record, 0x20, 1, distance, 293, 293, 293, 1)
    struct.pack_into(order + "f", record, 0x3C, humidity)
    struct.pack_into(order + "3f", record, 0x58, R1, B, F)
    struct.pack_into(order + "5f", record, 0x70, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)
    struct.pack_into(order + "f", record, 0x98, 900)
    struct.pack_into(order + "if2H", record, 0x308, OFFSET, R2, 7000, MAX_COUNTS)
    return bytes(record)


@pytest.fixture
def write_flir_jpeg(tmp_path):
    def write_file(counts=COUNTS, *, order="<", payload=None, distance=0, humidity=0.5, size=None):
        header = struct.pack(order + "3H26x", 2, *counts.shape[::-1])
        image = header + (payload or counts.astype(order + "u2").tobytes())
        parameters = build_parameter_record(order, distance, humidity)
        container = b"FFF\0" + struct.pack(order + "16x3I32x", 100, 64, 2)
        container += struct.pack(order + "H10x2I12x", 0x20, 128, len(parameters))
        container += struct.pack(order + "H10x2I12x", 1, 128 + len(parameters), len(image))
        data = b"FLIR\0\1\0\0" + (container + parameters + image)[:size]
        segment = b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data
        Image.new("L", (8, 8)).save(tmp_path / "a.jpg", extra=segment)
        return tmp_path / "a.jpg"

    return write_file


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize(
    "payload", [None, encode_png(COUNTS), encode_png(COUNTS.byteswap())], ids=["raw", "png", "swap"]
)
def test_black_body_temperatures_follow_calibration(write_flir_jpeg, order, payload):
    image = read(write_flir_jpeg(order=order, payload=payload))
    np.testing.assert_allclose(image, compute_black_body_celsius(COUNTS), atol=1e-4)


def test_humidity_percentage_equals_fraction(write_flir_jpeg):
    expected = read(write_flir_jpeg(distance=30, humidity=0.5))
    np.testing.assert_allclose(read(write_flir_jpeg(distance=30, humidity=50)), expected)


def test_truncated_container_is_rejected(write_flir_jpeg):
    with pytest.raises(InputError, match="truncated"):
        read(write_flir_jpeg(size=-10))


def test_saturation_level_equals_clipped_pixels_after_conversion(write_flir_jpeg):
    path = write_flir_jpeg(np.where(COUNTS > 10400, MAX_COUNTS, COUNTS), distance=5)
    scene = open_scene(read(path, emissivity=0.8, gain=1.8, offset=32), units="degF")
    assert scene.attrs["saturation_level"] == scene["infrared"].max()


def test_arithmetic_discards_saturation_level(write_flir_jpeg):
    scene = open_scene(read(write_flir_jpeg()) + 273.15, units="K")
    assert "saturation_level" not in scene.attrs


def test_celsius_file_cannot_be_declared_kelvin(write_flir_jpeg):
    with pytest.raises(InputError, match="units='K' contradicts"):
        open_scene(write_flir_jpeg(), units="K")


def test_radiance_is_proportional_to_counts(write_flir_jpeg):
    scene = open_scene(write_flir_jpeg(COUNTS * 5))
    radiance = get_planck_converter(scene).to_radiance(scene["infrared"].values)
    np.testing.assert_allclose(radiance * R1 / R2 - OFFSET, COUNTS * 5, rtol=1e-6)


def test_upsampling_conserves_counts_across_hot_edge(write_flir_jpeg):
    counts = np.tile(np.array([12000] * 4 + [55000] * 4, np.uint16), (8, 1))
    guide = np.tile(np.arange(32) >= 16, (32, 1))
    sharp = upsample(write_flir_jpeg(counts), guide, align=False, method="linear")["sharp"].values
    actual = R1 / (R2 * (np.exp(B / (sharp + 273.15)) - F)) - OFFSET
    assert actual.mean() == pytest.approx(counts.mean(), rel=1e-3)


def test_scene_without_planck_f_uses_one(write_flir_jpeg):
    scene = open_scene(write_flir_jpeg())
    del scene.attrs["planck_f"]
    assert get_planck_converter(scene).planck_f == 1


def test_temperatures_match_flir_tools(shared):
    path = shared / "data" / "formats" / "e40bx_sunflower.jpg"
    np.testing.assert_allclose(read(path), read(path.with_suffix(".csv")), rtol=0, atol=0.001)


def test_png_photo_has_blue_sky(shared):
    guide = open_scene(shared / "data" / "cameras" / "b60_tower.jpg")["guide"]
    red, _, blue = guide[:40].median(("y", "x")).values
    assert blue > red + 20
