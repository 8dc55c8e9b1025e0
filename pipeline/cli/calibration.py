"""The commands `calibrate` and `import-rig`."""

from dataclasses import dataclass
from pathlib import Path

import click

import infrasharp

from .options import add_output_option
from .outputs import check_outputs
from .parsing import (
    Command,
    Option,
    OptionGroup,
    add_option_group,
    declare_option,
    expand_wildcards,
)

_RIG_SUFFIXES = (".yaml", ".yml")
_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")

_add_rig_output_option = add_output_option("The rig's .yaml file.")


def _parse_size(text: str) -> tuple[int, int]:
    """Parse WIDTHxHEIGHT."""
    try:
        width, height = text.lower().split("x")
        return int(width), int(height)
    except ValueError:
        raise click.BadParameter(f"expected two integers, as in 11x8, got {text!r}") from None


@click.command("calibrate", cls=Command)
@click.option(
    "--infrared",
    cls=Option,
    variadic=True,
    type=Path,
    required=True,
    callback=expand_wildcards,
    metavar="FILE...",
    help="The infrared views of the chessboard.",
)
@click.option(
    "--guide",
    cls=Option,
    variadic=True,
    type=Path,
    required=True,
    callback=expand_wildcards,
    metavar="FILE...",
    help="The guide views, in the same order.",
)
@click.option(
    "--corners",
    type=_parse_size,
    required=True,
    metavar="WxH",
    help="The number of inner corners, as in 11x8.",
)
@_add_rig_output_option
@click.option(
    "--square", default=1.0, show_default=True, help="The side of a square, in the unit of depth."
)
@click.option(
    "--direction",
    type=float,
    nargs=2,
    metavar="RIGHT DOWN",
    help="The direction of the infrared camera from the guide camera.",
)
@click.option(
    "--report", type=Path, help="The figure of reprojection errors. By default, OUTPUT-errors.png."
)
def run_calibrate(
    infrared: tuple[Path, ...],
    guide: tuple[Path, ...],
    corners: tuple[int, int],
    output: Path,
    square: float,
    direction: tuple[float, float] | None,
    report: Path | None,
) -> None:
    """Calibrate a rig from chessboard views."""
    from infrasharp.stages._utils.storage import write_atomically

    figure_path = report or output.with_name(f"{output.stem}-errors.png")
    check_outputs([(output, _RIG_SUFFIXES), (figure_path, _FIGURE_SUFFIXES)], infrared + guide)
    result = infrasharp.calibrate(infrared, guide, corners, square=square, direction=direction)
    with write_atomically(figure_path) as temporary_path:
        infrasharp.reports.calibration_figure(result.views).savefig(temporary_path)
        result.rig.save(output)

    table = result.views["error"].to_pandas().T.assign(status=result.views["status"].values)
    print(table.to_string(float_format="%.2f", na_rep="-"))
    print(
        f"{output}: RMS error {result.error('guide'):.2f} guide and "
        f"{result.error('infrared'):.2f} infrared pixels; see {figure_path}"
    )


@dataclass
class ImportOptions(OptionGroup):
    """The keywords of `import_rig`."""

    infrared: int | None = declare_option(
        "The index of the infrared camera. By default, the one with fewer pixels.",
        type=click.Choice([0, 1]),
    )
    infrared_size: tuple[int, int] | None = declare_option(
        "The infrared image size, if the files omit it.", type=_parse_size, metavar="WxH"
    )
    guide_size: tuple[int, int] | None = declare_option(
        "The guide image size, if the files omit it.", type=_parse_size, metavar="WxH"
    )
    lens: str | None = declare_option(
        "The distortion model of four unlabelled coefficients.",
        type=click.Choice(["radtan", "equidistant"]),
    )


@click.command("import-rig", cls=Command)
@click.argument(
    "files",
    type=Path,
    nargs=-1,
    required=True,
    callback=expand_wildcards,
    help="The calibration files.",
)
@_add_rig_output_option
@add_option_group("options", ImportOptions)
def run_import_rig(files: tuple[Path, ...], output: Path, options: ImportOptions) -> None:
    """Convert OpenCV, Kalibr or ROS calibration files to a rig."""
    check_outputs([(output, _RIG_SUFFIXES)], files)
    rig = infrasharp.import_rig(*files, **options.to_keywords())
    rig.save(output)
    guide_size = "{}x{}".format(*rig.guide.size)
    infrared_size = "{}x{}".format(*rig.infrared.size)
    print(f"{output}: guide {guide_size}, infrared {infrared_size}, baseline {rig.baseline:.4g}")
