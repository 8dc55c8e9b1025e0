"""Division of an image into overlapping tiles, and a parallel map over them."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product

from .threads import map_in_threads

Window = tuple[slice, ...]
# One tile along one axis, as (read, keep, write): its range of the image with margins, the part of
# that range without the margins, and the same part in image coordinates.
TileSpan = tuple[slice, slice, slice]

_MIN_TILE_HEIGHT_IN_MARGINS = 4


def iter_tile_spans(size: int, tile_size: int, margin: int, stride: int) -> Iterator[TileSpan]:
    """Yield the spans of near-equal tiles whose `write` ranges start at multiples of `stride`."""
    tile_count = -(-size // tile_size)
    starts = sorted({size * index // tile_count // stride * stride for index in range(tile_count)})
    for start, stop in pairwise([*starts, size]):
        read = slice(max(start - margin, 0), min(stop + margin, size))
        keep = slice(start - read.start, stop - read.start)
        yield read, keep, slice(start, stop)


def choose_tile_size(size: int, max_size: float, min_size: int) -> int:
    """Return a tile size that gives an even tile count, for load balance, within the limits."""
    pair_count = math.ceil(size / 2 / max_size)
    balanced_size = math.ceil(size / 2 / pair_count)
    return min(max(balanced_size, min_size), math.ceil(max_size))


def map_over_tiles[Result](
    function: Callable[[Window, Window, Window], Result],
    shape: tuple[int, ...],
    tile_size: int,
    margin: int,
    stride: int,
) -> list[Result]:
    """Return `function(read, keep, write)` for each tile in row-major order; see `TileSpan`."""

    def process_tile(spans: tuple[TileSpan, TileSpan]) -> Result:
        read, keep, write = zip(*spans, strict=True)
        return function(read, keep, write)

    tile_height = choose_tile_size(shape[0], tile_size, _MIN_TILE_HEIGHT_IN_MARGINS * margin)
    row_spans = iter_tile_spans(shape[0], tile_height, margin, stride)
    column_spans = iter_tile_spans(shape[1], tile_size, margin, stride)
    return map_in_threads(process_tile, product(row_spans, column_spans))
