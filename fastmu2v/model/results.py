"""Results as Arrow tables.

They are built from buffers, because `pa.array` and `take` import pandas and pyarrow.compute,
which would double the time of one command.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ints, compute_offsets
from fastmu2v.model.scorer import Source
from fastmu2v.model.search import Ranking

if TYPE_CHECKING:
    import pandas as pd

_MAX_SLICED_ROWS = 64  # for more, Arrow's own `take` is worth its import


def make_string_array(strings: Sequence[str]) -> pa.LargeStringArray:
    encoded = [string.encode() for string in strings]
    offsets = compute_offsets(np.array([len(string) for string in encoded], np.int64))
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    return pa.LargeStringArray.from_buffers(len(encoded), *buffers)


def make_numeric_array(values: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def take_strings(strings: pa.LargeStringArray, rows: Ints) -> pa.LargeStringArray:
    if len(rows) > _MAX_SLICED_ROWS:
        return strings.take(make_numeric_array(rows))
    return pa.concat_arrays([strings[:0], *(strings.slice(row, 1) for row in rows.tolist())])


def make_titled_table(columns: dict[str, pa.Array], items: EntitySet, rows: Ints) -> pa.Table:
    """Return `columns`, followed by the titles of the item `rows` if items have titles."""
    if items.titles is not None:
        columns["title"] = take_strings(items.titles, rows)
    return pa.Table.from_arrays(list(columns.values()), list(columns))


SOURCE_NAMES = make_string_array([source.name.lower() for source in Source])


def make_recommendation_table(
    user_ids: pa.LargeStringArray, sources: Ints, ranking: Ranking, items: EntitySet
) -> pa.Table:
    """`user_ids` and `sources` are aligned with the rows of `ranking`."""
    users, ranks = np.nonzero(ranking.items >= 0)
    rows = ranking.items[users, ranks]
    columns = {
        "user_id": take_strings(user_ids, users),
        "rank": make_numeric_array(ranks + 1),
        "item_id": take_strings(items.ids.strings, rows),
        "score": make_numeric_array(ranking.scores[users, ranks]),
        "source": take_strings(SOURCE_NAMES, sources[users]),
    }
    return make_titled_table(columns, items, rows)


def to_frame(tables: list[pa.Table]) -> pd.DataFrame:
    return pa.concat_tables(tables).to_pandas(use_threads=False)  # type: ignore[no-any-return]
