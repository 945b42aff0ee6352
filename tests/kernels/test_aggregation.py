from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.aggregation import aggregate_repeats

ITEM_COUNT = 5
ITEMS = st.integers(0, ITEM_COUNT - 1)
EVENTS = st.lists(st.tuples(ITEMS, st.booleans(), st.sampled_from([0.5, 1, 3])), max_size=12)


def aggregate_repeats_reference(events, is_weighted, latest_wins):
    pair_weights = {}
    for item, liked, weight in events:
        previous_weight = 0 if latest_wins else pair_weights.get(item, 0)
        pair_weights[item] = previous_weight + liked * (weight if is_weighted else 1)
    return list(pair_weights.items())


@given(st.lists(EVENTS, max_size=5), st.booleans(), st.booleans())
def test_aggregate_repeats_matches_reference(users, is_weighted, latest_wins):
    items = Ragged.from_lists([event[0] for event in user] for user in users)
    liked = np.array([event[1] for user in users for event in user], bool)
    weights = np.array([event[2] for user in users for event in user if is_weighted], np.float32)
    pair_ends, pair_offsets = np.zeros(ITEM_COUNT, np.int64), np.zeros_like(items.offsets)
    pair_items, pair_weights = np.full_like(items.values, -1), np.full(len(liked), np.nan, "f4")
    inputs = items.offsets, items.values, liked, weights, latest_wins
    aggregate_repeats(*inputs, pair_ends, pair_offsets, pair_items, pair_weights)
    pairs = list(zip(pair_items, pair_weights, strict=True))
    actual = [pairs[start:stop] for start, stop in pairwise(pair_offsets)]
    assert actual == [aggregate_repeats_reference(user, is_weighted, latest_wins) for user in users]


@given(st.lists(st.lists(ITEMS), max_size=5), st.integers(0, 20))
def test_sum_rows_matches_numpy(lists, column_count):
    table = np.random.default_rng(0).integers(-9, 9, (ITEM_COUNT, column_count)).astype(np.float32)
    expected = [table[row].sum(axis=0).tolist() for row in lists]
    assert Ragged.from_lists(lists).sum_rows(table).tolist() == expected
