"""Counts of the pixels that were altered, are doubtful or were not measured."""

from collections import Counter
from pathlib import Path

import numpy as np
import xarray as xr

from infrasharp.io.blocks import iter_blocks
from infrasharp.io.reading import read
from infrasharp.io.sidecars import get_sidecar_paths
from infrasharp.stages.dataset.attributes import MASKED_FILL_COUNT
from infrasharp.stages.dataset.contract import Flag

_DEFECT_FLAGS = {"repaired": Flag.DEAD, "suspect": Flag.SUSPECT, "saturated": Flag.SATURATED}
_INVENTED_FLAGS = {"invented": Flag.OCCLUDED}


def count_flagged_pixels(scene: xr.Dataset, output: Path) -> Counter[str]:
    """Count the flags of `scene`, which has been saved to `output`.

    A key is "GRID CATEGORY", as in "infrared repaired". Defects are counted on the infrared's grid
    if `scene` has `sensor_flags` in memory, and otherwise on the output's grid.
    """
    counts = Counter({"infrared fill": int(MASKED_FILL_COUNT.get(scene, 0))})
    output_flags = _INVENTED_FLAGS
    if "sensor_flags" in scene and scene["sensor_flags"].chunks is None:
        counts.update(_count_bits(scene["sensor_flags"], "infrared", _DEFECT_FLAGS))
    else:
        output_flags = _DEFECT_FLAGS | _INVENTED_FLAGS
    if scene["flags"].chunks is None:
        counts.update(_count_bits(scene["flags"], "output", output_flags))
    # Evaluating lazy flags would compute every tile again, so they are read from the saved file.
    elif output.suffix.lower() == ".nc":
        with xr.open_dataset(output, engine="h5netcdf", chunks="auto") as saved:
            counts.update(_count_bits(saved["flags"], "output", output_flags))
    else:
        saved_flags = read(get_sidecar_paths(output)["flags"])
        counts.update(_count_bits(saved_flags, "output", output_flags))
    return counts


def format_pixel_counts(counts: Counter[str]) -> list[str]:
    """Return the lines that report a result of `count_flagged_pixels`, or a sum of results."""
    sections = []
    for grid in ("infrared", "output"):
        entries = [
            f"{counts[f'{grid} {category}']} {category}"
            for category in _DEFECT_FLAGS | _INVENTED_FLAGS
            if f"{grid} {category}" in counts
        ]
        if entries:
            sections.append(f"{grid} pixels: {', '.join(entries)}")
    lines = ["; ".join(sections)] if sections else []
    if fill_count := counts["infrared fill"]:
        lines.append(f"masked an undeclared fill region of {fill_count} infrared pixels as no-data")
    return lines


def _count_bits(flags: xr.DataArray, grid: str, categories: dict[str, Flag]) -> Counter[str]:
    """Count the pixels of `flags` in each category, one block at a time."""
    counts: Counter[str] = Counter()
    for _, block in iter_blocks(flags):
        for category, flag in categories.items():
            counts[f"{grid} {category}"] += int(np.count_nonzero(block & flag.value))
    return counts
