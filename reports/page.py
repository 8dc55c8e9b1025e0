"""Self-contained HTML pages, rendered from the Jinja2 templates in `templates/`."""

import base64
import io
from collections.abc import Mapping

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from infrasharp.stages._utils.storage import (
    PathLike,
    escape_surrogates,
    validate_output_path,
    write_atomically,
)
from infrasharp.stages.dataset.input_files import get_input_files

_FIGURE_DPI = 100


def _encode_data_uri(png: bytes) -> str:
    """Return a `data:` URI that embeds `png` in a page."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


# File names and attributes are untrusted text, so every substituted value is escaped.
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("infrasharp.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["data_uri"] = _encode_data_uri


def render_png(figure: Figure) -> bytes:
    """Render `figure` to PNG bytes."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_FIGURE_DPI)
    return stream.getvalue()


def check_page_path(path: PathLike, dataset: xr.Dataset) -> None:
    """Raise InputError unless `path` is a writable `.html` file and not an input of `dataset`."""
    validate_output_path(path, get_input_files(dataset), (".html",))


def write_page(path: PathLike, template_name: str, context: Mapping[str, object]) -> None:
    """Render a template with `context` and write it atomically to `path`."""
    html = _ENVIRONMENT.get_template(template_name).render(context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(escape_surrogates(html), encoding="utf-8")
