"""Errors and warnings as single lines on stderr."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import infrasharp


def print_diagnostic(message: object) -> None:
    """Print `message` to stderr, after the program name."""
    print(f"infrasharp: {message}", file=sys.stderr)


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print warnings as diagnostics, and every repeat of a RegistrationWarning. Imports NumPy."""
    with warnings.catch_warnings(action="always", category=infrasharp.RegistrationWarning):
        warnings.showwarning = lambda message, *_: print_diagnostic(message)
        yield
