"""Parse a table of events to arrays, in input order."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.columns import EntityType
from fastmu2v.data.entities import NO_TIME
from fastmu2v.data.limits import MAX_EVENTS, check_limit
from fastmu2v.data.options import PrepareOptions, split_names
from fastmu2v.data.ragged import Mask
from fastmu2v.data.report import PreparationReport, TableReport
from fastmu2v.data.schema import EventSchema
from fastmu2v.data.sorting import EventOrder
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn, IdColumn
from fastmu2v.preprocessing.feedback import normalize_positive, parse_feedback
from fastmu2v.preprocessing.roles import (
    assign_roles,
    find_field_columns,
    find_time_of_day_columns,
    make_id_matchers,
    select_event_columns,
)
from fastmu2v.readers.headers import ReadOptions
from fastmu2v.readers.parsing import (
    ArrowColumn,
    dictionary_encode,
    is_numeric,
    normalize_type,
    parse_numbers,
    raise_on_invalid,
    to_strings,
)
from fastmu2v.readers.tables import SourceTable, read_table
from fastmu2v.readers.times import add_time_of_day, read_times

_MAX_WEIGHT = 1e12


@dataclass(frozen=True)
class ParsedEvents:
    """The retained rows of a table of events.

    Attributes:
        users: Each event's user.
        items: Each event's item.
        arrays: Fields of `Dataset`: "liked" and any of "values", "times" and "weights".
        field_table: The columns that describe users and items, including the dropped rows.
        row_mask: The retained rows of `field_table`; None if no row was dropped.
        schema: How the table was parsed.
        report: What was detected and counted.
    """

    users: IdColumn
    items: IdColumn
    arrays: dict[str, NDArray[Any]]
    field_table: SourceTable
    row_mask: Mask | None
    schema: EventSchema
    report: PreparationReport

    def get_id_column(self, entity_type: EntityType) -> IdColumn:
        return self.users if entity_type == "user" else self.items

    def extract_first_values(self, column_name: str, order: EventOrder) -> EntityColumn:
        """Return each id's earliest non-blank value. A later one could leak from a test period."""
        offsets, indices = order
        cells = normalize_type(self.field_table.data[column_name])
        description = self.field_table.describe_column(column_name)
        if self.row_mask is not None:
            cells = cells.filter(self.row_mask)
        if pa.types.is_nested(cells.type) or is_numeric(cells.type):
            has_value = np.asarray(pc.invert(pc.is_null(cells, nan_is_null=True)))
        else:
            codes, distinct_values = dictionary_encode(cells, description)
            has_value = np.array(list(map(bool, to_strings(distinct_values, description))))[codes]
        if not has_value.all():
            positions = np.flatnonzero(has_value[indices])
            offsets, indices = np.searchsorted(positions, offsets), indices[positions]
        rows = np.flatnonzero(np.diff(offsets))
        first_values = cells.take(indices[offsets[rows]]).combine_chunks()
        return EntityColumn(column_name, description, rows, first_values)


def read_events(source: Any, options: PrepareOptions) -> ParsedEvents:
    read_options = ReadOptions(
        id_matchers=make_id_matchers(options),
        select_columns=partial(select_event_columns, options=options),
        header=split_names(options.header),
        sep=options.sep,
        skip=options.skip,
        encoding=options.encoding,
    )
    return _EventParser(read_table(source, "the events", read_options), options).parse_events()


class _RowFilter:
    """Tracks the retained rows. A dropped row is counted once, under the first reason."""

    def __init__(self, row_count: int) -> None:
        self.is_retained = np.ones(row_count, bool)
        self.dropped_counts: dict[str, int] = {}

    def drop_rows(self, reason: str, mask: Mask) -> None:
        """`reason` is stored in `rules`, and so is part of the fingerprint."""
        if count := int(np.count_nonzero(mask & self.is_retained)):
            self.dropped_counts[reason] = count
            self.is_retained &= ~mask


