"""Scores and top-k lists, compared with dense matrix products."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmu2v.data.ragged import Ragged
from fastmu2v.kernels.simd import allocate_aligned, as_table
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import ItemArrays, SparseMap, compute_block_norms
from fastmu2v.model.search import ScoreQuery, score_items, search_top_k

FEATURE_COUNT, INTERMEDIATE_COUNT = 7, 5
# The number of matrices in each sparse map. Kernels are compiled for each number of maps.
HOP_COUNTS = st.sampled_from([(1,), (2,), (1, 2, 1), (2, 2, 1)])


def make_sparse_matrix(rng, row_count, column_count):
    shape = row_count, column_count
    return rng.normal(size=shape) * (rng.random(shape) < 0.15)


def mask_to_ragged(mask):
    return Ragged.from_lists(np.flatnonzero(row) for row in mask)


def dense_to_csr(matrix):
    columns = mask_to_ragged(matrix)
    return CsrMatrix(columns.offsets, columns.values, matrix[matrix != 0].astype(np.float32))


def make_vectors(rng, row_count, width):
    """The norms vary widely, so that the search prunes many items."""
    vectors = allocate_aligned(row_count, width)
    vectors[:] = rng.normal(size=vectors.shape) * rng.random((row_count, 1)) ** 3
    return vectors


def make_problem(seed, user_count, item_count, width, hop_counts=(1, 2, 1)):
    """Return item arrays, a query, its dense score matrix, and a mask of each user's seen items."""
    rng = np.random.default_rng(seed)
    items, users = make_vectors(rng, item_count, width), make_vectors(rng, user_count, width)
    bias = rng.normal(size=item_count).astype(np.float32)
    term_weights = rng.choice(np.float32([0, 1, -0.5]), (user_count, len(hop_counts)))
    scores = users.astype(float) @ items.T + bias

    sparse_maps, sparse_features = [], []
    for term, hop_count in enumerate(hop_counts):
        # As in a model, the inputs of the first map are items, and the maps differ in every size.
        input_count = FEATURE_COUNT + term if term else item_count
        sizes = [input_count, *[INTERMEDIATE_COUNT + term] * (hop_count - 1), item_count]
        matrices = [make_sparse_matrix(rng, *sizes[hop : hop + 2]) for hop in range(hop_count)]
        is_stored = rng.random((user_count, input_count)) < 0.3
        features = is_stored * rng.choice(np.float32([0, 1, 2.5]), is_stored.shape)
        scores += term_weights[:, [term]] * reduce(np.matmul, matrices, features)
        sparse_maps.append(SparseMap(*map(dense_to_csr, matrices)))
        sparse_features.append(dense_to_csr(is_stored)._replace(weights=features[is_stored]))

    item_arrays = ItemArrays(as_table(items), compute_block_norms(items), tuple(sparse_maps))
    query = ScoreQuery(np.arange(user_count), users, bias, tuple(sparse_features), term_weights)
    return item_arrays, query, scores, rng.random(scores.shape) < 0.15


def assert_top_k(ranking, all_scores, is_allowed):
    for items, scores, row, mask in zip(*ranking, all_scores, is_allowed, strict=True):
        expected = np.sort(row[mask])[::-1][: len(items)]
        ranked_items, padding = np.split(items, [len(expected)])
        assert (padding == -1).all()
        assert len(set(ranked_items) & set(np.flatnonzero(mask))) == len(expected)
        assert (scores[:-1] >= scores[1:]).all()
        np.testing.assert_allclose(scores[: len(expected)], expected, atol=1e-4)
        np.testing.assert_allclose(row[ranked_items], expected, atol=1e-4)


