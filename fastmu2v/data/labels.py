"""Look up labels and fields in an `EntitySet`. Imports nothing heavy."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.columns import EntityType, normalize_field_name
from fastmu2v.data.encoders import format_label
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ints
from fastmu2v.data.values import normalize_value
from fastmu2v.errors import InputError


def iterate_ordinal_labels(entities: EntitySet) -> Iterator[NDArray[np.int32]]:
    """Yield the vocabulary rows, in ascending order, of each ordinal field with over 2 labels."""
    for field, encoder in entities.schema.encoders.items():
        labels = [f"{field}={value}" for value in encoder.ordinal_values]
        rows = entities.vocabulary.find_indices(labels)
        if np.count_nonzero(rows >= 0) > 2:
            yield rows[rows >= 0]


def encode_labels(
    entities: EntitySet, field_values: Mapping[str, Any]
) -> tuple[NDArray[np.int32], list[str]]:
    """Return the sorted vocabulary rows of `field_values`, and the values that match no label."""
    schema = entities.schema
    rows: set[int] = set()
    unknown_labels = []
    for name, values in field_values.items():
        field = schema.find_field(str(name))
        is_collection = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        for value in values if is_collection else [values]:
            if not normalize_value(value):
                continue
            extracted = schema.encoders[field].extract_labels(field, value) if field else []
            # The value may also be a literal label, such as `20 to 29` for `age`.
            for labels in (extracted, [format_label(field or str(name), value)]):
                if matches := [row for row in entities.vocabulary.find_indices(labels) if row >= 0]:
                    rows.update(matches)
                    break
            else:
                unknown_labels.append(f"{name}={value}")
    return np.array(sorted(rows), np.int32), unknown_labels


def get_label_fields(entities: EntitySet) -> NDArray[np.str_]:
    """Return the field of each label in the vocabulary."""
    labels = entities.vocabulary.strings.to_pylist()
    return np.array([label.partition("=")[0] for label in labels], str)


def find_field_labels(users: EntitySet, name: str) -> Ints:
    """Return the vocabulary rows of one user field."""
    field = users.schema.find_field(name) or normalize_field_name(name)
    if not len(rows := np.flatnonzero(get_label_fields(users) == field)):
        raise InputError(f"Users have no field {name!r}. {describe_labels(users, 'user')}")
    return rows


def describe_labels(entities: EntitySet, entity_type: EntityType) -> str:
    """Return a sentence with one example from each field."""
    vocabulary, subject = entities.vocabulary, entity_type.title()
    examples: dict[str, str] = {}
    for row in np.linspace(0, len(vocabulary) - 1, min(len(vocabulary), 500), dtype=int):
        examples.setdefault(vocabulary[row].partition("=")[0], vocabulary[row])
    if not examples:
        return f"{subject}s have no labels in this model."
    return f"{subject} labels look like {', '.join(list(examples.values())[:8])}."
