"""Degenerate data and extreme settings train, serve and save without a warning."""

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.errors import InputError, SettingError
from fastmu2v.model.requests import ALL

pytestmark = pytest.mark.filterwarnings("error")
EVENT_COUNT = 2000
RANDOM_INTEGERS = np.random.default_rng(0).integers(10**6, size=(2, EVENT_COUNT))
LOGS = {
    "one event": {"user_id": [0], "item_id": [0]},
    "one user": {"user_id": 0, "item_id": range(30)},
    "one item": {"user_id": range(300), "item_id": 0},
    "one pair": {"user_id": [0] * 50, "item_id": 0},
    "one click each": {"user_id": range(EVENT_COUNT), "item_id": RANDOM_INTEGERS[0] % 50},
    "disjoint histories": {"user_id": range(300), "item_id": range(300)},
    "all pairs seen": {
        "user_id": np.arange(EVENT_COUNT) // 5,
        "item_id": np.arange(EVENT_COUNT) % 5,
    },
    "ten items": {"user_id": RANDOM_INTEGERS[0] % 400, "item_id": RANDOM_INTEGERS[1] % 10},
    "one huge user": {
        "user_id": np.where(RANDOM_INTEGERS[0] % 20, 0, RANDOM_INTEGERS[0]),
        "item_id": RANDOM_INTEGERS[1] % EVENT_COUNT,
    },
    "one timestamp": {
        "user_id": RANDOM_INTEGERS[0] % 300,
        "item_id": RANDOM_INTEGERS[1] % 50,
        "timestamp": 1.7e9,
    },
    "one like": {
        "user_id": range(EVENT_COUNT),
        "item_id": RANDOM_INTEGERS[1] % 50,
        "rating": [5] + [1] * (EVENT_COUNT - 1),
    },
    "short-lived items": {
        "user_id": RANDOM_INTEGERS[0] % 300,
        "item_id": np.arange(EVENT_COUNT) // 5,
        "timestamp": 1.7e9 + np.arange(EVENT_COUNT),
    },
    "wide range of weights": {
        "user_id": RANDOM_INTEGERS[0] % 300,
        "item_id": RANDOM_INTEGERS[1] % 50,
        "weight": 10.0 ** (np.arange(EVENT_COUNT) % 43 - 30),
    },
}


def assert_model_serves(model, directory):
    model.save(directory)
    model, list_length = fastmu2v.load(directory), min(len(model.data.items), 3)
    for request in ({"users": ALL}, {"history": [0]}, {"labels": {}}):
        recommendations = model.recommend(**request, k=3, keep_seen=True)
        assert (
            recommendations.groupby("user_id")["item_id"].nunique() == list_length
        ).all() and len(recommendations)
        assert np.isfinite(recommendations["score"]).all()
        assert np.isfinite(np.stack(model.infer(**request)["vector"])).all()
    assert len(model.recommend(history=[0], k=EVENT_COUNT + 9)) == len(model.data.items) - 1


@pytest.mark.parametrize(
    ("recipe", "arch", "has_labels"),
    [("default", "dbow", False), ("default", "skipgram", True), ("paper", "dm", True)],
)
@pytest.mark.parametrize("name", LOGS)
def test_train_accepts_a_degenerate_log(name, recipe, arch, has_labels, tmp_path):
    events = pd.DataFrame(LOGS[name])
    events["item_id"] -= events["item_id"].min()
    tables = {"weight_col": "weight"} if "weight" in events else {}
    if has_labels:
        tables["users"] = pd.DataFrame({"user_id": [0, -1], "segment": "a"})
        tables["items"] = pd.DataFrame({"item_id": [0, -1], "genre": "a"})
    data = fastmu2v.prepare(events, **tables)
    assert_model_serves(
        fastmu2v.train(data, recipe=recipe, arch=arch, epochs=2, threads=2), tmp_path
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"dim": 1},
        {"window": 10_000},
        {"negative": 1, "shared_negatives": False},
        {"ns_exp": -1e9},
        {"sample": 1e-30},
        {"min_count": 10**9},
        {"lr": 1e-12},
        {"threads": 64, "seed": 2**63 - 1},
    ],
    ids=str,
)
def test_train_accepts_an_extreme_setting(train_model, small_dataset, settings, tmp_path):
    assert_model_serves(train_model(small_dataset, epochs=1, **settings), tmp_path)


def test_train_accepts_window_zero_except_for_skipgram(
    train_model, small_dataset, small_model, tmp_path
):
    if small_model.settings.arch == "skipgram":
        with pytest.raises(SettingError, match="window must be at least 1 for skipgram; got 0"):
            train_model(small_dataset, window=0)
    else:
        assert_model_serves(train_model(small_dataset, window=0), tmp_path)


def test_train_rejects_data_without_likes(train_model, small_dataset):
    with pytest.raises(InputError, match="no likes"):
        train_model(small_dataset.filter_events(~small_dataset.liked))