@pytest.mark.parametrize("width", [16, 112])
@given(
    seed=st.integers(0, 2**32),
    user_count=st.sampled_from([1, 2, 15, 16, 17, 35]),
    item_count=st.sampled_from([1, 3, 40, 150]),
    hop_counts=HOP_COUNTS,
    k=st.sampled_from([1, 2, 10, 200]),
    candidate_fraction=st.sampled_from([1, 0.5, 0]),
    exclude_seen=st.booleans(),
)
def test_search_top_k_matches_full_sort(
    width, seed, user_count, item_count, hop_counts, k, candidate_fraction, exclude_seen
):
    item_arrays, query, scores, seen = make_problem(seed, user_count, item_count, width, hop_counts)
    candidates = np.random.default_rng(seed + 1).random(item_count) < candidate_fraction
    is_excluded = seen & exclude_seen
    ranking = search_top_k(item_arrays, [query], mask_to_ragged(is_excluded), k, candidates)
    assert_top_k(ranking, scores, candidates & ~is_excluded)


@pytest.mark.parametrize("width", [16, 112])
@given(
    seed=st.integers(0, 2**32),
    user_count=st.integers(1, 20),
    item_count=st.integers(1, 30),
    hop_counts=HOP_COUNTS,
)
def test_score_items_matches_dense_scores(width, seed, user_count, item_count, hop_counts):
    item_arrays, query, scores, _ = make_problem(seed, user_count, item_count, width, hop_counts)
    rng = np.random.default_rng(seed)
    lengths = rng.integers(6, size=user_count)
    items = Ragged.from_lists(rng.integers(item_count, size=length) for length in lengths)
    actual = score_items(item_arrays, [query], items)
    np.testing.assert_allclose(actual, scores[items.row_indices, items.values], atol=1e-4)


def test_queries_that_partition_the_items_equal_one_query():
    item_arrays, query, scores, seen = make_problem(0, 19, 60, 16)
    is_odd = np.arange(60) % 2 == 1
    queries = [
        replace(query, bias=np.where(mask, query.bias, -np.inf)) for mask in (is_odd, ~is_odd)
    ]
    assert_top_k(search_top_k(item_arrays, queries, mask_to_ragged(seen), 7), scores, ~seen)
    all_items = Ragged.from_lists([range(60)] * 19)
    actual = score_items(item_arrays, queries, all_items)
    np.testing.assert_allclose(actual, scores.ravel(), atol=1e-4)


def test_queries_that_partition_the_users_apply_each_users_exclusions():
    item_arrays, query, scores, seen = make_problem(0, 19, 60, 16, hop_counts=(1,))
    queries = []
    for users in (np.arange(0, 19, 2), np.arange(1, 19, 2)):
        (features,) = query.sparse_features
        offsets, entries = Ragged(features.offsets, features.columns).locate_rows(users)
        features = CsrMatrix(offsets, features.columns[entries], features.weights[entries])
        weights = query.sparse_weights[users]
        queries.append(ScoreQuery(users, query.vectors[users], query.bias, (features,), weights))
    assert_top_k(search_top_k(item_arrays, queries, mask_to_ragged(seen), 7), scores, ~seen)


def test_search_top_k_does_not_prune_item_that_attains_its_bound():
    """Every item is parallel to the user, and scores a factor of 1e-5 above the previous one."""
    item_arrays, query, *_ = make_problem(0, 1, 50, 16)
    items = allocate_aligned(50, 16)
    items[:] = query.vectors * (1 + 1e-5 * np.arange(50))[:, None]
    item_arrays = ItemArrays(as_table(items), compute_block_norms(items), item_arrays.sparse_maps)
    query = replace(query, bias=0 * query.bias, sparse_weights=0 * query.sparse_weights)
    assert search_top_k(item_arrays, [query], Ragged.make_empty(1), 3).items.tolist() == [
        [49, 48, 47]
    ]


def test_search_top_k_breaks_ties_equally_for_each_user_of_a_batch():
    item_arrays, query, *_ = make_problem(0, 20, 50, 16)
    bias = np.random.default_rng(0).integers(4, size=50).astype(np.float32)
    query = replace(
        query, vectors=0 * query.vectors, bias=bias, sparse_weights=0 * query.sparse_weights
    )
    lists = search_top_k(item_arrays, [query], Ragged.make_empty(20), 20).items
    assert (lists == lists[0]).all()
    assert lists[0].tolist() == sorted(lists[0], key=lambda item: (-bias[item], item))
