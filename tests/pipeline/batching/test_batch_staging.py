"""Fault injection: a rewrite that fails or is killed loses nothing."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import infrasharp
from infrasharp.batching import execution

SUFFIXES = [".tif", ".hdr", ".png", ".nc"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")

LIMIT_FILE_SIZE = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
"""
KILL_DURING_WRITE = """
from infrasharp.batching import execution
def write_and_kill(scene, path):
    path.write_bytes(b"partial")
    os.kill(os.getpid(), signal.SIGKILL)
execution.save = write_and_kill
"""
KILL_AFTER_RENAME = """
replace = Path.replace
def replace_and_kill(source, target):
    replace(source, target)
    if target == Path("out", {name!r}).resolve():
        os.kill(os.getpid(), signal.SIGKILL)
Path.replace = replace_and_kill
"""


def rewrite_in_child(fault, suffix):
    """Replace the outputs with those of `tuesday`, in a process that first runs `fault`."""
    script = (
        "import os, signal, sys; from pathlib import Path; from infrasharp.cli import main\n"
        f"{fault}\nsys.exit(main())"
    )
    arguments = f"batch tuesday -o out --scale 2 --method bicubic --overwrite --format {suffix[1:]}"
    command = [sys.executable, "-B", "-c", script, *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True)


@posix_only
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_file_size_limit_fails_frame_and_keeps_output(run_batch, read_output_files, suffix):
    run_batch(suffix=suffix)
    expected = read_output_files()
    process = rewrite_in_child(LIMIT_FILE_SIZE, suffix)
    assert process.returncode == 1
    assert "0 written, 0 skipped, 1 failed" in process.stdout
    assert read_output_files() == expected
    assert run_batch(suffix=suffix).skipped


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("function_name", ["save", "write_record"])
def test_exception_during_write_keeps_output(
    run_batch, read_output_files, monkeypatch, suffix, function_name
):
    def write_and_raise(*arguments):
        path = next(argument for argument in arguments if isinstance(argument, Path))
        path.write_bytes(b"partial")
        raise OSError("disk failure")

    run_batch(suffix=suffix)
    expected = read_output_files()
    monkeypatch.setattr(execution, function_name, write_and_raise)
    message = run_batch(suffix=suffix, scale=3).failed["a.npy"]
    assert "disk failure" in message
    assert "is from an earlier run" in message
    assert read_output_files() == expected
    assert not list(Path("out/.infrasharp").glob("*/"))


@posix_only
def test_kill_during_write_keeps_output(run_batch, read_output_files):
    run_batch()
    expected = read_output_files()
    assert rewrite_in_child(KILL_DURING_WRITE, ".tif").returncode == -signal.SIGKILL
    assert read_output_files() == expected
    assert run_batch("tuesday").failed
    assert run_batch("monday").skipped
    assert not list(Path("out/.infrasharp").glob("*/"))


@posix_only
@pytest.mark.parametrize("name", ["a.img", "a.hdr"])
def test_kill_during_commit_is_completed_by_next_batch(run_batch, name):
    run_batch(suffix=".hdr")
    process = rewrite_in_child(KILL_AFTER_RENAME.format(name=name), ".hdr")
    assert process.returncode == -signal.SIGKILL
    assert run_batch("monday", suffix=".hdr").failed
    assert run_batch("tuesday", suffix=".hdr").skipped
    expected = infrasharp.upsample("tuesday/a.npy", scale=2, method="bicubic")["sharp"]
    np.testing.assert_array_equal(infrasharp.read("out/a.hdr"), expected)


def test_rewrite_removes_stale_overviews(tmp_path):
    np.save(tmp_path / "ir.npy", np.tri(8))
    options = {"output": tmp_path / "results", "method": "bicubic", "progress": False}
    (output,) = infrasharp.batch(tmp_path / "ir.npy", scale=2, **options).written
    overviews = Path(f"{output}.ovr")
    overviews.write_bytes(b"stale")
    assert infrasharp.batch(tmp_path / "ir.npy", scale=3, **options).written == [output]
    assert not overviews.exists()
