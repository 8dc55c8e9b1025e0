"""Compare time and memory with the baselines: python benchmarks/speed.py SWIR.png VISIBLE.png

The arguments are the GUNet paper's real pair. Stereo scenes come from the simulator.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import apply_guided_filter, measure_median_seconds, print_table, profile_command_line

import infrasharp
from infrasharp import upsample
from infrasharp.io import read_image
from infrasharp.stages.numerics.sensor import downsample_area

# The simulator's disparity range, as a fraction of the image width.
MAX_DISPARITY_FRACTION = 0.08
# OpenCV requires the number of disparities to be a multiple of this.
SGBM_DISPARITY_MULTIPLE = 16


def run_sgbm(infrared, guide):
    """Run OpenCV's semi-global block matching on the grid of the single-channel `guide`."""
    height, width = guide.shape
    left = cv2.normalize(guide, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    upsampled = cv2.resize(infrared, (width, height))
    right = cv2.normalize(upsampled, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    multiples = int(np.ceil(width * MAX_DISPARITY_FRACTION / SGBM_DISPARITY_MULTIPLE))
    matcher = cv2.StereoSGBM_create(
        minDisparity=0,
        numDisparities=multiples * SGBM_DISPARITY_MULTIPLE,
        blockSize=5,
        P1=200,
        P2=800,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    return matcher.compute(left, right)


def benchmark_full_frame(infrared, guide, simulation):
    """Print the times of infrasharp and the baselines at 2448x2048."""
    from gunet_reference import estimate_gunet_seconds

    float_pair = [image.astype(np.float32) / 255 for image in (infrared, guide)]
    stereo_guide = simulation.guide[..., 0]
    small_stereo_guide = downsample_area(stereo_guide, (256, 320))
    upsample_pair = partial(upsample, infrared, guide)
    upsample_stereo = partial(upsample, simulation.infrared, simulation.guide)
    jobs = {
        "guided filter": partial(apply_guided_filter, *float_pair),
        "`bicubic`, align=False": partial(upsample_pair, method="bicubic", align=False),
        "`linear`, align=False": partial(upsample_pair, method="linear", align=False),
        "`linear`": partial(upsample_pair, method="linear"),
        "`graph`": upsample_pair,
        "`graph`, stereo with a rig": partial(upsample_stereo, rig=simulation.rig),
        "`graph`, stereo without a rig": upsample_stereo,
        "OpenCV SGBM at 2448x2048": partial(run_sgbm, simulation.infrared, stereo_guide),
        "OpenCV SGBM at 320x256": partial(run_sgbm, simulation.infrared, small_stereo_guide),
    }
    durations = measure_median_seconds(jobs)
    durations["GUNet authors' procedure"] = estimate_gunet_seconds(*float_pair)
    rows = [
        [name, seconds, seconds / durations["guided filter"]] for name, seconds in durations.items()
    ]
    print_table(["2448x2048", "seconds", "relative to the guided filter"], rows)


def benchmark_all_methods():
    """Print the time of every method on a small aligned pair."""
    simulation = infrasharp.simulate(9, guide_size=(640, 512), infrared_size=(80, 64), scale=8)
    infrared = downsample_area(simulation.truth, (64, 80))
    jobs = {
        f"`{method}`": partial(upsample, infrared, simulation.guide, method=method, align=False)
        for method in infrasharp.METHODS
    }
    print_table(["80x64 to 640x512", "seconds"], measure_median_seconds(jobs, 1).items())


def benchmark_unguided_methods(infrared):
    """Print the times of the single-image networks at three scales."""
    methods = ("subpixel", "skipnet", "srcnn", "vdsr")
    rows = []
    for scale in (2, 3, 4):
        jobs = {name: partial(upsample, infrared, scale=scale, method=name) for name in methods}
        seconds = measure_median_seconds(jobs, 3)
        rows.append([scale, *seconds.values(), seconds["vdsr"] / seconds["subpixel"]])
    print_table(["scale", *(f"`{name}`" for name in methods), "`vdsr` / `subpixel`"], rows)


def benchmark_command_line(pair_paths, simulation, directory):
    """Print the command line's time and memory, with an empty and then a filled Numba cache."""
    np.save(directory / "ir.npy", simulation.infrared)
    np.save(directory / "vis.npy", simulation.guide)
    simulation.rig.save(directory / "rig.yaml")
    output = ["-o", directory / "out.tif"]
    stereo_inputs = [directory / "ir.npy", directory / "vis.npy", "--rig", directory / "rig.yaml"]
    aligned_arguments = ["upsample", *pair_paths, *output]
    stereo_arguments = ["upsample", *stereo_inputs, *output]
    jobs = {
        "`--help`": ["--help"],
        "aligned, cold cache": aligned_arguments,
        "aligned": aligned_arguments,
        "stereo, cold cache": stereo_arguments,
        "stereo": stereo_arguments,
    }
    environment = {"NUMBA_CACHE_DIR": str(directory)}
    rows = [
        [name, *profile_command_line(arguments, environment)] for name, arguments in jobs.items()
    ]
    print_table(["command line", "seconds", "peak GB"], rows)


def main():
    infrared_path, guide_path = sys.argv[1:]
    infrared, guide = read_image(infrared_path), read_image(guide_path)
    simulation = infrasharp.simulate(0)
    benchmark_full_frame(infrared, guide, simulation)
    benchmark_all_methods()
    benchmark_unguided_methods(infrared)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_command_line([infrared_path, guide_path], simulation, Path(directory))


if __name__ == "__main__":
    main()
