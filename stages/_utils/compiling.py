"""The Numba options shared by all kernels, and a log message on first compilation."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import caching, event

# Constants for unsigned index arithmetic, for which Numba omits the negative-index check.
ONE = np.uint64(1)
TWO = np.uint64(2)


class _OptionalCache(caching.FunctionCache):
    """Numba's disk cache, except that a failed write, as on a full disk, is not an error."""

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store the compiled function if possible."""
        with suppress(OSError):
            super().save_overload(sig, data)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` as a Numba kernel, which is cached if a cache directory is writable."""
    kernel: Any = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no writable directory.
        kernel._cache = _OptionalCache(function)
    return kernel


class _CompilationListener(event.Listener):
    """Logs one warning when the first infrasharp kernel misses Numba's cache."""

    has_logged = False

    def on_start(self, compile_event: event.Event) -> None:
        """Log the warning if the function being compiled belongs to infrasharp."""
        if self.has_logged:
            return
        if compile_event.data["dispatcher"].py_func.__module__.startswith("infrasharp."):
            self.has_logged = True
            logging.getLogger("infrasharp").warning(
                "infrasharp: compiling the kernels that this job needs; later runs use the cache"
            )

    def on_end(self, compile_event: event.Event) -> None:
        """Do nothing; `event.Listener` declares this method abstract."""


event.register("numba:compile", _CompilationListener())
