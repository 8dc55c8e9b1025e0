"""The record of the files that a Dataset was computed from, which outputs must not overwrite.

The record is in the `encoding` of the Dataset and of its input variables. xarray propagates it
through every stage but does not store it, so absolute paths never reach an output file.
"""

from collections.abc import Iterable
from pathlib import Path

import xarray as xr

_ENCODING_KEY = "input_files"
_INPUT_VARIABLES = ("infrared", "guide")


def get_input_files(dataset: xr.Dataset) -> list[Path]:
    """Return every file that `record_input_files` has recorded for `dataset`."""
    encodings = _list_encodings(dataset)
    return sorted({path for encoding in encodings for path in encoding.get(_ENCODING_KEY, ())})


def record_input_files(dataset: xr.Dataset, paths: Iterable[Path]) -> xr.Dataset:
    """Return a shallow copy of `dataset` with the absolute `paths` added to its input files."""
    input_files = tuple(sorted({*get_input_files(dataset), *paths}))
    dataset = dataset.copy()
    for encoding in _list_encodings(dataset):
        encoding[_ENCODING_KEY] = input_files
    return dataset


def _list_encodings(dataset: xr.Dataset) -> list[dict]:
    """Return the encodings that hold the record; some xarray operations keep only one kind."""
    variables = [dataset.variables[name] for name in _INPUT_VARIABLES if name in dataset]
    return [dataset.encoding, *(variable.encoding for variable in variables)]
