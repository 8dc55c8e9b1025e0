"""The NetCDF writer."""

import io
import os
from pathlib import Path
from typing import Any

import xarray as xr

from infrasharp.stages.errors import InputError

from ..blocks import iter_joint_blocks
from .cf import apply_cf_conventions


class _DeferredErrorFile(io.FileIO):
    """A file that reports a failed write on request, because HDF5 crashes if it observes one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        self.seek(len(remaining), os.SEEK_CUR)
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error.with_traceback(None)
            return 0

    def raise_deferred_error(self) -> None:
        """Raise the error of any write that has failed."""
        if self.error is not None:
            raise self.error


def write_netcdf(scene: xr.Dataset, path: Path, progress: bool) -> None:
    """Write the whole scene as NetCDF-4, computing its lazy variables in one pass."""
    import h5netcdf

    dataset = apply_cf_conventions(scene)
    lazy_arrays = {name: array for name, array in dataset.data_vars.items() if array.chunks}
    with _DeferredErrorFile(path, "w+") as file:
        try:
            with h5netcdf.File(file, "w") as root:
                _write_eager_contents(dataset, root)
                for name, window, block in iter_joint_blocks(lazy_arrays, progress):
                    file.raise_deferred_error()
                    root[name][window] = block
        finally:
            file.raise_deferred_error()


def _write_eager_contents(dataset: xr.Dataset, root: Any) -> None:
    """Create every variable and attribute in the h5netcdf file, leaving lazy variables empty."""
    from h5netcdf import CompatibilityError

    # CF allows a record dimension to precede the others, as `time` precedes `band`.
    record_dims = {"time"} & set(dataset.dims)
    try:
        dataset.dump_to_store(xr.backends.H5NetCDFStore(root), unlimited_dims=record_dims)
    except (TypeError, ValueError, CompatibilityError) as error:
        raise InputError(
            f"NetCDF cannot store a variable or attribute of the scene ({error}); remove it"
        ) from error
