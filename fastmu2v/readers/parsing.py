"""Parse entire columns. Slow work is done once per distinct value, not once per row.

A `description` parameter names the column in error messages.
"""

from collections.abc import Callable
from contextlib import suppress
from string.templatelib import Template

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.limits import MAX_CELL_BYTES, check_limit
from fastmu2v.data.ragged import Mask
from fastmu2v.data.values import (
    NUMERIC_NULL_MARKERS,
    detect_decimal_mark,
    normalize_text,
    normalize_value,
    parse_number,
)
from fastmu2v.errors import InputError

type ArrowColumn = pa.Array | pa.ChunkedArray

_SAMPLE_SIZE = 2_000


def is_numeric(data_type: pa.DataType) -> bool:
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(predicate(data_type) for predicate in predicates)


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def normalize_type(column: ArrowColumn) -> pa.ChunkedArray:
    """Return the same values in a type that every Arrow compute function accepts."""
    chunked = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if pa.types.is_dictionary(chunked.type):
        parts = [normalize_type(chunk.dictionary).take(chunk.indices) for chunk in chunked.chunks]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks] or [pa.nulls(0)])
    if chunked.type in (pa.string(), pa.string_view(), pa.null()):
        return chunked.cast(pa.large_string())
    if isinstance(chunked.type, pa.BaseExtensionType):  # such as UUIDs
        texts = [None if cell is None else str(cell) for cell in chunked.to_pylist()]
        return pa.chunked_array([texts], pa.large_string())
    return chunked


def dictionary_encode(column: ArrowColumn, description: str) -> tuple[NDArray[np.int32], pa.Array]:
    """Return each cell's index into the distinct values, and those values, including null."""
    chunked = normalize_type(column)
    if pa.types.is_nested(chunked.type):
        raise InputError(f"The cells in {description} are lists or records. Put one value in each.")
    if not len(chunked):
        return np.empty(0, np.int32), pa.array([], chunked.type)
    encoded = pc.dictionary_encode(chunked, null_encoding="encode").chunks
    return np.concatenate([chunk.indices for chunk in encoded]), encoded[-1].dictionary


def to_strings(
    values: pa.Array, description: str, normalize: Callable[[object], str] = normalize_value
) -> list[str]:
    """Return each value as a normalized string."""
    if values.type == pa.large_string():
        max_bytes = pc.max(pc.binary_length(values)).as_py() or 0
        check_limit(max_bytes, MAX_CELL_BYTES, f"Bytes in a cell in {description}", "Shorten it.")
    elif values.type == pa.float32():  # 0.1, not 0.10000000149
        values = values.cast(pa.string())
    return [normalize(value) for value in values.to_pylist()]


def sample_values(values: pa.Array) -> pa.Array:
    """Return at most `_SAMPLE_SIZE` evenly spaced values."""
    return values.take(np.arange(0, len(values), len(values) // _SAMPLE_SIZE + 1))


def detect_column_decimal_mark(distinct_values: pa.Array, description: str) -> str:
    if distinct_values.type != pa.large_string():
        return "."
    # Values with a comma are sampled separately, however rare they are.
    comma_values = distinct_values.filter(pc.match_substring(distinct_values, ","))
    sample = pa.concat_arrays([sample_values(distinct_values), sample_values(comma_values)])
    return detect_decimal_mark(to_strings(sample, description, normalize_text), description)


def parse_numbers(
    column: ArrowColumn, decimal_mark: str | None, description: str
) -> tuple[NDArray[np.float64], Mask]:
    """Return each cell's number or NaN, and a mask of cells that are neither finite nor blank."""
    column = normalize_type(column)
    if column.type != pa.large_string() or decimal_mark == ".":
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = column.cast(pa.float64(), safe=False).to_numpy()
            return values, np.isinf(values)
    codes, distinct_values = dictionary_encode(column, description)
    if decimal_mark is None:
        decimal_mark = detect_column_decimal_mark(distinct_values, description)
        values, is_invalid = parse_numbers(distinct_values, decimal_mark, description)
    else:
        texts = to_strings(distinct_values, description, normalize_text)
        values = np.array([parse_number(text, decimal_mark) for text in texts], np.float64)
        is_blank = np.array([text in NUMERIC_NULL_MARKERS for text in texts], bool)
        is_invalid = np.isnan(values) & ~is_blank
    return values[codes], is_invalid[codes]


def raise_on_invalid(
    is_invalid: Mask, column: ArrowColumn, description: str, detail: Template | str
) -> None:
    """Raise an `InputError` for the first invalid cell. `detail` completes the message."""
    if is_invalid.any():
        row = int(is_invalid.argmax())
        value, count = column[row].as_py(), int(is_invalid.sum())
        excerpt = "a blank" if value is None else repr(str(value)[:60])
        suffix = f" (and {count - 1:,} more like it)" if count > 1 else ""
        raise InputError(t"Row {row + 1:,} in {description} has {excerpt}{suffix}, {detail}")
