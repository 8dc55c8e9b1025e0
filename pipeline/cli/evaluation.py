"""The commands `compare` and `demo`."""

# ruff: noqa: RUF009 (`declare_option` returns a `dataclasses.field`, not a default value)

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

import infrasharp

from . import exit_codes
from .options import AlignmentOptions, add_output_option
from .outputs import check_outputs
from .parsing import Command, add_option_group, declare_option, expand_wildcards


@dataclass
class ComparisonOptions(AlignmentOptions):
    """The keywords of `compare`."""

    methods: tuple[str, ...] = declare_option(
        "Method names, .onnx models, or directories of outputs.",
        variadic=True,
        callback=expand_wildcards,
        metavar="METHOD...",
    )
    scale: float | None = declare_option(
        "The factor by which the ground truth is downsampled.", type=float
    )
    grey: bool = declare_option("Give every method a grey guide.", is_flag=True)
    peak: float | None = declare_option(
        "The peak value for PSNR. By default, the range of each ground truth.", type=float
    )
    inputs: Path | None = declare_option(
        "Also write the inputs here, for other programs.", type=Path, metavar="DIRECTORY"
    )


@click.command("compare", cls=Command)
@click.argument(
    "directory", type=Path, help="NAME_ir and NAME_guide pairs, stereo scenes, or single images."
)
@add_output_option("The .html report.")
@click.option(
    "--csv", "csv_path", type=Path, help="The table. By default, OUTPUT with the suffix .csv."
)
@add_option_group("options", ComparisonOptions)
def run_compare(
    directory: Path, output: Path, csv_path: Path | None, options: ComparisonOptions
) -> int:
    """Score methods on a directory of scenes."""
    from infrasharp.evaluation import save_table
    from infrasharp.io.directories import list_images
    from infrasharp.reports.comparison import format_mean_rows

    csv_path = csv_path or output.with_suffix(".csv")
    check_outputs([(output, (".html",)), (csv_path, (".csv",))], list_images(directory))
    scores = infrasharp.compare(directory, **options.to_keywords())
    save_table(scores, csv_path)
    infrasharp.reports.comparison_report(scores, output)

    _print_table(format_mean_rows(scores))
    bases = sorted(set(scores["basis"].values) - {""})
    print("\n".join(f"scored against {basis}" for basis in bases))
    failure_count = int((scores["problem"] != "").sum())
    if failure_count:
        print(f"see {output} and {csv_path}, which give the reasons for {failure_count} failures")
        return exit_codes.FAILURE
    print(f"see {output} and {csv_path}")
    return exit_codes.SUCCESS


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(cells).rstrip())


@click.command("demo", cls=Command)
@add_output_option("The output directory.", default=Path("infrasharp-demo"))
def run_demo(output: Path) -> None:
    """Upsample a bundled stereo pair and plot the result."""
    from .demo import write_demo

    scores = write_demo(output)
    print(", ".join(f"{name} {psnr:.2f} dB" for name, psnr in scores.items()))
    print(f"gain {scores['graph'] - scores['bicubic']:+.2f} dB; see {output / 'demo.png'}")
