"""The reader for delimited text, as exported by camera software and spreadsheets."""

import csv
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import xarray as xr

from infrasharp.stages.errors import InputError

from .common import ReadRequest, wrap_image

_MAX_FILE_BYTES = 200_000_000
_ENCODINGS = ["utf_8", "utf_16", "latin_1"]
_DELIMITERS = ";\t|,"  # in order of precedence; a space is the fallback
_MISSING_TOKENS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_MISSING_TOKENS |= {"-nan", "inf", "-inf", "infinity", "-infinity"}
_CHARACTER_REPLACEMENTS = str.maketrans("\N{MINUS SIGN}\N{MASCULINE ORDINAL INDICATOR}", "-°")
# A thousands separator that cannot be a decimal mark: a no-break space or an apostrophe.
_GROUP_SEPARATOR_PATTERN = re.compile(r"[\xa0\u202f'\u2019](?=\d{3}\b)")
# A count of up to 16 bits, whose thousands separator may equally be a decimal mark.
_GROUPED_INTEGER_PATTERN = re.compile(r"-?(?:\d{1,3}|(?:[1-9]|[1-5]\d|6[0-5])[.,]\d{3})")
# The thousands separator of the spreadsheet locales that write each delimiter.
_GROUP_SEPARATOR_BY_DELIMITER = {",": ",", ";": "."}
# A number with a decimal point or comma, and an optional temperature unit.
_NUMBER_PATTERN = re.compile(
    r"(?P<number>[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(?:\W?[cfk])?", re.IGNORECASE
)
# Any non-ASCII character is accepted as the degree sign, whose encoding depends on the code page.
_UNIT_PATTERNS = {
    "degC": r"[^\x00-\x7f]\s?C\b|celsius|deg\w* ?C\b|[\[(]C[\])]",
    "degF": r"[^\x00-\x7f]\s?F\b|fahrenheit|deg\w* ?F\b|[\[(]F[\])]",
    "K": r"kelvin|[\[(]K[\])]",
}
# A data row may have one text cell per this many columns.
_COLUMNS_PER_TEXT_CELL = 10
# A row or column of indices has at least this many, and starts at one of these values.
_MIN_INDEX_COUNT = 3
_INDEX_ORIGINS = (0, 1, 2)
_FIRST_INDEX_PAIRS = (["0", "1"], ["1", "2"])


class _Row(NamedTuple):
    """A non-blank line of the file; `line_number` counts from 1."""

    line_number: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, excluding trailing empty ones."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell)


def read_csv(request: ReadRequest) -> xr.DataArray:
    """Load one frame, detecting the encoding, delimiter, decimal mark, header and units."""
    path = request.path
    rows, delimiter = _read_rows(path)
    header, body = _split_header_and_body(path, rows)
    units = _detect_units([*header, body[0]])
    has_frame_label = body[0].cells[0] != rows[len(header)].cells[0]
    # Camera software, which writes units or a frame label, does not group digits.
    if units is None and not has_frame_label:
        _check_digit_grouping(path, body, delimiter)
    values = _drop_index_labels(path, _parse_values(path, body))
    _check_declared_size(path, header, values.shape)
    image = wrap_image(values)
    if units:
        image.attrs["units"] = units
    return image


def _read_rows(path: Path) -> tuple[list[_Row], str]:
    """Return the file's non-blank lines, split into stripped cells, and their delimiter."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {_MAX_FILE_BYTES:,} bytes of text; export it as TIFF"
        )
    text = str(charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1).best())
    text = _GROUP_SEPARATOR_PATTERN.sub("", text).translate(_CHARACTER_REPLACEMENTS)
    lines = unicodedata.normalize("NFKC", text).splitlines()
    delimiter = _detect_delimiter(lines)
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [
        _Row(line_number, [cell.strip() for cell in cells])
        for line_number, cells in enumerate(records, 1)
        if "".join(cells).strip()
    ]
    return rows, delimiter


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter of the line with the most digits."""
    sample = max(lines, key=lambda line: sum(map(line.count, "0123456789")), default="")
    return next((delimiter for delimiter in _DELIMITERS if delimiter in sample), " ")


def _count_numbers(cells: list[str]) -> int:
    """Count the cells that are numbers."""
    return sum(map(bool, map(_NUMBER_PATTERN.fullmatch, cells)))


def _starts_with_number(row: _Row) -> bool:
    """Return whether the first cell is a number."""
    return _NUMBER_PATTERN.fullmatch(row.cells[0]) is not None


def _estimate_table_width(path: Path, rows: list[_Row]) -> int:
    """Return the number of columns, including any that end most rows with empty cells."""
    row_counts = Counter(row.width for row in rows if _count_numbers(row.cells))
    if not row_counts:
        raise InputError(f"{path} contains no table of numbers; export one row of pixels per line")
    dominant_width = max(row_counts, key=lambda width: width * row_counts[width])
    padded_width = min(len(row.cells) for row in rows if row.width == dominant_width)
    return max(width for width in row_counts if width <= padded_width)


