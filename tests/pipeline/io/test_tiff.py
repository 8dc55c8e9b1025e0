"""Alpha, palettes, inverted grey levels and orientation of plain TIFF files."""

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from infrasharp import InputError, read
from infrasharp.io import common, read_image

LEVELS = np.random.default_rng(0).integers(1, 255, (3, 6, 8), np.uint8)
IS_OPAQUE = np.arange(48).reshape(6, 8) % 5 > 0
INVERTED_COLOUR_MAP = np.tile(257 * np.arange(255, -1, -1, dtype=np.uint16), (3, 1))


def create_image(mode):
    return Image.fromarray(np.moveaxis(LEVELS, 0, 2)).convert(mode)


@pytest.mark.parametrize("mode", ["RGBA", "P"])
@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_orientation_applies_to_alpha_and_palette_images(tmp_path, mode, orientation):
    image = create_image(mode)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / "a.tif", exif=image.getexif())
    expected = ImageOps.exif_transpose(image).convert("RGB")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), expected, strict=True)


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_size_limit_applies_to_alpha_and_palette_images(tmp_path, monkeypatch, mode):
    create_image(mode).save(tmp_path / "a.tif")
    monkeypatch.setattr(common, "MAX_IN_MEMORY_VALUES", 100)
    monkeypatch.delattr(tifffile.TiffPageSeries, "asarray")
    with pytest.raises(InputError, match="in-memory limit"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize(("dtype", "bit_depth"), [("u1", 8), ("u2", 12), ("u2", 16)])
def test_min_is_white_is_inverted(tmp_path, dtype, bit_depth):
    values = LEVELS[0].astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite", bitspersample=bit_depth)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), 2**bit_depth - 1 - values, strict=True)


def test_palette_applies_to_every_page(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, LEVELS, photometric="palette", colormap=INVERTED_COLOUR_MAP)
    np.testing.assert_array_equal(read(path).isel(channel=0), 255 - LEVELS)


@pytest.mark.parametrize(("planarconfig", "axis"), [("contig", 3), ("separate", 1)])
def test_alpha_applies_to_one_page_of_stack(tmp_path, planarconfig, axis):
    values = np.stack(np.broadcast_arrays(LEVELS, IS_OPAQUE), axis).astype(np.float32)
    layout = {"planarconfig": planarconfig, "extrasamples": ["unassalpha"]}
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **layout)
    expected = np.where(IS_OPAQUE, LEVELS[1], np.nan)
    np.testing.assert_array_equal(read(tmp_path / "a.tif", frame=1), expected)


def test_boolean_mask_is_not_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IS_OPAQUE)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), IS_OPAQUE)
