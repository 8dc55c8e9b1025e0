"""Lazily loaded arrays, built on xarray's backend interface."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike
from xarray.core import indexing

# Maps a tuple of integers and slices to the values at that index.
type SliceReader = Callable[[tuple], np.ndarray]


class _LazyArray(xr.backends.BackendArray):
    """A backend array that delegates basic indexing to `read_slice`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read_slice: SliceReader) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.read_slice = read_slice

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self.read_slice
        )


def create_lazy_array(
    shape: tuple[int, ...], dtype: DTypeLike, read_slice: SliceReader
) -> xr.DataArray:
    """Return a DataArray that calls `read_slice` only for the values that are accessed."""
    dims = [f"dim_{axis}" for axis in range(len(shape))]
    values = indexing.LazilyIndexedArray(_LazyArray(shape, dtype, read_slice))
    return xr.DataArray(xr.Variable(dims, values))
