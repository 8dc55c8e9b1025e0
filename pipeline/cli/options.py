"""The options that several commands share."""

# ruff: noqa: RUF009 (`declare_option` returns a `dataclasses.field`, not a default value)

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from .parsing import Decorator, OptionGroup, add_option_group, declare_option


@dataclass
class ArrayOptions(OptionGroup):
    """The keywords of `read` that apply to both the infrared and the guide."""

    select: str | None = declare_option("The array, in a file of several.", metavar="NAME")
    frame: int | None = declare_option("One frame of a stack, from 0.", type=int, metavar="N")
    axes: str | None = declare_option("The stored axes, as in band,y,x.", metavar="AXES")
    nodata: float | None = declare_option("The value of missing pixels.", type=float)


@dataclass
class InfraredOptions(ArrayOptions):
    """The keywords of `read` for the infrared."""

    gain: float | None = declare_option("Values are gain * count + offset.", type=float)
    offset: float | None = declare_option("See --gain.", type=float)
    emissivity: float | None = declare_option("The emissivity, for a FLIR JPEG.", type=float)
    reflected: float | None = declare_option(
        "The reflected temperature, for a FLIR JPEG.", type=float, metavar="CELSIUS"
    )


@dataclass
class SceneOptions(OptionGroup):
    """The keywords of `open_scene`."""

    scale: float | None = declare_option(
        "The upsampling factor; a guide is downsampled to match.", type=float
    )
    units: str | None = declare_option(
        "The units of the infrared; K, degC and degF are upsampled as radiance."
    )


@dataclass
class AlignmentOptions(OptionGroup):
    """The keywords of `register` that `compare` also takes."""

    rig: str | None = declare_option(
        "A rig file, or 'rectified'. By default the geometry is estimated from the images."
    )
    align: bool = declare_option(
        "Treat the images as exactly aligned.", flag="--no-align", flag_value=False, default=True
    )


@dataclass
class FrontEndOptions(AlignmentOptions):
    """The keywords of `register`, which `upsample` and `batch` also take."""

    disparity: Path | None = declare_option("A disparity map, in guide pixels.", type=Path)
    depth: Path | None = declare_option(
        "A depth map, in the units of the rig's baseline.", type=Path
    )
    dark: Path | None = declare_option("A dark frame.", type=Path)
    flat: Path | None = declare_option("A flat-field frame.", type=Path)
    repair: bool = declare_option(
        "Do not detect dead pixels and stripes.", flag="--no-repair", flag_value=False, default=True
    )
    replace_suspects: bool = declare_option(
        "Replace the pixels and stripes that resemble defects, instead of only flagging them.",
        is_flag=True,
    )
    device: str | None = declare_option("The networks' device: cpu (the default), cuda or coreml.")

    def __post_init__(self) -> None:
        if self.replace_suspects and not self.repair:
            click.get_current_context().fail(
                "--replace-suspects and --no-repair are mutually exclusive"
            )

    def to_keywords(self) -> dict[str, Any]:
        """Return the keywords, with `replace_suspects` as a value of `repair`."""
        keywords = super().to_keywords()
        if keywords.pop("replace_suspects"):
            keywords["repair"] = "replace"
        return keywords

    def list_input_files(self) -> list[Path | str | None]:
        """Return the values that may name an input file."""
        return [self.rig, self.disparity, self.depth, self.dark, self.flat]


def add_scene_options(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Add the four option groups that `upsample`, `register` and `batch` share."""
    decorators = [
        add_option_group("scene_options", SceneOptions),
        add_option_group("front_end", FrontEndOptions, "Repair and registration"),
        add_option_group("infrared_options", InfraredOptions, "Reading the infrared"),
        add_option_group("guide_options", ArrayOptions, "Reading the guide", prefix="guide_"),
    ]
    for decorator in reversed(decorators):
        callback = decorator(callback)
    return callback


def add_output_option(help: str, default: Path | None = None) -> Decorator:
    """Add `-o` and `--output`, which is required unless it has a `default`."""
    if default is None:
        return click.option("-o", "--output", type=Path, required=True, help=help)
    return click.option("-o", "--output", type=Path, default=default, show_default=True, help=help)
