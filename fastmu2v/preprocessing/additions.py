"""Read later tables with the schema of a prepared data set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmu2v.data.columns import EntityType, normalize_field_name
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.options import PrepareOptions, validate_option_names
from fastmu2v.data.schema import EntitySchema, EventSchema
from fastmu2v.data.sorting import sort_events
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import InputError
from fastmu2v.preprocessing.entities import apply_schema, warn_about_unknown_fields
from fastmu2v.preprocessing.entity_tables import read_entity_table
from fastmu2v.preprocessing.events import ParsedEvents, read_events

# The options of `prepare` that describe a file's layout, not the meaning of its content.
_LAYOUT_OPTIONS = (
    *("user_col", "item_col", "time_col", "value_col", "weight_col", "drop_incomplete"),
    *("sep", "skip", "encoding", "decimal", "time_format"),
    *("header", "users_header", "items_header"),
)


def build_update_options(schema: EventSchema, overrides: Mapping[str, Any]) -> PrepareOptions:
    """Return the options that read a table like the prepared one, with `overrides` applied."""
    validate_option_names("update", overrides, _LAYOUT_OPTIONS)
    options: dict[str, Any] = dict(schema.column_options)
    if schema.time_format != "iso":  # "iso" is also recorded for a column of Arrow timestamps
        options["time_format"] = schema.time_format
    # A small batch may lack one of the event types that are likes, which `prepare` would reject.
    options["positive"] = "all" if schema.event_types else schema.positive
    return PrepareOptions.from_mapping(options | dict(overrides))


def read_added_events(data: Dataset, source: Any, options: PrepareOptions) -> ParsedEvents:
    """Read events that have the columns of `data`. Its event types keep their indices."""
    events = read_events(source, options)
    previously_unused = data.report.unused_columns if data.report else ()
    names = sorted(set(events.report.unused_columns) - set(previously_unused))
    user_fields, item_fields = (
        [name for name in names if normalize_field_name(name) in entities.schema.encoders]
        for entities in (data.users, data.items)
    )
    if user_fields or item_fields:
        options = replace(options, user_fields=user_fields, item_fields=item_fields)
        events = read_events(source, options)
    table_name = events.report.table.source
    for name in ("times", "values", "weights"):
        if (name in events.arrays) != (getattr(data, name) is not None):
            raise InputError(
                f"Of the data set and {table_name}, only one has {name}. "
                "Pass the columns that were prepared, or prepare again."
            )
    if bool(events.schema.event_types) != bool(data.schema.event_types):
        raise InputError(
            f"Of the data set and {table_name}, one has ratings and one event types. "
            "Pass the values that were prepared, or prepare again."
        )
    return _align_event_types(data.schema, events) if data.schema.event_types else events


def read_added_entities(
    schema: EntitySchema, source: Any, entity_type: EntityType, options: PrepareOptions
) -> EntitySet:
    """Read a table of users or items with `schema`."""
    table = read_entity_table(source, entity_type, schema.id_column, options)
    warn_about_unknown_fields(schema, table.columns, entity_type)
    return apply_schema(schema, Vocabulary.from_strings(table.ids), table.columns)


def extract_event_entities(
    schema: EntitySchema, events: ParsedEvents, entity_type: EntityType
) -> EntitySet:
    """Return the users or items that occur in `events`, with the labels in the events' columns."""
    id_column = events.get_id_column(entity_type)
    order = sort_events(id_column.codes, len(id_column.ids), events.arrays.get("times"))
    names = [name for name in events.field_table.data.column_names if schema.find_field(name)]
    columns = [events.extract_first_values(name, order) for name in names]
    return apply_schema(schema, Vocabulary.from_strings(id_column.ids), columns)


def _align_event_types(schema: EventSchema, events: ParsedEvents) -> ParsedEvents:
    """Renumber the event types to extend those of `schema`, and apply its rule for a like."""
    added_types = events.schema.event_types or ()
    event_types = tuple(dict.fromkeys([*(schema.event_types or ()), *added_types]))
    type_indices = np.array([*map(event_types.index, added_types), np.nan], np.float32)
    values = type_indices[np.nan_to_num(events.arrays["values"], nan=-1).astype(int)]
    liked = events.arrays["liked"]
    if (positive_types := schema.positive_types) is not None:
        liked = liked & np.isin(values, [event_types.index(name) for name in positive_types])
    arrays = events.arrays | {"values": values, "liked": liked}
    return replace(events, arrays=arrays, schema=replace(events.schema, event_types=event_types))
