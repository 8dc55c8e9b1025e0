"""A save that fails or is killed loses nothing."""

import errno
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest
import saved_scenes
from saved_scenes import build_result, fail_at_last_block, read_directory

import infrasharp
from infrasharp import InputError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")

TIMEOUT_SECONDS = 120
OUTPUTS = {
    "tiff": ("a.tif", {}),
    "geotiff": ("a.tif", {"crs": 32633}),
    "envi": ("a.hdr", {"crs": 32633}),
    "png": ("a.png", {}),
    "netcdf": ("a.nc", {}),
    "netcdf-series": ("a.nc", {"stack": "series"}),
}


def run_in_child(function, *arguments):
    """Return the exit code of a child process that calls `function`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["saved_scenes", "dask.array", "h5netcdf", "rasterio"])
    process = context.Process(target=function, args=arguments, daemon=True)
    process.start()
    process.join(TIMEOUT_SECONDS)
    return process.exitcode


@pytest.fixture(params=OUTPUTS)
def replacement(request, tmp_path):
    """A new scene, the path of an older result, and the files of that result."""
    name, options = OUTPUTS[request.param]
    infrasharp.save(build_result(0, **options), tmp_path / name)
    return build_result(1, **options), tmp_path / name, read_directory(tmp_path)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_size_limit_is_reported_and_old_result_survives(replacement, tmp_path_factory, is_lazy):
    scene, path, old_files = replacement
    scene = scene.chunk(y=16) if is_lazy else scene
    directory = tmp_path_factory.mktemp("complete")
    infrasharp.save(scene, directory / path.name)
    size = max(map(len, read_directory(directory).values()))
    limits = [0, 100, size // 3, size // 2, size - 1]
    receiver, sender = multiprocessing.Pipe(duplex=False)
    assert run_in_child(saved_scenes.save_with_size_limits, scene, path, limits, sender) == 0
    expected = f"{path} cannot be written ({os.strerror(errno.EFBIG)})"
    assert [message.split(";")[0] for message in receiver.recv()] == [expected] * len(limits)
    assert read_directory(path.parent) == old_files


@pytest.mark.parametrize("error", [RuntimeError(), FileNotFoundError(errno.ENOENT, "", "in.tif")])
def test_error_of_computation_propagates_and_old_result_survives(replacement, error):
    scene, path, old_files = replacement

    def raise_error():
        raise error

    with pytest.raises(type(error)):
        infrasharp.save(fail_at_last_block(scene, raise_error), path)
    assert read_directory(path.parent) == old_files


def test_old_result_survives_kill_while_writing(replacement):
    scene, path, old_files = replacement
    exit_code = run_in_child(saved_scenes.save_until_killed_while_writing, scene, path)
    assert exit_code == -signal.SIGKILL
    assert read_directory(path.parent).items() >= old_files.items()


@pytest.mark.parametrize("rename_count", range(6))
def test_kill_while_renaming_keeps_old_files_and_never_mixes_results(tmp_path, rename_count):
    path = tmp_path / "a.tif"
    infrasharp.save(build_result(0), path)
    old_files = read_directory(tmp_path)
    arguments = (build_result(1), path, rename_count)
    assert run_in_child(saved_scenes.save_until_killed_while_renaming, *arguments) != 0
    contents = {file.read_bytes() for file in tmp_path.rglob("*.tif")}
    assert contents >= set(old_files.values())
    assert not path.exists() or read_directory(tmp_path).items() >= old_files.items()


@pytest.mark.parametrize("failing_index", range(12))
def test_failed_rename_restores_old_result(tmp_path, monkeypatch, failing_index):
    infrasharp.save(build_result(0), tmp_path / "a.hdr")
    old_files = read_directory(tmp_path)
    rename, calls = Path.replace, []

    def rename_or_fail(source, target):
        calls.append(source)
        if len(calls) == failing_index + 1:
            raise PermissionError(errno.EACCES, "open in another program")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", rename_or_fail)
    with pytest.raises(InputError, match="open in another program"):
        infrasharp.save(build_result(1), tmp_path / "a.hdr")
    assert read_directory(tmp_path) == old_files


def test_size_limit_keeps_previews_reports_and_rigs(tmp_path):
    assert run_in_child(saved_scenes.write_other_outputs_with_size_limit, tmp_path) == 0
