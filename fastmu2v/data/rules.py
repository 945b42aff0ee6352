"""Convert schemas, reports and the update state to and from the `rules` dicts.

The dicts are public, stored, and hashed into the fingerprint. So every key is a literal that must
never change, and a key that is absent must stay absent.
"""

from collections.abc import Mapping
from typing import Any

from fastmu2v.data.encoders import (
    TEXT_TREATMENTS,
    BucketEncoder,
    CategoryEncoder,
    FieldEncoder,
    PublicationTimeEncoder,
    TextEncoder,
    make_parameterless_encoder,
)
from fastmu2v.data.report import (
    EntityReport,
    FieldReport,
    JoinReport,
    PreparationReport,
    TableReport,
    TextLayout,
)
from fastmu2v.data.schema import EntitySchema, EventSchema, UpdateState

type Rules = dict[str, Any]


def serialize_event_rules(
    schema: EventSchema, report: PreparationReport | None, update_state: UpdateState
) -> Rules:
    """Return `Dataset.rules`."""
    rules: Rules = {}
    has_values = "value" in schema.columns
    if schema != EventSchema():
        rules["columns"] = dict(schema.columns)
        rules |= {"positive": schema.positive, "latest_wins": schema.latest_wins}
        if has_values:
            rules["types"] = None if schema.event_types is None else list(schema.event_types)
    if report is not None:
        rules |= _serialize_table_report(report.table)
        rules |= {"unused": list(report.unused_columns), "likes": report.like_count}
        if has_values:
            rules["positive_assumed"] = report.is_positive_inferred
    optional_rules = {
        "time_format": schema.time_format,
        "preset": report and report.preset,
        "demo": report and report.is_demo,
        "batches": list(update_state.batch_digests),
        "removed": update_state.removed_item_digests,
        "origin": update_state.origin_fingerprint,
    }
    return rules | {key: value for key, value in optional_rules.items() if value}


def parse_event_schema(rules: Rules) -> EventSchema:
    if "columns" not in rules:
        return EventSchema()
    return EventSchema(
        columns=rules["columns"],
        positive=rules["positive"],
        event_types=None if rules.get("types") is None else tuple(rules["types"]),
        latest_wins=rules["latest_wins"],
        time_format=rules.get("time_format"),
    )


def parse_preparation_report(rules: Rules) -> PreparationReport | None:
    if "source" not in rules:
        return None
    return PreparationReport(
        table=_parse_table_report(rules),
        unused_columns=tuple(rules["unused"]),
        like_count=rules["likes"],
        is_positive_inferred=rules.get("positive_assumed", False),
        preset=rules.get("preset"),
        is_demo=rules.get("demo", False),
    )


def parse_update_state(rules: Rules) -> UpdateState:
    return UpdateState(
        origin_fingerprint=rules.get("origin"),
        batch_digests=tuple(rules.get("batches", ())),
        removed_item_digests=rules.get("removed", ""),
    )


def serialize_entity_rules(schema: EntitySchema, report: EntityReport | None) -> Rules:
    """Return `EntitySet.rules`."""
    if report is None and schema == EntitySchema():
        return {}
    rules: Rules = {"id": schema.id_column}
    fields = {name: _serialize_encoder(encoder) for name, encoder in schema.encoders.items()}
    if report is not None:
        rules["new"] = report.cold_count
        if (join := report.join) is not None:
            rules |= _serialize_table_report(join.table)
            rules |= {"joined": join.joined_count, "missing": join.missing_count}
        for name, field_report in report.fields.items():
            fields[name] |= {"column": field_report.column_name, "why": field_report.reason}
            if field_report.label_count is not None:
                fields[name]["labels"] = field_report.label_count
    return rules | {"fields": fields, "stop_words": list(schema.stop_words)}


def parse_entity_schema(rules: Rules) -> EntitySchema:
    if "fields" not in rules:
        return EntitySchema()
    return EntitySchema(
        id_column=rules["id"],
        encoders={name: _parse_encoder(rule) for name, rule in rules["fields"].items()},
        stop_words=tuple(rules["stop_words"]),
    )


def parse_entity_report(rules: Rules) -> EntityReport | None:
    if "new" not in rules:
        return None
    join = None
    if "source" in rules:
        table = _parse_table_report(rules)
        join = JoinReport(table=table, joined_count=rules["joined"], missing_count=rules["missing"])
    fields = {
        name: FieldReport(
            column_name=rule["column"], reason=rule["why"], label_count=rule.get("labels")
        )
        for name, rule in rules["fields"].items()
    }
    return EntityReport(cold_count=rules["new"], join=join, fields=fields)


def _serialize_table_report(report: TableReport) -> Rules:
    rules: Rules = {"source": report.source}
    if (layout := report.layout) is not None:
        rules |= {"encoding": layout.encoding, "sep": layout.separator}
        rules["lines_above"] = layout.skipped_line_count
    return rules | {"rows": report.row_count, "dropped": dict(report.dropped_counts)}


def _parse_table_report(rules: Rules) -> TableReport:
    layout = None
    if "sep" in rules:
        layout = TextLayout(
            encoding=rules["encoding"],
            separator=rules["sep"],
            skipped_line_count=rules["lines_above"],
        )
    return TableReport(
        source=rules["source"],
        layout=layout,
        row_count=rules["rows"],
        dropped_counts=rules["dropped"],
    )


def _serialize_encoder(encoder: FieldEncoder) -> Rules:
    rule: Rules = {"treatment": encoder.treatment}
    match encoder:
        case CategoryEncoder():
            rule["split"] = encoder.separators
        case BucketEncoder():
            rule["edges"] = list(encoder.edges)
            rule |= {"whole": encoder.is_integral, "decimal": encoder.decimal_mark}
        case TextEncoder():
            rule |= {"min_length": encoder.min_word_length, "letters_only": encoder.letters_only}
        case PublicationTimeEncoder():
            rule["time_format"] = encoder.time_format
    return rule


def _parse_encoder(rule: Mapping[str, Any]) -> FieldEncoder:
    match rule["treatment"]:
        case "category":
            return CategoryEncoder(separators=rule["split"])
        case "number":
            return BucketEncoder(
                edges=tuple(rule["edges"]), is_integral=rule["whole"], decimal_mark=rule["decimal"]
            )
        case "published":
            return PublicationTimeEncoder(time_format=rule["time_format"])
        case treatment if treatment in TEXT_TREATMENTS:
            return TextEncoder(
                treatment=treatment,
                min_word_length=rule["min_length"],
                letters_only=rule["letters_only"],
            )
        case treatment:
            return make_parameterless_encoder(treatment)
