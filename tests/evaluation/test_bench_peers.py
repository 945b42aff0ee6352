"""The peers of the quality benchmark implement the methods that they are named after."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from bench.peers import ColdItemsFirst, EaseRidge, TfIdf, predict_ridge
from fastmu2v.evaluation.splits import split_randomly


def test_predict_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    train_features, targets, features = rng.random((20, 7)), rng.random((20, 3)), rng.random((4, 7))
    actual = predict_ridge(sparse.csr_array(train_features), targets, sparse.csr_array(features), 2)
    assert actual == pytest.approx(Ridge(2).fit(train_features, targets).predict(features))


def test_ease_regresses_each_item_on_the_others(small_dataset):
    likes = small_dataset.interactions.likes.to_scipy(40).toarray()
    expected = Ridge(5, fit_intercept=False).fit(likes[:, 1:], likes[:, 0]).predict(likes[:, 1:])
    scores = EaseRidge(small_dataset, penalty=5).score_all_items(
        small_dataset.get_user_batch(np.arange(200))
    )
    assert scores[:, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("task", "peer", "options"),
    [
        ("cold-item", TfIdf, {}),
        ("cold-user", EaseRidge, {}),
        ("cold-both", EaseRidge, {"item_penalty": 1}),
    ],
)
def test_peers_score_cold_users_and_items_by_labels(small_dataset, task, peer, options):
    split = split_randomly(small_dataset, task, 0)
    (case,) = split.cases
    best = (
        peer(split.train, **options)
        .search_top_k(case.users, 1, candidates=case.candidates)
        .items[:, 0]
    )
    assert (split.train.items.labels.values[best] == case.users.rows // 100).all()


def test_cold_items_first_ranks_items_without_events_first(rated_data):
    lists = (
        ColdItemsFirst(rated_data).search_top_k(rated_data.get_user_batch(np.array([-1])), 10).items
    )
    assert sorted(lists[0]) == list(range(80, 90))
