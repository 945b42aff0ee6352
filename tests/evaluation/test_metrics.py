from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from fastmu2v.data.ragged import Ragged
from fastmu2v.evaluation.baselines import Baseline, Random
from fastmu2v.evaluation.metrics import compute_user_metrics, evaluate_catalogue, evaluate_shown
from fastmu2v.evaluation.splits import split_few_clicks, split_randomly


class FixedScores(Baseline):
    def __init__(self, data, table):
        super().__init__(data)
        self.table = np.asarray(table, np.float32)

    def score_all_items(self, users):
        return self.table if self.table.ndim == 1 else self.table[users.rows]


def test_user_metrics_match_hand_computed_values():
    scores = compute_user_metrics(np.array([[0, 1, 2, 3, 4]]), Ragged.from_lists([[1, 25]]))
    expected = {"precision": 0.2, "recall": 0.5, "mrr": 0.5, "ndcg": 0.3869}
    assert {name: values.item() for name, values in scores.items()} == pytest.approx(
        expected, abs=5e-5
    )


def test_padding_and_likes_of_other_users_are_not_hits():
    scores = compute_user_metrics(np.array([[7, -1], [3, -1]]), Ragged.from_lists([[3], [7]]))
    assert not np.any(list(scores.values()))


@given(seed=st.integers(0, 10**6), k=st.integers(1, 12), like_fraction=st.floats(0, 1))
def test_user_metrics_match_scikit_learn(seed, k, like_fraction):
    rng = np.random.default_rng(seed)
    scores, truth = rng.random((6, 12)), rng.random((6, 12)) < like_fraction
    truth[:, 0] = True
    lists = np.argsort(-scores)[:, :k]
    listed = np.argsort(np.argsort(-scores)) < k
    actual = compute_user_metrics(lists, Ragged.from_lists(map(np.flatnonzero, truth)))
    assert actual["ndcg"].mean() == pytest.approx(reference.ndcg_score(truth, scores, k=k))
    precision, recall, *_ = reference.precision_recall_fscore_support(
        truth, listed, average="samples"
    )
    assert (actual["precision"].mean(), actual["recall"].mean()) == pytest.approx(
        (precision, recall)
    )
    ranks = [
        next((1 / rank for rank, item in enumerate(row, 1) if is_liked[item]), 0)
        for row, is_liked in zip(lists, truth, strict=True)
    ]
    assert actual["mrr"] == pytest.approx(ranks)


@pytest.mark.parametrize("task", ["warm", "cold-both"])
def test_both_protocols_match_scikit_learn(rated_data, task):
    split = split_randomly(rated_data, task, 0)
    (case,) = split.cases
    table = np.random.default_rng(0).random((120, 90))
    catalogue_ndcg, shown_ndcg, listed = [], [], set()
    for index, user in enumerate(case.users.rows):
        unseen = np.setdiff1d(np.flatnonzero(case.candidates), split.train.events[user])
        listed |= set(unseen[np.argsort(-table[user, unseen])[:10]])
        for scores, items, k in (
            (catalogue_ndcg, unseen, 10),
            (shown_ndcg, case.test.seen[index], 5),
        ):
            truth = np.isin(items, case.test.likes[index])  # scikit-learn rejects a list of one
            scores.append(reference.ndcg_score([[*truth, 0]], [[*table[user, items], -1]], k=k))
    ranker = FixedScores(split.train, table)
    assert evaluate_catalogue(ranker, case)["ndcg"] == pytest.approx(np.mean(catalogue_ndcg))
    assert evaluate_catalogue(ranker, case)["coverage"] == len(listed) / case.candidates.sum()
    assert evaluate_shown(ranker, case)["ndcg"] == pytest.approx(np.mean(shown_ndcg))


def test_constant_score_gains_nothing_from_item_order(rated_data):
    """In `rated_data`, low rows are the popular ones."""
    scores = []
    for seed in range(60):
        split = split_randomly(rated_data, "cold-user", seed)
        by_id = [-int(name) for name in split.train.items.ids.strings.to_pylist()]
        rankers = (
            FixedScores(split.train, np.zeros(90)),
            Random(split.train, seed),
            FixedScores(split.train, by_id),
        )
        scores.append([evaluate_catalogue(ranker, split.cases[0])["ndcg"] for ranker in rankers])
    constant, random, by_id = np.mean(scores, axis=0)
    assert constant == pytest.approx(random, abs=0.03)
    assert by_id > random + 0.1


def test_shown_ties_ignore_event_order(rated_data):
    order = np.lexsort((~rated_data.liked, rated_data.events.row_indices))
    events = Ragged(rated_data.events.offsets, rated_data.events.values[order])
    split = split_randomly(
        replace(rated_data, events=events, liked=rated_data.liked[order]), "cold-user", 0
    )
    score = evaluate_shown(FixedScores(split.train, np.zeros(90)), split.cases[0])["precision"]
    assert score == pytest.approx(0.5, abs=0.1)


def test_few_clicks_score_is_constant_for_ranker_that_ignores_clicks(rated_data):
    split = split_few_clicks(rated_data, 0)
    ranker = FixedScores(split.train, np.arange(90))
    (score,) = {evaluate_catalogue(ranker, case)["ndcg"] for case in split.cases}
    assert score > 0
