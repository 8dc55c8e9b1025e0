"""The stream of training batches: optionally prepared in worker processes."""

import copy
import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from infrasharp.stages._utils.threads import disable_threading

from .data.corpus import Corpus
from .models import Model
from .models.base import Arrays, Tensors


class BatchDataset(Dataset):
    """The batch for each step, which depends only on `seed` and the step."""

    def __init__(self, model: Model, corpus: Corpus, pixel_count: int, seed: int) -> None:
        self._model = copy.deepcopy(model).cpu()
        self._corpus, self._pixel_count, self._seed = corpus, pixel_count, seed

    def __getitem__(self, step: int) -> Tensors:
        if worker := get_worker_info():
            self._corpus.select_scene_shard(worker.id, worker.num_workers)
        rng = np.random.default_rng([self._seed, step])
        with disable_threading():
            return convert_to_tensors(
                self._model.sample_batch(self._corpus, rng, self._pixel_count)
            )


def convert_to_tensors(arrays: Arrays) -> Tensors:
    """Copy each array to a contiguous tensor."""
    return {name: torch.from_numpy(array.copy()) for name, array in arrays.items()}


def iter_batches(dataset: BatchDataset, first_step: int, worker_count: int) -> Iterator[Tensors]:
    """Yield the batches of consecutive steps indefinitely."""
    steps = itertools.count(first_step)
    return iter(DataLoader(dataset, batch_size=None, sampler=steps, num_workers=worker_count))
