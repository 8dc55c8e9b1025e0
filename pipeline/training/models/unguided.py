"""Training of the methods without a guide."""

from typing import Any

from numpy.random import Generator
from torch import Tensor

from infrasharp.stages.upsampling.unguided import SUBPIXEL_FACTOR, build_unguided_inputs
from infrasharp.training.data.corpus import Corpus
from infrasharp.training.data.unguided import UnguidedBatch, sample_scale, sample_unguided_batch
from infrasharp.training.networks.unguided import SRCNN, VDSR, SkipNet, Subpixel

from .base import (
    AdamSettings,
    Arrays,
    Model,
    Tensors,
    build_example_image,
    compute_laplace_loss,
    compute_relative_loss,
)
from .solve import DenseSeparable

# In units of the variance of the samples' detail.
_ERROR_FLOOR = 0.03
_UNCERTAINTY_LOSS_WEIGHT = 0.05
_SUBPIXEL_PATCH_SAMPLES = 40
# For each kind: the network, the patch size and the pixels in a batch.
_INTERPOLATED_INPUT_KINDS = {
    "skipnet": (SkipNet, 96, 50_000),
    "vdsr": (VDSR, 48, 14_000),
    "srcnn": (SRCNN, 64, 40_000),
}
_PAPER_PATCH_SIZE, _PAPER_PATCH_COUNT, _PAPER_SCALES = 128, 16, (2, 3, 4)


class _UnguidedModel(Model):
    """A network that predicts the residual of bicubic upsampling."""

    input_channels, output_factor = 1, 1

    def get_metadata(self) -> dict[str, Any]:
        sizes = {"factor": self.output_factor, "tile": 512 // self.output_factor + 64}
        return super().get_metadata() | self.get_tiling_metadata() | sizes

    def _build_arrays(self, batch: UnguidedBatch) -> Arrays:
        """Return the network's input and its target."""
        inputs = build_unguided_inputs(self.kind, batch.detail, batch.sensor)
        return inputs | {"residual": batch.residual}

    def build_example_inputs(self, size: int) -> Arrays:
        return build_example_image(self.input_channels, size)


def _compute_residual_loss(predicted: Tensor, residual: Tensor) -> Tensor:
    """Return the loss relative to bicubic upsampling, whose predicted residual is zero."""
    return compute_relative_loss(predicted, 0 * residual, residual, _ERROR_FLOOR)


class SubpixelModel(_UnguidedModel):
    """The default unguided network, which runs on the sensor grid."""

    batch_pixels = 260_000
    input_channels, output_factor = 2, SUBPIXEL_FACTOR

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.network = self.build_network(Subpixel)

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        scale = sample_scale(rng)
        patch_size = round(_SUBPIXEL_PATCH_SAMPLES * scale)
        patch_count = pixel_count // (SUBPIXEL_FACTOR * _SUBPIXEL_PATCH_SAMPLES) ** 2
        batch = sample_unguided_batch(rng, corpus, scale, patch_size, patch_count)
        rows, columns = batch.sensor.build_cubic(SUBPIXEL_FACTOR)
        resampler = {"resampler_rows": rows.to_dense(), "resampler_columns": columns.to_dense()}
        return self._build_arrays(batch) | resampler

    def forward(self, batch: Tensors) -> Tensor:
        resampler = DenseSeparable(batch["resampler_rows"], batch["resampler_columns"])
        predicted, *log_error = resampler.apply(self.run_network(batch, "image")).unbind(1)
        loss = _compute_residual_loss(predicted, batch["residual"])
        if log_error:
            error = predicted - batch["residual"]
            loss = loss + _UNCERTAINTY_LOSS_WEIGHT * compute_laplace_loss(error, *log_error)
        return loss


class InterpolatedInputModel(_UnguidedModel):
    """A published network whose input is already upsampled by bicubic interpolation."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        network_class, self._patch_size, self.batch_pixels = _INTERPOLATED_INPUT_KINDS[self.kind]
        if self.preset:
            self.shape = {"width": 128, "dropout": 0.3} | self.shape
            self.adam = AdamSettings(1e-4, (0.9, 0.999))
            self._patch_size = _PAPER_PATCH_SIZE
            self.batch_pixels = _PAPER_PATCH_COUNT * _PAPER_PATCH_SIZE**2
        self.network = network_class(**self.shape)

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        scale = float(rng.choice(_PAPER_SCALES)) if self.preset else sample_scale(rng)
        patch_count = pixel_count // self._patch_size**2
        batch = sample_unguided_batch(
            rng, corpus, scale, self._patch_size, patch_count, augment=not self.preset
        )
        return self._build_arrays(batch)

    def forward(self, batch: Tensors) -> Tensor:
        predicted = self.run_network(batch, "image")[:, 0]
        if self.preset:
            return (predicted - batch["residual"]).square().mean()
        return _compute_residual_loss(predicted, batch["residual"])
