"""Listing of the images in a directory, and their grouping into scenes by file name."""

from pathlib import Path
from typing import NamedTuple

from infrasharp.stages.errors import InputError

from .reading import READABLE_SUFFIXES


class _SceneLayout(NamedTuple):
    """The roles of a scene's files, each of which is named NAME_ROLE."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def roles(self) -> set[str]:
        return {*self.required, *self.optional}


_SCENE_LAYOUTS = (
    _SceneLayout(required=("guide", "ir"), optional=("truth",)),
    _SceneLayout(required=("left", "right", "disparity")),
)


def list_images(directory: Path) -> list[Path]:
    """Return the sorted paths of the files with a readable suffix, except hidden ones."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory; check the path")
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in READABLE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )


def group_scene_files(directory: Path) -> dict[str, dict[str, Path]]:
    """Map each scene name to its files by role; a file with no role suffix has role "single"."""
    scenes: dict[str, dict[str, Path]] = {}
    for path in list_images(directory):
        name, role = _parse_file_name(path)
        files = scenes.setdefault(name, {})
        if role in files:
            raise InputError(
                f"{path} and {files[role].name} have the same stem; rename or remove one"
            )
        files[role] = path
    if not scenes:
        raise InputError(
            f"{directory} contains no images; add single images, "
            "or pairs named NAME_guide and NAME_ir"
        )
    for name, files in scenes.items():
        _check_required_roles(name, files)
    return scenes


def _parse_file_name(path: Path) -> tuple[str, str]:
    """Return the scene name and the role of a file."""
    name, _, role = path.stem.rpartition("_")
    if name and any(role in layout.roles for layout in _SCENE_LAYOUTS):
        return name, role
    return path.stem, "single"


def _check_required_roles(name: str, files: dict[str, Path]) -> None:
    """Raise InputError if `files` has some roles of a layout but lacks a required one."""
    for layout in _SCENE_LAYOUTS:
        missing_roles = [role for role in layout.required if role not in files]
        if missing_roles and not layout.roles.isdisjoint(files):
            path = next(iter(files.values()))
            raise InputError(
                f"{path} belongs to an incomplete scene; add {name}_{missing_roles[0]} "
                "to the directory or remove the scene's files"
            )
