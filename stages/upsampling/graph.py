"""The stages that build the pixel graph and solve the graph-regularised least-squares problem."""

import numpy as np
import xarray as xr
from scipy import sparse

from infrasharp.stages._utils.validation import require_count, require_positive
from infrasharp.stages.dataset.attributes import ATTRIBUTES, MODEL_KIND
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS, assign_variables, get_variable
from infrasharp.stages.dataset.radiance import convert_to_linear
from infrasharp.stages.dataset.scene import (
    assign_sharp,
    get_finite_variable,
    get_measurement,
    get_model_attributes,
)
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.numerics.affinity import GraphSettings, compute_affinities
from infrasharp.stages.numerics.normalise import fit_standardisation
from infrasharp.stages.solver import Solver, System, build_adjacency, build_laplacian

# The largest error allowed at any one pixel, as a multiple of the RMS tolerance.
_MAX_ERROR_RATIO = 5


@map_over_frames(outputs=("affinity",))
def build_graph(
    scene: xr.Dataset,
    *,
    mu: float | None = None,
    exponent: float | None = None,
    floor: float | None = None,
) -> xr.Dataset:
    """Compute the edge weights of the 4-connected pixel graph from ``features``.

    The weight between neighbours i and j is ``exp(-mean(|fi - fj| ** exponent) / mu) + floor``.
    Each option defaults to the value that `extract_features` recorded for its model.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene with ``features`` (feature, y, x).
    mu : float, optional
        The feature distance at which the weight falls by a factor of e.
    exponent : float, optional
        The exponent of the feature differences.
    floor : float, optional
        The minimum weight, which keeps the graph connected. Values far below 1e-3 let small
        regions leave the range of the data.

    Returns
    -------
    xarray.Dataset
        `scene` with ``affinity`` (edge, y, x), the weights to the right and downward neighbours,
        and the attributes ``graph_mu``, ``graph_exponent`` and ``graph_floor``.

    Raises
    ------
    InputError
        If ``features`` is missing or not finite, or an option is not positive and finite.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = stages.extract_features(open_scene(guide[::4, ::4], guide))
    >>> stages.build_graph(scene, floor=0.1)["affinity"].shape
    (2, 32, 32)
    """
    settings = _resolve_settings(scene, {"mu": mu, "exponent": exponent, "floor": floor})
    affinity = compute_affinities(get_finite_variable(scene, "features"), settings)
    return assign_variables(
        scene,
        {"affinity": affinity},
        graph_mu=settings.mu,
        graph_exponent=settings.exponent,
        graph_floor=settings.floor,
    )


def adjacency_matrix(scene: xr.Dataset) -> sparse.csr_array:
    """Return the symmetric weighted adjacency matrix of the pixel graph.

    Parameters
    ----------
    scene : xarray.Dataset
        A single-frame scene with ``affinity``, from `build_graph`.

    Returns
    -------
    scipy.sparse.csr_array of shape (pixel_count, pixel_count)
        The edge weights, with pixels in row-major order.

    Raises
    ------
    InputError
        If ``affinity`` is missing or has a time or band dimension.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = stages.build_graph(stages.extract_features(open_scene(guide[::4, ::4], guide)))
    >>> stages.adjacency_matrix(scene).shape
    (1024, 1024)
    """
    return build_adjacency(get_variable(scene, "affinity"))


def laplacian_matrix(scene: xr.Dataset) -> sparse.csr_array:
    """Return the graph Laplacian L, the degree matrix minus `adjacency_matrix`.

    Parameters
    ----------
    scene : xarray.Dataset
        A single-frame scene with ``affinity``, from `build_graph`.

    Returns
    -------
    scipy.sparse.csr_array of shape (pixel_count, pixel_count)
        The Laplacian, with pixels in row-major order.

    Raises
    ------
    InputError
        If ``affinity`` is missing or has a time or band dimension.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = stages.build_graph(stages.extract_features(open_scene(guide[::4, ::4], guide)))
    >>> np.allclose(stages.laplacian_matrix(scene).sum(axis=1), 0)
    True
    """
    return build_laplacian(get_variable(scene, "affinity"))


def sensor_matrix(scene: xr.Dataset) -> sparse.csr_array:
    """Return the sensor operator D, which maps a sharp image to infrared samples.

    Parameters
    ----------
    scene : xarray.Dataset
        An aligned or registered single-frame scene.

    Returns
    -------
    scipy.sparse.csr_array of shape (sample_count, pixel_count)
        The operator, with samples and pixels in row-major order. A sensor blur greatly increases
        the number of non-zeros.

    Raises
    ------
    InputError
        If the infrared has no valid pixel, or the scale is outside 1 to 16.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> stages.sensor_matrix(open_scene(guide[::4, ::4], guide)).shape
    (64, 1024)
    """
    _, _, sensor = get_measurement(scene)
    return sensor.measure.to_sparse()


