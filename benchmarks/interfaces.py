"""Time the default method through every interface: python benchmarks/interfaces.py [SEED]

Cells are seconds per frame. SEED selects the simulated scenes.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from common import (
    apply_guided_filter,
    list_default_stages,
    measure_median_seconds,
    print_table,
    profile_command_line,
)

import infrasharp
from infrasharp.stages.numerics.sensor import downsample_area

DEFAULT_SEED = 21
# Jobs with fewer infrared values than this are timed five times, and the others once.
SMALL_JOB_VALUE_COUNT = 10_000


class Job(NamedTuple):
    """Sizes are (width, height); `frame_count` is the number of frames in a batch."""

    infrared_size: tuple[int, int]
    guide_size: tuple[int, int]
    band_count: int
    frame_count: int


JOBS = [
    Job((80, 60), (640, 480), band_count=1, frame_count=40),
    Job((640, 512), (1280, 1024), band_count=1, frame_count=2),
    Job((640, 512), (4000, 3000), band_count=1, frame_count=2),
    Job((160, 128), (640, 512), band_count=100, frame_count=1),
]


def time_python_interfaces(infrared, guide, rig):
    """Return the seconds taken by the baselines, `upsample` and the chain of stages."""
    bands = np.moveaxis(np.atleast_3d(infrared), 2, 0).copy()
    float_guide = guide / np.float32(255)
    upsample = partial(infrasharp.upsample, infrared, guide, rig=rig)

    def run_stages():
        scene = infrasharp.open_scene(infrared, guide)
        for stage in list_default_stages(rig):
            scene = stage(scene)

    jobs = {
        "guided filter": lambda: [apply_guided_filter(band, float_guide) for band in bands],
        "`linear`": partial(upsample, method="linear", align=False),
        "API": upsample,
        "stage chain": run_stages,
    }
    return measure_median_seconds(jobs, 5 if infrared.size < SMALL_JOB_VALUE_COUNT else 1)


def time_command_line(infrared, guide, rig, frame_count, directory):
    """Return the seconds per frame taken by the `upsample` and `batch` commands."""
    infrared_directory = directory / "ir"
    infrared_directory.mkdir()
    first_frame = infrared_directory / "0.npy"
    np.save(first_frame, infrared)
    for index in range(1, frame_count):
        shutil.copy(first_frame, first_frame.with_stem(str(index)))
    tifffile.imwrite(directory / "guide.tif", guide)
    guide_arguments = [directory / "guide.tif"]
    if rig is not None:
        rig.save(directory / "rig.yaml")
        guide_arguments += ["--rig", directory / "rig.yaml"]
    upsample = ["upsample", first_frame, *guide_arguments, "-o", directory / "out.tif"]
    batch = ["batch", infrared_directory, *guide_arguments, "-o", directory / "out"]
    return {
        "command line": profile_command_line(upsample).seconds,
        "batch": profile_command_line(batch).seconds / frame_count,
    }


def synthesise_bands(image, band_count):
    """Return `image` itself, or a cube of `band_count` gamma curves of it."""
    if band_count == 1:
        return image
    return np.abs(image[..., None]) ** np.linspace(0.5, 2, band_count, dtype=np.float32)


def format_job_name(job, rig):
    """Return the label of a table row."""
    name = "{}x{} to {}x{}".format(*job.infrared_size, *job.guide_size)
    if job.band_count > 1:
        name += f", {job.band_count} bands"
    return name if rig is None else f"{name}, rig"


def main():
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_SEED
    rows = []
    for job in JOBS:
        width, height = job.infrared_size
        simulation = infrasharp.simulate(
            seed,
            guide_size=job.guide_size,
            infrared_size=job.infrared_size,
            scale=job.guide_size[0] / width,
            disparities=(1, width / 15),
        )
        grey = simulation.guide / simulation.guide.max()
        guide = np.uint8(255 * grey.clip(0) ** np.linspace(1, 0.5, 3, dtype=np.float32))
        aligned_image = downsample_area(simulation.truth, (height, width))
        for image, rig in ((aligned_image, None), (simulation.infrared, simulation.rig)):
            infrared = synthesise_bands(image, job.band_count)
            seconds = time_python_interfaces(infrared, guide, rig)
            with tempfile.TemporaryDirectory() as directory:
                seconds |= time_command_line(infrared, guide, rig, job.frame_count, Path(directory))
            rows.append([format_job_name(job, rig), *seconds.values()])
    print_table(["job", *seconds], rows)


if __name__ == "__main__":
    main()
