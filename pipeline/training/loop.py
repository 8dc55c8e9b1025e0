"""The training loop."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from infrasharp.stages._utils.storage import PathLike, validate_output_path
from infrasharp.stages.errors import InputError

from .checkpoint import load_initial_model, read_checkpoint, write_checkpoint
from .data.corpus import Corpus
from .data.images import ImageSet, load_directory
from .loading import BatchDataset, convert_to_tensors, iter_batches
from .models import Model
from .models.base import Tensors
from .optimiser import Optimiser

_CHECKPOINT_INTERVAL_SECONDS = 120
_SCRATCH_LEARNING_RATE, _FINE_TUNING_LEARNING_RATE = 1.2e-3, 3e-4
# The moving average of the weights spans this fraction of the steps so far, up to the maximum.
_AVERAGE_WINDOW_FRACTION, _MAX_AVERAGE_WINDOW_STEPS = 0.1, 500
# For each directory. A preset's batches are larger and slower.
_VALIDATION_BATCH_COUNT, _PRESET_VALIDATION_BATCH_COUNT = 12, 3


@dataclass
class _RunState:
    """The progress of a run, as a checkpoint stores it."""

    learning_rate: float
    step: int = 0
    seconds: float = 0.0
    history: list[tuple[int, float]] = field(default_factory=list)


@dataclass(frozen=True)
class _Budget:
    """The length of a run: `cpu_minutes` or `minutes` if one is given, and otherwise `steps`."""

    steps: int
    cpu_minutes: float | None
    minutes: float | None

    def __post_init__(self) -> None:
        durations = [value for value in (self.cpu_minutes, self.minutes) if value is not None]
        if self.steps < 1 or len(durations) > 1 or not all(value > 0 for value in durations):
            raise InputError(
                f"steps={self.steps}, cpu_minutes={self.cpu_minutes} and minutes={self.minutes} "
                "are not a budget; give at least one step, or one positive duration"
            )

    def read_clock(self) -> float:
        """Return the time in seconds on the clock that the budget counts."""
        return time.monotonic() if self.minutes else time.process_time()

    def get_progress(self, run: _RunState) -> float:
        """Return the fraction of the budget that `run` has used."""
        minutes = self.minutes or self.cpu_minutes
        return run.seconds / (60 * minutes) if minutes else run.step / self.steps


def train(
    folders: Sequence[PathLike],
    checkpoint: PathLike,
    *,
    kind: str = "graph",
    steps: int = 5000,
    cpu_minutes: float | None = None,
    minutes: float | None = None,
    start: PathLike | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    shares: Sequence[float] | None = None,
    learning_rate: float | None = None,
    pixels: int | None = None,
    device: str = "auto",
    workers: int = 0,
    seed: int = 0,
    progress: bool = True,
) -> list[tuple[int, float]]:
    """Train a model, resuming from `checkpoint` if that file exists.

    Parameters
    ----------
    folders : sequence of path-like
        Directories. Each holds photos or single frames, aligned pairs of equal size named
        ``NAME_guide.*`` and ``NAME_ir.*``, or rectified stereo scenes named ``NAME_left.*``,
        ``NAME_right.*`` and ``NAME_disparity.*``.
    checkpoint : path-like
        A ``.pt`` file, written every two minutes and at the end. It holds a moving average of
        the weights, which `export` converts.
    kind : str
        The name of a learned method, or "matcher" for the network in `estimate_disparity`.
    steps : int
        The total number of steps, including those already in the checkpoint.
    cpu_minutes, minutes : float, optional
        A total budget that replaces `steps`: processor time of the training process over all
        cores, which is the fair budget for a comparison, or wall-clock time.
    start : path-like, optional
        "shipped" for the bundled weights, "scratch", or the path of a checkpoint or an exported
        model. The default is "shipped", or "scratch" with `preset` or `settings`.
    preset : {"paper"}, optional
        Gives gunet or skipnet the network, batches and optimiser of its paper.
    settings : mapping, optional
        Architecture and graph settings of a new model, such as ``{"exponent": 2}`` or
        ``{"width": 64, "pool": True}``.
    shares : sequence of float, optional
        The relative sampling frequency of each directory; equal by default.
    learning_rate : float, optional
        The peak rate; by default 1.2e-3 from scratch and 3e-4 otherwise.
    pixels : int, optional
        High-resolution pixels in a batch. The default for each kind suits a CPU.
    device : {"auto", "cpu", "cuda"}
        The device that trains; "auto" is CUDA if it is available.
    workers : int
        Processes that prepare batches; 0 prepares them in the training process.
    seed : int
        Seeds the initial weights and the batches.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    list of (int, float)
        The step and the validation loss at each checkpoint. It is empty if every directory has
        fewer than five images.

    Raises
    ------
    InputError
        If an option is invalid, a directory holds no usable data, or `checkpoint` is unreadable
        or holds another kind of model.

    Examples
    --------
    >>> from pathlib import Path
    >>> from skimage import data, io
    >>> from infrasharp.training import train
    >>> Path("frames").mkdir()
    >>> io.imsave("frames/camera.png", data.camera())
    >>> train(["frames"], "srcnn.pt", kind="srcnn", steps=2, pixels=5000, progress=False)
    []
    """
    checkpoint = Path(checkpoint)
    start = start or ("scratch" if preset or settings else "shipped")
    validate_output_path(checkpoint, [start], (".pt",))
    torch_device, budget = _resolve_device(device), _Budget(steps, cpu_minutes, minutes)
    frequencies = np.ones(len(folders)) if shares is None else np.array(shares, float)
    if not folders or len(frequencies) != len(folders) or not (frequencies > 0).all():
        raise InputError(
            f"shares={shares} does not fit {len(folders)} directories; give at least one "
            "directory, and one positive share for each"
        )
    if workers < 0:
        raise InputError(f"workers={workers} is negative; give 0 or more")

    torch.manual_seed(seed)
    if checkpoint.exists():
        average, state = read_checkpoint(checkpoint)
    else:
        average, state = load_initial_model(kind, start, preset, settings or {}), {}
    if average.kind != kind:
        raise InputError(
            f"kind={kind!r}, but the initial model is a {average.kind}; give that kind or "
            "another file"
        )
    run = _restore_run_state(state, average, is_from_scratch=start == "scratch")
    run.learning_rate = learning_rate or run.learning_rate

    training_sets, validation_sets = zip(*map(load_directory, map(Path, folders)), strict=True)
    pixel_count = pixels or average.batch_pixels
    dataset = BatchDataset(average, Corpus(training_sets, frequencies), pixel_count, seed)
    validation_batches = _sample_validation_batches(average, validation_sets, pixel_count)
    trainer = _Trainer(average, state, torch_device)
    batches = iter_batches(dataset, run.step, workers)

    checkpoint_time = time.monotonic()
    total_steps = None if cpu_minutes or minutes else steps
    with tqdm(desc="training", total=total_steps, initial=run.step, disable=not progress) as bar:
        while budget.get_progress(run) < 1:
            step_start = budget.read_clock()
            trainer.run_step(next(batches), run, budget.get_progress(run))
            run.step += 1
            run.seconds += budget.read_clock() - step_start
            bar.update()
            fraction = min(budget.get_progress(run), 1)
            if fraction == 1 or time.monotonic() - checkpoint_time > _CHECKPOINT_INTERVAL_SECONDS:
                if validation_batches:
                    loss = trainer.compute_mean_loss(validation_batches)
                    run.history.append((run.step, loss))
                    bar.set_postfix_str(f"{fraction:.0%}, validation loss {loss:.4f}")
                trainer.save_checkpoint(checkpoint, run)
                checkpoint_time = time.monotonic()
    return run.history


class _Trainer:
    """The model being optimised, its optimiser, and the moving average of its weights."""

    def __init__(self, average: Model, state: dict[str, Any], device: torch.device) -> None:
        self._device = device
        self._average = average.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._model = copy.deepcopy(self._average).train()
        if state:
            self._model.load_state_dict(state["model"])
        self._optimiser = Optimiser(self._model, state.get("optimiser"))

    def run_step(self, batch: Tensors, run: _RunState, progress: float) -> None:
        """Optimise on one batch, and update the moving average."""
        self._optimiser.set_learning_rate(run.learning_rate, run.step, progress)
        self._model(self._move_to_device(batch)).backward()
        self._optimiser.apply_gradients()
        window = min(1 + _AVERAGE_WINDOW_FRACTION * run.step, _MAX_AVERAGE_WINDOW_STEPS)
        for average, current in zip(
            self._average.state_dict().values(), self._model.state_dict().values(), strict=True
        ):
            if average.is_floating_point():
                average.lerp_(current, 1 / window)
            else:
                average.copy_(current)

    @torch.no_grad()
    def compute_mean_loss(self, batches: Sequence[Tensors]) -> float:
        """Return the mean loss of the averaged weights."""
        losses = [self._average(self._move_to_device(batch)).item() for batch in batches]
        return float(np.mean(losses))

    def _move_to_device(self, batch: Tensors) -> Tensors:
        """Return `batch` on the training device."""
        return {name: tensor.to(self._device) for name, tensor in batch.items()}

    def save_checkpoint(self, path: Path, run: _RunState) -> None:
        """Write the averaged model and the state that resumes training."""
        state = {"model": self._model.state_dict(), "optimiser": self._optimiser.get_state()}
        write_checkpoint(path, self._average, asdict(run) | state)


def _restore_run_state(state: dict[str, Any], model: Model, is_from_scratch: bool) -> _RunState:
    """Return the progress in a checkpoint's `state`, or that of a new run if it is empty."""
    if state:
        return _RunState(state["learning_rate"], state["step"], state["seconds"], state["history"])
    if model.adam:
        return _RunState(model.adam.learning_rate)
    return _RunState(_SCRATCH_LEARNING_RATE if is_from_scratch else _FINE_TUNING_LEARNING_RATE)


def _sample_validation_batches(
    model: Model, image_sets: Sequence[ImageSet], pixel_count: int
) -> list[Tensors]:
    """Return fixed batches, no larger than the model's default, from each non-empty set."""
    batch_count = _PRESET_VALIDATION_BATCH_COUNT if model.preset else _VALIDATION_BATCH_COUNT
    pixel_count = min(pixel_count, model.batch_pixels)
    corpora = [Corpus([image_set], np.ones(1)) for image_set in image_sets if any(image_set)]
    return [
        convert_to_tensors(model.sample_batch(corpus, np.random.default_rng(index), pixel_count))
        for corpus in corpora
        for index in range(batch_count)
    ]


def _resolve_device(name: str) -> torch.device:
    """Return the torch device for the `device` option."""
    available = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if name != "auto" and name.partition(":")[0] not in available:
        raise InputError(f"torch cannot use device={name!r} here; choose {' or '.join(available)}")
    return torch.device(available[-1] if name == "auto" else name)
