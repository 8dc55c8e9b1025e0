"""Training of the network in `estimate_disparity`."""

from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor

from infrasharp.stages.registration.stereo.volume import CONTEXT_CHANNEL_COUNT, SLICE_CHANNEL_COUNT
from infrasharp.training.data.corpus import Corpus
from infrasharp.training.data.volumes import sample_cost_volume
from infrasharp.training.networks.matcher import Matcher

from .base import Arrays, Model, Tensors

_VOLUME_SHAPE = (48, 80)
_SLICE_COUNTS = (10, 16, 22)
_PIXELS_PER_VOLUME = 13 * _VOLUME_SHAPE[0] * _VOLUME_SHAPE[1]
# A sample's loss weight is the base weight plus the gain times its expected mismatch cost.
_BASE_SAMPLE_WEIGHT, _MISMATCH_COST_GAIN = 0.7, 6
_WASSERSTEIN_WEIGHT = 0.1


class MatcherModel(Model):
    """The cost-volume network, trained as a classifier of disparity labels."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__(metadata)
        self.network = self.build_network(Matcher)

    def sample_batch(self, corpus: Corpus, rng: Generator, pixel_count: int) -> Arrays:
        slice_count = int(rng.choice(_SLICE_COUNTS))
        volumes = [
            sample_cost_volume(rng, corpus, _VOLUME_SHAPE, slice_count)
            for _ in range(max(pixel_count // _PIXELS_PER_VOLUME, 1))
        ]
        return {
            name: np.concatenate([volume[name] for volume in volumes], dtype=np.float32)
            for name in volumes[0]
        }

    def forward(self, batch: Tensors) -> Tensor:
        """Return the cross-entropy plus the Wasserstein distance, weighted by mismatch cost."""
        target = batch["label_fractions"]
        logits = self.run_network(batch, "volume", "context").reshape(target.shape)
        log_probability = logits.log_softmax(dim=1)
        probability, known_fraction = log_probability.exp(), target.sum(dim=1)
        cumulative_error = (probability * known_fraction[:, None] - target).cumsum(dim=1)
        wasserstein = cumulative_error.abs().sum(dim=1)
        cross_entropy = -(target * log_probability).sum(dim=1)
        expected_cost = (probability.detach() * batch["mismatch_cost"]).sum(dim=1)
        sample_weight = _BASE_SAMPLE_WEIGHT + _MISMATCH_COST_GAIN * expected_cost
        loss = sample_weight * (_WASSERSTEIN_WEIGHT * wasserstein + cross_entropy)
        return loss.sum() / known_fraction.sum().clamp(min=1)

    def build_example_inputs(self, size: int) -> Arrays:
        rng, height, width = np.random.default_rng(0), 8 * size, 8 * size + 16
        return {
            "volume": rng.random((size + 3, SLICE_CHANNEL_COUNT, height, width), np.float32),
            "context": rng.random((1, CONTEXT_CHANNEL_COUNT, 2 * height, 2 * width), np.float32),
        }
