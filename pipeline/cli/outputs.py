"""Validation of a command's output paths, before any computation."""

from collections.abc import Iterable
from pathlib import Path

import infrasharp


def check_outputs(
    outputs: Iterable[tuple[Path | None, tuple[str, ...]]],
    inputs: Iterable[Path | str | None],
    result: Path | None = None,
) -> None:
    """Check each (path, allowed suffixes) against the inputs and the others; None is skipped.

    `result` is an output of `save`, which is checked with its sidecars.
    """
    from infrasharp.io.companions import list_image_files
    from infrasharp.io.saving import WRITABLE_SUFFIXES, list_output_files
    from infrasharp.stages._utils.storage import validate_output_path

    input_paths = [file for path in inputs if path for file in list_image_files(Path(path))]
    requested = [(path, suffixes) for path, suffixes in outputs if path]
    if result is not None:
        validate_output_path(result, input_paths, WRITABLE_SUFFIXES)
        requested += [(path, (path.suffix.lower(),)) for path in list_output_files(result)]
    resolved_paths = [path.resolve() for path, _ in requested]
    for path, _ in requested:
        if resolved_paths.count(path.resolve()) > 1:
            raise infrasharp.InputError(f"{path} is named for two outputs; use a path for each")
    for path, suffixes in requested:
        validate_output_path(path, input_paths, suffixes)