@map_over_frames(outputs=METHOD_OUTPUTS)
def solve(
    scene: xr.Dataset,
    *,
    lam: float | None = None,
    tolerance: float = 5e-4,
    max_iterations: int = 2000,
) -> xr.Dataset:
    """Solve the graph-regularised least-squares problem for the sharp image.

    The result y minimises ``|W^(1/2) (D y - s)|^2 + lam (y - p)' L (y - p)``, where s is the
    samples, D is `sensor_matrix` and L is `laplacian_matrix`. W is ``solve_weight`` if the scene
    has it and the sample weight otherwise. p is ``prediction``; without one, p = 0, which gives
    the equation of GUNet.

    Parameters
    ----------
    scene : xarray.Dataset
        A scene with ``affinity``, from `build_graph`.
    lam : float, optional
        The regularisation weight; the model's by default. Increase it for noisy samples.
    tolerance : float, default 5e-4
        The target RMS error against the exact solution, as a fraction of the standard deviation
        of the samples. The target for any one pixel is five times this.
    max_iterations : int, default 2000
        The maximum number of conjugate-gradient iterations.

    Returns
    -------
    xarray.Dataset
        `scene` with ``sharp`` (y, x) in the units of the infrared, ``flags`` (y, x), and the
        convergence record as ``solver_*`` attributes.

    Raises
    ------
    InputError
        If ``affinity`` is missing or negative, an input variable is not finite, `lam` or
        `tolerance` is not positive and finite, or `max_iterations` is not a positive integer.
    ConvergenceError
        If the error is above `tolerance` after `max_iterations`.

    References
    ----------
    Sippel, Seiler and Kaup, "A Guided Upsampling Network for Short Wave Infrared Images Using
    Graph Regularization", ICASSP 2024.

    Examples
    --------
    >>> import numpy as np
    >>> from infrasharp import open_scene, stages
    >>> guide = np.tri(32)
    >>> scene = open_scene(guide[::4, ::4], guide)
    >>> scene = scene.pipe(stages.extract_features).pipe(stages.build_graph).pipe(stages.solve)
    >>> scene["sharp"].shape
    (32, 32)
    """
    lam = _resolve_settings(scene, {"lam": lam}).lam
    tolerance = require_positive("tolerance", tolerance)
    max_iterations = require_count("max_iterations", max_iterations)
    samples, weight, sensor = get_measurement(scene)
    if "solve_weight" in scene:
        weight = get_finite_variable(scene, "solve_weight")
    affinity = get_finite_variable(scene, "affinity")
    if affinity.min() < 0:
        raise InputError(f"'affinity' has negative weights, down to {affinity.min():g}; clip at 0")

    # The offset is restored last, so that float32 resolves faint detail on a large mean.
    standardisation = fit_standardisation(samples, weight)
    offset = standardisation.offset
    std = abs(standardisation.signed_std) or 1
    if "prediction" in scene:
        prediction = convert_to_linear(scene, get_finite_variable(scene, "prediction"))
        sharp = np.asarray(prediction - offset, np.float32)
    else:
        sharp = np.zeros(sensor.fine, np.float32)

    # The unknown is the standardised correction (y - p) / std.
    residual = (samples - offset - sensor.measure(sharp)) / std
    solver = Solver(
        System(sensor.measure, weight, affinity, lam), peak_error_ratio=_MAX_ERROR_RATIO
    )
    solution = solver.solve_least_squares(residual, tolerance, max_iterations)
    sharp += np.multiply(solution.x, std, out=solution.x)
    sharp += offset
    return assign_sharp(
        scene,
        sharp,
        get_variable(scene, "uncertainty") if "uncertainty" in scene else None,
        method=MODEL_KIND.get(scene, "graph"),
        **get_model_attributes(scene.assign_attrs(graph_lam=lam)),
        solver_history=np.array(solution.residuals),
        solver_iterations=solution.iterations,
        solver_residual=solution.residuals[-1],
        solver_error=solution.error * std,
        solver_preconditioner=solution.preconditioner,
    )


def _resolve_settings(scene: xr.Dataset, overrides: dict[str, float | None]) -> GraphSettings:
    """Take each setting from `overrides`, else its `graph_*` attribute, else the default."""
    settings = {}
    for name, default in GraphSettings()._asdict().items():
        value = overrides.get(name)
        if value is None:
            value = ATTRIBUTES[f"graph_{name}"].get(scene, default)
        settings[name] = require_positive(name, value)
    return GraphSettings(**settings)
