"""Normalize ids to strings. `007` and `7` differ; 7, 7.0 and "7" do not."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.limits import MAX_ID_BYTES, check_limit
from fastmu2v.data.values import INTEGRAL_FLOAT_PATTERN
from fastmu2v.errors import InputError

_MAX_LIST_LENGTH = 1_000  # fewer ids do not justify importing pyarrow.compute
# The bound on exact integers, by the float's size in bytes. Spreadsheets keep 15 digits.
_EXACT_INTEGER_LIMITS = {2: 2**11, 4: 2**24, 8: 10**15}
_SCIENTIFIC_PATTERN = r"^-?[0-9]([.,][0-9]+)?[eE]\+[0-9][0-9]$"  # a long number in a spreadsheet


def normalize_id(value: object) -> str:
    """Return one id as a string, or "" for a missing value."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        limit = _EXACT_INTEGER_LIMITS.get(np.asarray(value).itemsize, _EXACT_INTEGER_LIMITS[8])
        if math.fabs(value) >= limit:
            raise _make_rounding_error(value)
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise InputError(f"{str(value)[:60]} is not a valid id. Use a string or an integer.")
    return "" if value is None or str(value) == "<NA>" else str(value)


def normalize_ids(values: Any) -> list[str] | pa.LargeStringArray:
    """Normalize each id in a list, an array or a column. A scalar gives a list of one."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [normalize_id(values)]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _normalize_arrow_ids(values)
    if getattr(values, "ndim", 1) != 1:
        raise InputError("Ids must be a flat list. Pass one column, not a table.")
    if hasattr(values, "__array__"):
        # With nulls, NumPy would convert integers to floats.
        has_nulls = hasattr(values, "isna") and values.isna().any()
        values = np.asarray(values, object if has_nulls else None)
        if values.dtype.kind in "iuf" and len(values) > _MAX_LIST_LENGTH:
            return _normalize_arrow_ids(pa.array(values))
    ids = [normalize_id(value) for value in values]
    return ids if len(ids) <= _MAX_LIST_LENGTH else pa.array(ids, pa.large_string())


def read_column_ids(
    column: pa.Array | pa.ChunkedArray, column_description: str
) -> pa.LargeStringArray:
    """Normalize a table's id column, whose text may be numbers formatted by another program."""
    import pyarrow.compute as pc

    try:
        ids = _normalize_arrow_ids(column)
        if pa.types.is_integer(column.type) or not len(ids):
            return ids
        if len(rounded_ids := ids.filter(pc.match_substring_regex(ids, _SCIENTIFIC_PATTERN))):
            raise _make_rounding_error(rounded_ids[0].as_py())
    except InputError as error:
        raise InputError(t"In {column_description}: {error.message}") from None
    max_bytes = pc.max(pc.binary_length(ids)).as_py()
    subject = f"Bytes in an id in {column_description}"
    check_limit(max_bytes, MAX_ID_BYTES, subject, "Check that it is the id column.")
    # Strip `.0` only if every id has it: in a column with `1.1` and `1.2`, `1.0` is not a float.
    if pc.all(pc.match_substring_regex(ids, f"{INTEGRAL_FLOAT_PATTERN}|^$")).as_py():
        return pc.replace_substring_regex(ids, INTEGRAL_FLOAT_PATTERN, r"\1")
    return ids


def _normalize_arrow_ids(values: pa.Array | pa.ChunkedArray) -> pa.LargeStringArray:
    import pyarrow.compute as pc

    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        return _normalize_arrow_ids(values.dictionary).take(values.indices).fill_null("")
    if pa.types.is_integer(values.type):
        return values.cast(pa.large_string()).fill_null("")
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.utf8_trim_whitespace(values.cast(pa.large_string())).fill_null("")
    is_float = pa.types.is_floating(values.type)
    cells = values.to_numpy(zero_copy_only=False) if is_float else values.to_pylist()
    return pa.array([normalize_id(cell) for cell in cells], pa.large_string())


def _make_rounding_error(value: object) -> InputError:
    return InputError(
        f"The id {value} was stored as a floating-point number, which has rounded its last "
        "digits. Export the ids again, as text or as integers."
    )
