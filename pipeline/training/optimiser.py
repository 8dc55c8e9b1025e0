"""The parameter update and its learning-rate schedule."""

import math

import torch
from torch import Tensor, nn

from .models import Model

_WEIGHT_DECAY = 0.03
_ADAM_BETAS = (0.9, 0.99)
# Muon scales its updates to this fraction of Adam's RMS, so Adam's rate is scaled to match.
_ADAM_RATE_FRACTION = 0.2
_MAX_GRADIENT_NORM = 2.0
_WARMUP_STEPS = 100
# The learning rate decays linearly over this last fraction of the run, to the final fraction.
_DECAY_FRACTION, _FINAL_RATE_FRACTION = 2 / 3, 0.02


class Optimiser:
    """Muon for the hidden convolution kernels and Adam for the rest; a preset uses Adam alone."""

    def __init__(self, model: Model, states: list[dict] | None = None) -> None:
        self._model = model
        layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
        self._kernels = [] if model.adam else [layer.weight for layer in layers[:-1]]
        self._matrices = [_view_as_matrix(kernel) for kernel in self._kernels]
        kernel_ids = {id(kernel) for kernel in self._kernels}
        others = [parameter for parameter in model.parameters() if id(parameter) not in kernel_ids]
        # Each optimiser, with its fraction of the learning rate.
        self._optimisers: dict[torch.optim.Optimizer, float]
        if model.adam:
            self._optimisers = {torch.optim.Adam(others, betas=model.adam.betas): 1}
        else:
            muon = torch.optim.Muon(
                self._matrices, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
            )
            adam = torch.optim.Adam(others, betas=_ADAM_BETAS)
            self._optimisers = {muon: 1, adam: _ADAM_RATE_FRACTION}
        if states:
            for optimiser, state in zip(self._optimisers, states, strict=True):
                optimiser.load_state_dict(state)

    def set_learning_rate(self, peak_rate: float, step: int, progress: float) -> None:
        """Apply warm-up and decay at `progress` (0 to 1); a preset's rate is constant."""
        rate = peak_rate
        if not self._model.adam:
            decay = _FINAL_RATE_FRACTION + (1 - progress) / _DECAY_FRACTION
            rate *= min((step + 1) / _WARMUP_STEPS, 1, decay)
        for optimiser, fraction in self._optimisers.items():
            optimiser.param_groups[0]["lr"] = fraction * rate

    def apply_gradients(self) -> None:
        """Update the parameters, unless the gradient is not finite, and clear the gradients."""
        if math.isfinite(nn.utils.clip_grad_norm_(self._model.parameters(), _MAX_GRADIENT_NORM)):
            for kernel, matrix in zip(self._kernels, self._matrices, strict=True):
                assert kernel.grad is not None
                matrix.grad = kernel.grad.permute(0, 2, 3, 1).flatten(1)
            for optimiser in self._optimisers:
                optimiser.step()
        self._model.zero_grad()

    def get_state(self) -> list[dict]:
        """Return the `states` that resume this optimiser."""
        return [optimiser.state_dict() for optimiser in self._optimisers]


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """Return a matrix that shares the memory of a channels-last kernel."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)
