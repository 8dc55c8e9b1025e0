"""Execution of batch jobs in local threads or on a dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

from infrasharp.cluster import limit_worker_threads
from infrasharp.io.saving import save
from infrasharp.stages.errors import InfrasharpError, InputError
from infrasharp.workflow.chain import upsample_scene
from infrasharp.workflow.opening import open_scene

from .fingerprints import VERSION, describe_installation, identify_inputs
from .jobs import BatchSettings, Job
from .pixel_counts import count_flagged_pixels
from .records import Record, compute_file_signatures, write_record
from .staging import stage_output

# With two threads, one job computes while the other reads or writes.
LOCAL_THREAD_COUNT = 2

# Runs a job and returns its error message, or None if it succeeded.
type JobRunner = Callable[[Job], str | None]


def execute_jobs(
    jobs: list[Job], settings: BatchSettings, settings_fingerprint: str, client: Any
) -> Iterator[tuple[Job, str | None]]:
    """Yield each job with its error message or None, in order of completion.

    `client` is a dask client, or None to run in this process.
    """
    runner = partial(_try_job, settings, settings_fingerprint, describe_installation())
    if client is None:
        return _execute_locally(runner, jobs)
    return _execute_on_cluster(runner, jobs, client)


def _execute_locally(runner: JobRunner, jobs: list[Job]) -> Iterator[tuple[Job, str | None]]:
    """Run `jobs` in a thread pool; an interruption cancels those that have not started."""
    pool = ThreadPoolExecutor(LOCAL_THREAD_COUNT)
    try:
        jobs_by_future = {pool.submit(runner, job): job for job in jobs}
        for future in as_completed(jobs_by_future):
            yield jobs_by_future[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _execute_on_cluster(
    runner: JobRunner, jobs: list[Job], client: Any
) -> Iterator[tuple[Job, str | None]]:
    """Run each job as one dask task."""
    import distributed

    # `partial` hides the job from dask's traversal of task arguments.
    jobs_by_future = {client.submit(partial(runner, job), pure=False): job for job in jobs}
    for future in distributed.as_completed(jobs_by_future):
        try:
            error_message = future.result()
        except Exception as error:  # For example, a job that crashes every worker that runs it.
            error_message = repr(error)
        yield jobs_by_future[future], error_message


def _try_job(
    settings: BatchSettings, settings_fingerprint: str, installation: str, job: Job
) -> str | None:
    """Run `job` and return any exception as a message, so that the other jobs continue."""
    try:
        _check_installation(installation)
        with limit_worker_threads():
            _run_job(job, settings, settings_fingerprint)
    except InfrasharpError as error:
        return str(error)
    except Exception as error:
        return repr(error)
    return None


def _check_installation(expected: str) -> None:
    """Raise InputError if this process has another installation than the batch's client."""
    if (actual := describe_installation()) != expected:
        raise InputError(
            f"the worker has {actual}, but the client has {expected}; install one version on both"
        )


def _run_job(job: Job, settings: BatchSettings, settings_fingerprint: str) -> None:
    """Read, upsample and save one frame, and write its record."""
    # Hashed before reading, so that a file which changes meanwhile is stale in the next run.
    inputs = identify_inputs(job, settings)
    infrared = job.infrared.read_image(settings.reading)
    guide = None if job.guide is None else job.guide.read_image(settings.guide_reading)
    scene = open_scene(
        infrared, guide, weight=settings.weight, units=settings.units, scale=settings.scale
    )
    method = settings.methods["guide" in scene]
    scene = upsample_scene(scene, method, settings.registration, settings.keep)
    with stage_output(job.output) as staged_output:
        save(scene, staged_output)
        record = Record(
            inputs=inputs,
            settings=settings_fingerprint,
            version=VERSION,
            method=method.kind,
            model_sha256=method.model_sha256,
            files=compute_file_signatures(staged_output),
            pixel_counts=dict(count_flagged_pixels(scene, staged_output)),
        )
        write_record(staged_output, record)
