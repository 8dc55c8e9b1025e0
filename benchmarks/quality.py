"""Print a table of docs/results.md: python benchmarks/quality.py TABLE TEST_DIRECTORY METHOD...

TABLE is aligned, cave, stereo or single. A method is a name or an ONNX file. Cells are PSNR / SSIM.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_table

import infrasharp

# The options of `compare` for each aligned test set. The thermal truth is misregistered with its
# guide by one pixel, so alignment would lower its score.
ALIGNED_SETS = {"cave": {"peak": 65535}, "swir": {}, "nir": {}, "thermal": {"align": False}}


def write_simulated_scenes(directory):
    """Write three scenes of the GUNet paper's rig at half resolution, and return that rig."""
    for index in range(3):
        simulation = infrasharp.simulate(
            100 + index, guide_size=(1224, 1024), infrared_size=(160, 128), disparities=(2, 12)
        )
        truth = np.where(simulation.out_of_view, np.nan, simulation.truth)
        images = {"ir": simulation.infrared, "guide": simulation.guide, "truth": truth}
        for role, image in images.items():
            np.save(directory / f"{index}_{role}.npy", image)
    return simulation.rig


def prepare_columns(table_name, test_directory, temporary_directory):
    """Map each column's heading to its directory of scenes and its options for `compare`."""
    if table_name == "single":
        return {
            f"x{scale}": (test_directory / "thermal_single", {"scale": scale, "peak": 255})
            for scale in (2, 3, 4)
        }
    if table_name == "stereo":
        rig = write_simulated_scenes(temporary_directory)
        return {
            "Middlebury": (test_directory / "stereo", {"peak": 255}),
            "simulator": (temporary_directory, {"rig": rig}),
        }
    return {
        name: (test_directory / name, options)
        for name, options in ALIGNED_SETS.items()
        if table_name in (name, "aligned")
    }


def main():
    table_name, test_directory, *methods = sys.argv[1:]
    cells = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        columns = prepare_columns(table_name, Path(test_directory), Path(temporary_directory))
        for heading, (directory, options) in columns.items():
            comparison = infrasharp.compare(directory, methods, **options)
            means = infrasharp.reports.averages(comparison).to_dataframe()
            cells[heading] = [f"{row.psnr:.2f} / {row.ssim:.3f}" for row in means.itertuples()]
    print_table(["method", *cells], list(zip(means.index, *cells.values(), strict=True)))


if __name__ == "__main__":
    main()
