from dataclasses import replace

import numpy as np
import pytest

from fastmu2v.data.ragged import Ragged
from fastmu2v.evaluation import baselines
from fastmu2v.evaluation.baselines import DecayedPopularity, Popularity, Random
from fastmu2v.evaluation.factorization import NMF, FeatureEncoder, LightFM
from fastmu2v.evaluation.metrics import evaluate_catalogue, evaluate_shown
from fastmu2v.evaluation.splits import RANDOM_TASKS, split_randomly

MILLISECONDS_PER_HOUR = 3_600_000


@pytest.mark.parametrize("k", [5, 200])
def test_search_top_k_returns_best_unseen_candidates_in_order(rated_data, monkeypatch, k):
    monkeypatch.setattr(baselines, "_SCORES_PER_BLOCK", 7 * 90)
    ranker, candidates = DecayedPopularity(rated_data, 24), np.arange(90) < 60
    lists = ranker.search_top_k(
        rated_data.get_user_batch(np.arange(120)), k, candidates=candidates
    ).items
    for user, items in enumerate(lists.tolist()):
        unseen = set(range(60)) - set(rated_data.events[user])
        expected = sorted(unseen, key=lambda item: -ranker.counts[item])
        assert items == (expected + [-1] * k)[:k]


def test_popularity_counts_users_and_decayed_popularity_weights_by_age(small_dataset):
    data = replace(
        small_dataset,
        events=Ragged.from_lists([[0, 0, 0, 2], [1, 2], [1]] + [[]] * 197),
        liked=np.array([1, 1, 1, 0, 1, 1, 1], bool),
        times=np.array([0, 0, 0, 48, 24, 48, 48]) * MILLISECONDS_PER_HOUR,
    )
    cold_user, items = data.get_user_batch(np.array([-1])), Ragged.from_lists([[0, 1, 2, 3]])
    assert Popularity(data).score_rows(cold_user, items).astype(int).tolist() == [1, 2, 1, 0]
    assert DecayedPopularity(data, 24).score_rows(cold_user, items).tolist() == [0.75, 1.5, 1, 0]


@pytest.mark.parametrize("task", RANDOM_TASKS)
def test_lightfm_beats_random_in_every_task(small_dataset, task):
    split = split_randomly(small_dataset, task, 0)
    lightfm_metrics, random_metrics = (
        evaluate_catalogue(ranker, split.cases[0], 5)
        for ranker in (LightFM(split.train, dim=8), Random(split.train))
    )
    assert lightfm_metrics["ndcg"] > 1.4 * random_metrics["ndcg"]


def test_lightfm_scores_shown_items_with_logistic_loss(rated_data):
    split = split_randomly(rated_data, "cold-both", 0)
    (case,) = split.cases
    ranker, logistic = (LightFM(split.train, dim=8, loss=loss) for loss in ("warp", "logistic"))
    arguments = case.users, case.test.seen
    assert np.array_equal(
        ranker.score_rows(*arguments, shown=True), logistic.score_rows(*arguments)
    )
    assert evaluate_shown(LightFM(split.train, dim=8, scaled=False), case)["ndcg"] > 0.99


def test_lightfm_incremental_training_equals_single_run(small_dataset):
    incremental = LightFM(small_dataset, dim=8, epochs=0)
    incremental.train_epochs(1)
    incremental.train_epochs(2)
    assert np.array_equal(
        incremental.item_factors, LightFM(small_dataset, dim=8, epochs=3).item_factors
    )


def test_feature_encoder_omits_untrained_ids_and_labels(small_dataset):
    encoder = FeatureEncoder(small_dataset.items, np.arange(40) < 2, use_labels=True, scaled=True)
    rows = encoder.encode_rows(np.array([1, 5, 30, -1])).toarray()
    assert rows.tolist() == [[0, 0.5, 0.5], [0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_nmf_recommends_items_of_the_user_segment(small_dataset):
    split = split_randomly(small_dataset, "warm", 0)
    (case,) = split.cases
    lists = NMF(split.train, dim=2).search_top_k(case.users, 5).items
    genres = split.train.items.labels.values[lists]
    assert (genres == case.users.rows[:, None] // 100).all()
