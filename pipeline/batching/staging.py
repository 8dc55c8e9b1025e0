"""Replacement of an output, its sidecars and its record as one recoverable transaction.

The new files are written to a staging directory, and their record last. Until that record exists,
the previous output is untouched. Once it exists, only renames remain, which the next batch
completes if this one is killed.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from infrasharp.io.saving import list_output_files
from infrasharp.io.sidecars import list_derived_files

from .records import RECORD_DIRECTORY_NAME, Record, get_record_path, read_record


@contextmanager
def stage_output(output: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `output` if the block writes it and its record."""
    finish_staged_output(output)  # A dask worker may have been lost during this job.
    staged_output = _get_staged_path(output)
    staged_output.parent.mkdir()
    try:
        yield staged_output
    finally:
        finish_staged_output(output)


def finish_staged_output(output: Path) -> None:
    """Commit the staged files of `output` if their record exists, and otherwise discard them."""
    staged_output = _get_staged_path(output)
    if not staged_output.parent.exists():
        return
    record = read_record(staged_output)
    if isinstance(record, Record):
        for path in list_derived_files(list_output_files(output)):
            path.unlink()
        # The main file is replaced last, so that its sidecars are complete when it appears.
        for path in reversed(list_output_files(output)):
            staged_path = staged_output.with_name(path.name)
            if staged_path.exists():
                staged_path.replace(path)
            elif path.name not in record.files:
                path.unlink(missing_ok=True)
        get_record_path(staged_output).replace(get_record_path(output))
    shutil.rmtree(staged_output.parent)


def _get_staged_path(output: Path) -> Path:
    """Return the path at which `output` is written before it is committed."""
    return output.parent / RECORD_DIRECTORY_NAME / f"{output.name}.new" / output.name
