"""Build an `EntitySet` from columns: by fitting a schema, or by applying a fitted one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmu2v.data.columns import (
    EntityType,
    format_names,
    normalize_column_name,
    normalize_field_name,
)
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.limits import MAX_VOCABULARY_SIZE, check_limit
from fastmu2v.data.options import PrepareOptions
from fastmu2v.data.report import EntityReport, FieldReport
from fastmu2v.data.schema import EntitySchema
from fastmu2v.data.values import normalize_value
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import InputError, emit_warning
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.attributes import attach_attributes, validate_embedding_width
from fastmu2v.preprocessing.columns import EntityColumn
from fastmu2v.preprocessing.entity_tables import read_entity_table
from fastmu2v.preprocessing.inference import infer_treatment
from fastmu2v.preprocessing.labels import extract_column_labels, group_labels
from fastmu2v.preprocessing.treatments import fit_encoder, get_explicit_treatments


def fit_entities(
    ids: Vocabulary,
    columns: Sequence[EntityColumn],
    entity_type: EntityType,
    id_column: str,
    report: EntityReport,
    options: PrepareOptions,
) -> EntitySet:
    """Fit an encoder to each column, build the vocabulary, and add the fields to `report`."""
    explicit_treatments = get_explicit_treatments(options, entity_type)
    is_one_hot = sum(column.is_binary and bool(column.sample) for column in columns) > 2
    field_columns = _index_by_field(columns)
    encoders, reasons = {}, {}
    for field, column in field_columns.items():
        treatment = explicit_treatments.get(normalize_column_name(column.name))
        reasons[field] = "as asked"  # stored, like the reasons of `infer_treatment`
        if treatment is None:
            treatment, reasons[field] = infer_treatment(column, entity_type, is_one_hot=is_one_hot)
        encoders[field] = fit_encoder(column, treatment, options)
    stop_words = tuple(sorted(_load_stop_words(options.stop_words)))

    occurrences = extract_column_labels(field_columns, encoders, stop_words, options.min_word_count)
    label_count, hint = len(occurrences.labels), t"Increase {Parameter('min_word_count')}."
    check_limit(label_count, MAX_VOCABULARY_SIZE, f"Distinct {entity_type} labels", hint)
    vocabulary, ranks = Vocabulary.from_strings(occurrences.labels).sort_rows()
    field_reports = {
        field: FieldReport(
            column_name=column.name,
            reason=reasons[field],
            label_count=occurrences.label_counts.get(field),
        )
        for field, column in field_columns.items()
    }
    entities = EntitySet(
        ids=ids,
        vocabulary=vocabulary,
        labels=group_labels(ids, occurrences.row_indices, ranks[occurrences.label_indices]),
        schema=EntitySchema(id_column=id_column, encoders=encoders, stop_words=stop_words),
        report=replace(report, fields=field_reports),
    )
    return attach_attributes(entities, field_columns, options.time_format)


def apply_schema(
    schema: EntitySchema, ids: Vocabulary, columns: Sequence[EntityColumn]
) -> EntitySet:
    """Encode later rows with a fitted schema. The result's vocabulary has just their labels."""
    field_columns = _match_fields(schema, columns)
    occurrences = extract_column_labels(field_columns, schema.encoders, schema.stop_words)
    entities = EntitySet(
        ids=ids,
        vocabulary=Vocabulary.from_strings(occurrences.labels),
        labels=group_labels(ids, occurrences.row_indices, occurrences.label_indices),
        schema=schema,
    )
    return attach_attributes(entities, field_columns)


def encode_entities(prepared: EntitySet, source: Any, entity_type: EntityType) -> EntitySet:
    """Encode a table with the schema and the vocabulary of `prepared`. Omit unknown labels."""
    schema = prepared.schema
    table = read_entity_table(
        source, entity_type, schema.id_column, PrepareOptions(), allow_id_list=True
    )
    warn_about_unknown_fields(schema, table.columns, entity_type)
    field_columns = _match_fields(schema, table.columns)
    occurrences = extract_column_labels(field_columns, schema.encoders)
    label_indices = prepared.vocabulary.find_indices(occurrences.labels)[occurrences.label_indices]
    ids, is_known = Vocabulary.from_strings(table.ids), label_indices >= 0
    labels = group_labels(ids, occurrences.row_indices[is_known], label_indices[is_known])
    entities = replace(prepared.drop_attributes(), ids=ids, labels=labels)
    entities = replace(attach_attributes(entities, field_columns), schema=schema)
    validate_embedding_width(prepared, entities)
    if prepared.embeddings is not None and entities.embeddings is None:
        shape = len(ids), prepared.embeddings.shape[1]
        return replace(entities, embeddings=np.zeros(shape, np.float32))
    return entities


def warn_about_unknown_fields(
    schema: EntitySchema, columns: Sequence[EntityColumn], entity_type: EntityType
) -> None:
    if names := [column.name for column in columns if schema.find_field(column.name) is None]:
        emit_warning(
            f"Left out {format_names(names)}: the {entity_type} fields that were prepared are "
            f"{format_names(schema.encoders) or 'none'}."
        )


def _index_by_field(columns: Sequence[EntityColumn]) -> dict[str, EntityColumn]:
    field_columns: dict[str, EntityColumn] = {}
    for column in columns:
        first_column = field_columns.setdefault(normalize_field_name(column.name), column)
        if first_column is not column:
            raise InputError(
                f"The {first_column.description} and the {column.description} have the same "
                "field name. Rename one."
            )
    return field_columns


def _match_fields(schema: EntitySchema, columns: Sequence[EntityColumn]) -> dict[str, EntityColumn]:
    """Return the columns that match a field of `schema`, by field."""
    matches = ((schema.find_field(column.name), column) for column in columns)
    return {field: column for field, column in matches if field is not None}


def _load_stop_words(source: str | os.PathLike[str] | Sequence[str]) -> set[str]:
    if source == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return set(ENGLISH_STOP_WORDS)
    if isinstance(source, str | os.PathLike):
        try:
            source = Path(source).read_text(encoding="utf-8-sig").replace(",", " ").split()
        except OSError, UnicodeError:
            raise InputError(
                t"Cannot read stop words from {source}. Set {Parameter('stop_words')} to a UTF-8 "
                t"file of words, or to 'english'."
            ) from None
    return {normalize_value(word) for word in source}
