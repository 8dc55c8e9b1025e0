"""Representative patches of a large scene, and the scene statistics estimated from them."""

import numpy as np
import xarray as xr

from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.dataset.contract import SENSOR_DIMS
from infrasharp.stages.dataset.placement import build_nominal_sensor
from infrasharp.stages.dataset.scene import get_guide_planes, get_measurement
from infrasharp.stages.dataset.stacks import get_stack_sizes
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.normalise import fit_normalisation, fit_standardisation
from infrasharp.stages.numerics.regression import inpaint_low_weight
from infrasharp.stages.upsampling.unguided import compute_detail

from .cropping import crop_scene, has_valid_pixels, select_samples
from .methods import SceneStatistics

# The side of a patch, in infrared pixels.
PATCH_SIZE = 128
# The selected patches lie at these quantiles of total variation.
PATCH_QUANTILES = np.linspace(0.05, 0.95, 9)
# Added for each valid pixel, so that only a patch of no-data has a total variation of 0.
_VALID_PIXEL_EPSILON = 1e-30


def select_patches(scene: xr.Dataset) -> list[Window]:
    """Return windows of the output grid in order of increasing infrared total variation."""
    variation = _compute_patch_variation(scene)
    empty_count = np.count_nonzero(variation == 0)
    ranking = np.argsort(variation, axis=None)[empty_count:]
    if not len(ranking):
        raise InputError("the infrared image has no valid pixel; check the file")
    ranks = np.unique(np.floor(PATCH_QUANTILES * len(ranking))).astype(int)
    patch_rows, patch_columns = np.unravel_index(ranking[ranks], variation.shape)

    sensor = build_nominal_sensor(scene)
    row_edges, column_edges = sensor.compute_edges()
    height, width = sensor.fine
    return [
        (_get_patch_span(row_edges, row, height), _get_patch_span(column_edges, column, width))
        for row, column in zip(patch_rows, patch_columns, strict=True)
    ]


def _compute_patch_variation(scene: xr.Dataset) -> np.ndarray:
    """Return each patch's horizontal total variation over all frames, in one pass over the data."""
    samples = select_samples(scene)
    infrared = samples["infrared"].astype(np.float32)
    if "sensor_weight" in samples:
        infrared = infrared.where(samples["sensor_weight"] > 0)
    gradient = abs(infrared - infrared.shift(sensor_x=1)).fillna(0)
    gradient = gradient + _VALID_PIXEL_EPSILON * infrared.notnull()
    patch_sizes = {dim: min(PATCH_SIZE, infrared.sizes[dim]) for dim in SENSOR_DIMS}
    variation = gradient.coarsen(patch_sizes, boundary="pad").sum()
    return variation.sum(list(get_stack_sizes(scene))).values


def _get_patch_span(sample_edges: np.ndarray, patch_index: int, guide_size: int) -> slice:
    """Return the guide pixels that a patch covers along one axis."""
    first_edge = patch_index * PATCH_SIZE
    last_edge = min(first_edge + PATCH_SIZE, len(sample_edges) - 1)
    start, stop = np.rint(sample_edges[[first_edge, last_edge]]).clip(0, guide_size)
    return slice(int(start), int(stop))


def estimate_scene_statistics(frame: xr.Dataset, patches: list[Window]) -> SceneStatistics | None:
    """Return the statistics of a mosaic of `patches`, or None if none has a valid pixel."""
    crops = [crop_scene(frame, patch).compute() for patch in patches]
    stacks = [_stack_patch_planes(crop) for crop in crops if has_valid_pixels(crop)]
    if not stacks:
        return None
    # The padding has weight 0, and its row keeps gradients from crossing between patches.
    width = max(stack.shape[2] for stack in stacks)
    padded = [np.pad(stack, ((0, 0), (0, 1), (0, width - stack.shape[2]))) for stack in stacks]
    (samples, weight, detail), coarse_guide = np.split(np.concatenate(padded, axis=1), [3])
    return SceneStatistics(
        normalisation=fit_normalisation(samples, weight, coarse_guide),
        detail_signed_std=fit_standardisation(detail, weight).signed_std,
    )


def _stack_patch_planes(crop: xr.Dataset) -> np.ndarray:
    """Return the samples, weight, detail and guide channels of `crop`, all on the sensor grid."""
    samples, weight, sensor = get_measurement(crop)
    centred = samples - fit_standardisation(samples, weight).offset
    detail = compute_detail(inpaint_low_weight(centred, weight))
    return np.stack([samples, weight, detail, *sensor.measure(get_guide_planes(crop))])
