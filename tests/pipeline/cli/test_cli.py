"""Commands run end to end, on files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import xarray as xr
from PIL import Image
from skimage import data

import infrasharp
from infrasharp.cli import main


@pytest.fixture
def working_directory(tmp_path, pair, monkeypatch):
    infrared, guide = pair
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("ir.tif", 290 + 20 * infrared)
    Image.fromarray((255 * guide).astype(np.uint8)).save("vis.png")
    Image.fromarray(data.camera()[:256, :320]).save("unrelated.png")
    Path("truncated.png").write_bytes(Path("vis.png").read_bytes()[:999])
    np.save("cube.npy", np.zeros((2, 3, 4, 5)))
    return tmp_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def list_imported_modules(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "infrasharp", *arguments.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_cli_output_matches_api(working_directory):
    assert main(["upsample", "ir.tif", "vis.png", "-o", "sharp.tif"]) == 0
    expected = infrasharp.upsample("ir.tif", "vis.png")["sharp"]
    np.testing.assert_array_equal(tifffile.imread("sharp.tif"), expected)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("vis.png ir.tif -o out.tif", "infrared first"),
        ("ir.tif truncated.png -o out.tif", "export the image again"),
        ("ir.tif absent.png -o out.tif", "check the path"),
        ("cube.npy vis.png -o out.tif", "(row, column)"),
        ("ir.tif vis.png -o out.tif --method best", "choose graph"),
        ("ir.tif vis.png -o out.tif --rig vis.png", "not plain YAML"),
        ("ir.tif vis.png -o ./ir.tif", "another output name"),
        ("ir.tif vis.png -o out.png --preview ./out.png", "two outputs"),
        ("ir.tif vis.png -o out.jpg", ".tif"),
        ("ir.tif vis.png -o out.png", "write a .tif"),
        ("ir.tif vis.png -o absent/out.tif", "create it"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    working_directory, capfd, arguments, expected_message
):
    original_files = read_files(working_directory)
    assert main(["upsample", *arguments.split()]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert expected_message in line
    assert read_files(working_directory) == original_files


def test_strict_registration_failure_exits_3_without_output(working_directory, capsys):
    assert main(["upsample", "ir.tif", "unrelated.png", "-o", "a.nc", "--strict"]) == 3
    assert not Path("a.nc").exists()
    assert capsys.readouterr().err.count("--no-align") == 1


def test_registration_failure_exits_3_with_marked_output(working_directory, capsys):
    assert main(["upsample", "ir.tif", "unrelated.png", "-o", "a.nc"]) == 3
    assert xr.load_dataset("a.nc").attrs["registration"] == "failed"
    assert capsys.readouterr().err.count("--no-align") == 1


def test_register_saves_pair_without_upsampling(working_directory, simulation):
    np.save("ir.npy", simulation.infrared)
    np.save("vis.npy", simulation.guide)
    simulation.rig.save("rig.yaml")
    assert main(["register", "ir.npy", "vis.npy", "--rig", "rig.yaml", "-o", "pair.nc"]) == 0
    variables = set(xr.load_dataset("pair.nc"))
    assert {"registered", "coarse_guide", "disparity", "confidence", "flags"} <= variables
    assert "sharp" not in variables


def test_demo_reports_gain_and_writes_outputs(working_directory, capsys):
    assert main(["demo", "-o", "demo"]) == 0
    gain_db = float(capsys.readouterr().out.split("gain ")[1].split()[0])
    assert gain_db > 2
    assert tifffile.imread("demo/sharp.tif").shape == (500, 740)
    assert Path("demo/demo.png").stat().st_size > 100_000


@pytest.fixture
def package_metadata(tmp_path, monkeypatch):
    """Metadata for version 9.8.7, which takes precedence here and in `python -m` subprocesses."""
    directory = tmp_path / "infrasharp-9.8.7.dist-info"
    directory.mkdir()
    (directory / "METADATA").write_text("Name: infrasharp\nVersion: 9.8.7\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_version_prints_package_version(package_metadata, capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == "infrasharp 9.8.7\n"


@pytest.mark.parametrize("arguments", ["--help", "--version", "upsample --help", "train --help"])
def test_help_and_version_do_not_import_numpy(package_metadata, arguments):
    modules = list_imported_modules(arguments)
    assert "infrasharp.cli" in modules
    assert "numpy" not in modules


def test_upsample_does_not_import_unused_libraries(working_directory):
    modules = list_imported_modules("upsample ir.tif vis.png -o a.tif")
    assert "infrasharp.cli" in modules
    assert modules.isdisjoint({"torch", "cv2", "matplotlib"})


def test_compilation_notice_is_printed_only_on_first_run(tmp_path):
    script = (
        "import numpy; from infrasharp.stages.numerics.banded import smooth_gaussian; "
        "smooth_gaussian(numpy.ones((9, 9)), 1)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    runs = [
        subprocess.run(command, env=environment, capture_output=True, check=True) for _ in range(2)
    ]
    assert [run.stderr.count(b"compiling") for run in runs] == [1, 0]
