"""Writers of streams of Arrow tables: CSV, JSON Lines and Parquet."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from fastmu2v.errors import InputError, emit_warning

type Writer = Callable[[Iterator[pa.Table], BinaryIO], None]

# Text that a spreadsheet would evaluate. Signed numbers are exempt: many ids are such numbers.
_FORMULA_PATTERN = re.compile(r"(?![+-]\d+(\.\d+)?\Z)'*( *[=+@-]|[\t\r])")
_ROWS_PER_CHUNK = 8_192  # bounds the number of live Python objects


def get_writer(path: Path) -> Writer:
    """Return the writer for the extension of `path`, or raise an `InputError`."""
    writers = {".csv": write_csv, ".parquet": write_parquet, ".jsonl": write_json_lines}
    if path.suffix.lower() not in writers:
        raise InputError(f"--out {path} has no known format. End it in .csv, .parquet or .jsonl.")
    return writers[path.suffix.lower()]


def write_csv(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    """Write UTF-8 CSV, with lists as JSON and with a `'` before any spreadsheet formula."""
    escaped_count = 0
    for chunk_index, table in enumerate(_split_into_chunks(tables)):
        columns = [_to_python_values(column) for column in table.columns]
        for data_type, values in zip(table.schema.types, columns, strict=True):
            if pa.types.is_nested(data_type):
                values[:] = map(json.dumps, values)
            elif not pa.types.is_primitive(data_type):
                escaped_count += _escape_formulas(values)
        rows = [] if chunk_index else [table.column_names]
        rows += zip(*columns, strict=True)
        if "\r" in (text := _format_csv(rows, csv.QUOTE_MINIMAL)):  # which may be left unquoted
            text = _format_csv(rows, csv.QUOTE_ALL)
        file.write(text.encode())
    if escaped_count:
        emit_warning(
            f"Text that a spreadsheet would evaluate has the prefix ' ({escaped_count:,} cells). "
            "For the exact text, use --out with .parquet or .jsonl."
        )


def write_json_lines(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    encode_json = json.JSONEncoder(ensure_ascii=False).encode
    for table in _split_into_chunks(tables):
        names, rows = table.column_names, zip(*map(_to_python_values, table.columns), strict=True)
        lines = (encode_json(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        file.write("".join(lines).encode())


def write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    first_table = next(tables, pa.table({}))
    with ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _escape_formulas(values: list[str | None]) -> int:
    """Prefix each formula in `values` with `'`, in place. Return their number."""
    formulas = {value for value in set(values) if value and _FORMULA_PATTERN.match(value)}
    if not formulas:
        return 0
    formula_count = sum(value in formulas for value in values)
    values[:] = [f"'{value}" if value in formulas else value for value in values]
    return formula_count


def _format_csv(rows: list[Any], quoting: Any) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n", quoting=quoting).writerows(rows)
    return buffer.getvalue()


def _split_into_chunks(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        for start in range(0, len(table) or 1, _ROWS_PER_CHUNK):
            yield table.slice(start, _ROWS_PER_CHUNK)


def _to_python_values(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(column.type):
        return _shorten_floats(values, column.type)
    if pa.types.is_nested(column.type) and pa.types.is_floating(column.type.value_type):
        return [_shorten_floats(vector or [], column.type.value_type) for vector in values]
    return values


def _shorten_floats(values: list[float | None], data_type: pa.DataType) -> list[float | None]:
    """Keep only the digits that are significant in `data_type`. NaN becomes None."""
    numbers = np.array(values, f"f{data_type.byte_width}")
    return [None if text == "nan" else float(text) for text in map(str, numbers)]
