"""The guided methods of other papers, trained on the same batches and loss as `graph`."""

import math
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from infrasharp.stages.numerics.affinity import GraphSettings
from infrasharp.stages.solver.strategy import MIN_GEOMETRIC_EDGE_WEIGHT
from infrasharp.stages.upsampling.baselines.diffusion import (
    DIFFUSION_STEP,
    DiffusionProblem,
    build_diffusion_problem,
    run_diffusion,
)
from infrasharp.stages.upsampling.baselines.inputs import (
    build_baseline_inputs,
    upsample_standardised,
)
from infrasharp.training.data.batches import GuidedBatch, sample_gunet_paper_batch
from infrasharp.training.data.corpus import Corpus
from infrasharp.training.networks.guided import FDKN, CompactFeatures, ResNetFeatures

from .base import AdamSettings, Arrays, Model, Tensors, build_example_image, compute_relative_loss
from .solve import DenseSeparable, compute_divergence, solve_graph

# Learned logarithms are stored divided by this gain, which multiplies their learning rate.
_LOGARITHM_GAIN = 20.0
# Affinities vanish far below this feature magnitude, and high exponents overflow above it.
_MAX_FEATURE_MAGNITUDE = 1e3
# The weakest edge stays this many times above the geometric preconditioner's limit.
_EDGE_WEIGHT_MARGIN = 1.2
_INITIAL_DIFFUSION_K = 0.015
_ITERATIONS_WITHOUT_GRADIENT, _ITERATIONS_WITH_GRADIENT = 1500, 64


class _GuidedBaseline(Model):
    """A network whose input is the result of `build_baseline_inputs`."""

    guide_channels, input_channels, guide_range = 3, 4, "standard"

    def _get_input_metadata(self) -> dict[str, Any]:
        """Return the settings that `build_baseline_inputs` reads."""
        return {
            "kind": self.kind,
            "guide_channels": self.guide_channels,
            "guide_range": self.guide_range,
        }

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | self.get_tiling_metadata() | self._get_input_metadata()

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        return self._build_arrays(corpus.sample_guided_batch(rng, pixel_count))

    def _build_arrays(self, batch: GuidedBatch) -> Arrays:
        """Add the network's input and the bicubic baseline to the batch's arrays."""
        metadata = self._get_input_metadata()
        images = [build_baseline_inputs(pair, metadata)["image"] for pair in batch.pairs]
        bicubic = [upsample_standardised(pair) for pair in batch.pairs]
        return batch.to_arrays() | {"image": np.stack(images), "bicubic": np.stack(bicubic)}

    def build_example_inputs(self, size: int) -> Arrays:
        return build_example_image(self.input_channels, size)


class GUNetModel(_GuidedBaseline):
    """The GUNet paper's equation on features of the guide alone, with learned lambda and mu."""

    input_channels = 3

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.guide_range = metadata.get("guide_range", "standard")
        graph = metadata.get("graph", {})
        if self.preset:
            self.network = ResNetFeatures(**self.shape)
            self.guide_channels = self.input_channels = 1
            self.adam, self.batch_pixels = AdamSettings(1e-4, (0.5, 0.999)), 2 * 256**2
            initial = {"lam": 1.0, "mu": 0.01, "floor": 1e-3}
        else:
            self.network = CompactFeatures(self.input_channels, **self.shape)
            # The initial mu halves the affinity at about the same distance for every exponent.
            mu = 0.02 ** (graph.get("exponent", 1.5) / 1.5)
            initial = {"lam": 0.01, "mu": mu, "floor": 0.01}
        self._settings = GraphSettings(**initial | graph)
        lam_and_mu = torch.tensor([self._settings.lam, self._settings.mu])
        self.logarithms = nn.Parameter(lam_and_mu.log() / _LOGARITHM_GAIN)

    def load_pretrained_weights(self) -> None:
        if self.preset:
            self.network.load_imagenet_weights()

    def _get_lam_and_mu(self) -> tuple[Tensor, Tensor]:
        """Return the learned values; without a preset, `lam` suits the geometric preconditioner."""
        lam, mu = (_LOGARITHM_GAIN * self.logarithms).exp()
        if self.preset:
            return lam, mu
        min_lam = _EDGE_WEIGHT_MARGIN * MIN_GEOMETRIC_EDGE_WEIGHT / self._settings.floor
        return lam.clamp(min=min_lam), mu

    def get_metadata(self) -> dict[str, Any]:
        lam, mu = self._get_lam_and_mu()
        graph = self._settings._replace(lam=lam.item(), mu=mu.item())._asdict()
        return super().get_metadata() | {"graph": graph}

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        if self.preset:
            batch = sample_gunet_paper_batch(rng, corpus.require_photos(), pixel_count)
            return self._build_arrays(batch)
        return super().sample_batch(corpus, rng, pixel_count)

    def forward(self, batch: Tensors) -> Tensor:
        lam, mu = self._get_lam_and_mu()
        features = self.run_network(batch, "image") * mu ** (-1 / self._settings.exponent)
        result = solve_graph(
            torch.zeros_like(batch["bicubic"]),
            features.clamp(-_MAX_FEATURE_MAGNITUDE, _MAX_FEATURE_MAGNITUDE),
            lam,
            batch["weight"],
            batch["samples"],
            DenseSeparable(batch["sensor_rows"], batch["sensor_columns"]),
            self._settings._replace(mu=1.0),
        )
        return compute_relative_loss(result, batch["bicubic"], batch["truth"])


