"""Self-contained HTML pages: one file that embeds Plotly and needs no network."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fastmu2v.errors import InputError
from fastmu2v.extras import import_extra
from fastmu2v.messages import format_message
from fastmu2v.storage.atomic import require_parent_directory, write_atomically
from fastmu2v.storage.directory import StrPath

# The Okabe-Ito palette, which is distinguishable with every type of colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    bullet_points: Sequence[str] = ()
    chart: Any = None  # a Plotly figure
    table: pd.DataFrame | None = None  # collapsed if there is a chart


def make_notes_sections(notes: Sequence[str]) -> Iterator[Section]:
    """Yield one section if there are `notes`. Pages name parameters by their flags."""
    if notes:
        yield Section("Notes", bullet_points=[format_message(note).cli_text for note in notes])


def validate_output_path(path: StrPath, suffixes: Sequence[str] = (".html",)) -> Path:
    """Return `path`, or raise before any work if a page or image could not be written there."""
    path = Path(path)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path} cannot be written. Name a {' or '.join(suffixes)} file.")
    require_parent_directory(path)
    for module in ["matplotlib"] if path.suffix.lower() == ".png" else ["plotly", "jinja2"]:
        import_extra(module, "plot")
    return path


def render_template(path: StrPath, template_name: str, **values: Any) -> None:
    """Write a template to `path`. Every value is escaped, in the HTML and in its scripts."""
    path = validate_output_path(path)
    from jinja2 import Environment, PackageLoader
    from plotly.offline import get_plotlyjs

    environment = Environment(loader=PackageLoader("fastmu2v.inspection"), autoescape=True)
    environment.filters |= {
        "format_cell": _format_cell,
        "is_numeric": pd.api.types.is_numeric_dtype,
    }
    page = environment.get_template(template_name).render(plotly=get_plotlyjs(), **values)
    with write_atomically(path) as file:
        file.write(page.encode())


def make_chart(
    chart_type: Literal["scatter", "bar", "line"],
    table: pd.DataFrame,
    *,
    interval_axis: Literal["x", "y"],
    **options: Any,
) -> Any:
    """Return a Plotly Express figure of `table`, to which `options` are passed.

    The column on `interval_axis` gets error bars from its `_low` and `_high` columns.
    """
    express = import_extra("plotly.express", "plot")
    text_columns = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(
        **{str(name): text_columns[name].map(_escape_markup) for name in text_columns}
    )
    column = options[interval_axis]
    options[f"error_{interval_axis}"] = table[f"{column}_high"] - table[column]
    options[f"error_{interval_axis}_minus"] = table[column] - table[f"{column}_low"]
    style = {"template": "plotly_white", "color_discrete_sequence": COLOURS}
    figure = getattr(express, chart_type)(table, **style | options)
    figure.for_each_annotation(lambda facet: facet.update(text=facet.text.partition("=")[2]))
    legend = {"title": None, "orientation": "h", "yref": "container", "y": 1, "yanchor": "top"}
    return figure.update_layout(legend=legend, margin={"t": 60, "r": 10, "b": 40})


def _escape_markup(value: object) -> str:
    """Return `value` as text that Plotly does not parse as markup."""
    return html.escape(str(value), quote=False).replace("%{", "%&#123;")


def _format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
