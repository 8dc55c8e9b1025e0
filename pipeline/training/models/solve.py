"""The graph-regularised solve for a batch of patches, differentiated implicitly.

With A = D'WD + lam L, the correction x = y - p satisfies A x = D'W (s - Dp). It is solved in
torch, on the training device, by a fixed number of preconditioned conjugate-gradient iterations.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from infrasharp.stages.numerics.affinity import GraphSettings

Operator = Callable[[Tensor], Tensor]
# The condition number is estimated as the ratio of the extreme edge weights. Below this `lam` it
# grows further, because the preconditioner ignores the aliasing in D.
_MIN_WELL_CONDITIONED_LAM = 0.06
_ITERATIONS_PER_ROOT_CONDITION = 3.5
# The preconditioner's uniform edge weight, as a fraction of the mean edge weight.
_UNIFORM_EDGE_FRACTION = 0.5


class DenseSeparable(NamedTuple):
    """A separable operator as one dense (output, input) matrix for each axis."""

    rows: Tensor
    columns: Tensor

    def apply(self, images: Tensor) -> Tensor:
        """Apply the operator to the last two axes of `images`."""
        return self.rows @ images @ self.columns.T

    def apply_adjoint(self, images: Tensor) -> Tensor:
        """Apply the transposed operator to the last two axes of `images`."""
        return self.rows.T @ images @ self.columns


def solve_graph(
    prediction: Tensor,
    features: Tensor,
    lam: Tensor,
    weight: Tensor,
    samples: Tensor,
    sensor: DenseSeparable,
    settings: GraphSettings,
    iteration_count: int | None = None,
) -> Tensor:
    """Return y for a (batch, row, column) `prediction` and (batch, feature, ...) `features`."""
    if iteration_count is None:
        condition = (1 + 1 / settings.floor) * max(_MIN_WELL_CONDITIONED_LAM / settings.lam, 1)
        iteration_count = round(_ITERATIONS_PER_ROOT_CONDITION * math.sqrt(condition))
    down = lam * _compute_affinity(features.diff(dim=2), settings)
    right = lam * _compute_affinity(features.diff(dim=3), settings)

    def apply_system(x: Tensor) -> Tensor:
        return sensor.apply_adjoint(weight * sensor.apply(x)) - compute_divergence(x, down, right)

    with torch.no_grad():
        uniform_edge = _UNIFORM_EDGE_FRACTION * right.mean(dim=(1, 2), keepdim=True)
        precondition = _build_dct_preconditioner(uniform_edge, sensor)

    def apply_inverse(b: Tensor) -> Tensor:
        return _run_conjugate_gradients(apply_system, precondition, b, iteration_count)

    b = sensor.apply_adjoint(weight * (samples - sensor.apply(prediction)))
    x = apply_inverse(b)
    # The residual is zero at the solution, so dx = A^-1 d(residual) with x held constant.
    return prediction + x + _ImplicitGradient.apply(b - apply_system(x), apply_inverse)


class _ImplicitGradient(torch.autograd.Function):
    """Zero, with the derivative of a symmetric operator applied to `residual`."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, apply_inverse: Operator) -> Tensor:
        ctx.apply_inverse = apply_inverse
        return torch.zeros_like(residual)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.apply_inverse(gradient), None


def compute_divergence(images: Tensor, down: Tensor, right: Tensor) -> Tensor:
    """Return -L images, for the weights of the downward and rightward edges."""
    vertical = functional.pad(down * images.diff(dim=1), (0, 0, 1, 1)).diff(dim=1)
    horizontal = functional.pad(right * images.diff(dim=2), (1, 1)).diff(dim=2)
    return vertical + horizontal


def _compute_affinity(differences: Tensor, settings: GraphSettings) -> Tensor:
    """Apply the rule of `compute_affinities` to feature differences along one axis."""
    distance = differences.abs().pow(settings.exponent).mean(dim=1)
    return (-distance / settings.mu).exp() + settings.floor


def _build_dct_preconditioner(edge_weight: Tensor, sensor: DenseSeparable) -> Operator:
    """Approximate A^-1 for uniform edges and unit weights by its diagonal in the DCT basis."""
    bases, laplacian_spectra, sensor_spectra = [], [], []
    for matrix in sensor:
        size = matrix.shape[1]
        indices = torch.arange(size, device=matrix.device, dtype=matrix.dtype)
        frequencies = math.pi / size * indices
        basis = functional.normalize(torch.outer(frequencies, indices + 0.5).cos())
        bases.append(basis)
        laplacian_spectra.append(2 - 2 * frequencies.cos())
        sensor_spectra.append((matrix @ basis.T).square().sum(dim=0))
    dct = DenseSeparable(*bases)
    laplacian_spectrum = laplacian_spectra[0][:, None] + laplacian_spectra[1]
    spectrum = edge_weight * laplacian_spectrum + torch.outer(*sensor_spectra)
    return lambda residual: dct.apply_adjoint(dct.apply(residual) / spectrum)


@torch.no_grad()
def _run_conjugate_gradients(
    apply_system: Operator, precondition: Operator, b: Tensor, iteration_count: int
) -> Tensor:
    """Solve A x = b from x = 0, independently for each image of the batch."""

    def compute_dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum(dim=(1, 2), keepdim=True) + torch.finfo(b.dtype).tiny

    x, residual, direction = torch.zeros_like(b), b, precondition(b)
    energy = compute_dot(residual, direction)
    for _ in range(iteration_count):
        product = apply_system(direction)
        step_length = energy / compute_dot(direction, product)
        x = x.addcmul(step_length, direction)
        residual = residual.addcmul(step_length, product, value=-1)
        preconditioned = precondition(residual)
        previous_energy, energy = energy, compute_dot(residual, preconditioned)
        direction = preconditioned.addcmul(energy / previous_energy, direction)
    return x
