"""Palettes, orientation tags and radiometric JPEG segments."""

import struct

import matplotlib
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from infrasharp import InputError, open_scene
from infrasharp.io import read_image

APP3_MARKER = b"\xff\xe3"
COLORMAPS = ["inferno", "turbo", "hot"]


@pytest.mark.parametrize("name", ["indexed.png", "indexed.tif"])
def test_indexed_image_returns_palette_values(tmp_path, name):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([200] * 3 + [10] * 3 + [100] * 3)
    image.save(tmp_path / name)
    assert open_scene(tmp_path / name)["infrared"].values.tolist() == [[200, 10, 100]]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_tag_is_applied(tmp_path, suffix, orientation):
    path = tmp_path / f"a{suffix}"
    image = Image.fromarray(np.arange(0, 240, 40, np.uint8).reshape(2, 3).repeat(8, 0).repeat(8, 1))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(path, exif=image.getexif())
    np.testing.assert_allclose(read_image(path), ImageOps.exif_transpose(image), atol=2)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("is_after_pixels", [False, True])
def test_rgba_png_is_oriented_with_its_transparency(tmp_path, orientation, is_after_pixels):
    path = tmp_path / "a.png"
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(2, 3, 4) - 3)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(path, exif=image.getexif())
    if is_after_pixels:
        data = path.read_bytes()
        exif, pixels, end = (data.index(name) - 4 for name in (b"eXIf", b"IDAT", b"IEND"))
        path.write_bytes(data[:exif] + data[pixels:end] + data[exif:pixels] + data[end:])
    rgba = np.asarray(ImageOps.exif_transpose(image))
    expected = np.where(rgba[..., 3:] == 0, np.nan, rgba[..., :3])
    np.testing.assert_array_equal(read_image(path), expected)


@pytest.fixture(scope="module")
def levels(photo):
    truth, _ = photo
    return np.rint(255 * truth).astype(np.uint8)


def apply_colormap(levels, name):
    return Image.fromarray(matplotlib.colormaps[name](levels, bytes=True))


@pytest.mark.parametrize("colormap", COLORMAPS)
def test_lossless_false_colour_is_inverted(tmp_path, levels, colormap):
    apply_colormap(levels, colormap).save(tmp_path / "a.png")
    scene = open_scene(tmp_path / "a.png")
    np.testing.assert_allclose(scene["infrared"], levels, atol=0.5)
    assert scene.attrs["palette"] == colormap


@pytest.mark.parametrize("colormap", COLORMAPS)
def test_lossy_false_colour_is_rejected(tmp_path, levels, colormap):
    apply_colormap(levels, colormap).convert("RGB").save(tmp_path / "a.jpg", quality=95)
    with pytest.raises(InputError, match="export the radiometric file"):
        open_scene(tmp_path / "a.jpg")


def write_camera_jpeg(path, manufacturer, segment=b""):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = manufacturer
    Image.new("L", (320, 256), 99).save(path, exif=exif, extra=segment)


def test_flir_jpeg_without_radiometric_segment_is_rejected(tmp_path):
    write_camera_jpeg(tmp_path / "a.jpg", "FLIR Systems AB")
    with pytest.raises(InputError, match="without its measurement"):
        open_scene(tmp_path / "a.jpg")


def test_dji_jpeg_returns_sensor_counts(tmp_path):
    counts = np.arange(128 * 160, dtype="<u2").reshape(128, 160)
    segment = APP3_MARKER + struct.pack(">H", counts.nbytes + 2) + counts.tobytes()
    write_camera_jpeg(tmp_path / "a.jpg", "DJI", segment)
    np.testing.assert_array_equal(open_scene(tmp_path / "a.jpg")["infrared"], counts)


def test_dji_counts_cannot_be_declared_temperatures(tmp_path):
    payload = bytes(2 * 128 * 160)
    segment = APP3_MARKER + struct.pack(">H", len(payload) + 2) + payload
    write_camera_jpeg(tmp_path / "a.jpg", "DJI", segment)
    with pytest.raises(InputError, match=r"units='degC' contradicts the file.*counts"):
        open_scene(tmp_path / "a.jpg", units="degC")