class _EventParser:
    """Parses one table, role by role, and accumulates its arrays and its schema."""

    def __init__(self, table: SourceTable, options: PrepareOptions) -> None:
        self._table, self._options = table, options
        self._positive = normalize_positive(options.positive)
        self._roles = assign_roles(table.column_names, table.name, options)
        self._schema = EventSchema(columns=self._roles)
        selected_names = set(table.data.column_names)
        self._unused_columns = [name for name in table.column_names if name not in selected_names]
        self._row_filter = _RowFilter(table.data.num_rows)
        self._arrays: dict[str, NDArray[Any]] = {"liked": np.ones(table.data.num_rows, bool)}

    def parse_events(self) -> ParsedEvents:
        table, options, roles, arrays = self._table, self._options, self._roles, self._arrays
        if not table.data.num_rows:
            raise InputError(f"There are no rows in {table.name}. Pass a table with events.")
        subject = f"Events in {table.name}"
        check_limit(table.data.num_rows, MAX_EVENTS, subject, "Use the latest ones.")
        users, items = self._parse_ids()
        if "value" in roles:
            self._parse_values(roles["value"])
        if "time" in roles:
            self._parse_times(roles["time"])
        if "weight" in roles:
            self._parse_weights(roles["weight"])
        self._filter_users(users)

        row_mask = None
        if dropped_counts := self._row_filter.dropped_counts:
            if not (row_mask := self._row_filter.is_retained).any():
                reasons = ", ".join(f"{key}: {count:,}" for key, count in dropped_counts.items())
                raise InputError(f"No row of {table.name} is left ({reasons}). Check the options.")
            for name in arrays:  # one at a time, so that each frees its unfiltered copy
                arrays[name] = arrays[name][row_mask]
            users, items = users.filter_rows(row_mask), items.filter_rows(row_mask)
        field_names = find_field_columns(
            table.column_names, table.name, options.user_fields, options.item_fields
        )
        field_table = replace(table, data=table.data.select(list(dict.fromkeys(field_names))))
        report = self._build_report()
        return ParsedEvents(users, items, arrays, field_table, row_mask, self._schema, report)

    def _parse_ids(self) -> tuple[IdColumn, IdColumn]:
        user_name, item_name = self._roles["user"], self._roles["item"]
        users, items = (IdColumn.from_table(self._table, name) for name in (user_name, item_name))
        self._row_filter.drop_rows("no user id", users.match_id(""))
        self._row_filter.drop_rows("no item id", items.match_id(""))
        is_header = users.match_id(user_name) & items.match_id(item_name)
        self._row_filter.drop_rows("repeated header", is_header)
        return users, items

    def _parse_values(self, name: str) -> None:
        column, description = self._get_column(name)
        feedback = parse_feedback(column, description, name, self._positive, self._options.decimal)
        if self._positive != "all":
            self._drop_or_reject_blanks("value", np.isnan(feedback.values))
        self._arrays |= {"liked": feedback.liked, "values": feedback.values}
        self._schema = replace(
            self._schema,
            positive=feedback.positive,
            event_types=feedback.event_types,
            latest_wins=feedback.latest_wins,
        )

    def _parse_times(self, name: str) -> None:
        column, description = self._get_column(name)
        times, time_format = read_times(column, self._options.time_format, description)
        for other_name in find_time_of_day_columns(self._table.column_names, self._roles):
            if (combined_times := add_time_of_day(times, *self._get_column(other_name))) is None:
                self._unused_columns.append(other_name)
            else:
                times = combined_times
        self._drop_or_reject_blanks("time", times == NO_TIME)
        self._arrays["times"] = times
        self._schema = replace(self._schema, time_format=time_format)

    def _parse_weights(self, name: str) -> None:
        column, description = self._get_column(name)
        numbers, is_invalid = parse_numbers(column, self._options.decimal, description)
        is_invalid = is_invalid | (numbers < 0) | (numbers > _MAX_WEIGHT)
        detail = f"which is not a valid weight. Use a number from 0 to {_MAX_WEIGHT:g}."
        raise_on_invalid(is_invalid, column, description, detail)
        self._drop_or_reject_blanks("weight", np.isnan(numbers))
        weights = numbers.astype(np.float32)
        # An event with weight 0 counts as seen, but is not a like.
        self._arrays["liked"] = self._arrays["liked"] & (weights > 0)
        self._arrays["weights"] = np.where(weights > 0, weights, np.float32(1))

    def _filter_users(self, users: IdColumn) -> None:
        minimum, maximum = self._options.min_user_events, self._options.max_user_events
        if minimum > 1 or maximum is not None:
            row_filter = self._row_filter
            counts = np.bincount(users.codes[row_filter.is_retained], minlength=len(users.ids))
            row_filter.drop_rows("user has too few events", (counts < minimum)[users.codes])
            if maximum is not None:
                row_filter.drop_rows("user has too many events", (counts > maximum)[users.codes])

    def _get_column(self, name: str) -> tuple[ArrowColumn, str]:
        """Return a column and its description. Dropped rows are null, so they raise no error."""
        column = normalize_type(self._table.data[name])
        if self._row_filter.dropped_counts:
            column = pc.if_else(self._row_filter.is_retained, column, pa.scalar(None, column.type))
        return column, self._table.describe_column(name)

    def _drop_or_reject_blanks(self, role: str, is_blank: Mask) -> None:
        if not self._options.drop_incomplete:
            table, name = self._table, self._roles[role]
            detail = (
                t"where a {role} is required. Fill it in, or use "
                t"{Parameter('drop_incomplete', True)}."
            )
            is_invalid = is_blank & self._row_filter.is_retained
            raise_on_invalid(is_invalid, table.data[name], table.describe_column(name), detail)
        self._row_filter.drop_rows(f"no {role}", is_blank)

    def _build_report(self) -> PreparationReport:
        table_report = TableReport(
            source=self._table.name,
            layout=self._table.layout,
            row_count=self._table.data.num_rows,
            dropped_counts=self._row_filter.dropped_counts,
        )
        return PreparationReport(
            table=table_report,
            unused_columns=tuple(self._unused_columns),
            like_count=int(np.count_nonzero(self._arrays["liked"])),
            is_positive_inferred="value" in self._roles and not self._positive,
        )
