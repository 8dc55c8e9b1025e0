"""Argument parsing, with the library functions mocked."""

import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import infrasharp
from infrasharp.cli import main
from infrasharp.cli.application import application


@pytest.fixture
def capture_call(tmp_path, monkeypatch):
    """A function that runs a command line and returns its first call of a library function."""
    monkeypatch.chdir(tmp_path)

    def run_until_call(function_name, command_line):
        function = Mock(side_effect=KeyboardInterrupt)
        if function_name == "train":  # the real package would import torch
            training = Mock(train=function)
            monkeypatch.setitem(sys.modules, "infrasharp.training", training)
            monkeypatch.setitem(vars(infrasharp), "training", training)
        else:
            monkeypatch.setitem(vars(infrasharp), function_name, function)
        assert main(command_line.split()) == 130
        return function.call_args

    return run_until_call


def test_omitted_options_keep_library_defaults(capture_call):
    assert capture_call("batch", "batch ir -o out").kwargs == {
        "output": Path("out"),
        "suffix": ".tif",
        "overwrite": False,
        "reading": {},
        "guide_reading": {},
        "scheduler": None,
        "use_guide": True,
        "align": True,
        "repair": True,
    }


def test_negative_flags_disable_alignment_and_repair(capture_call):
    keywords = capture_call("batch", "batch ir --no-align vis --no-repair -o out").kwargs
    assert keywords["align"] is False
    assert keywords["repair"] is False


def test_replace_suspects_sets_repair_mode(capture_call):
    assert capture_call("batch", "batch ir -o out --replace-suspects").kwargs["repair"] == "replace"


def test_wildcards_in_file_lists_are_expanded_in_order(capture_call):
    Path("boards[1]").mkdir()
    for name in ("ir_2.png", "ir_1.png", "vis_1.png"):
        Path("boards[1]", name).touch()
    call = capture_call(
        "calibrate", "calibrate --infrared boards[1]/ir*.png --guide x?.png --corners 4x3 -o r.yml"
    )
    assert call.args[0] == (Path("boards[1]/ir_1.png"), Path("boards[1]/ir_2.png"))
    assert call.args[1] == (Path("x?.png"),)


def test_reading_options_are_separate_for_infrared_and_guide(capture_call):
    options = "--select=hot --frame 0 --offset -273.15 --guide-select rgb --guide-nodata -1"
    keywords = capture_call("batch", f"batch ir vis -o out {options}").kwargs
    assert keywords["reading"] == {"select": "hot", "frame": 0, "offset": -273.15}
    assert keywords["guide_reading"] == {"select": "rgb", "nodata": -1}


def test_calibrate_parses_file_lists_and_negative_direction(capture_call):
    call = capture_call(
        "calibrate", "calibrate --infrared a b --direction -1 0 --guide c d --corners 11X8 -o r.yml"
    )
    assert call.args == ((Path("a"), Path("b")), (Path("c"), Path("d")), (11, 8))
    assert call.kwargs == {"square": 1, "direction": (-1, 0)}


def test_method_list_ends_at_double_dash(capture_call):
    call = capture_call("compare", "compare -o report.html --methods linear graph -- .")
    assert call.args == (Path(),)
    assert call.kwargs["methods"] == ("linear", "graph")


def test_import_rig_passes_camera_index_zero(capture_call):
    call = capture_call("import_rig", "import-rig a b -o r.yaml --infrared 0 --guide-size 64x48")
    assert call.args == (Path("a"), Path("b"))
    assert call.kwargs == {"infrared": 0, "guide_size": (64, 48)}


def test_train_parses_shares_and_repeated_settings(capture_call):
    call = capture_call("train", "train a b --shares .7 .3 --set half=16 --set pool=True -o m.pt")
    assert call.args == ((Path("a"), Path("b")), Path("m.pt"))
    assert call.kwargs == {"shares": (0.7, 0.3), "settings": {"half": 16, "pool": True}}


def test_train_passes_worker_count(capture_call):
    assert capture_call("train", "train a -o m.pt --workers 0").kwargs["workers"] == 0


@pytest.mark.parametrize(
    ("command_line", "expected_message", "help_command"),
    [
        ("", "Missing command", "infrasharp"),
        ("sharpen", "sharpen", "infrasharp"),
        ("upsample a", "--output", "infrasharp upsample"),
        ("upsample a -o", "requires an argument", "infrasharp upsample"),
        ("batch a -o --no-align", "requires an argument", "infrasharp batch"),
        ("upsample a b c -o d.tif", "extra argument", "infrasharp upsample"),
        ("upsample a -o b.tif --scale large", "large", "infrasharp upsample"),
        ("upsample a -o b.tif --align", "--align", "infrasharp upsample"),
        ("register a -o b.tif --method graph", "--method", "infrasharp register"),
        ("batch a -o b --no-repair --replace-suspects", "exclusive", "infrasharp batch"),
        ("batch a -o b --format jpg", "jpg", "infrasharp batch"),
        ("compare a --methods -o b.html", "--methods", "infrasharp compare"),
        ("import-rig a -o b.yaml --guide-size 640", "11x8", "infrasharp import-rig"),
        ("train a -o b.pt --set width", "NAME=VALUE", "infrasharp train"),
    ],
)
def test_usage_error_prints_one_line_and_exits_2(
    capsys, command_line, expected_message, help_command
):
    assert main(command_line.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("infrasharp: ")
    assert expected_message in line
    assert line.endswith(f"see `{help_command} --help`")


@pytest.mark.parametrize("name", application.commands)
def test_command_help_lists_every_option(capsys, name):
    assert main([name, "-h"]) == 0
    text = capsys.readouterr().out
    for parameter in application.commands[name].params:
        assert parameter.opts[-1].lower() in text.lower()
