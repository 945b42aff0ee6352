"""Read delimited text, such as CSV. Every cell is read as a string; callers parse the types."""

import csv
import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa

from fastmu2v.data.columns import format_names, normalize_column_name
from fastmu2v.data.limits import MAX_CELL_BYTES, check_limit
from fastmu2v.data.report import TextLayout
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.readers.files import decode_file
from fastmu2v.readers.headers import HEADER_SEARCH_ROWS, ReadOptions, find_header, resolve_header
from fastmu2v.readers.sql import Connection, stream_query

_SEPARATORS = (",", "\t", ";", "|", "::")


@dataclass(frozen=True)
class TextFile:
    """A UTF-8 copy of one file, and its layout."""

    name: str
    decoded_path: Path
    column_names: list[str]
    layout: TextLayout

    @classmethod
    def from_path(
        cls, connection: Connection, path: Path, decoded_path: Path, options: ReadOptions
    ) -> Self:
        """Decode `path` to `decoded_path`, and detect its separator and its header."""
        encoding = decode_file(path, decoded_path, options.encoding)
        skip = options.skip or 0
        lines = _read_first_lines(decoded_path, skip + HEADER_SEARCH_ROWS, path.name)
        separator = _detect_separator(connection, decoded_path, lines[skip:], options)
        rows, line_offsets = _split_rows(lines[skip:], separator)
        column_names, first_data_row = resolve_header(rows, options, path.name)
        skip += line_offsets[first_data_row]
        # Overwrite the skipped lines: a quote in a title would make DuckDB skip data too.
        with decoded_path.open("r+b") as file:
            file.write(re.sub(b"[^\n]", b"x", "".join(lines[:skip]).encode()))
        layout = TextLayout(encoding=encoding, separator=separator, skipped_line_count=skip)
        return cls(path.name, decoded_path, column_names, layout)

    def read_batches(
        self, connection: Connection, selected_names: Sequence[str]
    ) -> Iterator[pa.RecordBatch]:
        """Yield the selected columns, matched by exact name or else by normalized name."""
        indices = {normalize_column_name(name): i for i, name in enumerate(self.column_names)}
        indices |= {name: i for i, name in enumerate(self.column_names)}
        keys = [name if name in indices else normalize_column_name(name) for name in selected_names]
        pairs = zip(selected_names, keys, strict=True)
        if missing_names := [name for name, key in pairs if key not in indices]:
            raise InputError(
                f"{self.name} lacks {format_names(missing_names)}, unlike the first part. "
                "Pass only the files of one table, with a glob such as 'events-*.csv'."
            )
        query = f"""
            SELECT {", ".join(f"c{indices[key]}" for key in keys)} FROM read_csv(
                ?, delim = ?, skip = ?, columns = ?, max_line_size = {MAX_CELL_BYTES},
                header = false, auto_detect = false, quote = '"', escape = '"', comment = '')"""
        types = {f"c{index}": "VARCHAR" for index in range(len(self.column_names))}
        path, layout = glob.escape(str(self.decoded_path)), self.layout
        parameters = path, layout.separator, layout.skipped_line_count, types
        try:
            for batch in stream_query(connection, query, *parameters):
                yield batch.rename_columns(selected_names)
        except (duckdb.Error, OSError) as error:  # Arrow raises a mid-stream error as OSError
            raise self._translate_error(str(error)) from None

    def _translate_error(self, duckdb_message: str) -> InputError:
        line_number = re.search(r"Error on Line: (\d+)", duckdb_message)
        location = f"Line {int(line_number[1]):,} of {self.name}" if line_number else self.name
        if "line size" in duckdb_message:
            return InputError(
                f"{location} exceeds the limit of {MAX_CELL_BYTES:,} bytes per row. "
                "Shorten it, or close its unterminated quote."
            )
        line = re.search(r"Original Line: \n*(.*)", duckdb_message)
        excerpt = f": {line[1][:80]!r}" if line else ""
        return InputError(
            t"{location} does not have {len(self.column_names)} cells separated by "
            t"{self.layout.separator!r}{excerpt}. Correct the line or its quotes, or set "
            t"{Parameter('sep')}, or {Parameter('skip')} for lines above the header."
        )


def _read_first_lines(path: Path, line_count: int, table_name: str) -> list[str]:
    lines: list[str] = []
    subject = f"Bytes in a row of {table_name}"
    with path.open(encoding="utf-8") as file:
        while len(lines) < line_count and (line := file.readline(MAX_CELL_BYTES + 1)):
            check_limit(len(line), MAX_CELL_BYTES, subject, "Check that it is a table.")
            lines.append(line)
    return lines


def _split_rows(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows in `lines`, and their line offsets. A quoted cell can span lines."""
    delimiter = "\N{INFORMATION SEPARATOR ONE}"  # the csv module accepts only one character
    delimited_lines = (line.replace(separator, delimiter) for line in lines)
    reader = csv.reader(delimited_lines, delimiter=delimiter, skipinitialspace=True)
    rows, line_offsets = [], [0]
    try:
        for row in reader:
            rows.append([cell.replace(delimiter, separator) for cell in row])
            line_offsets.append(reader.line_num)
    except csv.Error:  # a cell that is too long for a header; DuckDB validates the data rows
        pass
    return rows, line_offsets


def _detect_separator(
    connection: Connection, path: Path, lines: Sequence[str], options: ReadOptions
) -> str:
    """Prefer a separator that yields a header. A title or `a|b` labels can mislead a sniffer."""
    for separator in filter(None, (options.sep, *_SEPARATORS)):
        if find_header(_split_rows(lines, separator)[0], options) is not None:
            return separator
    if options.sep:
        return options.sep
    if all("::" in line for line in lines if line.strip()):
        return "::"
    try:
        query = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true)"
        return str(connection.execute(query, [glob.escape(str(path))]).fetchall()[0][0])
    except duckdb.Error:
        return ","