class FDKNModel(_GuidedBaseline):
    """The fast deformable kernel network."""

    batch_pixels = 60_000

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.network = FDKN(**self.shape)

    def forward(self, batch: Tensors) -> Tensor:
        result = self.run_network(batch, "image")[:, 0]
        return compute_relative_loss(result, batch["bicubic"], batch["truth"])


class DiffusionModel(_GuidedBaseline):
    """Guided anisotropic diffusion: many iterations in Numba, then a few with a gradient."""

    batch_pixels = 50_000

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.network = CompactFeatures(self.input_channels, **self.shape)
        k = metadata.get("graph", {}).get("k", _INITIAL_DIFFUSION_K)
        self.log_k = nn.Parameter(torch.tensor(math.log(k) / _LOGARITHM_GAIN))

    @property
    def k(self) -> Tensor:
        """The feature distance that halves the conductance."""
        return (_LOGARITHM_GAIN * self.log_k).exp()

    def get_metadata(self) -> dict[str, Any]:
        return super().get_metadata() | {"graph": {"k": self.k.item()}}

    def _build_arrays(self, batch: GuidedBatch) -> Arrays:
        problems = [build_diffusion_problem(pair) for pair in batch.pairs]
        return super()._build_arrays(batch) | {
            "positive_samples": np.stack([problem.samples for problem in problems]),
            "offset": np.array([problem.offset for problem in problems], np.float32)[:, None, None],
            "row_edges": problems[0].row_edges,
            "column_edges": problems[0].column_edges,
        }

    def forward(self, batch: Tensors) -> Tensor:
        features = self.run_network(batch, "image") / self.k
        right = 1 / (1 + features.diff(dim=3).abs().mean(dim=1).square())
        down = 1 / (1 + features.diff(dim=2).abs().mean(dim=1).square())
        conductance = torch.stack(
            [functional.pad(right, (0, 1)), functional.pad(down, (0, 0, 0, 1))], dim=1
        )
        edges = batch["row_edges"].numpy(force=True), batch["column_edges"].numpy(force=True)
        problems = []
        for initial, samples, patch_conductance in zip(
            (batch["bicubic"] + batch["offset"]).numpy(force=True),
            batch["positive_samples"].numpy(force=True),
            conductance.numpy(force=True),
            strict=True,
        ):
            problem = DiffusionProblem(initial, samples, 0.0, *edges)
            diffused = run_diffusion(problem, patch_conductance, _ITERATIONS_WITHOUT_GRADIENT)
            problems.append(problem._replace(initial=diffused))
        result = run_differentiable_diffusion(problems, conductance, _ITERATIONS_WITH_GRADIENT)
        return compute_relative_loss(result - batch["offset"], batch["bicubic"], batch["truth"])


def run_differentiable_diffusion(
    problems: list[DiffusionProblem], conductance: Tensor, iteration_count: int
) -> Tensor:
    """Compute `run_diffusion` in torch, for problems that share one sensor."""

    def build_cell_sums(edges: np.ndarray) -> Tensor:
        cell_sizes = torch.from_numpy(np.diff(edges))
        return torch.eye(len(cell_sizes)).repeat_interleave(cell_sizes, 1).to(conductance)

    images = torch.from_numpy(np.stack([problem.initial for problem in problems])).to(conductance)
    samples = torch.from_numpy(np.stack([problem.samples for problem in problems])).to(conductance)
    cell_sums = DenseSeparable(
        build_cell_sums(problems[0].row_edges), build_cell_sums(problems[0].column_edges)
    )
    expected_sums = samples * cell_sums.apply(torch.ones_like(images))
    right = DIFFUSION_STEP * conductance[:, 0, :, :-1]
    down = DIFFUSION_STEP * conductance[:, 1, :-1]
    for _ in range(iteration_count):
        images = images + compute_divergence(images, down, right)
        ratio = torch.where(samples > 0, expected_sums / (cell_sums.apply(images) + 1e-8), 1)
        images = images * cell_sums.apply_adjoint(ratio)
    return images
