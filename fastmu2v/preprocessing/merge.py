"""Add later tables to a data set, and remove ids from it. Merging is idempotent."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fastmu2v.data.columns import EntityType
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.limits import MAX_EVENTS, check_limit
from fastmu2v.data.options import PrepareOptions
from fastmu2v.data.ragged import Ints, Mask, Ragged, count_values
from fastmu2v.data.sorting import sort_events
from fastmu2v.errors import InputError, emit_warning
from fastmu2v.preprocessing.additions import (
    build_update_options,
    extract_event_entities,
    read_added_entities,
    read_added_events,
)
from fastmu2v.preprocessing.events import ParsedEvents
from fastmu2v.preprocessing.rows import remove_entities, renumber_values, upsert_entities
from fastmu2v.readers.lists import read_ids

_MAX_BATCH_DIGESTS = 1_000  # events without times can be deduplicated only as entire batches


def merge_dataset(
    data: Dataset,
    events: Any = None,
    *,
    users: Any = None,
    items: Any = None,
    remove_users: Any = None,
    remove_items: Any = None,
    **overrides: Any,
) -> Dataset:
    """Apply the arguments of `update`, removals last. Return `data` itself if nothing changes."""
    options, merged = build_update_options(data.schema, overrides), data
    if users is not None:
        added = read_added_entities(data.users.schema, users, "user", options)
        merged = _replace_users(merged, upsert_entities(data.users, added, overwrite=True))
    if items is not None:
        added = read_added_entities(data.items.schema, items, "item", options)
        merged = replace(merged, items=upsert_entities(data.items, added, overwrite=True))
    if events is not None:
        merged = _add_events(merged, read_added_events(data, events, options))
    if remove_users is not None:
        is_removed = _read_removal_mask(merged.users, remove_users, "user", options)
        merged = _remove_users(merged, is_removed)
    if remove_items is not None:
        is_removed = _read_removal_mask(merged.items, remove_items, "item", options)
        merged = _remove_items(merged, is_removed)
    if count_entities(merged) == count_entities(data) and merged.fingerprint == data.fingerprint:
        return data
    update_state = replace(merged.update_state, origin_fingerprint=get_origin_fingerprint(data))
    merged = replace(merged, update_state=update_state)
    if not len(merged.interactions.likes.values):
        raise InputError(
            "This would leave no like in the data set. Remove fewer ids, or prepare again."
        )
    return merged


def get_origin_fingerprint(data: Dataset) -> str:
    """Return the fingerprint that the data set had when it was prepared, before any update."""
    return data.update_state.origin_fingerprint or data.fingerprint


def count_entities(data: Dataset) -> dict[str, int]:
    """Return the numbers of users, items, labels and events."""
    return {
        "users": len(data.users),
        "items": len(data.items),
        "labels": len(data.users.vocabulary) + len(data.items.vocabulary),
        "events": len(data.liked),
    }


def _replace_users(data: Dataset, users: EntitySet) -> Dataset:
    return replace(data, users=users, events=data.events.pad_rows(len(users)))


def _add_events(data: Dataset, events: ParsedEvents) -> Dataset:
    schema, state, table_report = data.schema, data.update_state, events.report.table
    if "value" in schema.columns:
        schema = replace(schema, event_types=events.schema.event_types)
    if data.times is None:
        if (digest := _hash_batch(events)) in state.batch_digests:
            emit_warning(f"{table_report.source} was added by an earlier update, so it is skipped.")
            return data
        state = replace(state, batch_digests=(*state.batch_digests, digest)[-_MAX_BATCH_DIGESTS:])
    users = extract_event_entities(data.users.schema, events, "user")
    items = extract_event_entities(data.items.schema, events, "item")
    items = remove_entities(items, _mask_removed_items(data, items.ids.strings))
    items = upsert_entities(data.items, items, overwrite=False)
    data = replace(data, items=items, schema=schema, update_state=state)
    data = _replace_users(data, upsert_entities(data.users, users, overwrite=False))

    user_rows = data.users.ids.find_indices(events.users.ids)[events.users.codes]
    item_rows = data.items.ids.find_indices(events.items.ids)[events.items.codes]
    is_duplicate = _mask_duplicates(data, user_rows, item_rows, events)
    skipped_counts = {
        **table_report.dropped_counts,
        "already in the data set": int(is_duplicate.sum()),
        "of a removed item": int((item_rows < 0).sum()),
    }
    if reasons := [f"{count:,} {reason}" for reason, count in skipped_counts.items() if count]:
        emit_warning(f"Events skipped: {', '.join(reasons)}.")
    is_new = ~is_duplicate & (item_rows >= 0)
    check_limit(len(data.liked) + int(is_new.sum()), MAX_EVENTS, "Events", "Remove old items.")
    arrays = {
        name: np.append(getattr(data, name), array[is_new]) for name, array in events.arrays.items()
    }
    all_user_rows = np.append(data.events.row_indices, user_rows[is_new])
    offsets, order = sort_events(all_user_rows, len(data.users), arrays.get("times"))
    sorted_arrays: dict[str, Any] = {name: array[order] for name, array in arrays.items()}
    sorted_items = np.append(data.events.values, item_rows[is_new])[order]
    return replace(data, events=Ragged(offsets, sorted_items), **sorted_arrays)


def _mask_duplicates(data: Dataset, user_rows: Ints, item_rows: Ints, events: ParsedEvents) -> Mask:
    """Return which events `data` already has. If it has two of three equal ones, one is new."""
    if data.times is None:
        return np.zeros(len(user_rows), bool)
    times = events.arrays["times"]
    existing = np.flatnonzero((data.times >= times.min()) & (data.times <= times.max()))
    key_columns: list[tuple[Ints, Ints]] = [
        (data.events.row_indices[existing], user_rows),
        (data.events.values[existing], item_rows),
        (data.times[existing], times),
    ]
    if data.values is not None:
        values = events.arrays["values"]
        key_columns.append((data.values[existing].view(np.int32), values.view(np.int32)))
    keys = np.array([np.concatenate(parts) for parts in key_columns])
    order = np.lexsort(keys)  # stable, so existing events come first in each run of equal keys
    runs = np.cumsum(np.append(False, np.diff(keys[:, order]).any(axis=0)))
    index_in_run = np.arange(len(runs)) - np.searchsorted(runs, runs)
    is_duplicate = np.empty(len(order), bool)
    is_duplicate[order] = index_in_run < 2 * np.bincount(runs, order < len(existing))[runs]
    return is_duplicate[len(existing) :]


def _read_removal_mask(
    entities: EntitySet, source: Any, entity_type: EntityType, options: PrepareOptions
) -> Mask:
    ids = read_ids(source, entity_type, options)
    rows = entities.ids.find_indices(ids)
    if unknown_ids := ids.filter(rows < 0):
        emit_warning(
            f"{len(unknown_ids):,} of the {len(ids):,} {entity_type}s to remove are not in the "
            f"data set, such as {unknown_ids[0].as_py()!r}."
        )
    return count_values(rows[rows >= 0], len(entities)) > 0


def _remove_users(data: Dataset, is_removed: Mask) -> Dataset:
    data = data.filter_events(~is_removed[data.events.row_indices])
    events = data.events.take(np.flatnonzero(~is_removed))
    return replace(data, users=remove_entities(data.users, is_removed), events=events)


def _remove_items(data: Dataset, is_removed: Mask) -> Dataset:
    """A digest of each id is kept, or a late event in the next log would restore the item."""
    if not is_removed.any():
        return data
    digests = set(data.update_state.removed_item_digests.split())
    digests.update(_hash_ids(data.items.ids.strings.filter(is_removed)))
    data = data.filter_events(~is_removed[data.events.values])
    return replace(
        data,
        items=remove_entities(data.items, is_removed),
        events=renumber_values(data.events, ~is_removed),
        update_state=replace(data.update_state, removed_item_digests=" ".join(sorted(digests))),
    )


def _mask_removed_items(data: Dataset, ids: pa.LargeStringArray) -> Mask:
    """Return which of `ids` were removed, and have not been restored by a table of items."""
    digests = set(data.update_state.removed_item_digests.split())
    mask = data.items.ids.find_indices(ids) < 0
    mask[mask] = [digest in digests for digest in _hash_ids(ids.filter(mask))]
    return mask


def _hash_ids(ids: pa.LargeStringArray) -> list[str]:
    return [hashlib.blake2b(text.encode(), digest_size=8).hexdigest() for text in ids.to_pylist()]


def _hash_batch(events: ParsedEvents) -> str:
    """The digest is stored, and depends on the order of `events.arrays`."""
    digest = hashlib.blake2b(digest_size=8)
    for id_column in (events.users, events.items):
        digest.update(repr(id_column.ids.to_pylist()).encode() + id_column.codes.tobytes())
    for array in events.arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()
