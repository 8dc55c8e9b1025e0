"""Expansion of the wildcards that Windows shells pass to a program literally."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from infrasharp.stages.errors import InputError
from infrasharp.workflow.sources import Source

_WILDCARDS = frozenset("*?")


def expand_sources(sources: Sequence[Source], parameter: str) -> list[Source]:
    """Replace each pattern in `sources`, which may itself be one, with its sorted matches."""
    if _is_pattern(sources):
        sources = [str(sources)]
    if not isinstance(sources, list | tuple):
        raise InputError(
            f"{parameter} has type {type(sources).__name__}; give a list of board images, even "
            "for one view"
        )
    expanded: list[Source] = []
    for source in sources:
        if not _is_pattern(source):
            expanded.append(source)
            continue
        # Brackets are common in directory names, so they are literal.
        matches = sorted(glob.glob(str(source).replace("[", "[[]")))  # noqa: PTH207
        if not matches:
            raise InputError(f"the pattern {source} in {parameter} matches no file; check the path")
        expanded += matches
    return expanded


def _is_pattern(source: object) -> bool:
    """Return whether `source` is a path with a wildcard, and not the name of a file."""
    is_path = isinstance(source, str | os.PathLike)
    return is_path and not _WILDCARDS.isdisjoint(str(source)) and not Path(str(source)).exists()
