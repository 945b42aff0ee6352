"""Read spreadsheets. As in a text file, every cell is read as a string."""

from pathlib import Path
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from fastmu2v.data.columns import format_names
from fastmu2v.errors import InputError
from fastmu2v.readers.headers import HEADER_SEARCH_ROWS, ReadOptions, find_header, resolve_header


def read_sheet(path: Path, options: ReadOptions) -> pa.Table:
    """Read the sheet that has the header, or else the first sheet."""
    try:
        workbook = fastexcel.read_excel(path)
        sheets = {
            name: _load_sheet(workbook, name, "string", options) for name in workbook.sheet_names
        }
        first_rows = {name: _get_first_rows(sheet) for name, sheet in sheets.items()}
        candidates = [name for name in sheets if find_header(first_rows[name], options) is not None]
        if len(candidates) > 1:
            raise InputError(
                f"The sheets {format_names(candidates)} of {path.name} could each be the table. "
                "Save the intended sheet as a separate file."
            )
        name = (candidates or workbook.sheet_names)[0]
        numeric_cells = _load_sheet(workbook, name, "boolean", options)  # null for a text cell
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None
    column_names, first_data_row = resolve_header(first_rows[name], options, path.name)
    columns = list(
        map(_mark_rounded_numbers, sheets[name].columns, numeric_cells.columns, strict=False)
    )
    return pa.table(columns, names=column_names).slice(first_data_row)


def _load_sheet(workbook: Any, name: str, dtype: str, options: ReadOptions) -> pa.Table:
    skip = options.skip or 0
    return pa.table(
        workbook.load_sheet(name, header_row=None, skip_rows=skip, dtypes=dtype, eager=True)
    )


def _get_first_rows(sheet: pa.Table) -> list[list[str]]:
    return [[cell or "" for cell in row.values()] for row in sheet[:HEADER_SEARCH_ROWS].to_pylist()]


def _mark_rounded_numbers(
    texts: pa.ChunkedArray, numeric_cells: pa.ChunkedArray
) -> pa.ChunkedArray:
    """A numeric cell keeps 15 digits. Format a longer one as 1.2e+18, which is an invalid id."""
    mask = pc.and_(numeric_cells.is_valid(), pc.match_substring_regex(texts, r"^-?\d{16,}$"))
    if not pc.any(mask).as_py():
        return texts
    pairs = zip(texts.to_pylist(), mask.to_pylist(), strict=True)
    marked = [f"{float(text):.14e}" if is_rounded else text for text, is_rounded in pairs]
    return pa.chunked_array([marked])
