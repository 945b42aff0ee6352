"""Convert in-memory tables to Arrow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.ids import normalize_id
from fastmu2v.errors import InputError
from fastmu2v.readers.headers import ReadOptions, normalize_header


def convert_to_arrow(source: Any, table_name: str, options: ReadOptions) -> pa.Table:
    """Convert a pandas, Polars or Arrow table, a SciPy matrix, a dict or a list of dicts."""
    if hasattr(source, "tocoo"):
        return _convert_sparse_matrix(source, is_interactions=len(options.id_matchers) == 2)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _convert_data_frame(source, table_name, options)
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = list(dict.fromkeys(name for row in source for name in row))
        source = {name: [row.get(name) for row in source] for name in names}
    try:
        if isinstance(source, Mapping):
            return pa.table({str(name): _convert_column(cells) for name, cells in source.items()})
        if hasattr(source, "__arrow_c_stream__"):
            return pa.table(source)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read {table_name}: {error}. Pass lists of equal length."
        ) from None
    raise InputError(
        f"Cannot read {table_name} from a {type(source).__name__}. Pass a path, a dict of "
        "columns, or a pandas, Arrow or Polars table."
    )


def _convert_data_frame(frame: Any, table_name: str, options: ReadOptions) -> pa.Table:
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    names = normalize_header(list(frame.columns), table_name)
    selected_names = options.select_columns(names, table_name)  # the rest need no conversion
    arrays = [
        _convert_column(frame.iloc[:, index]) if name in selected_names else pa.nulls(len(frame))
        for index, name in enumerate(names)
    ]
    return pa.table(arrays, names=names)


def _convert_column(cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if str(getattr(cells, "dtype", "")).startswith("period"):  # Arrow would keep only the ordinal
        cells = cells.dt.to_timestamp()
    try:
        return pa.array(cells, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # mixed types, such as 7 and "a"
        strings = (
            "|".join(map(normalize_id, cell)) if isinstance(cell, list) else normalize_id(cell)
            for cell in cells
        )
        return pa.array(strings, pa.large_string())


def _convert_sparse_matrix(matrix: Any, *, is_interactions: bool) -> pa.Table:
    """Convert users by items, or else ids by features. The row and column indices are the ids."""
    entries = matrix.tocsr().tocoo()  # sums duplicate entries
    if is_interactions:
        return pa.table({"user_id": entries.row, "item_id": entries.col, "value": entries.data})
    rows = np.arange(matrix.shape[0], dtype=entries.row.dtype)  # includes rows with no feature
    features = pa.array(entries.col, mask=entries.data == 0)
    return pa.table(
        {
            "id": np.concatenate([rows, entries.row]),
            "feature:token": pa.concat_arrays([pa.nulls(len(rows), features.type), features]),
        }
    )
