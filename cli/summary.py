"""The summary of `prepare`: what it inferred and counted, for the user to verify."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.report import TableReport

from .output import print_notice, print_table

_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_MAX_FIELDS = 40
_MAX_EXAMPLE_LENGTH = 40


def print_summary(data: Dataset) -> None:
    """Print the summary of `data` to standard error."""
    lines, field_rows = list(_describe_events(data)), list[dict[str, Any]]()
    for entity_type, entities in (("user", data.users), ("item", data.items)):
        lines += _describe_entities(entity_type, entities)
        field_rows += _describe_fields(entity_type, entities)
    for line in lines:
        print_notice(line)
    if field_rows:
        print_notice("")
        print_table(pa.Table.from_pylist(field_rows[:_MAX_FIELDS]), stderr=True)
        omitted_count = len(field_rows) - _MAX_FIELDS
        prefix = f"... and {omitted_count:,} more. " if omitted_count > 0 else ""
        print_notice(f"{prefix}To change a treatment: --treat COLUMN=category|number|text|ignore\n")


def _describe_events(data: Dataset) -> Iterator[str]:
    schema, report, event_count = data.schema, data.report, len(data.liked)
    assert report is not None
    pair_count, like_count = len(data.interactions.pair_weights), report.like_count
    yield f"Events: {_format_count(event_count, 'event')}, {_format_count(pair_count, 'pair')}"
    yield from _describe_table(report.table)
    yield "  columns: " + ", ".join(f"{role} = {name}" for role, name in schema.columns.items())
    if report.unused_columns:
        yield f"  not used: {', '.join(report.unused_columns)}"
    if schema.positive == "all":
        yield "  likes: every row" if like_count == event_count else f"  likes: {like_count:,}"
    else:
        hint = " (assumed; change it with --positive)" if report.is_positive_inferred else ""
        likes = _format_count(like_count, "like")
        non_likes = _format_count(event_count - like_count, "non-like")
        yield f"  {likes}, {non_likes} by the rule {schema.positive}{hint}"
    if data.times is None:
        yield "  no times: file order is time order"
    else:
        first_time, last_time = (
            np.datetime64(int(milliseconds) // 1000, "s")
            for milliseconds in (data.times.min(), data.times.max())
        )
        time_format = _TIME_UNITS.get(schema.time_format or "", schema.time_format)
        yield f"  times: {first_time} to {last_time} UTC, read as {time_format}"


def _describe_entities(entity_type: str, entities: EntitySet) -> Iterator[str]:
    report, labels = entities.report, _format_count(len(entities.vocabulary), "label")
    assert report is not None
    cold_start = f" ({report.cold_count:,} new, with no events)" if report.cold_count else ""
    yield f"{entity_type.title()}s: {len(entities):,}{cold_start}, {labels}"
    if report.join:
        yield from _describe_table(report.join.table)
        if count := report.join.missing_count:
            yield f"  {count:,} with events are not in its column {entities.schema.id_column}"


def _describe_table(table: TableReport) -> Iterator[str]:
    if layout := table.layout:
        yield (
            f"  read {table.source}: {layout.encoding}, separator {layout.separator!r}, "
            f"data from line {layout.skipped_line_count + 1}"
        )
    if dropped := table.dropped_counts:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
        row_count, dropped_count = table.row_count, sum(dropped.values())
        kept_count = row_count - dropped_count
        yield f"  {row_count:,} rows = {kept_count:,} kept + {dropped_count:,} dropped ({reasons})"


def _describe_fields(entity_type: str, entities: EntitySet) -> Iterator[dict[str, Any]]:
    assert entities.report is not None
    for field, report in entities.report.fields.items():
        treatment = entities.schema.encoders[field].treatment
        yield {
            "entity": entity_type,
            "column": report.column_name,
            "treatment": treatment,
            "why": report.reason,
            "labels": report.label_count,
            "example": _get_example_label(entities, "os" if treatment == "agent" else field),
        }


def _get_example_label(entities: EntitySet, field: str) -> str:
    """Return the middle one of the labels of `field`, truncated, or "" if it has none."""
    import pyarrow.compute as pc

    all_labels = entities.vocabulary.strings
    labels = all_labels.filter(pc.starts_with(all_labels, f"{field}="))
    return str(labels[len(labels) // 2].as_py())[:_MAX_EXAMPLE_LENGTH] if len(labels) else ""


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
