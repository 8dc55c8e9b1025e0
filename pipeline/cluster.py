"""Execution on a dask.distributed cluster."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from infrasharp.stages._utils.threads import disable_threading
from infrasharp.stages.errors import InputError, import_extra

CONNECTION_TIMEOUT_SECONDS = 10


@contextmanager
def connect_to_scheduler(scheduler: str | None) -> Iterator[Any]:
    """Yield a client that is dask's default within the block, or None if `scheduler` is None."""
    if scheduler is None:
        yield None
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECTION_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot connect to a dask scheduler at {scheduler}; check the address"
        ) from error
    with client:
        yield client


def get_current_client() -> Any:
    """Return the default dask client or None, without importing `distributed`."""
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def limit_worker_threads() -> AbstractContextManager[None]:
    """Return a context that disables the thread pool on a dask worker, and is a no-op elsewhere."""
    try:
        sys.modules["distributed"].get_worker()
    except KeyError, ValueError:
        return nullcontext()
    return disable_threading()
