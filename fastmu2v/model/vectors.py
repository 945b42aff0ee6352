"""Users, items and labels as points in one space: their vectors and their nearest neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.labels import describe_labels, encode_labels
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats, Ints, count_values
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.model.requests import Labels, find_row, resolve_users
from fastmu2v.model.results import SOURCE_NAMES, make_numeric_array, make_titled_table, take_strings
from fastmu2v.model.scorer import Scorer, Source
from fastmu2v.parallel import make_slices

VECTOR_KINDS = {
    "items": "item_id",
    "users": "user_id",
    "item-labels": "label",
    "user-labels": "label",
}
"""Each kind of vector, and the result column that names one."""

ROWS_PER_BLOCK = 8192
_SUPPORT_SHRINKAGE = 20  # the support at which a similarity is halved


def validate_kind(kind: str) -> None:
    if kind not in VECTOR_KINDS:
        choices = ", ".join(VECTOR_KINDS)
        raise InputError(t"{Parameter('kind')} must be one of {choices}; got {kind!r}.")


def get_names(data: Dataset, kind: str) -> Vocabulary:
    entities = data.items if kind.startswith("item") else data.users
    return entities.vocabulary if kind.endswith("labels") else entities.ids


def get_vectors(data: Dataset, scorer: Scorer, kind: str, rows: Ints) -> Floats:
    """Return vectors padded like `scorer.item_vectors`. An untrained one is all zeros."""
    if kind == "users":
        return scorer.compute_user_vectors(data.get_user_batch(rows))
    if kind == "items":
        return scorer.item_vectors[rows]
    return scorer.get_label_vectors(kind.removesuffix("-labels"), rows)


def count_support(data: Dataset, kind: str) -> Ints:
    """Return each vector's number of likes or, for a label, of its entities that have a like."""
    likes, is_item = data.interactions.likes, kind.startswith("item")
    counts = count_values(likes.values, len(data.items)) if is_item else likes.lengths
    if not kind.endswith("labels"):
        return counts
    entities = data.items if is_item else data.users
    labels = entities.labels.take(np.flatnonzero(counts))
    return count_values(labels.values, len(entities.vocabulary))


def make_direction_getter(
    data: Dataset, scorer: Scorer, kind: str, *, is_centered: bool
) -> Callable[[Ints], Floats]:
    """Return a function from rows to unit vectors, or zeros for untrained ones.

    Vectors of one kind share a mean direction, which distinguishes none of them and hides
    their relation to other kinds. `is_centered` removes it, if there are enough to estimate it.
    """
    mean: Floats | float = 0
    if is_centered and np.count_nonzero(support := count_support(data, kind)) > 2:
        sample = np.flatnonzero(support)[:: np.count_nonzero(support) // ROWS_PER_BLOCK + 1]
        weights = (support[sample] / support[sample].sum()).astype(np.float32)
        mean = weights @ normalize_rows(get_vectors(data, scorer, kind, sample))

    def get_directions(rows: Ints) -> Floats:
        vectors = normalize_rows(get_vectors(data, scorer, kind, rows))
        return normalize_rows((vectors - mean) * vectors.any(axis=1, keepdims=True))

    return get_directions


def infer_vectors(
    data: Dataset, scorer: Scorer, users: Any, items: Any, labels: Labels | None, history: Any
) -> pa.Table:
    """Implement `Model.infer`."""
    if items is None:
        selection = resolve_users(data, users, labels, history)
        batch = selection.get_user_batch()
        columns = {"user_id": selection.ids}
        sources, vectors = scorer.get_sources(batch), scorer.compute_user_vectors(batch)
    else:
        from fastmu2v.preprocessing.entities import encode_entities

        entities = encode_entities(data.items, items, "item")
        has_metadata = entities.labels.lengths > 0
        if entities.embeddings is not None:
            has_metadata |= entities.embeddings.any(axis=1)
        columns = {"item_id": entities.ids.strings}
        sources = np.where(has_metadata, Source.LABELS, Source.POPULAR)
        vectors = scorer.infer_item_vectors(entities)
    vectors = scorer.strip_padding(vectors)
    lists = pa.FixedSizeListArray.from_arrays(make_numeric_array(vectors.ravel()), vectors.shape[1])
    return pa.table({**columns, "source": take_strings(SOURCE_NAMES, sources), "vector": lists})


def find_similar(
    data: Dataset, scorer: Scorer, user: Any, item: Any, label: str | None, kind: str | None, k: int
) -> pa.Table:
    """Implement `Model.similar`."""
    query_kind, query_row = _resolve_query(data, user, item, label)
    kind = kind or ("users" if query_kind == "users" else "items")
    validate_kind(kind)
    has_labels = "labels" in query_kind + kind
    get_query = make_direction_getter(data, scorer, query_kind, is_centered=has_labels)
    query = get_query(np.array([query_row]))[0]
    if not query.any():
        raise InputError(
            t"The model has no vector for {get_names(data, query_kind)[query_row]!r}: it has no "
            t"likes, or {Parameter('inputs')} or {Parameter('min_count')} excluded it. "
            t"Choose another."
        )
    cosines = np.empty(len(get_names(data, kind)), np.float32)
    get_directions = make_direction_getter(data, scorer, kind, is_centered=has_labels)
    for block in make_slices(len(cosines), ROWS_PER_BLOCK):
        directions = get_directions(np.arange(block.start, block.stop))
        cosines[block] = np.where(directions.any(axis=1), directions @ query, -np.inf)
    if has_labels:
        # By cosine alone, a group's most typical item is one that a single member liked.
        support = np.maximum(count_support(data, kind), 1)
        mean_support = support.sum() / max(len(support), 1)
        cosines *= support / (support + min(_SUPPORT_SHRINKAGE, mean_support))
    if kind == query_kind:
        cosines[query_row] = -np.inf
    rows = np.argsort(-cosines, stable=True)[:k]
    rows = rows[cosines[rows] > -np.inf]
    columns = {
        "rank": make_numeric_array(np.arange(len(rows)) + 1),
        VECTOR_KINDS[kind]: take_strings(get_names(data, kind).strings, rows),
        "similarity": make_numeric_array(cosines[rows]),
    }
    return make_titled_table(columns, data.items, rows) if kind == "items" else pa.table(columns)


def _resolve_query(data: Dataset, user: Any, item: Any, label: str | None) -> tuple[str, int]:
    """Return the kind and the row of the one argument that is given."""
    if sum(argument is not None for argument in (user, item, label)) != 1:
        raise InputError(
            t"Give exactly one of {Parameter('user')}, {Parameter('item')} and "
            t"{Parameter('label')}."
        )
    if user is not None:
        return "users", find_row(data.users, user, "user")
    if item is not None:
        return "items", find_row(data.items, item, "item")
    field, _, value = str(label).partition("=")
    matches = [
        (f"{entity_type}-labels", int(row))
        for entity_type, entities in (("user", data.users), ("item", data.items))
        for row in encode_labels(entities, {field.removeprefix(f"{entity_type}:"): value})[0]
    ]
    if len(matches) > 1:
        raise InputError(
            f"{label!r} matches {len(matches)} labels. Give one word, and write user:{label} or "
            f"item:{label} if both users and items have it."
        )
    if not matches:
        hints = describe_labels(data.users, "user"), describe_labels(data.items, "item")
        raise InputError(f"The model has no label {label!r}. {' '.join(hints)}")
    return matches[0]
