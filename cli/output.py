"""Results go to standard output or to `--out`. Notices and errors go to standard error."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastmu2v.errors import Mu2vError, Mu2vWarning
from fastmu2v.messages import format_message
from fastmu2v.storage.atomic import write_atomically

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from rich.console import Console

    from fastmu2v.inspection.audit import Audit

type TabularResult = pd.DataFrame | pa.Table | Iterable[pa.Table]

_MAX_TERMINAL_ROWS = 1_000
_MAX_TERMINAL_LIST_VALUES = 5
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@cache
def get_error_console() -> Console:
    """Return the one console for standard error, so that notices appear above a progress bar."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False)


def sanitize_text(text: str) -> str:
    """Replace control characters, with which data could inject terminal escape sequences."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def format_for_cli(message: str | Exception) -> str:
    """Return the text of a note, warning or error, with flags instead of Python parameters."""
    if isinstance(message, Mu2vError | Mu2vWarning):
        message = message.message
    return format_message(message if isinstance(message, str) else str(message)).cli_text


def print_notice(text: str, style: str | None = None) -> None:
    """Print `text` to standard error. It is never parsed as markup."""
    if sys.stderr.isatty():
        # An unstyled notice may contain a command to copy, so it gets no line breaks.
        get_error_console().print(sanitize_text(text), style=style, soft_wrap=style is None)
    else:
        print(sanitize_text(text), file=sys.stderr)


def print_notes(notes: Iterable[str | Exception]) -> None:
    """Print each note or warning on one line."""
    for note in notes:
        print_notice(f"Note: {format_for_cli(note)}", "yellow")


def print_error(error: str | Exception) -> None:
    print_notice(f"Error: {format_for_cli(error)}", "red")


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, indent=2))


def to_records(table: pd.DataFrame) -> Any:
    """Return the rows as JSON-compatible dicts. NaN becomes None."""
    return json.loads(table.to_json(orient="records"))


def write_result(
    result: TabularResult, output_path: Path | None = None, title: str | None = None
) -> None:
    """Stream `result` to `output_path`, or else to a terminal as a table, or to a pipe as CSV."""
    from .formats import get_writer, write_csv

    tables = _iterate_tables(result)
    if output_path:
        with write_atomically(output_path) as file:
            get_writer(output_path)(tables, file)
        print_notice(f"Wrote {output_path}")
    elif sys.stdout.isatty():
        print_table(tables, title)
    else:
        sys.stdout.flush()
        write_csv(tables, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def print_table(result: TabularResult, title: str | None = None, *, stderr: bool = False) -> None:
    """Print up to `_MAX_TERMINAL_ROWS` rows of `result` in aligned columns."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    row_limit = _MAX_TERMINAL_ROWS + 1  # one more, to detect truncation
    records = (row for batch in _iterate_tables(result) for row in batch[:row_limit].to_pylist())
    rows = list(islice(records, row_limit))
    if not rows:
        return print_notice("There are no rows to show.")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in rows[0]:
        is_numeric = any(isinstance(row[name], int | float) for row in rows)
        table.add_column(
            Text(sanitize_text(name)), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows[:_MAX_TERMINAL_ROWS]:
        table.add_row(*(Text(sanitize_text(_format_cell(value))) for value in row.values()))
    console = get_error_console() if stderr else Console()
    if title:
        console.print(Text(sanitize_text(title), "bold"))
    console.print(table)
    if len(rows) > _MAX_TERMINAL_ROWS:
        print_notice(
            f"These are the first {_MAX_TERMINAL_ROWS:,} rows. Use --out or a pipe for all of them."
        )


def validate_report_path(report_path: Path | None) -> None:
    """Raise, before any work, if `--report` is set and cannot be written."""
    if report_path:
        from fastmu2v.inspection.page import validate_output_path

        validate_output_path(report_path)


def write_report(result: pd.DataFrame | Audit, report_path: Path | None) -> None:
    """Write the HTML report of `result` if `--report` is set."""
    if report_path:
        from fastmu2v import report

        report(result, report_path)
        print_notice(f"Wrote {report_path}")


def _format_cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case list():
            text = " ".join(map(_format_cell, value[:_MAX_TERMINAL_LIST_VALUES]))
            is_truncated = len(value) > _MAX_TERMINAL_LIST_VALUES
            return f"{text} ... ({len(value)} in all)" if is_truncated else text
        case float():
            return "" if math.isnan(value) else f"{value:.3f}"
        case _:
            return str(value)


def _iterate_tables(result: TabularResult) -> Iterator[pa.Table]:
    import pyarrow as pa

    if hasattr(result, "iloc"):  # detects a DataFrame without importing pandas
        result = pa.Table.from_pandas(result, preserve_index=False)
    return iter([result] if isinstance(result, pa.Table) else result)
