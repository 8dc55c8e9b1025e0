"""`batch`: resumable upsampling of many frames."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from infrasharp.cluster import connect_to_scheduler
from infrasharp.io.saving import WRITABLE_SUFFIXES
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.errors import InfrasharpError, InputError
from infrasharp.stages.geometry.rig import Rig
from infrasharp.workflow.methods import resolve_method
from infrasharp.workflow.options import RegistrationOptions, RepairMode
from infrasharp.workflow.sources import Source

from .execution import execute_jobs
from .jobs import BatchSettings, Job, plan_jobs
from .ownership import OutputPolicy, check_output_names
from .pairing import FilePair, pair_files
from .records import RECORD_DIRECTORY_NAME
from .staging import finish_staged_output


class Outcome(NamedTuple):
    """The result of `batch`.

    Attributes
    ----------
    written : list of pathlib.Path
        The outputs that this call wrote.
    skipped : list of pathlib.Path
        The outputs that were already up to date.
    failed : dict of str to str
        The error message of each failed frame, by file name and, in a time stack, frame index.
    unpaired : list of pathlib.Path
        The input files for which no unique counterpart was found.
    """

    written: list[Path]
    skipped: list[Path]
    failed: dict[str, str]
    unpaired: list[Path]


def batch(
    infrared: PathLike,
    guide: PathLike | None = None,
    *,
    output: PathLike,
    suffix: str = ".tif",
    overwrite: bool = False,
    reading: Mapping[str, Any] | None = None,
    guide_reading: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    rig: Rig | PathLike | None = None,
    method: PathLike | None = None,
    align: bool | None = True,
    scale: float | None = None,
    weight: ArrayLike | None = None,
    units: str | None = None,
    repair: RepairMode | None = True,
    dark: Source | None = None,
    flat: Source | None = None,
    disparity: Source | None = None,
    depth: Source | None = None,
    strict: bool | None = True,
    keep: bool | None = False,
    device: str | None = "cpu",
) -> Outcome:
    """Upsample every frame of a directory or a time stack to its own output file.

    A frame that cannot be read or registered is reported, and the others continue. A repeated call
    skips each complete output whose input files, options, model and infrasharp version are
    unchanged, and recomputes the others. An output is replaced only when its successor is complete.

    Parameters
    ----------
    infrared : str or path-like
        A directory of images, or one file. Each frame of a time stack has its own output.
    guide : str or path-like, optional
        A directory whose files are paired with the infrared files by name, or one file for all
        of them. A time stack of guides is paired frame by frame. By default, the guides are the
        files in `infrared` that have a word such as "vis" or "rgb" in their names.
    output : str or path-like
        The output directory, which is created if necessary. Outputs take the infrared files' names.
    suffix : str, default ".tif"
        The output format, as for `save`.
    overwrite : bool, default False
        Also replace files that were computed from other inputs, modified afterwards, or not
        written by a batch. By default, their frames are reported as failed.
    reading, guide_reading : mapping, optional
        Keyword arguments of `read` for the infrared files and the guide files.
    scheduler : str, optional
        The address of a dask scheduler. Its workers must have access to the same paths.
    progress : bool, default True
        Show a progress bar.
    rig, method, align, scale, weight, units, repair, dark, flat, disparity, depth, keep, device
        As for `upsample`, and shared by all frames. None selects the default.
    strict : bool, default True
        Has no effect: a frame whose registration fails is always reported as failed.

    Returns
    -------
    Outcome
        A named tuple of `written`, `skipped` and `unpaired`, which are lists of paths, and
        `failed`, which maps the name of each failed frame to its error message.

    Raises
    ------
    InputError
        If there are no images, `output` is an input directory, an option is invalid, two frames
        have the same output name, `output` would contain the results of different methods or
        models, or the scheduler cannot be reached.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> import infrasharp
    >>> Path("frames").mkdir()
    >>> for index in range(2):
    ...     np.save(f"frames/ir_{index}.npy", np.full((8, 10), 20.0 + index))
    >>> options = {"output": "sharp", "scale": 2, "method": "bicubic", "progress": False}
    >>> [path.name for path in infrasharp.batch("frames", **options).written]
    ['ir_0.tif', 'ir_1.tif']
    >>> len(infrasharp.batch("frames", **options).skipped)
    2
    """
    if suffix not in WRITABLE_SUFFIXES:
        raise InputError(
            f"suffix {suffix!r} is not a known type; choose from {', '.join(WRITABLE_SUFFIXES)}"
        )
    output_directory = Path(output).resolve()
    infrared_path = Path(infrared).resolve()
    guide_path = None if guide is None else Path(guide).resolve()
    if output_directory in (infrared_path, guide_path):
        raise InputError(f"output {output} contains the inputs; choose another output directory")

    registration = RegistrationOptions(
        rig=rig,
        align=True if align is None else align,
        repair=True if repair is None else repair,
        dark=dark,
        flat=flat,
        disparity=disparity,
        depth=depth,
        strict=True,
        device="cpu" if device is None else device,
    )
    settings = BatchSettings(
        reading=dict(reading or {}),
        guide_reading=dict(guide_reading or {}),
        method=None if method is None else resolve_method(method, registration.device),
        registration=registration.read_files(),
        scale=scale,
        weight=weight,
        units=units,
        keep=bool(keep),
    )

    pairs, unpaired = pair_files(infrared_path, guide_path)
    if not pairs and not unpaired:
        raise InputError(f"{infrared} contains no images; check the path")
    outcome = Outcome(written=[], skipped=[], failed={}, unpaired=unpaired)
    jobs = _plan_all_jobs(pairs, output_directory, suffix, settings, outcome)
    check_output_names(jobs, settings)
    policy = OutputPolicy(settings)
    pending = _select_pending_jobs(jobs, policy, overwrite, outcome)
    policy.check_single_model(output_directory, pending)

    with connect_to_scheduler(scheduler) as client:
        (output_directory / RECORD_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
        completed = tqdm(
            execute_jobs(pending, settings, policy.settings_fingerprint, client),
            desc="frames",
            total=len(jobs),
            initial=len(jobs) - len(pending),
            disable=not progress,
        )
        for job, error_message in completed:
            if error_message is None:
                outcome.written.append(job.output)
            elif job.output.exists():
                outcome.failed[job.name] = f"{error_message} ({job.output} is from an earlier run)"
            else:
                outcome.failed[job.name] = error_message
    outcome.written.sort()
    return outcome


def _plan_all_jobs(
    pairs: list[FilePair],
    output_directory: Path,
    suffix: str,
    settings: BatchSettings,
    outcome: Outcome,
) -> list[Job]:
    """Return the jobs of all `pairs`; add the pairs that cannot be opened to `outcome.failed`."""
    stem_counts = Counter(pair.infrared.stem.lower() for pair in pairs)
    jobs = []
    for pair in pairs:
        path = pair.infrared
        # Inputs that share a stem keep their suffixes, so that their outputs have distinct names.
        stem = path.stem if stem_counts[path.stem.lower()] == 1 else path.name
        try:
            jobs += plan_jobs(pair, output_directory / stem, suffix, settings)
        except InfrasharpError as error:
            outcome.failed[path.name] = str(error)
    return jobs


def _select_pending_jobs(
    jobs: list[Job], policy: OutputPolicy, overwrite: bool, outcome: Outcome
) -> list[Job]:
    """Return the jobs to run; add the others to `outcome.skipped` or `outcome.failed`."""
    pending = []
    for job in jobs:
        try:
            finish_staged_output(job.output)
            if policy.reuse_output(job):
                outcome.skipped.append(job.output)
                continue
            if not overwrite:
                policy.check_replaceable(job)
            pending.append(job)
        except (InputError, OSError) as error:
            outcome.failed[job.name] = str(error)
    return pending
