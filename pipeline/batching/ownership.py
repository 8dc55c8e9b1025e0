"""The rules that decide whether a batch skips, writes or must not replace an output."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from infrasharp.io.companions import list_image_files
from infrasharp.io.saving import list_output_files
from infrasharp.stages.errors import InputError

from .fingerprints import InputIdentity, compute_settings_fingerprint, identify_inputs
from .jobs import BatchSettings, Job
from .legacy_records import is_legacy_match, list_legacy_fingerprints
from .records import (
    LegacyRecord,
    Record,
    get_record_path,
    list_recorded_outputs,
    read_record,
    write_record,
)

_OVERWRITE_ADVICE = (
    "move it away, choose another output directory, or pass overwrite=True (--overwrite)"
)
# The files that an output with a format 1 record consists of, besides the main file.
_LEGACY_SIDECAR_SUFFIXES = {".hdr": ".img"}


@dataclass
class OutputPolicy:
    """The comparison of existing outputs with the `settings` of a batch."""

    settings: BatchSettings

    @cached_property
    def settings_fingerprint(self) -> str:
        """The `Record.settings` of this batch's outputs."""
        return compute_settings_fingerprint(self.settings)

    @cached_property
    def _legacy_fingerprints(self) -> list[str]:
        return list_legacy_fingerprints(self.settings)

    def reuse_output(self, job: Job) -> bool:
        """Return whether the output is up to date; if so, record the inputs' current location."""
        record = read_record(job.output)
        if not isinstance(record, Record) or record.settings != self.settings_fingerprint:
            return False
        for name, signature in record.files.items():
            if signature.classify_file(job.output.with_name(name)) != "intact":
                return False
        inputs = identify_inputs(job, self.settings)
        if _get_contents(inputs) != _get_contents(record.inputs):
            return False
        if inputs != record.inputs:
            write_record(job.output, record._replace(inputs=inputs))
        return True

    def check_replaceable(self, job: Job) -> None:
        """Raise InputError unless every existing file of the output belongs to `job`'s inputs."""
        existing = [path for path in list_output_files(job.output) if path.exists()]
        if get_record_path(job.output).exists():
            existing = [path for path in existing if path.stat().st_size > 0]
        record = read_record(job.output)
        for path in existing:
            if conflict := self._describe_conflict(path, job, record):
                raise InputError(f"{path} {conflict}; {_OVERWRITE_ADVICE}")

    def check_single_model(self, output_directory: Path, pending: list[Job]) -> None:
        """Raise InputError if `pending` would leave outputs of another model in the directory."""
        if not pending:
            return
        models = self.settings.list_models()
        replaced = {job.output for job in pending}
        for output in list_recorded_outputs(output_directory):
            record = None if output in replaced else read_record(output)
            if record is None:
                continue
            if isinstance(record, LegacyRecord):
                origin = "an unrecorded model of infrasharp 0.2.0 or earlier"
            elif (record.method, record.model_sha256) not in models:
                origin = f"another method or model ({record.method}, infrasharp {record.version})"
            else:
                continue
            raise InputError(
                f"{output} was computed with {origin}, and this batch would not recompute it; "
                "choose another output directory, move such outputs away, or pass overwrite=True "
                "(--overwrite) if they have the names of this batch's outputs"
            )

    def _describe_conflict(
        self, path: Path, job: Job, record: Record | LegacyRecord | None
    ) -> str | None:
        """Return the reason why `job` must not replace the existing file `path`, if any."""
        if isinstance(record, Record) and path.name in record.files:
            if not _are_same_inputs(identify_inputs(job, self.settings), record.inputs):
                return "was computed from other inputs"
            if record.files[path.name].classify_file(path) == "modified":
                return "was modified after the batch wrote it"
            return None
        if isinstance(record, LegacyRecord) and path in _list_legacy_files(job.output):
            if not is_legacy_match(record.made_from, job, self._legacy_fingerprints):
                return "was computed by infrasharp 0.2.0 or earlier from other inputs or options"
            return None
        return f"was not written by a batch for {job.output.name}"


def check_output_names(jobs: list[Job], settings: BatchSettings) -> None:
    """Raise InputError if two of `jobs` have an output file in common, or one is an input."""
    sources = {source.path for job in jobs for source in (job.infrared, job.guide) if source}
    input_files = [file for path in sources for file in list_image_files(path)]
    input_ids = _collect_file_ids([*input_files, *settings.registration.input_files])
    # Inputs that differ only in case show that the file system distinguishes such names.
    is_case_sensitive = len({str(path).casefold() for path in sources}) < len(sources)
    jobs_by_name: dict[str, Job] = {}
    for job in jobs:
        for path in list_output_files(job.output):
            name = path.name if is_case_sensitive else path.name.casefold()
            other = jobs_by_name.setdefault(name, job)
            if other is not job:
                raise InputError(
                    f"{other.name} and {job.name} would both be written to {path}; rename one input"
                )
            if _collect_file_ids([path]) & input_ids:
                raise InputError(
                    f"{path} is an input and would be overwritten; choose another output directory"
                )


def _collect_file_ids(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Return the device and inode number of each of `paths` that exists."""
    statuses = (path.stat() for path in paths if path.exists())
    return {(status.st_dev, status.st_ino) for status in statuses}


def _get_contents(inputs: dict[str, InputIdentity]) -> dict[str, str]:
    """Return the content fingerprint of each role."""
    return {role: identity.content for role, identity in inputs.items()}


def _are_same_inputs(first: dict[str, InputIdentity], second: dict[str, InputIdentity]) -> bool:
    """Return whether both have the same roles, and the same input in each."""
    return first.keys() == second.keys() and all(
        identity.is_same_input(second[role]) for role, identity in first.items()
    )


def _list_legacy_files(output: Path) -> list[Path]:
    """Return the files that a batch with format 1 records wrote for `output`."""
    return [output, output.with_suffix(_LEGACY_SIDECAR_SUFFIXES.get(output.suffix, output.suffix))]
