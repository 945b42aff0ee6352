"""Join the ids of the events with a table of users or items."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.columns import EntityType, format_names
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.limits import MAX_IDS, check_limit
from fastmu2v.data.options import PrepareOptions
from fastmu2v.data.report import EntityReport, JoinReport
from fastmu2v.data.sorting import EventOrder, sort_events
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import InputError, emit_warning
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn
from fastmu2v.preprocessing.entities import fit_entities
from fastmu2v.preprocessing.entity_tables import EntityTable, read_entity_table
from fastmu2v.preprocessing.events import ParsedEvents
from fastmu2v.preprocessing.roles import find_field_columns
from fastmu2v.readers.parsing import dictionary_encode


class JoinedEntities(NamedTuple):
    entities: EntitySet
    event_rows: NDArray[np.int32]  # per event, its row in `entities`
    event_order: EventOrder | None  # by row and time; for items, None unless fields needed it


def join_entities(
    entity_type: EntityType, events: ParsedEvents, source: Any, options: PrepareOptions
) -> JoinedEntities:
    """Build the users or the items from the events and an optional table.

    This overwrites the codes of that id column in `events`, to avoid a copy.
    """
    id_column, id_name = events.get_id_column(entity_type), events.schema.columns[entity_type]
    table = None if source is None else read_entity_table(source, entity_type, id_name, options)
    ids, code_rows, table_rows = _merge_ids(id_column.ids, table)
    check_limit(len(ids), MAX_IDS, f"Distinct {entity_type}s", "Use the most active ones.")
    event_rows = id_column.codes
    event_rows[:] = code_rows[event_rows]

    columns: list[EntityColumn] = []
    join_report = None
    if table is not None:
        id_name = table.id_column
        join_report = _validate_join(entity_type, id_column.ids, table, len(ids))
        columns += [
            replace(column, row_indices=table_rows[column.row_indices]) for column in table.columns
        ]
    fields = options.user_fields if entity_type == "user" else options.item_fields
    names = find_field_columns(events.field_table.column_names, events.field_table.name, fields)
    event_order = None
    if names or entity_type == "user":
        event_order = sort_events(event_rows, len(ids), events.arrays.get("times"))
        columns += [events.extract_first_values(name, event_order) for name in names]
    report = EntityReport(cold_count=len(ids) - len(id_column.ids), join=join_report, fields={})
    entities = fit_entities(ids, columns, entity_type, id_name, report, options)
    return JoinedEntities(entities, event_rows, event_order)


def _merge_ids(
    event_ids: pa.LargeStringArray, table: EntityTable | None
) -> tuple[Vocabulary, NDArray[np.int32], NDArray[np.int32]]:
    """Return the union of the ids, and the rows of `event_ids` and of `table.ids` in it.

    The union is sorted, so rows do not depend on the input order.
    """
    codes, strings = np.arange(len(event_ids), dtype=np.int32), event_ids
    if table is not None:
        codes, strings = dictionary_encode(pa.chunked_array([event_ids, table.ids]), "the ids")
    ids, ranks = Vocabulary.from_strings(strings).sort_rows()
    event_rows, table_rows = np.split(ranks[codes], [len(event_ids)])
    return ids, event_rows, table_rows


def _validate_join(
    entity_type: EntityType, event_ids: pa.LargeStringArray, table: EntityTable, union_size: int
) -> JoinReport:
    """Warn if under half of the smaller id set joins. Raise if no id of a labelled table does."""
    joined_count = len(event_ids) + len(table.ids) - union_size
    if joined_count < min(len(event_ids), len(table.ids)) / 2:
        event_examples, table_examples = (
            format_names(ids.filter(pc.invert(pc.is_in(ids, other_ids)))[:3].to_pylist())
            for ids, other_ids in ((event_ids, table.ids), (table.ids, event_ids))
        )
        message = (
            t"Only {joined_count:,} of the {len(event_ids):,} {entity_type}s with events are in "
            t"{table.report.source}. The events have ids such as {event_examples}; its column "
            t"{table.id_column!r} has {table_examples}. Use the same id format in both, or select "
            t"another column with {Parameter('treat', {'COLUMN': 'id'})}."
        )
        if table.columns and not joined_count:
            raise InputError(message)
        emit_warning(message)
    missing_count = len(event_ids) - joined_count
    return JoinReport(table=table.report, joined_count=joined_count, missing_count=missing_count)
