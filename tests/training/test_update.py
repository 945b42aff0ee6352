"""`update` adds users, items and events to a model, and removes users and items."""

import numpy as np
import pyarrow.compute as pc
import pytest

import fastmu2v
from fastmu2v.data.demo import demo_tables
from fastmu2v.model.requests import ALL

pytestmark = pytest.mark.filterwarnings("ignore::fastmu2v.Mu2vWarning")
RECIPES = {"default": {}, "paper": {"recipe": "paper", "sample": 0, "epochs": 30}}
CASES = [(recipe, arch) for recipe in RECIPES for arch in ("dbow", "dm", "skipgram")]
CASES.remove(("paper", "dm"))  # it barely separates the two clusters even before an update


@pytest.fixture(params=CASES, ids="-".join)
def model(request, small_tables):
    recipe, arch = request.param
    return fastmu2v.train(fastmu2v.prepare(**small_tables), arch=arch, threads=1, **RECIPES[recipe])


def recommend_items(model, user, k):
    return model.recommend(user, k=k)["item_id"].tolist()


def test_update_adds_ids_and_labels_and_keeps_existing_ones(model, tmp_path):
    changes = {
        "events": {"user_id": ["ann"] * 3, "item_id": [21, 22, 23]},
        "items": {"item_id": ["n"], "genre": ["b|c"]},
    }
    fastmu2v.update(model, **changes).save(tmp_path)
    updated = fastmu2v.load(tmp_path)
    assert (len(updated.data.users), len(updated.data.items)) == (201, 41)
    users, items = [*range(200), "ann"], [*range(40), "n"]
    assert np.isfinite(updated.score(np.repeat(users, 41), np.tile(items, 201))).all()
    assert set(recommend_items(updated, "ann", 5)) <= {*map(str, range(20, 40)), "n"}
    assert updated.recommend("0", where={"genre": "c"})["item_id"].tolist() == ["n"]
    segment_a_mean, segment_b_mean = updated.score(range(200), "n").reshape(2, 100).mean(axis=1)
    assert segment_b_mean > segment_a_mean
    assert fastmu2v.update(updated, **changes) is updated
    assert (len(model.data.users), len(model.data.items)) == (200, 40)


def test_update_with_one_click_keeps_preferences_and_seen_items(model, small_dataset):
    items = recommend_items(fastmu2v.update(model, {"user_id": [0], "item_id": [20]}), "0", 40)
    assert set(map(int, items)) == set(range(40)) - {20, *small_dataset.events[0]}
    assert sum(int(item) < 20 for item in items[:5]) >= 3


def test_update_with_a_new_item_keeps_all_other_scores(model):
    pairs = np.repeat(range(200), 40), np.tile(range(40), 200)
    updated = fastmu2v.update(model, items={"item_id": ["n"]})
    np.testing.assert_allclose(updated.score(*pairs), model.score(*pairs), atol=1e-5)


@pytest.mark.parametrize("like_count", [20, 100], ids=["small update", "large update"])
def test_update_infers_an_unlabelled_item_from_its_users(model, like_count):
    clicks = {"user_id": range(100, 100 + like_count), "item_id": ["n"] * like_count}
    updated = fastmu2v.update(model, clicks)
    if like_count == 100:
        updated = fastmu2v.update(updated, {"user_id": range(50), "item_id": ["m"] * 50})
    segment_a_scores, segment_b_scores = updated.score(range(200), "n").reshape(2, 100)
    assert np.quantile(segment_b_scores[-80:], 0.1) > np.quantile(segment_a_scores, 0.9)
    assert all(int(item) >= 20 for item in updated.similar(item="n", k=5)["item_id"])


@pytest.mark.parametrize("removed_count", [1, 12], ids=["small update", "large update"])
def test_update_removes_ids_from_every_result_and_keeps_other_preferences(
    model, removed_count, tmp_path
):
    removed_ids = [str(number) for number in range(removed_count)]
    fastmu2v.update(model, remove_users=removed_ids, remove_items=removed_ids).save(tmp_path)
    updated = fastmu2v.load(tmp_path)
    recommendations = updated.recommend(ALL, k=40, keep_seen=True)
    assert set(recommendations["user_id"]) == set(map(str, range(removed_count, 200)))
    assert set(recommendations["item_id"]) == set(map(str, range(removed_count, 40)))
    top = recommendations.query("rank == 1")
    assert ((top["user_id"].astype(int) < 100) == (top["item_id"].astype(int) < 20)).mean() > 0.95
    assert not set(updated.similar(user="50", k=200)["user_id"]) & set(removed_ids)
    with pytest.raises(fastmu2v.Mu2vError, match="no user '0'"):
        updated.recommend("0")


def test_update_refits_the_trend_on_new_events():
    events, users, _ = demo_tables()
    cuts = pc.quantile(events["timestamp"].cast("int64"), [0.7, 0.96]).to_pylist()
    times = np.asarray(events["timestamp"].cast("int64"))
    previous = fastmu2v.train(
        fastmu2v.prepare(events.filter(times < cuts[0]), users=users), epochs=2
    )
    updated = fastmu2v.update(previous, events.filter(times < cuts[1]))
    future_likes = events.filter((times >= cuts[1]) & (np.asarray(events["rating"]) >= 4))

    def count_predicted_likes(model):
        popular = model.recommend(labels={}, k=20)["item_id"]
        return future_likes["item_id"].to_pandas().isin(popular).sum()

    assert count_predicted_likes(updated) > 2 * count_predicted_likes(previous)
