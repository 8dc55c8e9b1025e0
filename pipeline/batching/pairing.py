"""Pairing of infrared and guide files by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from infrasharp.io.directories import list_images
from infrasharp.io.saving import WRITABLE_SUFFIXES, list_output_files
from infrasharp.stages.errors import InputError

_INFRARED_WORDS = {"ir", "infrared", "swir", "mwir", "lwir", "nir", "thermal", "therm"}
_GUIDE_WORDS = {"guide", "vis", "visible", "visual", "rgb", "color", "colour", "photo"}
_ROLE_WORDS = _INFRARED_WORDS | _GUIDE_WORDS
# These may also be units or indices, so they denote a role only in a name without a role word.
_INFRARED_LETTERS = {"t"}
_GUIDE_LETTERS = {"v", "w"}

_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_TOKEN_PATTERN = re.compile(
    r"""
    (?P<word>[^\W\d_]+)
    | (?<=\d[.,p])(?P<fraction>\d+)
    # A hyphen that follows a letter or digit is a separator, not a sign.
    | (?P<sign>(?<![^\W_])-|\N{MINUS SIGN})? 0* (?P<integer>\d+)
    """,
    re.VERBOSE,
)
# DJI's cameras append T (thermal), V (visible), W (wide) or Z (zoom) to a frame number.
_DJI_PATTERN = re.compile(
    r"(?P<prefix>|.*?_)(?:(?P<time>\d{14})_)?(?P<number>\d+)_(?P<camera>[tvwz])(?P<label>_.*)?"
)
# In order of preference: the zoom camera may cover only a part of the thermal view.
_DJI_GUIDE_CAMERAS = "vwz"
_DJI_MAX_TIME_DIFFERENCE = timedelta(seconds=2)

# Maps a file, and the letters that denote its role, to a key that its counterpart shares.
type KeyBuilder = Callable[[Path, set[str]], Hashable]


class FilePair(NamedTuple):
    """An infrared file and its guide file, if it has one."""

    infrared: Path
    guide: Path | None


def pair_files(infrared: Path, guide: Path | None) -> tuple[list[FilePair], list[Path]]:
    """Return the pairs and the unpaired files; each argument is a file or a directory.

    A single guide file is paired with every infrared file. If `guide` is None, the guides are the
    files in `infrared` whose names mark them as guides.
    """
    infrared_files = [infrared] if infrared.is_file() else _list_frames(infrared)
    if guide is not None and guide.is_file():
        return [FilePair(path, guide) for path in infrared_files if not path.samefile(guide)], []
    if guide is None or (guide.is_dir() and guide.samefile(infrared)):
        guide_files = [] if infrared.is_file() else _select_guides(infrared_files)
        if not guide_files:
            return [FilePair(path, None) for path in infrared_files], []
        infrared_files = sorted(set(infrared_files) - set(guide_files))
    else:
        guide_files = _list_frames(guide)
    if not infrared_files:
        raise InputError(f"{infrared} contains no infrared image; check the path")

    pairs = _match_dji_files(infrared_files, guide_files)
    for build_key in (_get_stem, _remove_role_words, _tokenise_stem, _tokenise_without_letter):
        pairs += _match_by_key(
            _list_unpaired(infrared_files, pairs), _list_unpaired(guide_files, pairs), build_key
        )
    return sorted(pairs), _list_unpaired(infrared_files + guide_files, pairs)


def _list_frames(directory: Path) -> list[Path]:
    """Return the images in `directory`, except the flags and uncertainty of another image."""
    images = list_images(directory)
    results = [path for path in images if path.suffix.lower() in WRITABLE_SUFFIXES]
    sidecars = {sidecar for path in results for sidecar in list_output_files(path)[1:]}
    return [path for path in images if path not in sidecars]


def _list_unpaired(files: list[Path], pairs: list[FilePair]) -> list[Path]:
    """Return those of `files` that are in none of `pairs`."""
    paired_files = {path for pair in pairs for path in pair}
    return [path for path in files if path not in paired_files]


def _select_guides(files: list[Path]) -> list[Path]:
    """Return those of `files` whose names mark them as guides."""
    common_words = set.intersection(*map(_collect_words, files)) if files else set()
    matches = {path: match for path in files if (match := _match_dji_name(path))}
    dji_prefixes = {match["prefix"] for match in matches.values() if match["camera"] == "t"}
    dji_photos = {
        path
        for path, match in matches.items()
        if match["prefix"] in dji_prefixes and match["camera"] in _DJI_GUIDE_CAMERAS
    }
    return [path for path in files if path in dji_photos or _has_guide_name(path, common_words)]


def _has_guide_name(path: Path, common_words: set[str]) -> bool:
    """Return whether the name denotes a guide; `common_words` are in every file's name."""
    words = _collect_words(path)
    if role_words := (words - common_words) & _ROLE_WORDS or words & _ROLE_WORDS:
        return role_words <= _GUIDE_WORDS
    return bool(words & _GUIDE_LETTERS) and not words & _INFRARED_LETTERS


