"""Guided anisotropic diffusion (GAD), by Metzger, Daudt and Schindler."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from infrasharp.stages._utils.threads import parallelise_rows
from infrasharp.stages._utils.validation import require_count, require_positive
from infrasharp.stages.dataset.attributes import GRAPH_K, MODEL_KIND
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS
from infrasharp.stages.dataset.scene import assign_sharp, get_finite_variable, get_model_attributes
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.upsampling.pair import INFRARED_PLANE, ImagePair, build_image_pair

from ._diffusion_numba import DOWN, RIGHT, diffuse_and_adjust
from .inputs import standardise_guide, upsample_standardised

# The explicit time step; the 4-neighbour scheme is stable up to 0.25.
DIFFUSION_STEP = 0.24
# The published iteration counts, with and without learned features.
_LEARNED_ITERATIONS = 9024
_UNLEARNED_ITERATIONS = 8000
# The default `k` on the standardised guide and infrared; tuned on the training pairs.
_UNLEARNED_K = 0.03
# The minimum of the offset image, in standard deviations.
_MIN_OFFSET_VALUE = 0.5
# Samples with a weight up to this are not enforced.
_MIN_SAMPLE_WEIGHT = 0.05
# An iteration is so cheap that threading pays only on images this many times larger than usual.
_THREADING_SIZE_RATIO = 4


class DiffusionProblem(NamedTuple):
    """The initial image and the `samples` to enforce, where they are not 0.

    The adjustment step is multiplicative, so both are made positive by adding `offset`. The edges
    are the boundaries of the samples, in fine pixels.
    """

    initial: np.ndarray
    samples: np.ndarray
    offset: float
    row_edges: np.ndarray
    column_edges: np.ndarray


def build_diffusion_problem(pair: ImagePair) -> DiffusionProblem:
    """Build the problem that starts from the bicubic upsampling of `pair`."""
    initial = upsample_standardised(pair)
    samples = pair.planes[INFRARED_PLANE]
    offset = _MIN_OFFSET_VALUE - float(min(initial.min(), samples.min()))
    row_edges, column_edges = pair.sensor.compute_pixel_edges()
    return DiffusionProblem(
        initial=initial + offset,
        samples=np.where(pair.weight > _MIN_SAMPLE_WEIGHT, samples + offset, np.float32(0)),
        offset=offset,
        row_edges=row_edges,
        column_edges=column_edges,
    )


def compute_conductances(features: np.ndarray, k: float) -> np.ndarray:
    """Return the (2, row, column) Perona-Malik conductances to the right and downward."""

    def compute_along_axis(axis: int) -> np.ndarray:
        distance = np.abs(np.diff(features, axis=axis)).mean(axis=0)
        return 1 / (1 + (distance / k) ** 2)

    conductance = np.zeros((2, *features.shape[1:]), np.float32)
    conductance[RIGHT, :, :-1] = compute_along_axis(2)
    conductance[DOWN, :-1] = compute_along_axis(1)
    return conductance


def run_diffusion(
    problem: DiffusionProblem, conductance: np.ndarray, iteration_count: int
) -> np.ndarray:
    """Return the image after `iteration_count` iterations, still offset by `problem.offset`."""
    step_conductance = np.pad(np.float32(DIFFUSION_STEP) * conductance, ((0, 0), (1, 1), (1, 1)))
    image = np.pad(problem.initial, 1)
    next_image = image.copy()
    for _ in range(iteration_count):
        parallelise_rows(
            diffuse_and_adjust,
            len(problem.samples),
            image.size // _THREADING_SIZE_RATIO,
            problem.row_edges,
            problem.column_edges,
            step_conductance,
            problem.samples,
            image,
            next_image,
        )
        image, next_image = next_image, image
    return image[1:-1, 1:-1]


@map_over_frames(outputs=METHOD_OUTPUTS)
def diffuse(scene: xr.Dataset, *, rounds: int | None = None, k: float | None = None) -> xr.Dataset:
    """Upsample by guided anisotropic diffusion, restoring each sample's mean at every iteration.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered scene. The conductances come from its ``features`` if it has them,
        and otherwise from the guide and the bicubic infrared (method "gad-unlearned"). The method
        is "gad" for the features of a "gad" model, and otherwise names their source: "gad-graph",
        "gad-gunet", or "gad-custom" for features that no model computed.
    rounds : int, optional
        The number of iterations. The published defaults are 9024 with ``features`` and 8000
        without. 0 gives the initial, bicubic image.
    k : float, optional
        The mean absolute feature difference that halves the conductance. The default is the
        model's, or 0.03 without ``features``.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, and ``flags`` (y, x).

    Raises
    ------
    InputError
        If `rounds` is not an integer of at least 0, `k` is not positive and finite, or ``features``
        is not finite.

    References
    ----------
    Metzger, Daudt and Schindler, "Guided Depth Super-Resolution by Deep Anisotropic Diffusion",
    CVPR 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = stages.diffuse(open_scene(guide[::4, ::4], guide), rounds=100)
    >>> scene["sharp"].shape, scene.attrs["method"]
    ((32, 32), 'gad-unlearned')
    """
    pair = build_image_pair(scene)
    problem = build_diffusion_problem(pair)
    if "features" in scene:
        model_kind = MODEL_KIND.get(scene, "custom")
        method = "gad" if model_kind == "gad" else f"gad-{model_kind}"
        attributes = get_model_attributes(scene)
        features = get_finite_variable(scene, "features")
        default_rounds, default_k = _LEARNED_ITERATIONS, GRAPH_K.get(scene, _UNLEARNED_K)
    else:
        method, attributes = "gad-unlearned", {}
        features = np.concatenate([standardise_guide(pair), problem.initial[None]])
        default_rounds, default_k = _UNLEARNED_ITERATIONS, _UNLEARNED_K
    rounds = require_count("rounds", default_rounds if rounds is None else rounds, minimum=0)
    k = require_positive("k", default_k if k is None else k)
    standardised = (
        run_diffusion(problem, compute_conductances(features, k), rounds) - problem.offset
    )
    sharp = pair.normalisation.infrared.inverse(standardised)
    return assign_sharp(scene, sharp, method=method, **attributes)
