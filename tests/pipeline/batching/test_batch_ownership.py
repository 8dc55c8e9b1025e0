"""Which existing outputs a batch skips, recomputes or refuses to replace."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import infrasharp
from infrasharp.batching import execution

SUFFIXES = [".tif", ".hdr", ".png", ".nc"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_other_inputs_do_not_replace_output(run_batch, read_output_files, suffix):
    run_batch("monday", suffix=suffix)
    expected = read_output_files()
    assert "other inputs" in run_batch("tuesday", suffix=suffix).failed["a.npy"]
    assert read_output_files() == expected


def test_other_inputs_with_equal_size_and_time_are_not_skipped(run_batch):
    shutil.copystat("monday/a.npy", "tuesday/a.npy")
    run_batch("monday")
    assert run_batch("tuesday").failed


def test_other_guide_does_not_replace_output(run_batch):
    for name in ("monday", "tuesday"):
        np.save(f"{name}.npy", np.load(f"{name}/a.npy").repeat(2, 0).repeat(2, 1))
    assert run_batch(guide="monday.npy", align=False).written
    assert "other inputs" in run_batch(guide="tuesday.npy", align=False).failed["a.npy"]


def test_other_array_of_same_file_does_not_replace_output(run_batch):
    np.savez("a.npz", first=np.load("monday/a.npy"), second=np.load("tuesday/a.npy"))
    assert run_batch("a.npz", reading={"select": "first"}).written
    assert "other inputs" in run_batch("a.npz", reading={"select": "second"}).failed["a.npz"]


def test_overwrite_transfers_output_to_other_inputs(run_batch):
    run_batch("monday")
    assert run_batch("tuesday", overwrite=True).written
    assert run_batch("tuesday", overwrite=True).skipped
    assert run_batch("monday").failed


def test_moved_input_is_recomputed_after_it_changes(run_batch):
    run_batch("monday")
    Path("monday").rename("moved")
    assert run_batch("moved").skipped
    shutil.copy("tuesday/a.npy", "moved")
    assert run_batch("moved").written


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_fraction", [None, 0, 0.6])
def test_missing_or_truncated_file_is_recomputed(run_batch, suffix, kept_fraction):
    run_batch(suffix=suffix)
    for path in sorted(Path("out").glob("a.*")):
        size = path.stat().st_size
        if kept_fraction is None:
            path.unlink()
        else:
            os.truncate(path, int(kept_fraction * size))
        assert run_batch(suffix=suffix).written, path
        assert path.stat().st_size == size


@pytest.mark.parametrize("shape", [(20, 20), (200, 200)])
def test_modified_output_is_neither_skipped_nor_replaced(run_batch, read_output_files, shape):
    run_batch()
    tifffile.imwrite("out/a.tif", np.ones(shape, np.float32))
    expected = read_output_files()
    assert "modified" in run_batch().failed["a.npy"]
    assert read_output_files() == expected


@pytest.mark.parametrize(
    ("suffix", "name"), [(".hdr", "a.img"), (".hdr", "a.flags.img"), (".tif", "a.uncertainty.tif")]
)
def test_unrecorded_sidecar_is_preserved(run_batch, read_output_files, suffix, name):
    Path("out").mkdir()
    Path("out", name).write_bytes(b"existing")
    assert name in run_batch(suffix=suffix).failed["a.npy"]
    assert read_output_files() == {Path("out", name): b"existing"}


def test_obsolete_sidecar_is_removed(run_batch):
    np.save("guide.npy", np.load("monday/a.npy").repeat(2, 0).repeat(2, 1))
    run_batch(guide="guide.npy", align=False, method="graph")
    assert Path("out/a.uncertainty.tif").exists()
    run_batch(guide="guide.npy", align=False, method="bicubic")
    assert not Path("out/a.uncertainty.tif").exists()


@pytest.mark.parametrize("other_name", ["s_00000.tif", "s_00001.flags.npy"])
def test_name_collision_is_reported_before_any_work(run_batch, other_name):
    tifffile.imwrite("monday/s.tif", np.ones((2, 32, 40), np.float32), photometric="minisblack")
    write_image = np.save if other_name.endswith(".npy") else tifffile.imwrite
    write_image(f"monday/{other_name}", np.ones((32, 40)))
    with pytest.raises(infrasharp.InputError, match="would both be written"):
        run_batch()
    assert not Path("out").exists()


def test_overwrite_never_replaces_an_input(run_batch):
    tifffile.imwrite("a.tif", np.zeros((32, 40)))
    with pytest.raises(infrasharp.InputError, match="is an input"):
        run_batch(output=".", dark="a.tif", overwrite=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_output_directory_does_not_mix_models(run_batch, read_output_files, overwrite):
    Path("tuesday/a.npy").rename("tuesday/b.npy")
    run_batch("monday", method="srcnn")
    expected = read_output_files()
    with pytest.raises(infrasharp.InputError, match="another method or model"):
        run_batch("tuesday", method="subpixel", overwrite=overwrite)
    assert read_output_files() == expected
    assert run_batch("tuesday", method="srcnn").written


def test_worker_with_another_installation_fails_the_frame(run_batch, monkeypatch):
    installations = iter(["infrasharp 1", "infrasharp 2"])
    monkeypatch.setattr(execution, "describe_installation", lambda: next(installations))
    assert "the worker has infrasharp 2" in run_batch().failed["a.npy"]
