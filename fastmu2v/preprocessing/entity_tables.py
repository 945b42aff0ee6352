"""Read a table of users or items."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.columns import ColumnMatcher, EntityType, make_id_matcher
from fastmu2v.data.options import PrepareOptions, split_names
from fastmu2v.data.report import TableReport
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn, IdColumn
from fastmu2v.preprocessing.treatments import get_explicit_treatments
from fastmu2v.readers.headers import ReadOptions, infer_id_list_header
from fastmu2v.readers.parsing import normalize_type
from fastmu2v.readers.tables import read_table

_TOTALS_IDS = ("total", "totals", "grand total")


@dataclass(frozen=True)
class EntityTable:
    """A table of users or items, without its dropped rows."""

    id_column: str
    ids: pa.LargeStringArray  # distinct, in order of first occurrence
    columns: list[EntityColumn]  # their `row_indices` index `ids`
    report: TableReport


def read_entity_table(
    source: Any,
    entity_type: EntityType,
    preferred_id_column: str | None,
    options: PrepareOptions,
    *,
    allow_id_list: bool = False,
) -> EntityTable:
    """Read `source`. `allow_id_list` also accepts one column of ids with no header."""
    matcher = _make_id_matcher(entity_type, preferred_id_column, options)
    header = split_names(options.users_header if entity_type == "user" else options.items_header)
    read_options = ReadOptions(
        id_matchers=[matcher], header=header, sep=options.sep, encoding=options.encoding
    )
    if allow_id_list:
        read_options = replace(read_options, infer_header=infer_id_list_header)
    table = read_table(source, f"the {entity_type}s", read_options)
    id_name = matcher.require_column(table.column_names, table.name)
    id_column = IdColumn.from_table(table, id_name)

    is_blank = id_column.match_id("")
    is_header = id_column.match_id(id_name) & (table.layout is not None)
    is_totals = np.zeros(len(is_blank), bool)
    if len(is_totals) and isinstance(source, str | os.PathLike):
        has_nulls = any(column[-1].as_py() is None for column in table.data.columns)
        last_id = id_column.ids[id_column.codes[-1]].as_py()
        is_totals[-1] = has_nulls and last_id.lower() in _TOTALS_IDS
    masks = {"no id": is_blank, "repeated header": is_header, "row of totals": is_totals}
    data = table.data.drop_columns(id_name).flatten()
    data = pa.table([normalize_type(column) for column in data.columns], data.column_names)
    if not (is_retained := ~(is_blank | is_header | is_totals)).all():
        id_column = id_column.filter_rows(is_retained)
        data = data.filter(is_retained) if data.num_columns else data
    if not len(id_column.ids):
        raise InputError(f"There are no rows in {table.name}. Add rows, or omit the table.")

    row_indices = id_column.codes
    columns = [
        EntityColumn(name, table.describe_column(name), row_indices, data[name].combine_chunks())
        for name in data.column_names
    ]
    report = TableReport(
        source=table.name,
        layout=table.layout,
        row_count=table.data.num_rows,
        dropped_counts={reason: int(mask.sum()) for reason, mask in masks.items() if mask.any()},
    )
    return EntityTable(id_name, id_column.ids, columns, report)


def _make_id_matcher(
    entity_type: EntityType, preferred_name: str | None, options: PrepareOptions
) -> ColumnMatcher:
    """A column that `treat` declares as "id" takes precedence over every default name."""
    hint = (
        t"Name it {entity_type}_id, or select it with {Parameter('treat', {'COLUMN': 'id'})}. "
        t"If the file has no header row, set {Parameter(f'{entity_type}s_header')}."
    )
    matcher = make_id_matcher(entity_type, hint, preferred_name)
    treatments = get_explicit_treatments(options, entity_type)
    explicit_names = [name for name, treatment in treatments.items() if treatment == "id"]
    return replace(matcher, tiers=(" ".join(explicit_names), *matcher.tiers))
