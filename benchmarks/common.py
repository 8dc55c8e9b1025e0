"""Timing, table output and jobs shared by the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from typing import NamedTuple

import cv2

from infrasharp import stages

# The child prints its own peak resident size in kB: `getrusage` would include the parent's size.
_CLI_SCRIPT = """import sys
from infrasharp.cli import main
try: sys.exit(main())
finally: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"""


class ResourceUsage(NamedTuple):
    """The wall time and peak resident memory of a process."""

    seconds: float
    gigabytes: float


def profile_command_line(arguments, environment=None):
    """Run the command line once in a new process, with additional `environment` variables."""
    command = [sys.executable, "-c", _CLI_SCRIPT, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | (environment or {})
    )
    seconds = time.perf_counter() - start_time
    peak_kilobytes = int(process.stdout.split()[-1])
    return ResourceUsage(seconds, peak_kilobytes * 1024 / 1e9)


def measure_median_seconds(jobs, repeats=7):
    """Return each job's median time after one warm-up run, interleaving jobs to cancel drift."""
    durations = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            start_time = time.perf_counter()
            job()
            durations[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}


def print_table(header, rows):
    """Print a Markdown table, with floats to three significant digits."""
    for row in (header, ["---"] * len(header), *rows):
        cells = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in row]
        print("|", " | ".join(cells), "|")
    print(flush=True)


def apply_guided_filter(infrared, guide):
    """Run the fastest baseline: OpenCV's bicubic resize, then its guided filter of radius 4."""
    height, width = guide.shape[:2]
    upsampled = cv2.resize(infrared, (width, height), interpolation=cv2.INTER_CUBIC)
    return cv2.ximgproc.guidedFilter(guide, upsampled, radius=4, eps=1e-3)


def list_default_stages(rig=None):
    """Return the stages that `upsample` chains for the default method."""
    if rig is None:
        registration_stages = [stages.align]
    else:
        registration_stages = [
            partial(stages.rectify, rig=rig),
            stages.estimate_disparity,
            stages.warp,
            stages.reconstruct_occlusions,
        ]
    method_stages = [stages.extract_features, stages.build_graph, stages.solve]
    return [stages.repair, *registration_stages, stages.fit_sensor, *method_stages]
