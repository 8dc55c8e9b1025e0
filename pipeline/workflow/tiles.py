"""Lazy upsampling: a dask graph of independent tiles that share the scene statistics."""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.cluster import limit_worker_threads
from infrasharp.stages._utils.tiling import Window, iter_tile_spans
from infrasharp.stages.dataset.attributes import METHOD, MODEL_SHA256
from infrasharp.stages.dataset.contract import FINE_DIMS, VARIABLES, Flag, assign_variables
from infrasharp.stages.dataset.placement import (
    build_nominal_sensor,
    get_fine_shape,
    get_sensor_window,
)
from infrasharp.stages.dataset.scene import get_flags
from infrasharp.stages.dataset.stacks import get_stack_sizes
from infrasharp.stages.errors import import_extra
from infrasharp.stages.inference.network import load_network
from infrasharp.stages.upsampling.network_inputs import STRIDE

from .cropping import crop_scene, has_valid_pixels
from .methods import Method, SceneStatistics
from .patches import estimate_scene_statistics

# The side of a tile without its margins, in guide pixels.
MIN_TILE_SIZE = 128
MAX_TILE_SIZE = 1536
# Tile origins and margins are multiples of this many guide pixels.
_TILE_ALIGNMENT = 2 * STRIDE
# The sum of these two margins covers the receptive field of the networks and of the solver.
_MARGIN_INFRARED_PIXELS = 24
_MARGIN_GUIDE_PIXELS = 40


def choose_tile_size(scene: xr.Dataset) -> int:
    """Return the side of a tile: the guide's chunk width, limited to the supported range."""
    if "guide" not in scene or "x" not in scene["guide"].chunksizes:
        return MAX_TILE_SIZE
    return int(np.clip(max(scene["guide"].chunksizes["x"]), MIN_TILE_SIZE, MAX_TILE_SIZE))


def upsample_in_tiles(
    scene: xr.Dataset, patches: list[Window], method: Method, tile_size: int
) -> xr.Dataset:
    """Add lazy outputs of `method` to a registered `scene`, with statistics from `patches`."""
    dask_array = import_extra("dask.array", "dask")
    if not method.spec.tileable:
        return method(scene).chunk()

    stack_sizes = get_stack_sizes(scene)
    frame_outputs = []
    for index in np.ndindex(*stack_sizes.values()):
        frame = scene.isel(dict(zip(stack_sizes, index, strict=True)), drop=True)
        statistics = estimate_scene_statistics(frame, patches)
        frame_outputs.append(_build_frame_outputs(frame, method, statistics, tile_size))

    variables = {}
    for name in method.outputs:
        stack = dask_array.stack([outputs[name] for outputs in frame_outputs])
        stack = stack.reshape(*stack_sizes.values(), *get_fine_shape(scene))
        variables[name] = xr.Variable((*stack_sizes, *FINE_DIMS), stack)
    attrs = {METHOD.name: method.kind}
    if method.model is not None:
        attrs[MODEL_SHA256.name] = load_network(method.model, device=method.device).sha256
    return assign_variables(scene, variables, **attrs)


def _build_frame_outputs(
    frame: xr.Dataset, method: Method, statistics: SceneStatistics | None, tile_size: int
) -> dict[str, Any]:
    """Return a dask array for each output of `method`, with one task per tile."""
    dask = import_extra("dask", "dask")
    dask_array = import_extra("dask.array", "dask")
    names = method.outputs
    # `partial` hides the method and the statistics from dask's traversal of task arguments.
    upsample_tile = dask.delayed(partial(_upsample_tile, method, statistics), nout=len(names))

    height, width = get_fine_shape(frame)
    row_scale, column_scale = build_nominal_sensor(frame).scale
    row_spans = _list_tile_spans(height, row_scale, tile_size)
    column_spans = _list_tile_spans(width, column_scale, tile_size)

    grids: dict[str, list[list[Any]]] = {name: [] for name in names}
    for read_rows, keep_rows, _ in row_spans:
        for grid in grids.values():
            grid.append([])
        for read_columns, keep_columns, _ in column_spans:
            interior = (keep_rows, keep_columns)
            shape = tuple(span.stop - span.start for span in interior)
            outputs = upsample_tile(crop_scene(frame, (read_rows, read_columns)), interior)
            for name, output in zip(names, outputs, strict=True):
                block = dask_array.from_delayed(output, shape, VARIABLES[name].dtype)
                grids[name][-1].append(block)
    return {name: dask_array.block(grid) for name, grid in grids.items()}


def _list_tile_spans(size: int, scale: float, tile_size: int) -> list[tuple[slice, slice, slice]]:
    """Return the (read, keep, write) spans of the tiles along one axis of `size` guide pixels."""
    receptive_radius = _MARGIN_INFRARED_PIXELS * scale + _MARGIN_GUIDE_PIXELS
    margin = _TILE_ALIGNMENT * math.ceil(receptive_radius / _TILE_ALIGNMENT)
    return list(iter_tile_spans(size, tile_size, margin, _TILE_ALIGNMENT))


def _upsample_tile(
    method: Method, statistics: SceneStatistics | None, tile: xr.Dataset, interior: Window
) -> list[np.ndarray]:
    """Return the `interior` of each output of `method`, copied so that the margins are freed."""
    if has_valid_pixels(tile):
        with limit_worker_threads():
            result = method(tile, statistics=statistics)
        return [result[name].values[interior].copy() for name in method.outputs]
    if any(span.start >= span.stop for span in get_sensor_window(tile)):
        flags = np.full(get_fine_shape(tile), Flag.OUT_OF_VIEW, np.uint8)[interior]
    else:
        flags = get_flags(tile)[interior]
    return [
        flags.copy() if name == "flags" else np.full(flags.shape, np.nan, np.float32)
        for name in method.outputs
    ]
