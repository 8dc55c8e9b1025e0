"""Batch records: compatibility with stored ones, and detection of changed inputs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import infrasharp
from infrasharp.batching import fingerprints
from infrasharp.io.companions import list_image_files
from infrasharp.io.input_files import get_source_files
from infrasharp.workflow.methods import METHOD_SPECS

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
MTIME_NS = 1_700_000_000 * 10**9
ARGUMENTS = {
    "defaults": {"scale": 2},
    "explicit defaults": {
        "scale": 2.0,
        "align": True,
        "repair": True,
        "strict": False,
        "keep": False,
        "device": "cpu",
    },
    "some explicit defaults": {"scale": 2, "repair": True, "align": None, "method": "bicubic"},
    "every option": {
        "guide": "guide.npy",
        "reading": {"gain": 2},
        "guide_reading": {"nodata": -1},
        "rig": "rig.yaml",
        "method": "graph.onnx",
        "align": False,
        "repair": False,
        "weight": np.ones((16, 20)),
        "units": "counts",
        "dark": "dark.npy",
        "flat": np.full((16, 20), 9.0),
        "disparity": np.ones((32, 40)),
        "keep": True,
    },
    "time stack": {"infrared": "stack.npy", "reading": {"axes": "time,y,x"}, "scale": 2},
}


def write_inputs():
    """Write input files with fixed sizes and modification times to the working directory."""
    infrared = np.add.outer(np.arange(16.0), np.arange(20.0))
    np.save("ir.npy", infrared)
    np.save("stack.npy", np.stack([infrared, 2 * infrared]))
    np.save("guide.npy", infrared.repeat(2, 0).repeat(2, 1))
    np.save("dark.npy", np.ones((16, 20)))
    infrasharp.Rig.rectified((40, 32), (20, 16)).save("rig.yaml")
    shutil.copy(STORED_DIRECTORY / "graph.onnx", "graph.onnx")
    for path in Path().iterdir():
        os.utime(path, ns=(MTIME_NS, MTIME_NS))


def run_batch(**arguments):
    return infrasharp.batch(
        **{"infrared": "ir.npy", "output": "out", "progress": False} | arguments
    )


def restore_stored_outputs(case):
    """Write the records that infrasharp 0.2.0 stored for `case`, with placeholder outputs."""
    records = json.loads((STORED_DIRECTORY / "batch_records.json").read_text())[case]
    Path("out/.infrasharp").mkdir(parents=True)
    for name, record in records.items():
        Path("out", name).write_bytes(b"stored output")
        Path("out/.infrasharp", f"{name}.json").write_text(record)
    return sorted(records)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()


@pytest.fixture
def envi_arguments():
    """The arguments of a completed batch whose input is an ENVI header."""
    Path("envi").mkdir()
    infrasharp.save(infrasharp.upsample("ir.npy", scale=1, method="bicubic"), "envi/cube.hdr")
    arguments = {"infrared": "envi", "scale": 2, "method": "bicubic"}
    assert len(run_batch(**arguments).written) == 1
    return arguments


@pytest.mark.parametrize("case", ARGUMENTS)
def test_stored_output_of_same_inputs_is_recomputed_once(case):
    expected = restore_stored_outputs(case)
    assert [path.name for path in run_batch(**ARGUMENTS[case]).written] == expected
    assert [path.name for path in run_batch(**ARGUMENTS[case]).skipped] == expected


def test_stored_output_of_other_inputs_requires_overwrite():
    restore_stored_outputs("defaults")
    np.save("ir.npy", np.ones((16, 20)))
    assert "0.2.0" in run_batch(**ARGUMENTS["defaults"]).failed["ir.npy"]
    assert Path("out/ir.tif").read_bytes() == b"stored output"
    assert len(run_batch(**ARGUMENTS["defaults"], overwrite=True).written) == 1


def test_stored_record_does_not_own_flags_sidecar():
    restore_stored_outputs("defaults")
    Path("out/ir.flags.tif").write_bytes(b"existing")
    assert "ir.flags.tif" in run_batch(**ARGUMENTS["defaults"]).failed["ir.npy"]


def test_stored_outputs_are_not_mixed_with_new_ones():
    restore_stored_outputs("time stack")
    with pytest.raises(infrasharp.InputError, match="unrecorded model"):
        run_batch(**ARGUMENTS["defaults"])


@pytest.mark.parametrize("record", ["", "[]", '{"format": 1}', '{"format": 2}', '{"format": 3}'])
def test_output_with_invalid_record_requires_overwrite(record):
    restore_stored_outputs("defaults")
    Path("out/.infrasharp/ir.tif.json").write_text(record)
    assert "--overwrite" in run_batch(**ARGUMENTS["defaults"]).failed["ir.npy"]
    assert len(run_batch(**ARGUMENTS["defaults"], overwrite=True).written) == 1


def test_record_is_stale_after_dark_frame_changes():
    arguments = {"scale": 2, "method": "bicubic", "dark": "dark.npy"}
    run_batch(**arguments)
    np.save("dark.npy", np.zeros((16, 20)))
    assert len(run_batch(**arguments).written) == 1


def test_dark_frame_gets_gain_of_infrared():
    run_batch(scale=2, method="bicubic", dark="dark.npy", reading={"gain": 0.01})
    expected = 0.01 * (np.load("ir.npy").mean() - 1)
    assert infrasharp.read("out/ir.tif").mean() == pytest.approx(expected, abs=1e-3)


def test_record_is_stale_after_envi_data_changes(envi_arguments):
    status = Path("envi/cube.img").stat()
    (2 * np.fromfile("envi/cube.img", np.float32)).tofile("envi/cube.img")
    os.utime("envi/cube.img", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len(run_batch(**envi_arguments).written) == 1


@pytest.mark.parametrize(("name", "world_file"), [("ir.tif", "ir.tfw"), ("ir.png", "ir.pgw")])
def test_record_is_stale_after_world_file_appears(name, world_file):
    Image.fromarray(np.load("ir.npy").astype(np.uint16)).save(name)
    arguments = {"infrared": name, "scale": 2, "method": "bicubic"}
    run_batch(**arguments)
    Path(world_file).write_text("20\n0\n0\n-20\n500000\n4000000\n")
    assert len(run_batch(**arguments).written) == 1


def test_record_is_stale_after_weight_data_array_changes():
    weight = xr.DataArray(np.ones((16, 20)), dims=("y", "x"))
    arguments = {"scale": 2, "method": "bicubic", "weight": weight}
    assert len(run_batch(**arguments).written) == 1
    assert len(run_batch(**arguments).skipped) == 1
    weight[3, 4] = 0
    assert len(run_batch(**arguments).written) == 1


def test_record_is_stale_after_version_changes(envi_arguments, monkeypatch):
    monkeypatch.setattr(fingerprints, "VERSION", "9.8.7")
    assert len(run_batch(**envi_arguments).written) == 1


def test_record_is_stale_after_bundled_model_changes(monkeypatch):
    run_batch(scale=2)
    spec = METHOD_SPECS["subpixel"]._replace(model=STORED_DIRECTORY / "subpixel-format-2.onnx")
    monkeypatch.setitem(METHOD_SPECS, "subpixel", spec)
    assert len(run_batch(scale=2).written) == 1


def test_record_is_up_to_date_after_inputs_and_outputs_are_copied(envi_arguments):
    for name in ("envi", "out"):
        shutil.copytree(name, f"{name}_copy", copy_function=shutil.copy)
    arguments = envi_arguments | {"infrared": "envi_copy", "output": "out_copy"}
    assert len(run_batch(**arguments).skipped) == 1


def test_image_files_include_every_file_that_is_read(envi_arguments):
    for path in Path("envi/cube.hdr").resolve(), Path("envi/cube.img").resolve():
        assert set(get_source_files(infrasharp.read(path))) == set(list_image_files(path))


def test_record_is_up_to_date_after_inputs_move(envi_arguments):
    Path("envi").rename("moved")
    assert len(run_batch(**envi_arguments | {"infrared": "moved"}).skipped) == 1
