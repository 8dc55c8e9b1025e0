"""Time large rasters through the command line: python benchmarks/scale.py

This writes about 1 GB to the temporary directory.
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import print_table, profile_command_line
from skimage import data

from infrasharp.stages.numerics.sensor import downsample_area

WARM_UP_SIDE_PIXELS = 1000
GUIDE_SIDES_PIXELS = (1000, 3162, 10980)


def write_geotiff(path, counts, pixel_metres):
    """Write `counts` as a tiled 16-bit GeoTIFF in UTM zone 32N."""
    transform = rasterio.Affine(pixel_metres, 0, 600_000, 0, -pixel_metres, 5_300_000)
    height, width = counts.shape
    profile = {"crs": "EPSG:32632", "transform": transform, "dtype": "uint16", "tiled": True}
    with rasterio.open(path, "w", "GTiff", width, height, count=1, **profile) as file:
        file.write(counts.astype(np.uint16), 1)


def benchmark_raster(side, directory):
    """Return the table row of a 20 m band and a 10 m guide of `side` pixels, as in Sentinel-2."""
    rgb = 40 * data.immunohistochemistry().astype(np.uint16)
    padding = (0, side - len(rgb))
    band_path, guide_path = directory / "band.tif", directory / "guide.tif"
    band = downsample_area(np.pad(rgb[..., 0], padding, "symmetric"), (side // 2, side // 2))
    write_geotiff(band_path, band, pixel_metres=20)
    write_geotiff(guide_path, np.pad(rgb[..., 2], padding, "symmetric"), pixel_metres=10)
    arguments = ["upsample", band_path, guide_path, "-o", directory / "out.tif"]
    row = [f"{side}x{side}"]
    for method in ("graph", "linear"):
        row += profile_command_line([*arguments, "--method", method])
    return row


def main():
    with tempfile.TemporaryDirectory() as directory:
        benchmark_raster(WARM_UP_SIDE_PIXELS, Path(directory))
        rows = [benchmark_raster(side, Path(directory)) for side in GUIDE_SIDES_PIXELS]
    print_table(["guide", "`graph` seconds", "peak GB", "`linear` seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
