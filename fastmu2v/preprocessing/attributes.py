"""Parse the attributes that are not labels: titles, publication times and embeddings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.encoders import PublicationTimeEncoder
from fastmu2v.data.entities import NO_TIME, EntitySet
from fastmu2v.data.limits import MAX_EMBEDDING_WIDTH, check_limit
from fastmu2v.data.ragged import Floats, Ints, Mask
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn
from fastmu2v.readers.parsing import is_list, raise_on_invalid
from fastmu2v.readers.times import UNAMBIGUOUS_FORMATS, Times, read_times


def attach_attributes(
    entities: EntitySet, columns: Mapping[str, EntityColumn], event_time_format: str | None = None
) -> EntitySet:
    """Return `entities` with the attributes in `columns`, which are keyed by field.

    Each id takes its first non-blank value. The schema of the result records the format of the
    publication times. `event_time_format` applies to them only if detection fails.
    """
    schema, row_count = entities.schema, len(entities)
    encoders = {field: schema.encoders[field] for field in columns}

    def find_fields(*treatments: str) -> list[str]:
        return [field for field, encoder in encoders.items() if encoder.treatment in treatments]

    if title_fields := find_fields("name", "title"):
        column = columns[min(title_fields, key=lambda field: field != "title")]
        entities = replace(entities, titles=_parse_titles(column.flattened, row_count))
    time_formats = {
        field: encoder.time_format
        for field, encoder in encoders.items()
        if isinstance(encoder, PublicationTimeEncoder)
    }
    if time_formats:
        field = min(time_formats, key=lambda field: "pub" not in field)
        column = columns[field]
        times, time_format = _parse_times(column, time_formats[field], event_time_format)
        indices = _find_first_cells(row_count, column.row_indices, times != NO_TIME)
        # Store only a format that cannot always be detected in a later table.
        stored_format = None if time_format in UNAMBIGUOUS_FORMATS else time_format
        encoder = PublicationTimeEncoder(time_format=stored_format)
        schema = replace(schema, encoders={**schema.encoders, field: encoder})
        entities = replace(entities, published=np.append(times, NO_TIME)[indices], schema=schema)
    if embedding_fields := sorted(find_fields("embedding")):
        blocks = [_parse_embeddings(columns[field], row_count) for field in embedding_fields]
        embeddings = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        if embeddings.size:
            entities = replace(entities, embeddings=embeddings)
    return entities


def validate_embedding_width(prepared: EntitySet, added: EntitySet) -> None:
    """Raise if both sets have embeddings, and their widths differ."""
    if prepared.embeddings is None or added.embeddings is None:
        return
    if (width := added.embeddings.shape[1]) != (expected_width := prepared.embeddings.shape[1]):
        raise InputError(
            f"The new embeddings have {width} numbers each, but the prepared ones have "
            f"{expected_width}. Compute them with the same model."
        )


def take_strings(strings: pa.LargeStringArray, indices: Ints) -> pa.LargeStringArray:
    """Return `strings[indices]`, with "" for a negative index."""
    return strings.take(pa.array(indices, mask=indices < 0)).fill_null("")


def _parse_titles(column: EntityColumn, row_count: int) -> pa.LargeStringArray:
    titles = pc.utf8_trim_whitespace(column.cells.cast(pa.large_string())).fill_null("")
    has_title = np.asarray(pc.binary_length(titles)) > 0
    return take_strings(titles, _find_first_cells(row_count, column.row_indices, has_title))


def _parse_times(
    column: EntityColumn, time_format: str | None, fallback_format: str | None
) -> tuple[Times, str]:
    try:
        return read_times(column.cells, time_format, column.description)
    except InputError as error:
        if time_format or not fallback_format:
            raise InputError(
                t"{error.message} For this column only, set "
                t"{Parameter('treat', {column.name: 'published:FORMAT'})} or "
                t"{Parameter('treat', {column.name: 'ignore'})}."
            ) from None
        return read_times(column.cells, fallback_format, column.description)


def _find_first_cells(row_count: int, row_indices: Ints, has_value: Mask) -> NDArray[np.int64]:
    """Return the index of each row's first cell that has a value, or -1."""
    first_cells = np.full(row_count, -1, np.int64)
    cell_indices = np.flatnonzero(has_value)
    rows, first_occurrences = np.unique(row_indices[cell_indices], return_index=True)
    first_cells[rows] = cell_indices[first_occurrences]
    return first_cells


def _parse_embeddings(column: EntityColumn, row_count: int) -> Floats:
    lists, description = column.cells, column.description
    if not is_list(lists.type):  # text, such as `[0.1, 0.2]`, or one number
        texts = pc.replace_substring_regex(lists.cast(pa.large_string()), r"[][,;|\s]+", " ")
        texts = pc.utf8_trim_whitespace(texts)
        lists = pc.split_pattern(pc.if_else(pc.equal(texts, ""), None, texts), " ")
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    width = int(lengths[(lengths > 0).argmax()])
    subject = f"Numbers in a vector in {description}"
    check_limit(width, MAX_EMBEDDING_WIDTH, subject, "Reduce its dimension.")
    detail = f"but a vector must have {width} finite numbers. Correct it, or leave it blank."
    raise_on_invalid((lengths != width) & (lengths > 0), column.cells, description, detail)
    try:
        values = lists.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise InputError(
            t"There are non-numeric values in {description}. Correct them, or set "
            t"{Parameter('treat', {column.name: 'ignore'})}."
        ) from None
    embeddings = np.zeros((row_count, width), np.float32)
    if width:
        vectors, cell_indices = values.reshape(-1, width), np.flatnonzero(lengths)
        is_invalid = np.zeros(len(lengths), bool)
        is_invalid[cell_indices] = ~np.isfinite(vectors).all(axis=1)
        raise_on_invalid(is_invalid, column.cells, description, detail)
        rows, first_vectors = np.unique(column.row_indices[cell_indices], return_index=True)
        embeddings[rows] = vectors[first_vectors]
    return embeddings
