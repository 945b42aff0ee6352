"""Extract the labels of entire columns, and group them by user or item."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fastmu2v.data.encoders import BucketEncoder, FieldEncoder, TextEncoder
from fastmu2v.data.limits import MAX_LABELS_PER_ROW, check_limit
from fastmu2v.data.ragged import Ints, Ragged, encode_pairs
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn
from fastmu2v.readers.parsing import parse_numbers, to_strings


class LabelOccurrences(NamedTuple):
    """The labels in some columns, as (row, label) pairs with repeats."""

    labels: list[str]  # distinct
    row_indices: Ints
    label_indices: Ints  # into `labels`
    label_counts: dict[str, int]  # distinct labels, by field


def extract_column_labels(
    columns: Mapping[str, EntityColumn],
    encoders: Mapping[str, FieldEncoder],
    stop_words: Collection[str] = (),
    min_word_count: int = 1,
) -> LabelOccurrences:
    """Apply each field's encoder to its column. The two filters apply only to text fields."""
    stop_words = set(stop_words)
    indices_by_label: dict[str, int] = {}
    label_counts = {}
    row_blocks, label_blocks = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for field, column in columns.items():
        encoder = encoders[field]
        if not encoder.is_label_source:
            continue
        labels, cell_labels = _encode_cells(field, encoder, column)
        counts = np.bincount(cell_labels.values, minlength=len(labels))
        mask = counts > 0
        if isinstance(encoder, TextEncoder):
            is_stop_word = [label[len(field) + 1 :] in stop_words for label in labels]
            mask &= ~np.array(is_stop_word, bool) & (counts >= min_word_count)
        label_counts[field] = int(mask.sum())
        indices = [
            indices_by_label.setdefault(label, len(indices_by_label)) if is_retained else -1
            for label, is_retained in zip(labels, mask, strict=True)
        ]
        cell_labels = cell_labels.filter_values(mask[cell_labels.values])
        row_blocks.append(np.repeat(column.flattened.row_indices, cell_labels.lengths))
        label_blocks.append(np.array(indices, np.int32)[cell_labels.values])
    row_indices, label_indices = np.concatenate(row_blocks), np.concatenate(label_blocks)
    return LabelOccurrences(list(indices_by_label), row_indices, label_indices, label_counts)


def group_labels(ids: Vocabulary, row_indices: Ints, label_indices: Ints) -> Ragged:
    """Return the sorted, distinct labels of each row of `ids`, from (row, label) pairs."""
    pairs = np.sort(encode_pairs(row_indices, label_indices))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    offsets = np.searchsorted(pairs, np.arange(len(ids) + 1, dtype=np.int64) << 32)
    labels = Ragged(offsets, (pairs & (2**32 - 1)).astype(np.int32))
    longest_row = int(labels.lengths.argmax())
    hint = t"Shorten its text, or omit a column with {Parameter('treat', {'COLUMN': 'ignore'})}."
    subject = f"Labels of {ids[longest_row]!r}"
    check_limit(len(labels[longest_row]), MAX_LABELS_PER_ROW, subject, hint)
    return labels


def _encode_cells(
    field: str, encoder: FieldEncoder, column: EntityColumn
) -> tuple[list[str], Ragged]:
    """Return the candidate labels, and each flattened cell's indices into them."""
    codes, distinct_values = column.dictionary
    if isinstance(encoder, BucketEncoder):  # vectorized, since most numbers are distinct
        numbers = parse_numbers(distinct_values, encoder.decimal_mark, column.description)[0]
        buckets = np.searchsorted(encoder.edges, numbers, "right")
        buckets = np.where(np.isfinite(numbers), buckets, -1)
        labels = [f"{field}={name}" for name in encoder.ordinal_values]
        bucket_labels = Ragged.from_lists([index] for index in range(len(labels)))
        return labels, bucket_labels.take(buckets[codes])
    if encoder.is_case_sensitive:
        values = distinct_values.to_pylist()
    else:
        values = to_strings(distinct_values, column.description)
    indices_by_label: dict[str, int] = {}
    offsets, indices = [0], []
    for value in values:
        indices += [
            indices_by_label.setdefault(label, len(indices_by_label))
            for label in encoder.extract_labels(field, value)
        ]
        offsets.append(len(indices))
    value_labels = Ragged(np.array(offsets, np.int64), np.array(indices, np.int32))
    return list(indices_by_label), value_labels.take(codes)
