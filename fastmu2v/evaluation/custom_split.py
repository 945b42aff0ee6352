"""A split that the caller defines: the whole data set for training, and a table of test events."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import default_rng

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.ragged import Ragged
from fastmu2v.evaluation.splits import (
    Split,
    make_case,
    mask_active_items,
    mask_active_users,
    shuffle_items,
)
from fastmu2v.preprocessing.prepare import prepare
from fastmu2v.preprocessing.rows import upsert_entities


def read_test_events(source: Any, reference: Dataset) -> Dataset:
    """Read the table `source` with the columns and the like rule of `reference`."""
    if isinstance(source, Dataset):
        return source
    schema, positive_types = reference.schema, reference.schema.positive_types
    options: dict[str, Any] = schema.column_options
    if not reference.latest_wins:  # the order of the test events then has no effect
        options["time_col"] = "none"
    if schema.positive == "all":
        options["value_col"] = "none"
    # A small table may lack one of the positive event types, which `prepare` would reject.
    options["positive"] = schema.positive if positive_types is None else "all"
    test = prepare(source, time_format=schema.time_format, **options)
    if positive_types is None:
        return test
    positive_codes = np.flatnonzero(np.isin(test.schema.event_types or (), positive_types))
    return replace(test, liked=test.liked & np.isin(np.asarray(test.values), positive_codes))


def split_with_test_table(data: Dataset, test: Dataset, seed: int) -> Split:
    """Assign each test event to one of the four random tasks, by whether its ids are trained."""
    users, items = _append_new_ids(data.users, test.users), _append_new_ids(data.items, test.items)
    events = data.events.pad_rows(len(users))
    train = shuffle_items(replace(data, users=users, items=items, events=events), default_rng(seed))
    test = _align_rows(test, train)
    is_warm_user, is_warm_item = mask_active_users(train), mask_active_items(train)
    cases = [
        make_case("warm", train, test, is_warm_user, is_warm_item),
        make_case("cold-item", train, test, is_warm_user, ~is_warm_item),
        make_case("cold-user", train, test, ~is_warm_user, is_warm_item),
        make_case("cold-both", train, test, ~is_warm_user, ~is_warm_item),
    ]
    user_counts = np.bincount(is_warm_user[mask_active_users(test)], minlength=2)
    item_counts = np.bincount(is_warm_item[mask_active_items(test)], minlength=2)
    notes = [
        f"Users in the test: {user_counts[1]:,} known, {user_counts[0]:,} new. "
        f"Items: {item_counts[1]:,} known, {item_counts[0]:,} new."
    ]
    is_repeat = train.interactions.seen.contains_pairs(test.events.row_indices, test.events.values)
    if count := is_repeat.sum():
        notes.append(f"Test events left out, since their pair is in training too: {count:,}.")
    return Split(train, cases, tuple(notes))


def _append_new_ids(entities: EntitySet, test_entities: EntitySet) -> EntitySet:
    """The test's labels of a known id are dropped, since they would leak into training."""
    rows = np.flatnonzero(entities.ids.find_indices(test_entities.ids.strings) < 0)
    new_entities = test_entities.drop_attributes().select_rows(rows)
    return upsert_entities(entities, new_entities, overwrite=False)


def _align_rows(test: Dataset, train: Dataset) -> Dataset:
    """Return the events of `test` with the user and item rows of `train`."""
    user_rows = test.users.ids.find_indices(train.users.ids.strings)
    offsets, indices = test.events.locate_rows(user_rows)
    items = train.items.ids.find_indices(test.items.ids.strings)[test.events.values[indices]]
    return Dataset(
        users=train.users,
        items=train.items,
        events=Ragged(offsets, items),
        liked=test.liked[indices],
        latest_wins=test.latest_wins,
    )
