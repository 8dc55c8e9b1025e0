"""Path validation, atomic writes and YAML parsing."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from infrasharp.stages.errors import InputError

PathLike = str | os.PathLike[str]

# The errors that only a write raises, and that therefore carry no file name.
_STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_file(path: PathLike) -> Path:
    """Return `path` as a `Path`; raise InputError unless it is an existing file."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; check the path")
    return Path(path)


def read_yaml(path: PathLike) -> Any:
    """Parse a YAML file of one document; raise InputError if it is missing or invalid."""
    documents = read_yaml_documents(path)
    if len(documents) > 1:
        raise InputError(f"{path} contains {len(documents)} YAML documents; keep only one")
    return documents[0] if documents else None


def read_yaml_documents(path: PathLike) -> list[Any]:
    """Parse the non-empty documents of a YAML file with the safe loader."""
    try:
        documents = yaml.safe_load_all(require_file(path).read_bytes())
        return [document for document in documents if document is not None]
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not plain YAML ({reason}); correct or replace it") from error


def escape_surrogates(text: str) -> str:
    """Return `text` with the undecodable bytes of a file name as escapes, such as "\\xe9"."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` only if the block succeeds."""
    path = Path(path)
    with replace_files([path]) as staging_directory:
        yield staging_directory / path.name


@contextmanager
def replace_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yield a directory whose files replace the sibling `paths` only if the block succeeds.

    The block must write the first path. Any other that it does not write is removed. A failure to
    write or rename these files raises InputError; other exceptions propagate.
    """
    work_directory = paths[0].with_name(f".infrasharp-{secrets.token_hex(4)}")
    staging_directory, backup_directory = work_directory / "new", work_directory / "old"
    try:
        for directory in (work_directory, staging_directory, backup_directory):
            directory.mkdir()
        yield staging_directory
        _install_files(paths, staging_directory, backup_directory)
        shutil.rmtree(backup_directory, ignore_errors=True)
    except OSError as error:
        own_names = (work_directory.name in str(name) for name in (error.filename, error.filename2))
        if error.errno not in _STORAGE_ERRNOS and not any(own_names):
            raise
        raise _build_write_error(paths[0], error) from error
    finally:
        # A backup remains only if it could not be restored.
        if not any(backup_directory.glob("*")):
            shutil.rmtree(work_directory, ignore_errors=True)


def _install_files(paths: Sequence[Path], staging_directory: Path, backup_directory: Path) -> None:
    """Move the staged files to `paths`, or restore the old ones if that fails."""
    main_path, *other_paths = paths
    old_paths = [path for path in paths if path.is_file()]
    new_paths = [path for path in other_paths if (staging_directory / path.name).exists()]
    moves = []
    if new_paths or set(old_paths) - {main_path}:
        # The main file leaves first and arrives last, so it never has mismatched sidecars.
        moves += [(path, backup_directory / path.name) for path in old_paths]
    moves += [(staging_directory / path.name, path) for path in (*new_paths, main_path)]
    try:
        if old_paths:
            # After a power failure, unflushed files would be empty and the old ones deleted.
            for path in (*new_paths, main_path):
                with (staging_directory / path.name).open("r+b") as file:
                    os.fsync(file.fileno())
        _rename_all(moves)
    except OSError as error:
        raise _build_write_error(main_path, error) from error


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each (source, target) in order, and undo those renames if one fails."""
    with ExitStack() as rollback:
        for source, target in moves:
            source.replace(target)
            rollback.callback(target.replace, source)
        rollback.pop_all()


def _build_write_error(path: Path, error: OSError) -> InputError:
    """Return the error that reports why `path` was not written."""
    remedy = "free some space or choose" if error.errno in _STORAGE_ERRNOS else "choose"
    reason = error.strerror or error
    return InputError(f"{path} cannot be written ({reason}); {remedy} another path")


def validate_output_path(
    path: PathLike, inputs: Iterable[PathLike], suffixes: tuple[str, ...]
) -> None:
    """Raise InputError if `path` is one of `inputs`, or has a wrong suffix or no directory."""
    path = Path(path)
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input and would be overwritten; choose another output name")
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path} has the unsupported suffix {path.suffix!r}; use {', '.join(suffixes)}"
        )
    if path.is_dir():
        raise InputError(f"{path} is a directory and cannot be written; choose another output name")
    if not path.parent.is_dir():
        raise InputError(f"the output directory {path.parent} does not exist; create it first")
