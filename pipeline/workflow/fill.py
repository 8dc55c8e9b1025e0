"""Detection of fill values that a file does not declare, such as the border of a Landsat scene."""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from infrasharp.stages.dataset.contract import FINE_DIMS

# No measurement has this magnitude. Float rasters use ±3.4e38 and 9.97e36 as fill values.
_MIN_EXTREME_MAGNITUDE = np.float32(1e34)
# Stored values that are conventional fill values, and are implausible as a background.
_SENTINELS = (-999, -999.9, -9999, -9999.9, -99999, -32767, -32768, -(2**31), 1e20, -1e30, 1e30)
# Integer maxima. They mean saturation in a camera's frame, but fill on a map.
_MAP_SENTINELS = (255, 9999, 32767, 65535)
_SENTINEL_TOLERANCE = 1e-6  # relative; it allows for float32 rounding
# A fill region covers at least this many consecutive pixels of an edge.
_MIN_EDGE_RUN_PIXELS = 4

# The gap is the distance from the fill value to the nearest measurement. It must exceed this many
# quantisation steps, and a multiple of the measurements' mean distance beyond it.
_MIN_GAP_STEPS = 8
_MIN_GAP_RATIO = 0.1  # where the value is an implausible measurement
_MIN_GAP_RATIO_IF_PLAUSIBLE = 2
# In measurements, unlike in a drawing, at least this fraction of adjacent pixels differ.
_MIN_CHANGE_FRACTION = 0.1
# A plausible value that covers more than this fraction of the image is its background.
_MAX_FILL_FRACTION_IF_PLAUSIBLE = 0.4


def mask_values(image: xr.DataArray, mask: xr.DataArray) -> xr.DataArray:
    """Return `image` with NaN where `mask` is true, keeping its attributes and encoding."""
    masked = np.where(mask.variable.set_dims(image.sizes).data, np.float32("nan"), image.data)
    return image.copy(deep=False, data=masked)


def mask_extreme_values(image: xr.DataArray) -> xr.DataArray:
    """Set values that are too large for any measurement to NaN, without reading a lazy image."""
    return mask_values(image, _find_extreme_values(image)) if image.dtype.kind == "f" else image


def _find_extreme_values(image: xr.DataArray) -> xr.DataArray:
    """Return the mask of the finite values that are too large for any measurement."""
    magnitude = abs(image)
    return (magnitude >= _MIN_EXTREME_MAGNITUDE) & (magnitude < np.inf)


def mask_undeclared_fill(
    image: xr.DataArray, *, is_map: bool, can_be_zero_filled: bool
) -> tuple[xr.DataArray, int]:
    """Set undeclared fill values to NaN, and return the image and their count.

    A conventional fill value qualifies if it covers part of an edge and a gap separates it from
    all other values. Only the edges of a lazy image are read, unless they hold such a value.
    `is_map` means that the image is georeferenced.
    """
    edges = _load_edges(image)
    fill_count = 0
    if image.dtype.kind == "f":
        loaded_values = image.values if image.chunks is None else edges
        if _get_max_magnitude(loaded_values) >= _MIN_EXTREME_MAGNITUDE:
            fill_count = int(_find_extreme_values(image).sum())
        if fill_count or image.chunks is not None:
            image = mask_extreme_values(image)
    if image.encoding.get("has_explicit_nodata"):
        return image, fill_count

    gain, offset = _get_stored_conversion(image)
    stored_values = [*_SENTINELS, *(_MAP_SENTINELS if is_map else ())]
    for stored_value in [*stored_values, 0] if can_be_zero_filled else stored_values:
        value = _find_edge_run(edges, gain * stored_value + offset)
        if value is None:
            continue
        is_counts = (gain, offset) != (1, 0) or (
            image.dtype.kind in "ui" and image.dtype.itemsize > 1
        )
        count = _count_fill(
            image,
            value,
            is_sentinel=stored_value in _SENTINELS,
            is_plausible=stored_value in _MAP_SENTINELS or not (is_map or is_counts),
        )
        if count:
            image = mask_values(image, image == value)
            fill_count += count
    return image, fill_count


def _get_max_magnitude(values: np.ndarray) -> float:
    """Return the largest absolute value, ignoring NaN, without allocating a copy."""
    return max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))


def _load_edges(image: xr.DataArray) -> np.ndarray:
    """Return the pixels of the four edges, concatenated along the last axis."""
    data = image.variable.transpose(..., *FINE_DIMS).data
    edges = [data[..., 0, :], data[..., -1, :], data[..., :, 0], data[..., :, -1]]
    return np.asarray(np.concatenate(edges, axis=-1), np.float64)


def _get_stored_conversion(image: xr.DataArray) -> tuple[float, float]:
    """Return the (gain, offset) from the numbers in the file to the values of `image`."""
    encoding = image.encoding
    gain, offset = encoding.get("gain_offset", (1, 0))
    scale_factor, add_offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    return float(gain * scale_factor), float(gain * add_offset + offset)


def _find_edge_run(edges: np.ndarray, value: float) -> float | None:
    """Return `value` as it is rounded in `edges`, or None unless consecutive pixels have it."""
    is_match = abs(edges - value) <= _SENTINEL_TOLERANCE * abs(value)
    if not is_match.any():
        return None
    has_run = sliding_window_view(is_match, _MIN_EDGE_RUN_PIXELS, axis=-1).all(axis=-1).any()
    return edges[is_match][0].item() if has_run else None


def _count_fill(image: xr.DataArray, value: float, *, is_sentinel: bool, is_plausible: bool) -> int:
    """Count the pixels that equal `value`, in one pass; return 0 without evidence of fill."""
    is_fill = image.variable == value
    distance = abs(image.variable.astype(np.float64) - value)
    is_measured = np.isfinite(distance) & ~is_fill
    distance = distance.where(is_measured)
    step = abs(distance.isel(x=slice(1, None)) - distance.isel(x=slice(None, -1)))
    statistics = xr.Dataset(
        {
            "fill_count": is_fill.sum(),
            "measured_count": is_measured.sum(),
            "gap": distance.fillna(np.inf).min(),
            "distance_sum": distance.sum(),
            "change_count": (step > 0).sum(),
            "quantisation_step": step.where(step > 0, np.inf).min() if step.size else np.inf,
        }
    ).compute()
    fill_count, measured_count, gap, distance_sum, change_count, quantisation_step = (
        variable.item() for variable in statistics.values()
    )
    if not measured_count:
        return fill_count if is_sentinel else 0
    spread = distance_sum / measured_count - gap
    if is_sentinel:
        return fill_count if gap > _MIN_GAP_RATIO * spread else 0
    is_measurement = change_count >= _MIN_CHANGE_FRACTION * measured_count
    min_gap_ratio = _MIN_GAP_RATIO_IF_PLAUSIBLE if is_plausible else _MIN_GAP_RATIO
    has_gap = gap > max(min_gap_ratio * spread, _MIN_GAP_STEPS * quantisation_step)
    is_background = is_plausible and fill_count > _MAX_FILL_FRACTION_IF_PLAUSIBLE * image.size
    return fill_count if is_measurement and has_gap and not is_background else 0
