"""Readers for array containers: NumPy, MATLAB, HDF5 and NetCDF. None of them unpickles data."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from infrasharp.stages.errors import import_extra

from .common import ReadRequest, check_size, match_cf_attributes, select_array_name
from .lazy import create_lazy_array

_NUMERIC_KINDS = "buif"  # dtype.kind of boolean, unsigned, signed and floating-point types


def read_npy(request: ReadRequest) -> xr.DataArray:
    """Open a .npy file lazily, through a memory map."""
    memory_map = np.load(request.path, mmap_mode="r")
    return create_lazy_array(
        memory_map.shape, memory_map.dtype, lambda key: np.array(memory_map[key])
    )


def read_npz(request: ReadRequest) -> xr.DataArray:
    """Load one array of a .npz archive, after checking its declared size."""
    shapes = _read_npz_shapes(request.path)
    name = select_array_name(request, shapes)
    check_size(request.path, shapes[name])
    with np.load(request.path) as arrays:
        return xr.DataArray(arrays[name])


def _read_npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Read each array's shape from its header, without decompressing the values."""
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                if np.lib.format.read_magic(stream) == (1, 0):
                    shape, _, _ = np.lib.format.read_array_header_1_0(stream)
                else:
                    shape, _, _ = np.lib.format.read_array_header_2_0(stream)
            shapes[member.removesuffix(".npy")] = shape
    return shapes


def read_mat(request: ReadRequest) -> xr.DataArray:
    """Load one array of a MATLAB file, after checking every declared size."""
    import h5py
    from scipy.io import whosmat

    if h5py.is_hdf5(request.path):  # MAT-file version 7.3
        declared_shapes = [dataset.shape for dataset in _open_hdf5_datasets(request).values()]
    else:
        declared_shapes = [shape for _, shape, _ in whosmat(request.path)]
    for shape in declared_shapes:
        check_size(request.path, shape)
    variables = import_extra("pymatreader", "mat").read_mat(request.path)
    arrays = dict(_iter_numeric_arrays(variables))
    shapes = {name: array.shape for name, array in arrays.items()}
    return xr.DataArray(arrays[select_array_name(request, shapes)])


def _iter_numeric_arrays(
    struct: dict[str, Any], prefix: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the numeric arrays of a nested MATLAB struct, with slash-separated names."""
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _iter_numeric_arrays(value, f"{prefix}{name}/")
        elif (
            isinstance(value, np.ndarray)
            and value.dtype.kind in _NUMERIC_KINDS
            and not name.startswith("__")
        ):
            yield prefix + name, value


def read_hdf5(request: ReadRequest) -> xr.DataArray:
    """Open one dataset of an HDF5 file lazily; one with dimension scales is read as NetCDF."""
    datasets = _open_hdf5_datasets(request)
    shapes = {name: dataset.shape for name, dataset in datasets.items()}
    dataset = datasets[select_array_name(request, shapes)]
    if "DIMENSION_LIST" in dataset.attrs:
        return read_netcdf(request)
    image = create_lazy_array(dataset.shape, dataset.dtype, dataset.__getitem__)
    image.attrs = {
        name: _decode_hdf5_attribute(dataset.attrs[stored_name])
        for stored_name, name in match_cf_attributes(dataset.attrs).items()
    }
    return image


def _decode_hdf5_attribute(value: Any) -> Any:
    """Return an attribute as a string, a scalar, or an array if it has several elements."""
    elements = np.ravel(value)
    if isinstance(elements[0], bytes):
        return elements[0].decode(errors="replace")
    return elements if elements.size > 1 else elements[0]


def _open_hdf5_datasets(request: ReadRequest) -> dict[str, Any]:
    """Return the numeric, non-scalar datasets of an HDF5 file by name."""
    import h5py

    datasets = {}

    def collect_dataset(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in _NUMERIC_KINDS and node.shape:
            datasets[name] = node

    file = request.resources.enter_context(h5py.File(request.path, "r"))
    file.visititems(collect_dataset)
    return datasets


def read_netcdf(request: ReadRequest) -> xr.DataArray:
    """Open one variable of a NetCDF-3 or NetCDF-4 file lazily."""
    import h5py

    decoding: dict[str, Any] = {"decode_coords": "all", "decode_timedelta": False}
    if h5py.is_hdf5(request.path):
        groups = xr.open_groups(request.path, engine="h5netcdf", phony_dims="sort", **decoding)
    else:
        groups = {"/": xr.open_dataset(request.path, engine="scipy", **decoding)}
    arrays = {}
    for group_path, group in groups.items():
        request.resources.enter_context(group)
        for name, array in group.data_vars.items():
            arrays[f"{group_path}/{name}".strip("/")] = array
    shapes = {name: array.shape for name, array in arrays.items()}
    return arrays[select_array_name(request, shapes)]
