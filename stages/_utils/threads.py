"""The thread pool shared by all kernels.

Kernels are serial Numba functions that release the GIL and take a range of rows. Compared with
Numba's own `parallel=True` they compile several times faster, are fork-safe, and may be called
from many threads at once.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numba

# Below this many pixels, dispatching to a thread takes longer than the time it saves.
_MIN_PIXELS_PER_THREAD = 100_000


class _ThreadState(threading.local):
    """`is_serial` is true in pool workers and inside `disable_threading`."""

    is_serial = False


_thread_state = _ThreadState()


def get_thread_count() -> int:
    """Return the number of threads available to the caller: NUMBA_NUM_THREADS, or 1 if serial."""
    if _thread_state.is_serial:
        return 1
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@contextmanager
def disable_threading() -> Iterator[None]:
    """Run the calling thread's kernels serially within the block."""
    was_serial = _thread_state.is_serial
    _thread_state.is_serial = True
    try:
        yield
    finally:
        _thread_state.is_serial = was_serial


def _initialise_worker() -> None:
    """Make a pool worker serial, so that nested calls cannot deadlock the pool."""
    _thread_state.is_serial = True


@cache
def _get_pool() -> ThreadPoolExecutor:
    """Return the process's thread pool, creating it on first use."""
    return ThreadPoolExecutor(
        get_thread_count(), thread_name_prefix="infrasharp", initializer=_initialise_worker
    )


# A forked child inherits the pool object but not its threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `function(item)` for each item, in order; nested calls run serially."""
    items = list(items)
    if len(items) == 1 or get_thread_count() == 1:
        return [function(item) for item in items]
    return list(_get_pool().map(function, items))


def parallelise_rows(
    kernel: Callable[..., Any], row_count: int, pixel_count: int, *arguments: Any
) -> None:
    """Call `kernel(start, stop, *arguments)` on row ranges that partition `range(row_count)`.

    `pixel_count` is the size of the whole job, which limits the number of threads.
    """
    range_count = min(get_thread_count(), pixel_count // _MIN_PIXELS_PER_THREAD, row_count)
    if range_count <= 1:
        kernel(0, row_count, *arguments)
    else:
        boundaries = [row_count * index // range_count for index in range(range_count + 1)]
        map_in_threads(lambda row_range: kernel(*row_range, *arguments), pairwise(boundaries))