def _match_dji_name(path: Path) -> re.Match[str] | None:
    """Parse the stem, if it follows DJI's convention."""
    return _DJI_PATTERN.fullmatch(path.stem.lower())


def _match_dji_files(infrared_files: list[Path], guide_files: list[Path]) -> list[FilePair]:
    """Pair DJI files by frame number and approximate time, with the best camera as the guide."""
    guides_by_frame = defaultdict(list)
    for path in guide_files:
        if match := _match_dji_name(path):
            key = match.group("prefix", "number", "label", "camera")
            guides_by_frame[key].append((path, match["time"]))
    pairs = []
    for path in infrared_files:
        match = _match_dji_name(path)
        if match is None or match["camera"] not in _INFRARED_LETTERS:
            continue
        for camera in _DJI_GUIDE_CAMERAS:
            photos = guides_by_frame[*match.group("prefix", "number", "label"), camera]
            candidates = [photo for photo, time in photos if _is_simultaneous(time, match["time"])]
            if len(candidates) == 1:
                pairs.append(FilePair(path, candidates[0]))
                break
    return pairs


def _is_simultaneous(first: str | None, second: str | None) -> bool:
    """Return whether two optional YYYYMMDDhhmmss timestamps belong to one exposure."""
    try:
        first_time, second_time = (
            datetime.strptime(text or "", "%Y%m%d%H%M%S") for text in (first, second)
        )
    except ValueError:
        return first == second
    return abs(first_time - second_time) <= _DJI_MAX_TIME_DIFFERENCE


def _match_by_key(
    infrared_files: list[Path], guide_files: list[Path], build_key: KeyBuilder
) -> list[FilePair]:
    """Pair the files that have equal keys, unless the key is ambiguous on either side."""
    groups: defaultdict[Hashable, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in infrared_files:
        groups[build_key(path, _INFRARED_LETTERS)][0].append(path)
    for path in guide_files:
        groups[build_key(path, _GUIDE_LETTERS)][1].append(path)
    pairs = []
    for frames, guides in groups.values():
        # Several bands of one frame, such as a_swir and a_lwir, share its guide.
        if len(guides) == 1 and len({_remove_role_words(path, set()) for path in frames}) == 1:
            pairs += [FilePair(path, guides[0]) for path in frames]
    return pairs


def _collect_words(path: Path) -> set[str]:
    """Return the lower-case runs of letters in the stem."""
    return set(_WORD_PATTERN.findall(path.stem.lower()))


def _get_stem(path: Path, _role_letters: set[str]) -> str:
    """Return the stem as it is."""
    return path.stem


def _remove_role_words(path: Path, _role_letters: set[str]) -> str:
    """Return the lower-case stem without its role words."""
    return _WORD_PATTERN.sub(
        lambda word: "" if word[0] in _ROLE_WORDS else word[0], path.stem.lower()
    )


def _tokenise_stem(path: Path, _role_letters: set[str]) -> tuple[str, ...]:
    """Return the stem's words and signed numbers, without role words and leading zeros."""
    tokens = (
        match["word"] or match["fraction"] or ("-" if match["sign"] else "") + match["integer"]
        for match in _TOKEN_PATTERN.finditer(path.stem.lower())
    )
    return tuple(token for token in tokens if token not in _ROLE_WORDS)


def _tokenise_without_letter(path: Path, role_letters: set[str]) -> tuple[str, ...]:
    """Return the stem's tokens; in a name without a role word, omit the last role letter."""
    tokens = _tokenise_stem(path, role_letters)
    indices = [index for index, token in enumerate(tokens) if token in role_letters]
    if not indices or _collect_words(path) & _ROLE_WORDS:
        return tokens
    return tokens[: indices[-1]] + tokens[indices[-1] + 1 :]
