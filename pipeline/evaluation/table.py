"""CSV export of a comparison."""

import pandas as pd
import xarray as xr

from infrasharp.reports.comparison import METRICS, averages
from infrasharp.stages._utils.storage import PathLike, validate_output_path, write_atomically
from infrasharp.stages.dataset.input_files import get_input_files

_TEXT_COLUMNS = ("scene", "method", "basis", "problem")
# Matches at the start of text that a spreadsheet would evaluate as a formula.
_FORMULA_START = r"^(?=\s*[=+\-@]|[\t\r])"


def save_table(comparison: xr.Dataset, path: PathLike) -> None:
    """Write one CSV row per scene and method, then each method's means with an empty `scene`."""
    means = averages(comparison)
    validate_output_path(path, get_input_files(comparison), (".csv",))
    results = comparison[[*METRICS, "basis", "problem"]]
    scene_rows = results.to_dataframe(["scene", "upsampler"]).reset_index()
    mean_rows = means.to_dataframe().reset_index()[["upsampler", *METRICS]]
    table = pd.concat([scene_rows, mean_rows.assign(basis="mean of the scenes")])
    table = table.rename(columns={"upsampler": "method"})
    for column in _TEXT_COLUMNS:
        table[column] = table[column].fillna("").str.replace(_FORMULA_START, "'", regex=True)
    with write_atomically(path) as temporary_path:
        table.to_csv(
            temporary_path, index=False, float_format="%.5g", encoding="utf-8-sig", errors="replace"
        )