def _is_data_row(row: _Row, table_width: int) -> bool:
    """Return whether `row` spans over half of the table and has few text cells."""
    filled_count = sum(cell.lower() not in _MISSING_TOKENS for cell in row.cells)
    text_count = filled_count - _count_numbers(row.cells)
    label_count = 1 if table_width > 2 else 0
    max_text_count = max(table_width // _COLUMNS_PER_TEXT_CELL, label_count)
    return 2 * row.width > table_width and text_count <= max_text_count


def _split_header_and_body(path: Path, rows: list[_Row]) -> tuple[list[_Row], list[_Row]]:
    """Return the rows before the data, and the data rows trimmed to one width."""
    width = _estimate_table_width(path, rows)
    data_indices = [index for index, row in enumerate(rows) if _is_data_row(row, width)]
    if not data_indices:
        raise InputError(f"{path} mixes text and numbers; export one row of pixels per line")
    # A later row that starts with a number is truncated data, not a footer.
    numeric_indices = [index for index, row in enumerate(rows) if _starts_with_number(row)]
    first_index = data_indices[0]
    last_index = max(data_indices + numeric_indices)
    body = rows[first_index : last_index + 1]
    for row in body:
        if len(row.cells) < width or row.width > width:
            raise InputError(
                f"line {row.line_number} of {path} has {row.width} values, expected {width}; "
                "export one complete frame per file"
            )
    has_label_column = width > 1 and not any(map(_starts_with_number, body))
    if has_label_column:
        _check_single_frame(path, body)
    elif body[0].cells[1:3] in _FIRST_INDEX_PAIRS and not _starts_with_number(body[0]):
        body[0].cells[0] = ""  # a title in the corner, between the row and column indices
    columns = slice(1 if has_label_column else 0, width)
    return rows[:first_index], [_Row(row.line_number, row.cells[columns]) for row in body]


def _check_single_frame(path: Path, body: list[_Row]) -> None:
    """Raise InputError if the labels in the first column start several blocks of rows."""
    labelled_rows = [row for row in body if row.cells[0]]
    if 1 < len(labelled_rows) <= len(body) // 2:
        second = labelled_rows[1]
        raise InputError(
            f"line {second.line_number} of {path} starts another frame, {second.cells[0]!r}; "
            "export one complete frame per file"
        )


def _check_digit_grouping(path: Path, body: list[_Row], delimiter: str) -> None:
    """Raise InputError if every mark in `body` may be a thousands separator."""
    separator = _GROUP_SEPARATOR_BY_DELIMITER.get(delimiter)
    if separator is None:
        return
    cells = [cell for row in body for cell in row.cells if cell.lower() not in _MISSING_TOKENS]
    if not all(map(_GROUPED_INTEGER_PATTERN.fullmatch, cells)):
        return
    for row in body:
        for cell in row.cells:
            if separator in cell:
                raise InputError(
                    f"line {row.line_number} of {path} contains {cell!r}, where {separator!r} may "
                    "be a decimal mark or a thousands separator; export counts without "
                    "separators, or state the temperature unit in a first line, such as [°C]"
                )


def _parse_values(path: Path, body: list[_Row]) -> np.ndarray:
    """Convert the cells to floats, with NaN for missing values."""
    text = " ".join(cell for row in body for cell in row.cells)
    has_comma = "," in text
    has_point = "." in text
    # An integer with a leading zero suggests that "21,05" was split at its decimal comma.
    has_split_decimal = not has_comma and not has_point and re.search(r" 0\d", text)
    if (has_comma and has_point) or has_split_decimal:
        raise InputError(
            f"in {path} a comma may be a decimal mark or a separator; export it with semicolons "
            "between the values, and without thousands separators"
        )

    def parse_cell(cell: str, line_number: int) -> float:
        if cell.lower() in _MISSING_TOKENS:
            return np.nan
        match = _NUMBER_PATTERN.fullmatch(cell)
        if match is None:
            raise InputError(
                f"line {line_number} of {path} contains {cell!r}; replace it with a number"
            )
        return float(match["number"].replace(",", "."))

    return np.array([[parse_cell(cell, row.line_number) for cell in row.cells] for row in body])


def _is_index_sequence(values: np.ndarray) -> bool:
    """Return whether `values` are consecutive integers that could be row or column indices."""
    return (
        len(values) >= _MIN_INDEX_COUNT
        and values[0] in _INDEX_ORIGINS
        and bool((np.diff(values) == 1).all())
    )


def _drop_index_labels(path: Path, values: np.ndarray) -> np.ndarray:
    """Remove a first row of column indices and an outer column of row indices, if present."""
    first_column = 1 if _is_index_sequence(values[1:, 0]) else 0
    # A row of placeholders with no row index, such as a row of units, is part of the header.
    is_placeholder_row = first_column and np.isnan(values[0]).all()
    first_row = 1 if is_placeholder_row or _is_index_sequence(values[0, 1:]) else 0
    pixels = values[first_row:, first_column:]
    if not first_column and _is_index_sequence(pixels[:, -1]) and (pixels % 1 > 0).mean() > 0.5:
        pixels = pixels[:, :-1]
    # Indices are distinguishable from pixels only by fractional pixels or an empty corner cell.
    is_distinguishable = (pixels % 1 > 0).any() or np.isnan(values[0, 0])
    if (first_row or first_column) and not is_distinguishable:
        raise InputError(
            f"the first row or column of {path} may contain indices or pixels; "
            "export it without indices, or as TIFF"
        )
    return pixels


def _check_declared_size(path: Path, header: list[_Row], shape: tuple[int, ...]) -> None:
    """Raise InputError if a header line of two integers does not match `shape` in either order."""
    for row in header:
        tokens = " ".join(row.cells).split()
        is_size = len(tokens) == 2 and all(token.isdecimal() for token in tokens)
        if is_size and sorted(map(int, tokens)) != sorted(shape):
            height, width = shape
            raise InputError(
                f"{path} declares a size of {'x'.join(tokens)} but contains {width}x{height} "
                "values; export it again"
            )


def _detect_units(rows: list[_Row]) -> str | None:
    """Return the temperature unit that `rows` mention, or None unless there is exactly one."""
    text = " ".join(cell for row in rows for cell in row.cells)
    matches = [
        units
        for units, pattern in _UNIT_PATTERNS.items()
        if re.search(pattern, text, re.IGNORECASE)
    ]
    return matches[0] if len(matches) == 1 else None
