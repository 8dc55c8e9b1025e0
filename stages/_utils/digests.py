"""Content digests of files."""

import hashlib
from functools import lru_cache
from pathlib import Path

_MAX_CACHED_DIGESTS = 4096


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file, cached until the file changes."""
    status = path.stat()
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _compute_cached_digest(path.absolute(), version)


@lru_cache(_MAX_CACHED_DIGESTS)
def _compute_cached_digest(path: Path, _version: tuple[int, ...]) -> str:
    """Hash the file; `_version` serves only as a cache key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
