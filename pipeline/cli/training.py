"""The commands `train` and `export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from .options import add_output_option
from .parsing import Command, OptionGroup, add_option_group, declare_option, expand_wildcards


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE, where VALUE is case-insensitive JSON."""
    import json

    name, _, value = text.partition("=")
    try:
        return name, json.loads(value.lower())
    except ValueError:
        raise click.BadParameter(
            f"expected NAME=VALUE, as in width=64 or pool=true, got {text!r}"
        ) from None


@dataclass
class TrainingOptions(OptionGroup):
    """The keywords of `train`, except `settings`."""

    kind: str | None = declare_option("graph (the default), another learned method, or matcher.")
    steps: int | None = declare_option("The total number of steps (default 5000).", type=int)
    cpu_minutes: float | None = declare_option(
        "A budget of processor time, instead of --steps.", type=float
    )
    minutes: float | None = declare_option(
        "A budget of wall-clock time, instead of --steps.", type=float
    )
    start: str | None = declare_option(
        "The initial weights: shipped (the bundled model, the default), scratch, "
        "or a .pt or .onnx file."
    )
    preset: str | None = declare_option(
        "The published network and settings of gunet or skipnet.", type=click.Choice(["paper"])
    )
    shares: tuple[float, ...] = declare_option(
        "The sampling weight of each directory.", type=float, variadic=True, metavar="FLOAT..."
    )
    learning_rate: float | None = declare_option("The peak learning rate.", type=float)
    device: str | None = declare_option("auto (the default), cpu or cuda.")
    workers: int | None = declare_option(
        "The number of processes that prepare batches.", type=int, metavar="N"
    )
    seed: int | None = declare_option("The random seed.", type=int)


@click.command("train", cls=Command)
@click.argument(
    "directories",
    type=Path,
    nargs=-1,
    callback=expand_wildcards,
    required=True,
    help="Photographs, infrared frames, or NAME_guide.* and NAME_ir.* pairs.",
)
@add_output_option("The .pt checkpoint; training resumes from it if it exists.")
@add_option_group("options", TrainingOptions)
@click.option(
    "--set",
    "settings",
    type=_parse_setting,
    multiple=True,
    metavar="NAME=VALUE",
    help="A model setting, as in exponent=2. May be repeated.",
)
def run_train(
    directories: tuple[Path, ...],
    output: Path,
    options: TrainingOptions,
    settings: tuple[tuple[str, Any], ...],
) -> None:
    """Train a model on your own images."""
    from infrasharp import training

    history = training.train(directories, output, settings=dict(settings), **options.to_keywords())
    if history:
        _, loss = history[-1]
        print(f"{output}: validation loss {loss:.4f}")
    else:
        print(f"{output}: validation loss none, with fewer than five images per directory")


@click.command("export", cls=Command)
@click.argument(
    "checkpoint",
    type=Path,
    help="A checkpoint from `train`, GUNet's authors or pytorch-vdsr, or one that spandrel loads.",
)
@add_output_option("The .onnx file.")
def run_export(checkpoint: Path, output: Path) -> None:
    """Convert a checkpoint to an ONNX model."""
    from infrasharp import training

    max_difference = training.export(checkpoint, output)
    print(f"{output}: within {max_difference:.1e} of torch")
