"""The approximate search against the exact one."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v

pytest.importorskip("faiss")
USERS = [str(user) for user in range(100)]
ITEM_COUNT, ITEMS_PER_TOPIC, CLICKS_PER_ITEM, CLICKS_PER_USER = 8_000, 500, 5, 20


def build_topic_dataset():
    """Each user clicks items of two topics. Popularity is skewed within each topic."""
    rng, user_count = np.random.default_rng(0), ITEM_COUNT * CLICKS_PER_ITEM // CLICKS_PER_USER
    users = np.repeat(np.arange(user_count), CLICKS_PER_USER)
    user_topics = rng.integers(ITEM_COUNT // ITEMS_PER_TOPIC, size=(user_count, 2))
    topics = user_topics[users, rng.integers(2, size=len(users))]
    ranks = (ITEMS_PER_TOPIC * rng.random(len(users)) ** 2).astype(int)
    events = {"user_id": users, "item_id": topics * ITEMS_PER_TOPIC + ranks}
    return fastmu2v.prepare(events, items={"item_id": np.arange(ITEM_COUNT)})


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request, tmp_path_factory):
    data, directory = build_topic_dataset(), tmp_path_factory.mktemp("model")
    settings = {"recipe": request.param, "epochs": 5, "sample": 0, "lr": 0.1, "threads": 1}
    fastmu2v.train(data, **settings).with_index().save(directory)
    return fastmu2v.load(directory)


def compare_with_exact(model, **arguments):
    """Return the approximate recommendations, and their inner join with the exact ones."""
    approximate, exact = (
        model.recommend(**arguments),
        replace(model, index=None).recommend(**arguments),
    )
    assert approximate["user_id"].tolist() == exact["user_id"].tolist()
    return approximate, approximate.merge(exact, on=["user_id", "item_id"])


@pytest.mark.parametrize("arguments", [{"users": USERS}, {"history": ["7", "8"]}, {"labels": {}}])
def test_index_has_high_recall_and_exact_scores(model, arguments):
    approximate, overlap = compare_with_exact(model, **arguments)
    assert len(overlap) >= 0.9 * len(approximate) > 0
    np.testing.assert_allclose(overlap["score_x"], overlap["score_y"], atol=1e-5)
    assert approximate.groupby("user_id")["score"].is_monotonic_decreasing.all()


@pytest.mark.parametrize("stride", [2, 100, 3_000])
def test_index_applies_filters_exactly_and_fills_the_lists(model, stride):
    only = model.data.items.ids.strings.to_pylist()[::stride]
    approximate, overlap = compare_with_exact(model, users=USERS, only=only, exclude=only[:1], k=20)
    assert set(approximate["item_id"]) <= set(only[1:])
    assert len(overlap) >= 0.9 * len(approximate) > 0
    user_rows = model.data.users.ids.find_indices(approximate["user_id"].tolist())
    item_rows = model.data.items.ids.find_indices(approximate["item_id"].tolist())
    assert not model.data.interactions.seen.contains_pairs(user_rows, item_rows).any()


def test_index_result_does_not_depend_on_the_batch(model):
    batch = model.recommend(USERS).query("user_id == '42'")
    assert model.recommend("42")["item_id"].tolist() == batch["item_id"].tolist()


def test_index_includes_added_and_omits_removed_items(model):
    updated = fastmu2v.update(model, {"user_id": USERS[:5], "item_id": ["n"] * 5})
    assert updated.index.faiss_index is model.index.faiss_index
    assert updated.data.items.ids.find_indices(["n"]) in updated.index.unindexed_items
    top_items = model.recommend("42")["item_id"].tolist()
    approximate, overlap = compare_with_exact(
        fastmu2v.update(updated, remove_items=top_items), users=USERS
    )
    assert not set(approximate["item_id"]) & set(top_items) and len(overlap) >= 0.9 * len(
        approximate
    )
