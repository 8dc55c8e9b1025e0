"""Compare the solver with SciPy and pyamg: python benchmarks/solver.py SWIR.png VISIBLE.png

The input is a 306x306 crop of the GUNet paper's real pair, which SuperLU can still factorise. Each
iterative baseline is given the exact solution and is stopped as soon as its error is as small as
infrasharp's; only infrasharp has to use its own stopping test.
"""

import contextlib
import sys
import time
from typing import NamedTuple

import numpy as np
import pyamg
from common import measure_median_seconds, print_table
from scipy.sparse.linalg import LinearOperator, cg, splu

import infrasharp
from infrasharp.io import read_image
from infrasharp.stages import Sensor
from infrasharp.stages.numerics.affinity import GraphSettings, compute_affinities
from infrasharp.stages.solver import Solver, System, build_laplacian

TIMEOUT_SECONDS = 30
# The default of `stages.solve`, in standard deviations of the samples.
TOLERANCE = 5e-4
REPEAT_COUNT = 3
# The same region of the scene in each image.
INFRARED_CROP = np.s_[140:180, 40:80]
GUIDE_CROP = np.s_[1071:1377, 306:612]
HIGH_CONTRAST_GRAPH = GraphSettings(lam=1e-4, mu=1e-3, floor=1e-3)


class Measurement(NamedTuple):
    """One solver's cells in the table."""

    iterations: int | str
    seconds: float
    rms_error: float


def compute_rms_error(actual, expected):
    """Return the root mean square of the difference."""
    return float(np.sqrt(np.mean((actual - expected) ** 2)))


def time_scipy_cg(matrix, b, exact, target_error, build_multigrid=None):
    """Time the set-up and the iterations up to `target_error`, excluding the error checks."""
    errors = []
    check_seconds = 0.0
    start = time.perf_counter()

    def check_error(x):
        nonlocal check_seconds
        check_start = time.perf_counter()
        errors.append(compute_rms_error(x, exact))
        check_seconds += time.perf_counter() - check_start
        if errors[-1] <= target_error or check_start - start > TIMEOUT_SECONDS:
            raise StopIteration

    preconditioner = build_multigrid(matrix).aspreconditioner() if build_multigrid else None
    with contextlib.suppress(StopIteration):
        cg(matrix, b, rtol=0, M=preconditioner, callback=check_error)
    return Measurement(len(errors), time.perf_counter() - start - check_seconds, errors[-1])


def compare_solvers(title, measure, affinity, lam, samples):
    """Print a table of each solver's cost for (D'D + lam L) x = D' samples."""
    weight = np.ones_like(samples)
    b = measure.transpose()(samples)
    flat_b = b.ravel().astype(float)
    sensor = measure.to_sparse().astype(float)
    laplacian = lam * build_laplacian(affinity)
    matrix = (sensor.T @ sensor + laplacian).tocsr()
    operator = LinearOperator(matrix.shape, lambda x: (sensor @ x) @ sensor + laplacian @ x)

    start = time.perf_counter()
    factors = splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    exact = factors.solve(flat_b)
    direct_seconds = time.perf_counter() - start

    def solve_with_infrasharp():
        return Solver(System(measure, weight, affinity, lam)).solve(b, TOLERANCE)

    solution = solve_with_infrasharp()
    error = compute_rms_error(solution.x.ravel(), exact)
    seconds = measure_median_seconds({"infrasharp": solve_with_infrasharp}, REPEAT_COUNT)[
        "infrasharp"
    ]
    measurements = {
        f"infrasharp ({solution.preconditioner})": Measurement(solution.iterations, seconds, error),
        "SciPy CG": time_scipy_cg(operator, flat_b, exact, error),
        "pyamg smoothed aggregation with CG": time_scipy_cg(
            matrix, flat_b, exact, error, pyamg.smoothed_aggregation_solver
        ),
        "pyamg Ruge-Stuben with CG": time_scipy_cg(
            matrix, flat_b, exact, error, pyamg.ruge_stuben_solver
        ),
        "SuperLU": Measurement("", direct_seconds, 0),
    }
    rows = [[name, *measurement] for name, measurement in measurements.items()]
    print_table([title, "iterations", "seconds", "RMS error"], rows)


def main():
    """Compare the solvers on the learned graph and on a high-contrast graph."""
    infrared_path, guide_path = sys.argv[1:]
    infrared = read_image(infrared_path)[INFRARED_CROP].astype(np.float32)
    infrared = (infrared - infrared.mean()) / infrared.std()
    guide = read_image(guide_path)[GUIDE_CROP]
    measure = Sensor(guide.shape, infrared.shape).measure

    scene = infrasharp.upsample(infrared, guide, align=False, keep=True)
    residual = infrared - measure(scene["prediction"].values)
    compare_solvers(
        "learned graph", measure, scene["affinity"].values, scene.attrs["graph_lam"], residual
    )

    affinity = compute_affinities(guide[None].astype(np.float32) / 255, HIGH_CONTRAST_GRAPH)
    title = "grey-level graph, lam 1e-4, floor 1e-3"
    compare_solvers(title, measure, affinity, HIGH_CONTRAST_GRAPH.lam, infrared)


if __name__ == "__main__":
    main()
