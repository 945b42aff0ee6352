"""`recommend`, `recommend_batches` and `score`, on a data set with two clusters."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastmu2v
from fastmu2v.errors import InputError, Mu2vWarning, SettingError
from fastmu2v.model.requests import ALL
from fastmu2v.parallel import MAX_PENDING_TASKS

pytestmark = pytest.mark.filterwarnings("error")


def recommend_items(model, *args, **options):
    return model.recommend(*args, **options)["item_id"].astype(int).tolist()


def count_genre_a(items):
    return sum(item < 20 for item in items)


@pytest.mark.usefixtures("skip_paper_dm")
def test_recommend_gives_known_users_their_genre(small_model):
    result = small_model.recommend(ALL, k=5)
    assert list(result) == ["user_id", "rank", "item_id", "score", "source"]
    assert result["rank"].tolist() == [1, 2, 3, 4, 5] * 200
    assert set(result["source"]) == {"history"}
    assert (
        np.mean(result["user_id"].astype(int) // 100 == result["item_id"].astype(int) // 20) > 0.95
    )


@pytest.mark.usefixtures("skip_paper_dm")
def test_label_shared_by_all_users_keeps_lists_distinct(train_model, small_tables):
    small_tables["users"]["country"] = "x"
    model = train_model(fastmu2v.prepare(**small_tables))
    assert not set(recommend_items(model, 0, k=5)) & set(recommend_items(model, 100, k=5))


def test_recommend_excludes_seen_items_unless_keep_seen(small_model, small_dataset):
    unseen = sorted(set(range(40)) - set(small_dataset.events[0]))
    assert (
        sorted(recommend_items(small_model, 0, k=30))
        == sorted(recommend_items(small_model, 0, k=10**12))
        == unseen
    )
    assert sorted(recommend_items(small_model, 0, k=40, keep_seen=True)) == list(range(40))
    assert sorted(recommend_items(small_model, history=[0, 1, 1], k=40)) == list(range(2, 40))


def test_recommend_serves_a_cold_user_from_a_label(small_model):
    assert count_genre_a(recommend_items(small_model, labels={"segment": "a"})) >= 9
    assert count_genre_a(recommend_items(small_model, labels={"Segment": "B"})) <= 1
    assert set(small_model.recommend(labels={"segment": "a"})["source"]) == {"labels"}


def test_recommend_serves_a_cold_user_from_a_short_history(small_model):
    assert count_genre_a(recommend_items(small_model, history=[1, 2, 3])) >= 9
    assert count_genre_a(recommend_items(small_model, history=[21, 22, 23])) <= 1


@pytest.mark.usefixtures("skip_paper_dm")
def test_cold_item_ranks_higher_for_users_who_like_its_genre(train_model, small_tables):
    small_tables["items"].loc[40] = 40, "b"
    model = train_model(fastmu2v.prepare(**small_tables))
    ranks = model.recommend(range(200), k=41).query("item_id == '40'")["rank"].to_numpy()
    assert len(ranks) == 200
    assert ranks[100:].mean() < ranks[:100].mean()
    assert (ranks[100:] <= 10).sum() > 20 + (ranks[:100] <= 10).sum()


def test_unknown_items_and_labels_are_ignored_with_a_warning(small_model):
    with pytest.warns(Mu2vWarning, match="'x'"):
        assert small_model.recommend(history=[1, "x"]).equals(small_model.recommend(history=[1]))
    with pytest.warns(Mu2vWarning, match="segment=z"):
        result = small_model.recommend(labels={"segment": "z"}, history=[1])
    assert result.equals(small_model.recommend(history=[1]))


def test_unknown_history_gives_popular_items_with_source_popular(small_model, small_dataset):
    with pytest.warns(Mu2vWarning, match="2 of 2"):
        result = small_model.recommend(history=["x", "y"])
    counts = np.bincount(small_dataset.events.values)
    assert set(result["source"]) == {"popular"}
    assert counts[result["item_id"].astype(int)].tolist() == sorted(counts)[::-1][:10]


def test_batch_keeps_its_order_and_equals_single_calls(small_model):
    users = [*range(199, 0, -12), 7, 7]
    single = pd.concat([small_model.recommend(user) for user in users], ignore_index=True)
    pd.testing.assert_frame_equal(small_model.recommend(users), single, atol=1e-5)
    assert small_model.recommend([]).empty


def test_batches_are_complete_with_an_unreferenced_executor(small_model, monkeypatch):
    """`Executor.map` holds only a weak reference, and submits tasks as results are consumed."""
    expected = small_model.recommend(ALL)
    monkeypatch.setattr("fastmu2v.model.model._ROWS_PER_BATCH", 1)
    batches = small_model.recommend_batches(ALL, executor=ThreadPoolExecutor(2))
    tables = [next(batches)]
    gc.collect()
    tables.extend(batches)
    assert len(tables) == 200 > MAX_PENDING_TASKS
    pd.testing.assert_frame_equal(pa.concat_tables(tables).to_pandas(), expected, atol=1e-5)


def test_user_table_mixes_known_labelled_and_unknown_users(train_model, small_tables):
    model = train_model(fastmu2v.prepare(**small_tables))
    table = pd.DataFrame({"user_id": ["ann", "0", "bob"], "segment": ["b", None, None]})
    with pytest.warns(Mu2vWarning, match="'bob'"):
        result = model.recommend(table, k=1)
    assert result["source"].tolist() == ["labels", "history", "popular"]
    expected = recommend_items(model, labels={"segment": "b"}, k=1) + recommend_items(model, 0, k=1)
    assert result["item_id"].astype(int).tolist()[:2] == expected


def test_filters_combine_and_keep_the_order(small_model):
    unfiltered = recommend_items(small_model, 0, k=40)
    filtered = recommend_items(
        small_model, 0, k=40, only=range(10, 30), exclude=[25], where={"genre": "b"}
    )
    assert filtered == [item for item in unfiltered if 20 <= item < 30 and item != 25]
    assert recommend_items(small_model, 0, where={"genre": ["a", "b"]}) == unfiltered[:10]
    assert recommend_items(small_model, 0, only=[]) == []


def test_score_matches_recommend(small_model):
    result = small_model.recommend(ALL, k=3).sample(frac=1, random_state=0)
    scores = small_model.score(result["user_id"], result["item_id"])
    np.testing.assert_allclose(scores, result["score"], atol=1e-5)
    with pytest.warns(Mu2vWarning, match="no score"):
        assert np.isnan(small_model.score(0, [1, "x"])).tolist() == [False, True]
    assert small_model.score([], []).shape == (0,)


@pytest.mark.usefixtures("skip_paper_dm")
def test_results_map_rows_to_ids_in_any_item_order(train_model, small_tables):
    rng = np.random.default_rng(0)
    names = np.array([rng.bytes(5).hex() + "x" for _ in range(40)])
    for table in (small_tables["events"], small_tables["items"]):
        table["item_id"] = names[table["item_id"]]
    small_tables["items"] = small_tables["items"].sample(frac=1, random_state=0)
    model = train_model(fastmu2v.prepare(**small_tables))
    filtered = model.recommend(0, k=40, keep_seen=True, where={"genre": "a"})
    assert set(filtered["item_id"]) == set(names[:20])
    assert set(model.recommend(150, k=5)["item_id"]) < set(names[20:])
    assert set(model.similar(item=names[0], k=5)["item_id"]) < set(names[1:20])


def test_loaded_model_gives_the_same_recommendations(small_model, tmp_path):
    small_model.save(tmp_path / "model")
    loaded = fastmu2v.load(tmp_path / "model")
    assert (loaded.settings, loaded.losses) == (small_model.settings, small_model.losses)
    for request in ({"users": ALL}, {"labels": {"segment": "a"}}, {"history": [1, 30]}):
        assert loaded.recommend(**request).equals(small_model.recommend(**request))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({}, InputError, "No user was given"),
        ({"users": "unknown"}, InputError, "no user 'unknown'"),
        ({"users": 0, "history": [1]}, InputError, "one new user"),
        ({"labels": "segment=a"}, InputError, "dict"),
        ({"users": 0, "where": {"genre": "z"}}, InputError, "genre=z"),
        *(
            ({"users": 0, "k": k}, SettingError, "k must be an integer")
            for k in (0, -1, 2.5, "3", None)
        ),
    ],
)
def test_recommend_rejects_invalid_arguments_with_the_cause(small_model, options, error, cause):
    with pytest.raises(error, match=cause):
        small_model.recommend(**options)


def test_score_rejects_unequal_lengths(small_model):
    with pytest.raises(InputError, match="2 users and 3 items"):
        small_model.score([0, 1], [0, 1, 2])
