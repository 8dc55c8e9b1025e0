"""Recognition of format 1 records, which infrasharp 0.2.0 and earlier wrote.

Their `made_from` is one fingerprint of the options and of the name, size and modification time of
the input files. It can show that an output has a job's inputs, but not that the output is complete
or which model computed it.
"""

import json
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from infrasharp.stages.geometry.rig import Rig

from .fingerprints import compute_digest, compute_fingerprint
from .jobs import BatchSettings, Job

# A stored fingerprint may include or omit each of these options when it has its default value.
_DEFAULT_OPTIONS = {"align": True, "repair": True, "keep": False, "device": "cpu"}


def list_legacy_fingerprints(settings: BatchSettings) -> list[str]:
    """Return every format 1 fingerprint that is equivalent to `settings`."""
    options = settings.get_keyword_arguments()
    if settings.method is not None:
        options["method"] = settings.method.custom_model or settings.method.kind
    options = {name: value for name, value in options.items() if value is not None}
    # Serialising once avoids hashing each image again for every fingerprint.
    options = json.loads(json.dumps(options, default=_serialise_value))
    defaults = [name for name, value in _DEFAULT_OPTIONS.items() if options[name] == value]
    fingerprints = []
    for omitted_count in range(len(defaults) + 1):
        for omitted in combinations(defaults, omitted_count):
            included = {name: value for name, value in options.items() if name not in omitted}
            content = [[settings.reading, settings.guide_reading], included]
            fingerprints.append(compute_fingerprint(content, _serialise_value))
    return fingerprints


def is_legacy_match(made_from: str, job: Job, legacy_fingerprints: list[str]) -> bool:
    """Return whether `made_from` identifies the inputs of `job` and one of the fingerprints."""
    inputs = [*job.infrared, *(job.guide or (None, None))]
    return any(
        made_from == compute_fingerprint([fingerprint, inputs], _serialise_value)
        for fingerprint in legacy_fingerprints
    )


def _serialise_value(value: Any) -> Any:
    """Return the JSON form of a path (its status), a rig (YAML) or an array (its digest)."""
    if isinstance(value, Path):
        status = value.stat()
        return value.name, status.st_size, status.st_mtime_ns
    if isinstance(value, Rig):
        return value.to_yaml()
    return compute_digest(np.asanyarray(value).tobytes())
