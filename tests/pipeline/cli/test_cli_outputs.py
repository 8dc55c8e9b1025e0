"""What the commands check before they compute, and what they print afterwards."""

import io
import os
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import xarray as xr

import infrasharp
from infrasharp.batching.pixel_counts import count_flagged_pixels, format_pixel_counts
from infrasharp.cli import main
from infrasharp.stages import Flag

BICUBIC = "--scale 2 --method bicubic"


@pytest.fixture(autouse=True)
def infrared(tmp_path, monkeypatch):
    """A smooth frame with one outlier, saved as `ir.npy` in the working directory."""
    monkeypatch.chdir(tmp_path)
    values = 1000 + np.add.outer(np.arange(32.0), np.arange(40.0))
    values += np.random.default_rng(0).normal(0, 1, values.shape)
    values[10, 10] += 500
    np.save("ir.npy", values)
    return values


@pytest.mark.parametrize(
    "command",
    [
        f"upsample ir.npy -o a.tif {BICUBIC}",
        "register ir.npy -o a.tif --scale 2",
        f"batch ir.npy -o out {BICUBIC}",
    ],
)
@pytest.mark.parametrize(
    ("option", "expected"),
    [("", "0 repaired, 1 suspect"), ("--replace-suspects", "1 repaired, 0 suspect")],
)
def test_command_prints_pixel_counts(capsys, command, option, expected):
    assert main(f"{command} {option}".split()) == 0
    line = f"infrared pixels: {expected}, 0 saturated; output pixels: 0 invented"
    assert line in capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("command", ["upsample ir.npy -o a.tif", "batch ir.npy -o out"])
def test_command_reports_masked_fill_region(capsys, infrared, command):
    infrared[:, :5] = np.finfo(np.float32).min
    np.save("ir.npy", infrared.astype(np.float32))
    assert main(f"{command} {BICUBIC}".split()) == 0
    assert "fill region of 160 infrared pixels" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["a.tif", "a.hdr", "a.nc"])
def test_lazy_flags_are_counted_without_computing_them(name):
    scene = infrasharp.upsample("ir.npy", scale=2, method="bicubic", repair=False)
    scene["flags"][0, :3] = Flag.OCCLUDED | Flag.DEAD
    infrasharp.save(scene, name)
    compute_block = Mock(side_effect=AssertionError)
    flags = scene["flags"].chunk().data.map_blocks(compute_block, meta=np.empty((0, 0), np.uint8))
    lazy_scene = xr.Dataset({"flags": (scene["flags"].dims, flags)})
    assert format_pixel_counts(count_flagged_pixels(lazy_scene, Path(name))) == [
        "output pixels: 3 repaired, 0 suspect, 0 saturated, 3 invented"
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("cube.img -o cube.hdr", "cube.hdr is an input"),
        ("cube.img.hdr -o cube.hdr", "is an input"),
        ("ir.npy --dark a.flags.tif -o a.tif", "a.flags.tif is an input"),
        ("ir.npy -o a.png --preview a.flags.png", "two outputs"),
    ],
)
def test_sidecar_conflict_is_reported_before_reading(capsys, arguments, expected_message):
    for name in ("cube.img", "cube.hdr", "cube.img.hdr", "a.flags.tif"):
        Path(name).write_bytes(b"unreadable")
    assert main(["upsample", *arguments.split()]) == 1
    assert expected_message in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
@pytest.mark.parametrize("output_format", ["tif", "nc", "hdr"])
@pytest.mark.parametrize("command", ["upsample", "batch"])
def test_latin_1_file_names_are_accepted(monkeypatch, command, output_format):
    stem = os.fsdecode("façade".encode("latin-1"))
    Path("ir.npy").rename(f"{stem}.npy")
    output = (
        f"{stem}.{output_format}" if command == "upsample" else f"{stem} --format {output_format}"
    )
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "utf-8"))
    assert main(f"{command} {stem}.npy -o {output} {BICUBIC}".split()) == 0
