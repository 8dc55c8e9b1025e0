"""Training of the `graph` method: the network, then the solve."""

import math
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from infrasharp.stages.numerics.affinity import GraphSettings
from infrasharp.stages.numerics.sensor import Sensor
from infrasharp.stages.solver.strategy import MIN_GEOMETRIC_EDGE_WEIGHT
from infrasharp.stages.upsampling.network_inputs import (
    FineChannel,
    NetworkInputs,
    WindowInputs,
    clamp_detail,
    decode_outputs,
    discount_weight,
)
from infrasharp.stages.upsampling.pair import ImagePair
from infrasharp.training.data.corpus import Corpus
from infrasharp.training.networks.unet import UNet

from .base import Arrays, Model, Tensors, compute_laplace_loss, compute_relative_loss
from .solve import DenseSeparable, solve_graph

# This high affinity floor is as accurate as the default one, and halves the solver's iterations.
_INITIAL_GRAPH_SETTINGS = {"lam": 0.05, "floor": 0.15}
# The weakest edge stays this many times above the geometric preconditioner's limit.
_EDGE_WEIGHT_MARGIN = 4
# The weight of the uncertainty loss, and of the loss on p, which shortens the solve.
_AUXILIARY_LOSS_WEIGHT = 0.05


class GraphModel(Model):
    """The UNet and the learned graph weight `lam`."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.network = self.build_network(UNet)
        self._settings = GraphSettings(**_INITIAL_GRAPH_SETTINGS | metadata.get("graph", {}))
        self.log_lam = nn.Parameter(torch.tensor(math.log(self._settings.lam)))

    @property
    def lam(self) -> Tensor:
        """The learned `lam`, clamped to the range of the geometric preconditioner."""
        min_lam = _EDGE_WEIGHT_MARGIN * MIN_GEOMETRIC_EDGE_WEIGHT / self._settings.floor
        return self.log_lam.exp().clamp(min=min_lam)

    def get_metadata(self) -> dict[str, Any]:
        graph = self._settings._replace(lam=self.lam.item())._asdict()
        return super().get_metadata() | {"graph": graph, "margins": self.network.margins}

    def _build_inputs(self, pair: ImagePair) -> WindowInputs:
        """Return the network's inputs for the whole of `pair`."""
        height, width = pair.sensor.fine
        inputs = NetworkInputs(pair, self.shape["curves"])
        return inputs.build_window_inputs(
            slice(0, height), slice(0, width), max(pair.sensor.coarse)
        )

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        batch = corpus.sample_guided_batch(rng, pixel_count)
        windows = [self._build_inputs(pair) for pair in batch.pairs]
        arrays = batch.to_arrays() | windows[0].inputs
        for name in ("fine", "coarse"):
            arrays[name] = np.concatenate([window.inputs[name] for window in windows])
        for name in ("base", "contrast", "residual_std"):
            arrays[name] = np.stack([getattr(window, name) for window in windows])
        return arrays

    def forward(self, batch: Tensors) -> Tensor:
        packed = self.run_network(batch, "fine", "coarse", "row_link", "column_link")
        outputs = functional.pixel_shuffle(packed.contiguous(), 2).swapaxes(0, 1)
        fine = batch["fine"].swapaxes(0, 1)
        detail, features, log_error, outlier_logit = decode_outputs(outputs, fine)
        base, contrast, truth = batch["base"], batch["contrast"], batch["truth"]
        prediction = base + contrast * clamp_detail(
            detail, fine[FineChannel.NARROW_DETAIL], batch["residual_std"] / contrast
        )
        sensor = DenseSeparable(batch["sensor_rows"], batch["sensor_columns"])
        weight = discount_weight(batch["weight"], sensor.apply(outlier_logit))
        result = solve_graph(
            prediction,
            features.swapaxes(0, 1),
            self.lam,
            weight,
            batch["samples"],
            sensor,
            self._settings,
        )
        auxiliary_loss = compute_relative_loss(prediction, base, truth) + compute_laplace_loss(
            (result - truth) / contrast, log_error
        )
        result_loss = compute_relative_loss(result, base, truth)
        return result_loss.lerp(auxiliary_loss, _AUXILIARY_LOSS_WEIGHT)

    def build_example_inputs(self, size: int) -> Arrays:
        sensor = Sensor((32 * size, 88), (3 * size + 3, 11 + size))
        guide = np.random.default_rng(0).random((3, *sensor.fine), np.float32)
        weight = np.ones(sensor.coarse, np.float32)
        pair = ImagePair(sensor.measure(guide[0] ** 2), weight, guide, sensor)
        return self._build_inputs(pair).inputs
