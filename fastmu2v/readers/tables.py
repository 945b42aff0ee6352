"""Read any table, from a file or from memory, as Arrow."""

import glob
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fastmu2v.data.options import File
from fastmu2v.data.report import TextLayout
from fastmu2v.errors import InputError
from fastmu2v.readers.delimited import TextFile
from fastmu2v.readers.files import decode_file, find_parts, get_file_format
from fastmu2v.readers.frames import convert_to_arrow
from fastmu2v.readers.headers import ReadOptions, normalize_header
from fastmu2v.readers.sheets import read_sheet
from fastmu2v.readers.sql import (
    Connection,
    collect_batches,
    open_connection,
    quote_identifier,
    stream_query,
)

_READ_ERRORS = (
    *(duckdb.Error, pa.ArrowInvalid, OSError, EOFError),
    *(zipfile.BadZipFile, zlib.error, LZMAError),
)


@dataclass(frozen=True)
class SourceTable:
    """The selected columns of an input table."""

    name: str  # for messages and the report
    column_names: list[str]  # all columns, selected or not
    data: pa.Table
    layout: TextLayout | None = None  # None unless it is delimited text

    def describe_column(self, column_name: str) -> str:
        return f"column {column_name!r} of {self.name}"


def read_table(source: Any, name: str, options: ReadOptions) -> SourceTable:
    """Read a file, a directory, a glob or an in-memory table. Only the last is called `name`."""
    if not isinstance(source, str | os.PathLike):
        return _select_columns(convert_to_arrow(source, name, options), name, options)
    name = os.fspath(source)
    if isinstance(source, File):
        options = replace(options, **source.read_options)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="fastmu2v-") as directory,
            open_connection() as connection,
        ):
            parts = find_parts(name, Path(directory))
            return _PartReader(connection, parts, Path(directory), name, options).read_parts()
    except _READ_ERRORS as error:
        cause = re.sub(r' in file ".*?"', "", str(error).partition("\n")[0])[:300].rstrip(". ")
        raise InputError(
            f"Cannot read {name}: {cause}. Check that it is complete and that its extension "
            "matches its format."
        ) from None


def _select_columns(data: pa.Table, name: str, options: ReadOptions) -> SourceTable:
    column_names = normalize_header(data.column_names, name)
    data = data.rename_columns(column_names).select(options.select_columns(column_names, name))
    return SourceTable(name, column_names, data)


@dataclass(frozen=True)
class _PartReader:
    """Reads files of one format as one table."""

    connection: Connection
    parts: list[Path]
    temporary_directory: Path
    name: str
    options: ReadOptions

    def read_parts(self) -> SourceTable:
        if not any(part.stat().st_size for part in self.parts):
            raise InputError(f"{self.name} is empty. Pass a table with a header and rows.")
        match get_file_format(self.parts[0]):
            case "parquet":
                return self._read_parquet()
            case "json":
                return self._read_json()
            case "arrow":
                paths = map(str, self.parts)
                tables = [pa.ipc.open_file(pa.memory_map(path)).read_all() for path in paths]
            case "sheet":
                tables = [read_sheet(part, self.options) for part in self.parts]
            case _:
                return self._read_text()
        data = pa.concat_tables(tables, promote_options="default")
        return _select_columns(data, self.name, self.options)

    def _read_text(self) -> SourceTable:
        connection, options = self.connection, self.options
        decoded_path = self.temporary_directory / "decoded"  # holds one part at a time
        first_file = TextFile.from_path(connection, self.parts[0], decoded_path, options)
        selected_names = options.select_columns(first_file.column_names, self.name)

        def iterate_batches() -> Iterator[pa.RecordBatch]:
            yield from first_file.read_batches(connection, selected_names)
            for part in self.parts[1:]:
                file = TextFile.from_path(connection, part, decoded_path, options)
                yield from file.read_batches(connection, selected_names)

        schema = pa.schema([(name, pa.large_string()) for name in selected_names])
        data = collect_batches(iterate_batches(), schema)
        return SourceTable(self.name, first_file.column_names, data, first_file.layout)

    def _read_parquet(self) -> SourceTable:
        function = "read_parquet(?, union_by_name = true, hive_types_autocast = false)"
        return self._query_table(function, [[glob.escape(str(part)) for part in self.parts]])

    def _read_json(self) -> SourceTable:
        paths = []
        for index, part in enumerate(self.parts):
            decoded_path = self.temporary_directory / f"{index}.json"
            decode_file(part, decoded_path, self.options.encoding)
            paths.append(glob.escape(str(decoded_path)))
        query = """DESCRIBE FROM read_json(
            ?, sample_size = -1, union_by_name = true, map_inference_threshold = -1,
            field_appearance_threshold = 0)"""
        # Scalars are read as text, so that a long id is never converted to a float.
        types = {}
        for name, sql_type, *_ in self.connection.execute(query, [paths]).fetchall():
            is_nested = sql_type.endswith(("]", ")")) and "JSON" not in sql_type
            types[name] = sql_type if is_nested else "VARCHAR"
        return self._query_table("read_json(?, columns = ?)", [paths, types])

    def _query_table(self, function: str, parameters: list[Any]) -> SourceTable:
        """Read the selected columns from a DuckDB table function."""
        description = self.connection.execute(f"DESCRIBE FROM {function}", parameters).fetchall()
        stored_names = [row[0] for row in description]
        column_names = normalize_header(stored_names, self.name)
        selected_names = self.options.select_columns(column_names, self.name)
        projection = ", ".join(
            quote_identifier(stored_names[column_names.index(name)]) for name in selected_names
        )
        reader = stream_query(self.connection, f"SELECT {projection} FROM {function}", *parameters)
        data = collect_batches(reader, reader.schema).rename_columns(selected_names)
        return SourceTable(self.name, column_names, data)
