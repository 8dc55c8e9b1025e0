"""Blockwise output of uncompressed pixels.

GDAL reports no error for a failed write, so pixels are written with Python's file objects.
"""

import itertools
import math
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from infrasharp.stages._utils.tiling import Window


class RawArray(NamedTuple):
    """An array of `shape` in `file` at `offset`, stored plane by plane as row-major tiles."""

    file: BinaryIO
    offset: int
    shape: tuple[int, ...]
    tile_shape: tuple[int, ...]

    def write_block(self, window: Window, block: np.ndarray) -> None:
        """Store `block` at `window`, which need not be aligned with the tiles."""
        *stack_window, rows, columns = window
        tile_height, tile_width = self.tile_shape
        tile_counts = np.ceil(np.divide(self.shape[-2:], self.tile_shape)).astype(int)
        stored_shape = (*self.shape[:-2], *tile_counts, *self.tile_shape)
        row_size = tile_width * block.itemsize
        for plane, row_part, column_part in itertools.product(
            np.ndindex(block.shape[:-2]),
            _split_span(rows, tile_height),
            _split_span(columns, tile_width),
        ):
            tile_row, top, block_rows = row_part
            tile_column, left, block_columns = column_part
            part = np.ascontiguousarray(block[plane][block_rows, block_columns])
            plane_index = [span.start + i for span, i in zip(stack_window, plane, strict=True)]
            index = (*plane_index, tile_row, tile_column, top, left)
            start = self.offset + int(np.ravel_multi_index(index, stored_shape)) * block.itemsize
            for row_index, run in enumerate([part] if part.shape[1] == tile_width else part):
                self.file.seek(start + row_index * row_size)
                self.file.write(run.data)


def _split_span(span: slice, tile_size: int) -> Iterator[tuple[int, int, slice]]:
    """Yield each overlapping tile's index, the offset in that tile, and the part of `span`."""
    for tile_index in range(span.start // tile_size, math.ceil(span.stop / tile_size)):
        tile_start = tile_index * tile_size
        start, stop = max(span.start, tile_start), min(span.stop, tile_start + tile_size)
        yield tile_index, start - tile_start, slice(start - span.start, stop - span.start)
