"""Scenes to save, checks of the saved files, and saves that fail in a child process."""

import os
import signal
from pathlib import Path

import numpy as np
import pyproj
import pytest
import xarray as xr

import infrasharp
from infrasharp.io.saving import save
from infrasharp.stages.dataset.contract import FINE_DIMS, assign_variables
from infrasharp.stages.dataset.geography import assign_coordinates

TRANSFORM = (10.0, 0.0, 500_000.0, 0.0, -10.0, 4_000_000.0)
TIMES = np.array(["2024-05-01T12:00:00.5", "2024-05-01T12:01"], "M8[ns]")
BANDS = {
    "band": ["SWIR <1>", "thermique é"],
    "wavelength": ("band", [1.61, 10.9], {"units": "um"}),
    "fwhm": ("band", [0.09, 0.59], {"units": "um"}),
    "bbl": ("band", np.array([1, 0], np.int8)),
}
STACKS = {"frame": {}, "cube": BANDS, "series": {"time": TIMES}, "both": {"time": TIMES} | BANDS}
OTHER_WRITERS = {
    "preview.png": lambda path: infrasharp.save_preview(build_result(), path),
    "report.html": lambda path: infrasharp.reports.scene_report(build_result(), path),
    "rig.yaml": lambda path: infrasharp.Rig.rectified((64, 48), (16, 12)).save(path),
}


def build_result(seed=0, shape=(40, 48), stack="frame", units="K", crs=None, **attrs):
    """Return a scene at x2 with random counts as its result, without running a method."""
    rng = np.random.default_rng(seed)
    coordinates = xr.Dataset(coords=STACKS[stack])
    sizes = dict(coordinates.sizes)
    counts = rng.integers(200, 400, (*sizes.values(), shape[0] // 2, shape[1] // 2), np.uint16)
    infrared = xr.DataArray(counts, coordinates.coords, (*sizes, *FINE_DIMS))
    guide = rng.integers(0, 256, (*shape, 3), np.uint8)
    scene = infrasharp.open_scene(infrared, guide, units=units)
    if crs is not None:
        attrs["crs"] = pyproj.CRS(crs).to_wkt()
        if "guide_gcps" not in attrs:
            attrs.setdefault("guide_transform", np.array(TRANSFORM))
    scene = assign_coordinates(scene.assign_attrs(registration="given", **attrs))
    result_shape = (*sizes.values(), *shape)
    arrays = {
        "sharp": rng.integers(200, 400, result_shape).astype(np.float32),
        "flags": rng.integers(0, 64, result_shape, np.uint8),
        "uncertainty": rng.random(result_shape, np.float32),
    }
    dims = (*sizes, *FINE_DIMS)
    return assign_variables(scene, {name: xr.Variable(dims, data) for name, data in arrays.items()})


def read_directory(directory):
    """Return the content of each file in `directory` by name, and None for a subdirectory."""
    return {
        path.name: path.read_bytes() if path.is_file() else None for path in directory.iterdir()
    }


def assert_netcdf_stores(path, scene):
    """Assert that `path` is identical to `scene`, apart from the documented CF metadata."""
    actual = xr.load_dataset(path).transpose(..., "channel", missing_dims="ignore")
    actual = actual.drop_vars(set(actual.indexes) - set(scene.coords))
    expected = scene.copy()
    for name, variable in expected.variables.items():
        if variable.attrs.get("units") == "pixel":
            long_name = f"{variable.attrs['long_name']}, in pixels"
            variable.attrs.update(units="1", long_name=long_name)
        stored = actual.variables[name]
        stored.attrs = {key: stored.attrs[key] for key in variable.attrs}
    for dataset in (actual, expected):
        for name in ("Conventions", "title", "history"):
            dataset.attrs.pop(name, None)
    xr.testing.assert_identical(actual, expected)


def save_with_size_limits(scene, path, limits, connection):
    """Send the error message of a save under each file size limit, or None if it succeeds."""
    import resource

    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    messages = []
    for limit in limits:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard_limit))
        try:
            save(scene, path)
            messages.append(None)
        except infrasharp.InputError as error:
            messages.append(str(error))
    connection.send(messages)


def kill_process(*_arguments):
    os.kill(os.getpid(), signal.SIGKILL)


def fail_at_last_block(scene, fail):
    """Return `scene` with a lazy result that calls `fail` after most blocks have been written."""

    def compute_block(block, block_id=None):
        return fail() if block_id[-2] == len(lazy.chunks[-2]) - 1 else block

    lazy = scene["sharp"].chunk(y=2).data
    failing = lazy.map_blocks(compute_block, meta=np.empty(0, lazy.dtype))
    return scene.assign(sharp=scene["sharp"].copy(data=failing))


def save_until_killed_while_writing(scene, path):
    save(fail_at_last_block(scene, kill_process), path)


def save_until_killed_while_renaming(scene, path, rename_count):
    rename = Path.replace
    steps = iter([rename] * rename_count)
    Path.replace = lambda source, target: next(steps, kill_process)(source, target)
    save(scene, path)


def write_other_outputs_with_size_limit(directory):
    """Write each of OTHER_WRITERS under a limit, which must make it fail."""
    import resource

    for name, write in OTHER_WRITERS.items():
        write(directory / name)
    old_files = read_directory(directory)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
    for name, write in OTHER_WRITERS.items():
        with pytest.raises(infrasharp.InputError, match="cannot be written"):
            write(directory / name)
    assert read_directory(directory) == old_files
