"""Find a table's header: the row that names the id columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fastmu2v.data.columns import ColumnMatcher, normalize_column_name
from fastmu2v.data.limits import MAX_COLUMNS, check_limit
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter

HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Which columns to read from a table, and the configured layout of its file.

    Attributes:
        id_matchers: The header is the row that all of these match.
        select_columns: Receives the column names and the table's name; returns the columns to read.
        header: The column names, for a file that has no header row.
        infer_header: Receives the first row of a file in which no header was found. Returns column
            names if that row is data, and none if it is the header.
        sep: The column separator. None detects it.
        skip: The number of lines to skip before searching for the header.
        encoding: The text encoding. None detects it.
    """

    id_matchers: Sequence[ColumnMatcher]
    select_columns: Callable[[list[str], str], list[str]] = lambda names, table_name: names
    header: Sequence[str] = ()
    infer_header: Callable[[Sequence[str]], Sequence[str]] = lambda row: ()
    sep: str | None = None
    skip: int | None = None
    encoding: str | None = None

    def is_header(self, row: Sequence[str]) -> bool:
        matchers = self.id_matchers
        return bool(matchers) and all(matcher.match_columns(row) for matcher in matchers)


def infer_id_list_header(row: Sequence[str]) -> list[str]:
    """An `infer_header` for files that may have just one id on each line."""
    return ["id"] if len(row) == 1 else []


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """Return the index of the header in a file's first rows, or None."""
    max_width = 0
    for index, row in enumerate(rows):
        width = sum(1 for cell in row if cell.strip())
        # Below a row that is at least as wide, `ID` or `book` is more likely a value than a name.
        if width <= max_width:
            row = [cell for cell in row if normalize_column_name(cell)[1:].endswith("id")]
        if options.is_header(row):
            return index
        max_width = max(max_width, width)
    return None


def resolve_header(
    rows: Sequence[Sequence[str]], options: ReadOptions, table_name: str
) -> tuple[list[str], int]:
    """Return the column names, and the index of the first data row, from a file's first rows."""
    first_index = next((index for index, row in enumerate(rows) if "".join(row).strip()), None)
    if first_index is None:
        raise InputError(f"{table_name} is empty. Pass a table with a header and at least one row.")
    first_row, header_index = rows[first_index], find_header(rows, options)
    if options.header and len(options.header) != len(first_row):
        raise InputError(
            t"The specified header has {len(options.header)} names, but {table_name} starts with "
            t"a row of {len(first_row)}. Name every column, and check {Parameter('sep')} and "
            t"{Parameter('skip')}."
        )
    if names := options.header or (header_index is None and options.infer_header(first_row)):
        return normalize_header(names, table_name), first_index + (header_index == first_index)
    if header_index is None:
        header_index = first_index
    return normalize_header(rows[header_index], table_name), header_index + 1


def normalize_header(header: Sequence[object], table_name: str) -> list[str]:
    """Return stripped, non-empty column names. Raise if there are duplicates or too many."""
    hint = "Put the labels in one column, as a|b."
    check_limit(len(header), MAX_COLUMNS, f"Columns in {table_name}", hint)
    names = [str(cell).strip() or f"Unnamed: {index}" for index, cell in enumerate(header)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            t"{table_name} has two columns called {duplicates[0]!r}. Rename one. If the file has "
            t"no header row, add one, or set {Parameter('header')}, {Parameter('users_header')} "
            t"or {Parameter('items_header')}."
        )
    return names
