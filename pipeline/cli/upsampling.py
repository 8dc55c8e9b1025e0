"""The commands `upsample`, `register` and `batch`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

import infrasharp

from . import exit_codes
from .options import (
    ArrayOptions,
    FrontEndOptions,
    InfraredOptions,
    SceneOptions,
    add_output_option,
    add_scene_options,
)
from .outputs import check_outputs
from .parsing import Command, OptionGroup, add_option_group, declare_option

if TYPE_CHECKING:
    import xarray as xr

# An in-memory guide is split into chunks of this size, so that a cluster's workers share it.
_CLUSTER_CHUNK_PIXELS = 1024

_add_infrared_argument = click.argument(
    "infrared", type=Path, help="An image, array, table or radiometric JPEG, in any units."
)
_add_guide_argument = click.argument(
    "guide", type=Path, required=False, help="The visible image, grey or colour."
)
_add_image_output_option = add_output_option("A float .tif, ENVI .hdr, 16-bit .png, or .nc file.")
_add_strict_option = click.option(
    "--strict", is_flag=True, help="Write nothing if registration fails."
)
_add_scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this dask.distributed cluster."
)


@dataclass
class MethodOptions(OptionGroup):
    """The keyword of `upsample` and `batch` that selects the method."""

    method: str | None = declare_option(
        "graph (the default; subpixel with no guide), linear, bicubic, gunet, skipnet, "
        "another documented method, or MODEL.onnx."
    )


@click.command("upsample", cls=Command)
@_add_infrared_argument
@_add_guide_argument
@_add_image_output_option
@add_option_group("method_options", MethodOptions)
@add_scene_options
@_add_strict_option
@_add_scheduler_option
@click.option("--report", type=Path, metavar="FILE.html", help="Also write an HTML report.")
@click.option(
    "--preview", type=Path, metavar="FILE.png", help="Also write a contrast-stretched 8-bit image."
)
def run_upsample(
    infrared: Path,
    guide: Path | None,
    output: Path,
    method_options: MethodOptions,
    scene_options: SceneOptions,
    front_end: FrontEndOptions,
    infrared_options: InfraredOptions,
    guide_options: ArrayOptions,
    strict: bool,
    scheduler: str | None,
    report: Path | None,
    preview: Path | None,
) -> int:
    """Upsample an infrared image."""
    from infrasharp.cluster import connect_to_scheduler

    check_outputs(
        [(report, (".html",)), (preview, (".png",))],
        [infrared, guide, method_options.method, *front_end.list_input_files()],
        result=output,
    )
    infrared_image = infrasharp.read(infrared, **infrared_options.to_keywords())
    guide_image = infrasharp.read(guide, **guide_options.to_keywords()) if guide else None
    with connect_to_scheduler(scheduler):
        if scheduler and guide_image is not None and guide_image.chunks is None:
            guide_image = guide_image.chunk(y=_CLUSTER_CHUNK_PIXELS, x=_CLUSTER_CHUNK_PIXELS)
        scene = infrasharp.upsample(
            infrared_image,
            guide_image,
            strict=strict,
            **method_options.to_keywords(),
            **scene_options.to_keywords(),
            **front_end.to_keywords(),
        )
        infrasharp.save(scene, output, "sharp", progress=True)
        if preview:
            infrasharp.save_preview(scene, preview)
        if report:
            infrasharp.reports.scene_report(scene, report)
    return _report_result(scene, "sharp", output)


@click.command("register", cls=Command)
@_add_infrared_argument
@_add_guide_argument
@_add_image_output_option
@add_scene_options
@_add_strict_option
def run_register(
    infrared: Path,
    guide: Path | None,
    output: Path,
    scene_options: SceneOptions,
    front_end: FrontEndOptions,
    infrared_options: InfraredOptions,
    guide_options: ArrayOptions,
    strict: bool,
) -> int:
    """Only warp the infrared to the guide's viewpoint."""
    check_outputs([], [infrared, guide, *front_end.list_input_files()], result=output)
    infrared_image = infrasharp.read(infrared, **infrared_options.to_keywords())
    guide_image = infrasharp.read(guide, **guide_options.to_keywords()) if guide else None
    scene = infrasharp.open_scene(infrared_image, guide_image, **scene_options.to_keywords())
    scene = infrasharp.register(scene.compute(), strict=strict, **front_end.to_keywords())
    infrasharp.save(scene, output, "registered", progress=True)
    return _report_result(scene, "registered", output)


def _report_result(scene: xr.Dataset, variable: str, output: Path) -> int:
    """Print the size, units, registration status and flag counts, and return the exit code."""
    from infrasharp.batching.pixel_counts import count_flagged_pixels, format_pixel_counts

    height, width = scene[variable].shape[-2:]
    units = scene[variable].attrs.get("units")
    units_text = f" in {units}" if units else ""
    status = scene.attrs["registration"]
    print(f"{output}: {width}x{height}{units_text}, registration {status}")
    for line in format_pixel_counts(count_flagged_pixels(scene, output)):
        print(line)
    return exit_codes.REGISTRATION_FAILED if status == "failed" else exit_codes.SUCCESS


@click.command("batch", cls=Command)
@click.argument("infrared", type=Path, help="A directory, or one time stack.")
@click.argument(
    "guide", type=Path, required=False, help="A directory whose files pair by name, or one file."
)
@add_output_option("The output directory.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["tif", "nc", "hdr", "png"]),
    default="tif",
    show_default=True,
    help="The output format.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Also replace files that were computed from other inputs, or not written by a batch.",
)
@add_option_group("method_options", MethodOptions)
@add_scene_options
@_add_scheduler_option
def run_batch(
    infrared: Path,
    guide: Path | None,
    output: Path,
    output_format: str,
    overwrite: bool,
    method_options: MethodOptions,
    scene_options: SceneOptions,
    front_end: FrontEndOptions,
    infrared_options: InfraredOptions,
    guide_options: ArrayOptions,
    scheduler: str | None,
) -> int:
    """Upsample a directory or a time stack, resumably."""
    from infrasharp.batching.pixel_counts import format_pixel_counts
    from infrasharp.batching.records import sum_pixel_counts

    result = infrasharp.batch(
        infrared,
        guide,
        output=output,
        suffix=f".{output_format}",
        overwrite=overwrite,
        reading=infrared_options.to_keywords(),
        guide_reading=guide_options.to_keywords(),
        scheduler=scheduler,
        **method_options.to_keywords(),
        **scene_options.to_keywords(),
        **front_end.to_keywords(),
    )
    for path in result.unpaired:
        print(f"unpaired: {path}", file=sys.stderr)
    for name, reason in sorted(result.failed.items()):
        print(f"failed: {name}: {reason}", file=sys.stderr)
    print(
        f"{output}: {len(result.written)} written, {len(result.skipped)} skipped, "
        f"{len(result.failed)} failed, {len(result.unpaired)} unpaired"
    )
    for line in format_pixel_counts(sum_pixel_counts(result.written + result.skipped)):
        print(line)
    has_outputs = bool(result.written or result.skipped)
    return exit_codes.SUCCESS if has_outputs and not result.failed else exit_codes.FAILURE
