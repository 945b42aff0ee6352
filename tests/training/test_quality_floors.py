"""Quality on real data, with seeds that no reported figure uses."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v
from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary
from fastmu2v.evaluation.metrics import evaluate_catalogue
from fastmu2v.evaluation.splits import split_randomly

MIN_NDCG = {"warm": 0.36, "cold-item": 0.15, "cold-user": 0.40, "cold-both": 0.10}


@pytest.fixture(scope="module")
def movielens(real_data):
    return fastmu2v.prepare(real_data / "ml-100k", preset="movielens-100k")


def measure_ndcg(data, task, **settings):
    split = split_randomly(data, task, seed=100)
    model = fastmu2v.train(split.train, threads=1, **settings)
    return evaluate_catalogue(model, split.cases[0])["ndcg"]


def add_random_labels(entities, rng):
    """Add three of 300 random labels to each row."""
    names = entities.vocabulary.strings.to_pylist()
    noise = np.argsort(rng.random((len(entities), 300)))[:, :3] + len(names)
    labels = Ragged.from_lists(
        np.append(entities.labels[row], noise[row]) for row in range(len(entities))
    )
    return replace(
        entities,
        vocabulary=Vocabulary.from_strings(names + [f"~={index}" for index in range(300)]),
        labels=labels,
    )


@pytest.mark.parametrize("task", MIN_NDCG)
def test_movielens_reaches_min_ndcg_with_and_without_random_labels(movielens, task):
    rng, baseline = np.random.default_rng(0), measure_ndcg(movielens, task)
    assert baseline >= MIN_NDCG[task]
    users, items = add_random_labels(movielens.users, rng), add_random_labels(movielens.items, rng)
    assert measure_ndcg(replace(movielens, users=users, items=items), task) >= 0.95 * baseline


@pytest.mark.parametrize(
    "settings", [{"ns_exp": -1}, {"arch": "dm"}, {"arch": "skipgram"}], ids=str
)
def test_other_settings_reach_min_ndcg_for_warm_users(movielens, settings):
    assert measure_ndcg(movielens, "warm", **settings) >= MIN_NDCG["warm"]


@pytest.mark.parametrize("name", ["caixin", "movielens"])
def test_inactive_copies_of_items_are_rarely_recommended(real_data, movielens, name):
    data = fastmu2v.prepare(real_data / name, preset=name) if name == "caixin" else movielens
    item_count, ids = len(data.items), data.items.ids.strings.to_pylist()
    ids = Vocabulary.from_strings(ids + [f"copy {index}" for index in range(2 * item_count)])
    labels = data.items.labels.take(np.arange(3 * item_count) % item_count)
    items = replace(data.items, ids=ids, labels=labels, titles=None, published=None)
    model = fastmu2v.train(replace(data, items=items), epochs=4, threads=1)
    trained_users = data.get_user_batch(np.arange(900))
    for users in (trained_users, replace(trained_users, rows=np.full(900, -1))):
        assert (model.search_top_k(users, 10).items >= item_count).mean() < 0.05
