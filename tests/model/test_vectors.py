"""`infer` and `similar`, on a data set with two clusters."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Ragged
from fastmu2v.errors import InputError, Mu2vWarning
from fastmu2v.model.requests import ALL

pytestmark = pytest.mark.filterwarnings("error")


def infer_vectors(model, **request):
    return np.stack(model.infer(**request)["vector"])


def test_similar_items_share_their_genre(small_model):
    result = small_model.similar(item=0, k=5)
    assert result["item_id"].astype(int).between(1, 19).sum() >= 4
    assert result["similarity"].is_monotonic_decreasing
    assert len(small_model.similar(item=0, k=1000)) == 39


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_dbow_without_a_window_serves_trained_item_vectors(small_dataset, recipe):
    model = fastmu2v.train(small_dataset, recipe=recipe, window=0, sample=0, epochs=30, threads=1)
    assert model.similar(item=0, k=5)["item_id"].astype(int).between(1, 19).sum() >= 4
    assert model.recommend(0, k=5)["item_id"].astype(int).lt(20).sum() >= 4


@pytest.mark.usefixtures("skip_paper_dm")
def test_similar_users_share_their_segment(small_model):
    assert small_model.similar(user=150)["user_id"].astype(int).ge(100).all()


@pytest.mark.usefixtures("skip_paper_dm")
def test_label_is_most_similar_to_its_items(small_model):
    for label in ("genre=b", "segment=b"):
        assert small_model.similar(label=label)["item_id"].astype(int).ge(20).sum() >= 9


@pytest.mark.usefixtures("skip_paper_dm")
def test_user_inferred_from_a_history_is_nearest_to_its_segment(small_model, small_dataset):
    cold_users = UserBatch.from_interactions(small_dataset.interactions, Ragged.make_empty(200))
    vectors = small_model.scorer.strip_padding(small_model.scorer.compute_user_vectors(cold_users))
    np.testing.assert_allclose(
        infer_vectors(small_model, history=small_dataset.events[0]), vectors[:1], atol=1e-6
    )
    cosines = normalize_rows(vectors) @ normalize_rows(infer_vectors(small_model, users=ALL)).T
    np.fill_diagonal(cosines, -1)
    assert np.mean(cosines.argmax(axis=1) // 100 == np.arange(200) // 100) >= 0.95


def test_inferred_item_equals_a_cold_item_with_the_same_label(train_model, small_tables):
    small_tables["items"].loc[40] = 40, "b"
    model = train_model(fastmu2v.prepare(**small_tables))
    items = pd.DataFrame({"item_id": ["m", "n"], "genre": ["a", "b"]})
    genre_a_vector, genre_b_vector = infer_vectors(model, items=items)
    rows = model.data.items.ids.find_indices(["40"])
    (expected,) = model.scorer.strip_padding(model.scorer.item_vectors[rows])
    np.testing.assert_allclose(genre_b_vector, expected, atol=1e-5)
    assert not np.allclose(genre_a_vector, expected, atol=1e-3)


def test_infer_is_deterministic_and_does_not_modify_the_model(small_model):
    recommendations, expected_vectors = (
        small_model.recommend(ALL),
        infer_vectors(small_model, history=[1, 2, 3]),
    )
    infer_vectors(small_model, history=[30, 4], labels={"segment": "b"})
    assert (infer_vectors(small_model, history=[1, 2, 3]) == expected_vectors).all()
    assert small_model.recommend(ALL).equals(recommendations)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_inference_is_deterministic_across_processes(small_dataset, recipe, tmp_path):
    model = fastmu2v.train(small_dataset, recipe=recipe, arch="dm", threads=1)
    model.save(tmp_path)
    code = """if True:
        import sys, fastmu2v
        (table,) = fastmu2v.load(sys.argv[1]).recommend_batches(history=[1, 2, 3])
        print(table["score"].to_pylist())"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert output.strip() == str(model.recommend(history=[1, 2, 3])["score"].tolist())


def test_infer_gives_a_zero_vector_for_an_unknown_history(small_model):
    with pytest.warns(Mu2vWarning):
        result = small_model.infer(history=["x", "y"])
    assert result["source"].tolist() == ["popular"]
    assert not result["vector"][0].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one of user, item and label"),
        ({"user": 0, "item": 0}, "one of user, item and label"),
        ({"item": "x"}, "no item 'x'"),
        ({"label": "genre=z"}, "genre=a"),
        ({"item": 0, "kind": "tags"}, "user-labels"),
    ],
)
def test_similar_rejects_invalid_arguments_with_the_cause(small_model, options, cause):
    with pytest.raises(InputError, match=cause):
        small_model.similar(**options)
