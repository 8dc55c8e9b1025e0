"""Batch records: one JSON file per output, with its provenance and a signature of each file.

A record has the key `format` and the fields of `Record`. It contains no path, so it stays valid
when a directory is moved.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from infrasharp.io.saving import list_output_files
from infrasharp.stages._utils.digests import compute_file_digest
from infrasharp.stages._utils.storage import write_atomically

from .fingerprints import InputIdentity, compute_digest

BATCH_FORMAT = 2
RECORD_DIRECTORY_NAME = ".infrasharp"
_LEGACY_FORMAT = 1
_RECORD_SUFFIX = ".json"
# The length of the prefix that distinguishes a truncated file from another, shorter one.
_PREFIX_BYTES = 512

type FileState = Literal["intact", "incomplete", "modified"]


class FileSignature(NamedTuple):
    """The identity of an output file as it was written."""

    size_bytes: int
    mtime_ns: int
    sha256: str
    prefix_sha256: str

    def classify_file(self, path: Path) -> FileState:
        """Compare `path` with this signature; a missing or truncated file is incomplete."""
        if not path.is_file():
            return "incomplete"
        status = path.stat()
        if status.st_size < self.size_bytes:
            if status.st_size < _PREFIX_BYTES or _hash_prefix(path) == self.prefix_sha256:
                return "incomplete"
            return "modified"
        is_untouched = (status.st_size, status.st_mtime_ns) == (self.size_bytes, self.mtime_ns)
        return "intact" if is_untouched or compute_file_digest(path) == self.sha256 else "modified"


class Record(NamedTuple):
    """The provenance of one output.

    Attributes
    ----------
    inputs
        The identity of the infrared and of the guide, by role.
    settings
        The fingerprint of the options, the models and the version.
    version, method, model_sha256
        The version of infrasharp, the kind of method and the digest of its model, if it has one.
    files
        The signature of the output and of each sidecar, by file name.
    pixel_counts
        The result of `count_flagged_pixels`.
    """

    inputs: dict[str, InputIdentity]
    settings: str
    version: str
    method: str
    model_sha256: str | None
    files: dict[str, FileSignature]
    pixel_counts: dict[str, int]


class LegacyRecord(NamedTuple):
    """A record of format 1; see `legacy_records`."""

    made_from: str


def get_record_path(output: Path) -> Path:
    """Return the path of the record of `output`."""
    return output.parent / RECORD_DIRECTORY_NAME / f"{output.name}{_RECORD_SUFFIX}"


def list_recorded_outputs(output_directory: Path) -> list[Path]:
    """Return the existing outputs in `output_directory` that have a record."""
    record_paths = (output_directory / RECORD_DIRECTORY_NAME).glob(f"*{_RECORD_SUFFIX}")
    outputs = (output_directory / path.stem for path in record_paths)
    return sorted(output for output in outputs if output.exists())


def compute_file_signatures(output: Path) -> dict[str, FileSignature]:
    """Return the signatures of `output` and its existing sidecars, by file name."""
    signatures = {}
    for path in filter(Path.exists, list_output_files(output)):
        status = path.stat()
        signatures[path.name] = FileSignature(
            status.st_size, status.st_mtime_ns, compute_file_digest(path), _hash_prefix(path)
        )
    return signatures


def write_record(output: Path, record: Record) -> None:
    """Write the record of `output` atomically."""
    record_path = get_record_path(output)
    record_path.parent.mkdir(exist_ok=True)
    with write_atomically(record_path) as temporary_path:
        temporary_path.write_text(json.dumps({"format": BATCH_FORMAT, **record._asdict()}))


def read_record(output: Path) -> Record | LegacyRecord | None:
    """Return the record of `output`, or None if it is missing, malformed or of a newer format."""
    try:
        return _parse_record(json.loads(get_record_path(output).read_bytes()))
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None


def sum_pixel_counts(outputs: list[Path]) -> Counter[str]:
    """Return the total of `Record.pixel_counts` over `outputs`."""
    counts: Counter[str] = Counter()
    for record in map(read_record, outputs):
        if isinstance(record, Record):
            counts.update(record.pixel_counts)
    return counts


def _parse_record(fields: dict[str, Any]) -> Record | LegacyRecord | None:
    """Convert the JSON object `fields` to a record, if its format is known."""
    record_format = fields.pop("format")
    if record_format == _LEGACY_FORMAT:
        return LegacyRecord(fields["made_from"])
    if record_format != BATCH_FORMAT:
        return None
    fields["inputs"] = {role: InputIdentity(*each) for role, each in fields["inputs"].items()}
    fields["files"] = {name: FileSignature(*each) for name, each in fields["files"].items()}
    return Record(**fields)


def _hash_prefix(path: Path) -> str:
    """Return the digest of the first `_PREFIX_BYTES` of a file."""
    with path.open("rb") as file:
        return compute_digest(file.read(_PREFIX_BYTES))
