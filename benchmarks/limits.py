"""Compare each stage with its roofline bound: python benchmarks/limits.py SWIR.png VISIBLE.png

A stage's lower bound is the longer of two times: its networks' arithmetic at the throughput of a
large matrix product, and one pass over its inputs and outputs at the bandwidth of a copy. This
needs torch.
"""

import sys
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from common import list_default_stages, measure_median_seconds, print_table
from torch.utils.flop_counter import FlopCounterMode

import infrasharp
from infrasharp.stages._utils.threads import get_thread_count, map_in_threads
from infrasharp.stages.inference.network import BUNDLED_MODELS, Network
from infrasharp.training.checkpoint import read_model

# The variables on the guide's grid that each stage reads; other stages read only the guide.
# Variables on the coarser grids are negligible.
STAGE_INPUTS = {
    "repair": [],
    "rectify": [],
    "warp": ["guide", "disparity", "confidence"],
    "build_graph": ["features"],
    "solve": ["affinity", "prediction"],
}


class Throughput(NamedTuple):
    """The machine's peak arithmetic rate and memory bandwidth."""

    flops_per_second: float
    bytes_per_second: float


def measure_throughput():
    """Time a large matrix product and a multithreaded copy."""
    matrix = np.ones((3000, 3000), np.float32)
    buffer_pairs = np.ones((get_thread_count(), 2, 40_000_000), np.float32)
    jobs = {
        "product": lambda: matrix @ matrix,
        "copy": lambda: map_in_threads(lambda pair: np.copyto(*pair), buffer_pairs),
    }
    seconds = measure_median_seconds(jobs)
    return Throughput(
        flops_per_second=2 * len(matrix) ** 3 / seconds["product"],
        bytes_per_second=buffer_pairs.nbytes / seconds["copy"],
    )


def count_network_flops(job):
    """Count the floating-point operations of all network tiles that `job` runs, with margins."""
    with mock.patch.object(Network, "run", autospec=True, side_effect=Network.run) as run:
        job()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        for call in run.call_args_list:
            network, inputs = call.args
            tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
            read_model(BUNDLED_MODELS[network.kind]).network(**tensors)
    return counter.get_total_flops()


def benchmark_stages(scene, rig, throughput):
    """Print each stage's time, its share of the total and its lower bound."""
    jobs, lower_bounds = {}, {}
    for stage in list_default_stages(rig):
        name = getattr(stage, "func", stage).__name__
        jobs[name] = partial(stage, scene)
        result = stage(scene)
        variables = [*STAGE_INPUTS.get(name, ["guide"]), *(set(result) - set(scene))]
        byte_count = sum(result[variable].nbytes for variable in variables)
        lower_bounds[name] = max(
            (byte_count / throughput.bytes_per_second, "memory"),
            (count_network_flops(jobs[name]) / throughput.flops_per_second, "arithmetic"),
        )
        scene = result
    durations = measure_median_seconds(jobs, 5)
    total_seconds = sum(durations.values())
    rows = [
        [f"`{name}`", seconds, f"{seconds / total_seconds:.0%}", *lower_bounds[name]]
        for name, seconds in durations.items()
    ]
    print_table(["stage", "seconds", "share", "lower bound", "limited by"], rows)


def main():
    throughput = measure_throughput()
    print(
        f"{throughput.flops_per_second / 1e9:.0f} GFLOP/s, "
        f"{throughput.bytes_per_second / 1e9:.0f} GB/s\n"
    )
    benchmark_stages(infrasharp.open_scene(*sys.argv[1:]), None, throughput)
    simulation = infrasharp.simulate(0)
    stereo_scene = infrasharp.open_scene(simulation.infrared, simulation.guide)
    benchmark_stages(stereo_scene, simulation.rig, throughput)


if __name__ == "__main__":
    main()
