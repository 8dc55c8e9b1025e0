"""The encoding of a georeference for GeoTIFF and ENVI, by GDAL in memory."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from infrasharp.stages.dataset.geography import Georeference
from infrasharp.stages.errors import InputError, import_extra

# Of a coefficient of the geotransform, relative to the pixel size.
_TRANSFORM_TOLERANCE = 1e-6
# Of a coordinate that is stored as decimal text.
_RELATIVE_TOLERANCE = 1e-12


@contextmanager
def open_template(georeference: Georeference, driver: str) -> Iterator[tuple[Any, bytes]]:
    """Yield a rasterio dataset of one pixel with `georeference`, and the bytes of its file."""
    rasterio = import_extra("rasterio", "geo")
    profile: dict[str, Any] = {"height": 1, "width": 1, "count": 1, "dtype": "uint8"}
    profile["crs"] = georeference.crs or rasterio.CRS()
    if georeference.transform is not None:
        profile["transform"] = rasterio.Affine(*georeference.transform)
    if georeference.gcps is not None:
        point_type = import_extra("rasterio.control", "geo").GroundControlPoint
        profile["gcps"] = [point_type(*point) for point in georeference.gcps.tolist()]
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.Env(GDAL_PAM_ENABLED=False),
        rasterio.MemoryFile(ext="img") as file,
    ):
        file.open(driver=driver, **profile).close()
        with rasterio.open(file.name, driver=driver) as template:
            _check_stored(georeference, template)
            yield template, bytes(file.getbuffer())


def _check_stored(georeference: Georeference, template: Any) -> None:
    """Raise InputError if the format of `template` has lost a part of `georeference`."""
    if georeference.transform is None:
        points, crs = template.gcps
        kind, is_stored = "ground control points", bool(points)
    else:
        crs, kind = template.crs, "geotransform"
        pixel_size = np.abs(georeference.transform.reshape(2, 3)[:, :2]).max()
        tolerance = _TRANSFORM_TOLERANCE * pixel_size
        is_stored = np.allclose(
            template.transform[:6], georeference.transform, _RELATIVE_TOLERANCE, tolerance
        )
    if not is_stored or (georeference.crs and not crs):
        alternatives = ".tif or .nc" if template.driver == "ENVI" else ".nc"
        raise InputError(
            f"the {template.driver} format cannot store the result's {kind} and coordinate "
            f"reference system; write a {alternatives} file instead"
        )
