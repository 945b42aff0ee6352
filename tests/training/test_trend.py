"""The trend, publication dates, and the exposure quota of cold items."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.components.forecast import fit_trend_parameters
from fastmu2v.components.trend import Trend
from fastmu2v.data.demo import demo_tables

pytestmark = pytest.mark.filterwarnings("error")
START_TIME, DAY, DAY_COUNT, ITEMS_PER_DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1), 30, 10
USERS = range(400)


def build_news_dataset(extra_items=None, has_dates=True, has_times=True):
    """Ten items a day, each read for about a day. Users prefer the topic `user % 5`."""
    rng, ids = np.random.default_rng(0), np.arange(DAY_COUNT * ITEMS_PER_DAY)
    item = rng.choice(ids, 12_000)
    days = item / ITEMS_PER_DAY + rng.exponential(1, len(item))
    topic = np.where(rng.random(len(item)) < 0.9, item, rng.integers(5, size=len(item))) % 5
    events = pd.DataFrame(
        {"user_id": rng.integers(80, size=len(item)) * 5 + topic, "item_id": item}
    )
    if has_times:
        events["timestamp"] = START_TIME + days * DAY
    items = build_item_table(ids, ids / ITEMS_PER_DAY)
    items = items if extra_items is None else pd.concat([items, extra_items])
    return fastmu2v.prepare(
        events[days < DAY_COUNT], items=items if has_dates else items.iloc[:, :2]
    )


def build_item_table(ids, days):
    topics = np.array(list("abcde"))[np.asarray(ids) % 5]
    return pd.DataFrame({"item_id": ids, "topic": topics, "published": START_TIME + days * DAY})


def train_model(data):
    return fastmu2v.train(data, epochs=4, threads=1)


def recommend_items(model, *args, **options):
    return model.recommend(*args, **options)["item_id"].astype(int)


def test_fit_trend_parameters_measures_turnover():
    trend = fit_trend_parameters(build_news_dataset())
    assert 0.05 < trend.half_life / 86_400_000 < 1.5
    assert trend.new_item_count == pytest.approx(
        ITEMS_PER_DAY * trend.horizon / 86_400_000, rel=0.2
    )
    assert 0.25 < trend.new_item_fraction < 0.6


def test_fit_trend_parameters_returns_none_for_uninformative_times():
    data = build_news_dataset()
    for times in (np.random.default_rng(0).permutation(data.times), 0 * data.times, None):
        assert fit_trend_parameters(replace(data, times=times)) is None


def test_recommend_favours_recently_popular_items():
    model = train_model(build_news_dataset())
    assert recommend_items(model, labels={}).min() >= (DAY_COUNT - 3) * ITEMS_PER_DAY
    assert recommend_items(model, USERS, k=3).median() >= (DAY_COUNT - 4) * ITEMS_PER_DAY
    assert (
        recommend_items(train_model(build_news_dataset(has_times=False)), USERS, k=3).median()
        < (DAY_COUNT - 8) * ITEMS_PER_DAY
    )


def test_recommend_prefers_the_newly_published_cold_item():
    model = train_model(
        build_news_dataset(build_item_table([1000, 1005], np.array([DAY_COUNT, 3])))
    )
    topic_user_items, other_user_items = (
        recommend_items(model, USERS[::5]),
        recommend_items(model, USERS[1::5], k=3),
    )
    assert (topic_user_items == 1000).sum() > 60 > 4 * (other_user_items == 1000).sum()
    assert not (topic_user_items == 1005).any()


@pytest.mark.parametrize("by_update", [False, True])
@pytest.mark.parametrize(("has_dates", "has_times"), [(True, True), (False, True), (False, False)])
def test_inactive_items_are_rarely_recommended(has_dates, has_times, by_update):
    inactive_items = build_item_table(np.arange(1000, 5000), np.linspace(-300, DAY_COUNT - 5, 4000))
    model = train_model(
        build_news_dataset(None if by_update else inactive_items, has_dates, has_times)
    )
    if by_update:
        model = fastmu2v.update(
            model, items=inactive_items if has_dates else inactive_items.iloc[:, :2]
        )
    assert (recommend_items(model, USERS) >= 1000).mean() < 0.02
    assert (recommend_items(model, history=[285, 290, 295]) >= 1000).sum() <= 1
    assert (recommend_items(model, labels={}) >= 1000).sum() <= 1


def test_new_item_is_recommended_among_undated_inactive_items():
    inactive_items = build_item_table(
        np.arange(1000, 5000), np.append(DAY_COUNT, np.full(3999, np.nan))
    )
    items = recommend_items(train_model(build_news_dataset(inactive_items)), USERS[::5])
    assert (items == 1000).sum() > 60
    assert (items > 1000).mean() < 0.02


@pytest.mark.parametrize("by_update", [False, True])
def test_cold_item_without_times_is_shown_to_some_matching_users(by_update):
    extra_items = build_item_table(np.array([1000, 1005, 1010]), DAY_COUNT).iloc[:, :2]
    model = train_model(
        build_news_dataset(None if by_update else extra_items, has_dates=False, has_times=False)
    )
    recommendations = (fastmu2v.update(model, items=extra_items) if by_update else model).recommend(
        USERS
    )
    exposed_users = recommendations["user_id"][
        recommendations["item_id"].astype(int) >= 1000
    ].astype(int)
    assert 20 <= len(exposed_users) <= 60  # three average items have 40 list positions
    assert (exposed_users % 5 == 0).all()


def test_cold_user_labels_affect_recommendations_despite_the_trend():
    model, items = fastmu2v.train(fastmu2v.demo_data(), threads=1), demo_tables()[2].to_pandas()
    topics = items.set_index("item_id")["topic"]
    preferred_topics = {"chef": "cooking", "pilot": "travel", "coach": "sport", "farmer": "garden"}
    assert model.scorer.get_component(Trend).parameters
    for occupation, topic in preferred_topics.items():
        recommended_topics = topics[model.recommend(labels={"occupation": occupation})["item_id"]]
        assert (recommended_topics == topic).sum() >= 4  # there are eight topics
