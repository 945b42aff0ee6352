"""From the ids and labels of a request to the rows of a model's data set."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from string.templatelib import Template
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.history import EventSequences, UserBatch
from fastmu2v.data.ids import normalize_id, normalize_ids
from fastmu2v.data.labels import describe_labels, encode_labels
from fastmu2v.data.ragged import Ints, Mask, Ragged
from fastmu2v.data.specs import INTERACTION_SCHEMA, RaggedSpec
from fastmu2v.errors import InputError, emit_warning
from fastmu2v.messages import Command, Parameter
from fastmu2v.model.results import make_string_array
from fastmu2v.storage.schema import ArraySpec, validate_fields

type Labels = Mapping[str, Any]
"""A value or a list of values per field, such as `{"age": 27, "genre": ["war", "drama"]}`."""

_LABELS, _HISTORY = Parameter("labels", flag="--label"), Parameter("history")


class _AllUsers(Enum):
    """Pass `ALL` in place of a list of users to select every user of the model."""

    ALL = "all"


ALL = _AllUsers.ALL


@dataclass(frozen=True)
class UserSelection:
    """The users of a request. Histories are read a slice at a time, to bound memory."""

    data: Dataset
    ids: pa.LargeStringArray
    rows: Ints  # -1 for a cold-start user
    labels: Ragged | None = None  # aligned with `rows`; replaces the stored labels
    history: EventSequences | None = None  # likewise

    def get_user_batch(self, users: slice | None = None) -> UserBatch:
        """Return a slice of the users, by default all."""
        users = users or slice(0, len(self.rows))
        batch = self.data.get_user_batch(self.rows[users])
        if self.labels is not None:
            batch = replace(batch, labels=self.labels.slice_rows(users))
        if self.history is not None:
            history = self.history.slice_rows(users)
            interactions = history.aggregate_pairs(latest_wins=True)  # a repeat counts once
            batch = replace(batch, history=history, interactions=interactions)
        return batch


def resolve_users(data: Dataset, users: Any, labels: Labels | None, history: Any) -> UserSelection:
    """Interpret the first three arguments of `Model.recommend`."""
    if users is None:
        return _resolve_cold_user(data, labels, history)
    if labels is not None or history is not None:
        raise InputError(t"{_LABELS} and {_HISTORY} describe one new user. Omit the user ids.")
    if users is ALL:
        return UserSelection(data, data.users.ids.strings, np.arange(len(data.users)))
    if isinstance(users, str | int | np.integer):
        row = find_row(data.users, users, "user")
        return UserSelection(data, data.users.ids.strings[row : row + 1], np.array([row]))
    if _is_table(users):
        return _resolve_user_table(data, users)
    ids = normalize_ids(users)
    rows = data.users.ids.find_indices(ids)
    _warn_unknown_ids(ids, rows < 0, "user", "They get popular items.")
    return UserSelection(data, ids if isinstance(ids, pa.Array) else make_string_array(ids), rows)


def find_row(entities: EntitySet, value: object, entity_type: str) -> int:
    """Return the row of one id, or raise an `InputError` with examples of valid ones."""
    name = normalize_id(value)
    row = int(entities.ids.find_indices([name])[0])
    if row < 0:
        examples = ", ".join(repr(entities.ids[index]) for index in range(min(len(entities), 3)))
        hint = t" For a new user, give {_LABELS} or {_HISTORY}." if entity_type == "user" else ""
        raise InputError(
            t"The model has no {entity_type} {name!r}. Its ids look like {examples}.{hint}"
        )
    return row


def build_candidate_mask(
    items: EntitySet, only: Any, exclude: Any, where: Labels | None
) -> Mask | None:
    """Return which items pass the filters, or None if there are no filters."""
    if only is None and exclude is None and not where:
        return None
    mask = np.full(len(items), only is None)
    if only is not None:
        ids = _read_item_ids(only)
        rows = items.ids.find_indices(ids)
        _warn_unknown_ids(ids, rows < 0, "item", t"Add new items with {Command('update')} first.")
        mask[rows[rows >= 0]] = True
    if exclude is not None:
        rows = items.ids.find_indices(_read_item_ids(exclude))
        mask[rows[rows >= 0]] = False
    for field, values in (where or {}).items():
        label_rows, unknown = encode_labels(items, {field: values})
        if not len(label_rows):
            missing = ", ".join(unknown) or f"{field}="
            raise InputError(f"No item has the label {missing}. {describe_labels(items, 'item')}")
        _warn_unknown_labels(unknown)
        mask &= items.labels.filter_values(np.isin(items.labels.values, label_rows)).lengths > 0
    return mask


def resolve_pairs(data: Dataset, user_ids: Any, item_ids: Any) -> tuple[NDArray[np.int32], ...]:
    """Return the user row and the item row of each pair, or -1. A single id is broadcast."""
    user_ids, item_ids = normalize_ids(user_ids), normalize_ids(item_ids)
    if len(user_ids) != len(item_ids) and 1 not in (len(user_ids), len(item_ids)):
        raise InputError(
            f"There are {len(user_ids):,} users and {len(item_ids):,} items to score. "
            "Give one of each for every pair."
        )
    users, items = data.users.ids.find_indices(user_ids), data.items.ids.find_indices(item_ids)
    _warn_unknown_ids(user_ids, users < 0, "user", "They are scored by popularity.")
    _warn_unknown_ids(item_ids, items < 0, "item", "They get no score.")
    return tuple(np.broadcast_arrays(users, items))


def validate_rows(
    data: Dataset, users: UserBatch, items: Ragged | None, candidates: Mask | None
) -> None:
    """Check row indices that a caller built, since kernels check no bounds."""
    sizes = {"user_count": len(users), "item_count": len(data.items)}
    item_lists = RaggedSpec("user_count", "item_count")
    try:
        validate_fields("interactions", INTERACTION_SCHEMA, users.interactions, sizes)
        item_lists.validate("history", users.history.items, sizes)
        RaggedSpec("user_count", len(data.users.vocabulary)).validate("labels", users.labels, sizes)
        if items is not None:
            item_lists.validate("items", items, sizes)
        if candidates is not None:
            ArraySpec(np.bool_, ("item_count",)).validate("candidates", candidates, sizes)
    except ValueError as error:
        raise InputError(f"These rows do not fit the model: {error}. Use its own data.") from None


def _resolve_cold_user(data: Dataset, labels: Labels | None, history: Any) -> UserSelection:
    if labels is None and history is None:
        raise InputError(t"No user was given. Give ids, or a new user's {_LABELS} or {_HISTORY}.")
    if not isinstance(labels, Mapping | None):
        raise InputError(t"{_LABELS} must be a dict from field to value, such as {{'age': 27}}.")
    label_rows, unknown = encode_labels(data.users, labels or {})
    if unknown:
        _warn_unknown_labels(unknown, describe_labels(data.users, "user"))
    ids = [] if history is None else _read_item_ids(history)
    rows = data.items.ids.find_indices(ids)
    _warn_unknown_ids(ids, rows < 0, "item", "They are dropped from the history.")
    items, events = Ragged.from_lists([rows[rows >= 0]]), None
    if event_count := len(items.values):
        weights = np.full(event_count, data.median_pair_weight, np.float32)
        events = EventSequences(items, np.ones(event_count, bool), weights)
    ids_array, label_lists = make_string_array(["new"]), Ragged.from_lists([label_rows])
    return UserSelection(data, ids_array, np.array([-1]), label_lists, events)


def _resolve_user_table(data: Dataset, table: Any) -> UserSelection:
    """A row with labels uses those. A row without uses the model's labels for its id."""
    from fastmu2v.preprocessing.entities import encode_entities

    users = encode_entities(data.users, table, "user")
    rows, has_labels = data.users.ids.find_indices(users.ids.strings), users.labels.lengths > 0
    is_unknown = (rows < 0) & ~has_labels
    _warn_unknown_ids(users.ids.strings, is_unknown, "user", "They get popular items.")
    request_and_stored_labels = users.labels.append_rows(data.users.labels.take(rows))
    labels = request_and_stored_labels.take(np.arange(len(rows)) + len(rows) * ~has_labels)
    return UserSelection(data, users.ids.strings, rows, labels)


def _read_item_ids(source: Any) -> list[str] | pa.LargeStringArray:
    if not _is_table(source):
        return normalize_ids(source)
    from fastmu2v.readers.lists import read_ids

    return read_ids(source, "item")


def _is_table(source: Any) -> bool:
    """A string is an id, so a file must be given as a `Path`."""
    return isinstance(source, os.PathLike | Mapping) or hasattr(source, "columns")


def _warn_unknown_ids(ids: Any, is_unknown: Mask, entity_type: str, effect: Template | str) -> None:
    if len(indices := np.flatnonzero(is_unknown)):
        examples = ", ".join(repr(str(ids[index])) for index in indices[:3].tolist())
        emit_warning(
            t"Unknown {entity_type} ids: {len(indices):,} of {len(ids):,}, such as {examples}. "
            t"{effect}"
        )


def _warn_unknown_labels(labels: list[str], hint: str = "") -> None:
    if labels:
        emit_warning(f"Unknown labels are ignored: {', '.join(labels)}. {hint}".strip())
