from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.cooccurrence import add_gram_product, find_top_cooccurrences
from fastmu2v.kernels.heap import allocate_heaps
from fastmu2v.kernels.sparse import CsrMatrix, allocate_accumulator

ITEM_COUNT = 9
DISTINCT_ITEMS = st.lists(st.integers(0, ITEM_COUNT - 1), unique=True)
HISTORIES = st.lists(DISTINCT_ITEMS, min_size=1, max_size=8)


def compute_cooccurrence_reference(histories, distance_weights, damping):
    cooccurrence = np.zeros((ITEM_COUNT, ITEM_COUNT))
    for likes in histories:
        for (index, item), (other_index, other_item) in permutations(enumerate(likes), 2):
            if (distance := abs(index - other_index)) < len(distance_weights):
                cooccurrence[item, other_item] += distance_weights[distance]
    return cooccurrence * damping


@given(HISTORIES, st.integers(1, 10), st.integers(1, 10), st.integers(0, 2**32))
def test_find_top_cooccurrences_matches_reference(histories, window, k, seed):
    rng, likes = np.random.default_rng(seed), Ragged.from_lists(histories)
    distance_weights = rng.uniform(0.1, 1, window).astype(np.float32)
    damping = rng.uniform(0.1, 1, ITEM_COUNT).astype(np.float32)
    item_users, like_indices = likes.transpose(ITEM_COUNT)
    heaps, accumulator = allocate_heaps(ITEM_COUNT, k), allocate_accumulator(ITEM_COUNT)
    graph = likes.offsets, likes.values, item_users.offsets, item_users.values, like_indices
    find_top_cooccurrences(*graph, distance_weights, damping, *heaps, accumulator)
    expected = compute_cooccurrence_reference(histories, distance_weights, damping)
    for items, scores, row in zip(*heaps, expected, strict=True):
        assert set(items) - {-1} == {item for item in np.argsort(-row)[:k] if row[item]}
        np.testing.assert_allclose(scores[items >= 0], row[items[items >= 0]], rtol=1e-5)
    assert not accumulator.sums.any() and not accumulator.is_active.any()


@given(HISTORIES, st.lists(DISTINCT_ITEMS, min_size=ITEM_COUNT, max_size=ITEM_COUNT), st.booleans())
def test_add_gram_product_matches_dense_product_at_stored_entries(histories, columns, use_identity):
    likes, pattern = Ragged.from_lists(histories), Ragged.from_lists(columns)
    weights = np.random.default_rng(0).normal(size=len(pattern.values)).astype(np.float32)
    predictions, product = np.zeros(ITEM_COUNT, np.float32), np.ones_like(weights)
    matrix = CsrMatrix(pattern.offsets, pattern.values, weights)
    add_gram_product(likes.offsets, likes.values, matrix, use_identity, predictions, product)
    x = likes.to_scipy(ITEM_COUNT).toarray()
    b = np.eye(ITEM_COUNT) if use_identity else pattern.to_scipy(ITEM_COUNT, weights).toarray()
    expected = (x.T @ x @ b)[pattern.row_indices, pattern.values]
    np.testing.assert_allclose(product, 1 + expected, atol=1e-4)
    assert not predictions.any()
