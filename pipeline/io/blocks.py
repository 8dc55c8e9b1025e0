"""Blockwise evaluation of lazy arrays."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.cluster import get_current_client
from infrasharp.stages._utils.tiling import Window
from infrasharp.stages.errors import import_extra

# Each block is itself multithreaded, so two concurrent blocks saturate the cores in little memory.
LOCAL_WORKER_COUNT = 2
# Blocks per worker thread in one `dask.compute` call; this bounds the results held in memory.
BLOCKS_PER_THREAD = 4


def iter_blocks(
    values: xr.DataArray, progress: bool = False
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield the window and values of each dask block; an in-memory array is a single block."""
    for _, window, block in iter_joint_blocks({values.name: values}, progress):
        yield window, block


def iter_joint_blocks[Key](
    arrays: Mapping[Key, xr.DataArray], progress: bool = False
) -> Iterator[tuple[Key, Window, np.ndarray]]:
    """Yield the key, window and values of the blocks of several arrays.

    Blocks at the same position are computed together, so a task that they share runs once.
    """
    tiles: dict[tuple, list[tuple[Key, Window, Any]]] = {}
    for key, values in arrays.items():
        if values.chunks is None:
            yield key, tuple(slice(0, size) for size in values.shape), values.values
            continue
        windows = import_extra("dask.array.core", "dask").slices_from_chunks(values.chunks)
        blocks = values.data.to_delayed(optimize_graph=False).ravel().tolist()
        for window, block in zip(windows, blocks, strict=True):
            tiles.setdefault((values.dims, window), []).append((key, window, block))
    if tiles:
        yield from _compute_tiles(list(tiles.values()), progress)


def _compute_tiles[Key](
    tiles: list[list[tuple[Key, Window, Any]]], progress: bool
) -> Iterator[tuple[Key, Window, np.ndarray]]:
    """Compute the delayed blocks of a few tiles at a time."""
    from tqdm.auto import tqdm

    dask = import_extra("dask", "dask")
    client = get_current_client()
    if client is None:
        thread_count = LOCAL_WORKER_COUNT
        compute_options = {"num_workers": LOCAL_WORKER_COUNT}
    else:
        thread_count = max(sum(client.nthreads().values()), LOCAL_WORKER_COUNT)
        compute_options = {}
    group_size = BLOCKS_PER_THREAD * thread_count

    # `disable=None` shows the bar only on a terminal.
    with tqdm(desc="tiles", total=len(tiles), disable=None if progress else True) as progress_bar:
        for group in itertools.batched(tiles, group_size, strict=False):
            keys, windows, blocks = zip(*itertools.chain.from_iterable(group), strict=True)
            yield from zip(keys, windows, dask.compute(*blocks, **compute_options), strict=True)
            progress_bar.update(len(group))
