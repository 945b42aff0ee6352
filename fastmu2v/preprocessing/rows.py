"""Insert, update and remove rows of an `EntitySet`. Retained rows keep their order."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.entities import NO_TIME, EntitySet
from fastmu2v.data.ragged import Ints, Mask, Ragged, count_values
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.preprocessing.attributes import take_strings, validate_embedding_width
from fastmu2v.preprocessing.labels import group_labels


def upsert_entities(entities: EntitySet, added: EntitySet, *, overwrite: bool) -> EntitySet:
    """Append the new ids of `added`, and update the existing ones.

    Where both sets have a value for a field, `added` takes precedence only with `overwrite`.
    A blank never replaces a value.
    """
    ids = _extend_vocabulary(entities.ids, added.ids)
    vocabulary = _extend_vocabulary(entities.vocabulary, added.vocabulary)
    rows, labels = ids.find_indices(added.ids.strings), entities.labels.pad_rows(len(ids))
    if len(added.labels.values):
        codes = vocabulary.find_indices(added.vocabulary.strings)[added.labels.values]
        old_labels, new_labels = labels.take(rows), Ragged(added.labels.offsets, codes)
        base, overlay = (old_labels, new_labels) if overwrite else (new_labels, old_labels)
        merged_labels = group_labels(added.ids, *_overlay_labels(base, overlay, vocabulary))
        source_rows = np.arange(len(ids))
        source_rows[rows] = len(ids) + np.arange(len(rows))
        labels = labels.append_rows(merged_labels).take(source_rows)
    attributes = _merge_attributes(entities, added, rows, len(ids), overwrite)
    merged = replace(entities, ids=ids, vocabulary=vocabulary, labels=labels, **attributes)
    return _prune_vocabulary(merged)


def remove_entities(entities: EntitySet, is_removed: Mask) -> EntitySet:
    """Remove the rows that `is_removed` selects, and the labels that only they had."""
    if not is_removed.any():
        return entities
    return _prune_vocabulary(entities.select_rows(np.flatnonzero(~is_removed)))


def renumber_values(lists: Ragged, is_retained: Mask) -> Ragged:
    """Renumber indices into a table that is filtered by `is_retained`. All must be retained."""
    return Ragged(lists.offsets, (np.cumsum(is_retained, dtype=np.int32) - 1)[lists.values])


def _extend_vocabulary(vocabulary: Vocabulary, added: Vocabulary) -> Vocabulary:
    new_strings = added.strings.filter(vocabulary.find_indices(added.strings) < 0)
    if not len(new_strings):
        return vocabulary
    return Vocabulary.from_strings(pa.concat_arrays([vocabulary.strings, new_strings]))


def _overlay_labels(base: Ragged, overlay: Ragged, vocabulary: Vocabulary) -> tuple[Ints, Ints]:
    """Return (row, label) pairs: all of `overlay`, and `base` in the fields that a row lacks."""
    strings = vocabulary.take(np.concatenate([base.values, overlay.values]))
    field_codes = pc.replace_substring_regex(strings, "(?s)=.*", "").dictionary_encode().indices
    base_fields, overlay_fields = np.split(np.asarray(field_codes), [len(base.values)])
    overlay_field_lists = Ragged(overlay.offsets, overlay_fields)
    base = base.filter_values(~overlay_field_lists.contains_pairs(base.row_indices, base_fields))
    row_indices = np.concatenate([base.row_indices, overlay.row_indices])
    return row_indices, np.concatenate([base.values, overlay.values])


def _prune_vocabulary(entities: EntitySet) -> EntitySet:
    """Remove the labels that no row has, since they could disclose a removed row."""
    is_used = count_values(entities.labels.values, len(entities.vocabulary)) > 0
    if is_used.all():
        return entities
    vocabulary = Vocabulary.from_strings(entities.vocabulary.strings.filter(is_used))
    labels = renumber_values(entities.labels, is_used)
    return replace(entities, vocabulary=vocabulary, labels=labels)


def _merge_attributes(
    entities: EntitySet, added: EntitySet, rows: Ints, row_count: int, overwrite: bool
) -> dict[str, Any]:
    """Merge the attributes that `entities` has. `rows` are the destinations of `added`'s rows."""

    def merge_column(old: NDArray[Any], new: NDArray[Any] | None, blank: int) -> NDArray[Any]:
        def has_value(cells: NDArray[Any]) -> Mask:
            return np.asarray((cells != blank).reshape(len(cells), -1).any(axis=1))

        padding = np.full((row_count - len(old), *old.shape[1:]), blank, old.dtype)
        column = np.concatenate([old, padding])
        if new is not None:
            is_written = has_value(new) & (overwrite | ~has_value(column[rows]))
            column[rows[is_written]] = new[is_written]
        return column

    attributes: dict[str, Any] = {}
    if entities.titles is not None:
        parts = [entities.titles] if added.titles is None else [entities.titles, added.titles]
        titles = pa.concat_arrays(parts)
        indices = np.where(np.asarray(pc.binary_length(titles)) > 0, np.arange(len(titles)), -1)
        old_indices, new_indices = np.split(indices, [len(entities)])
        indices = merge_column(old_indices, new_indices if len(new_indices) else None, -1)
        attributes["titles"] = take_strings(titles, indices)
    if entities.published is not None:
        attributes["published"] = merge_column(entities.published, added.published, NO_TIME)
    if entities.embeddings is not None:
        validate_embedding_width(entities, added)
        attributes["embeddings"] = merge_column(entities.embeddings, added.embeddings, 0)
    return attributes
