"""Properties of `train` under each recipe and architecture."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.components.embedding import Embedding
from fastmu2v.data.ragged import Ragged
from fastmu2v.errors import DivergedError
from fastmu2v.evaluation.metrics import evaluate_catalogue
from fastmu2v.evaluation.splits import split_randomly
from fastmu2v.model.requests import ALL

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_train_reports_a_decreasing_loss_for_each_epoch(train_model, small_dataset):
    stages = []
    losses = train_model(
        small_dataset, epochs=10, progress=lambda stage, _fraction: stages.append(stage)
    ).losses
    assert len(losses) == 10 and np.isfinite(losses).all()
    assert 0 < losses[-1] < losses[0]
    assert f"Epoch 10/10: loss {losses[-1]:.4f}" in stages


@pytest.mark.parametrize("lr", [3, 1e6, 1e300])
def test_excessive_learning_rate_gives_finite_scores_or_names_the_epoch(
    train_model, small_dataset, lr
):
    try:
        model = train_model(small_dataset, lr=lr)
    except DivergedError as error:
        assert "in epoch " in str(error) and "--lr" in error.message.cli_text
    else:
        assert np.isfinite(model.score(0, range(40))).all()


def test_same_seed_gives_the_same_model_in_any_process(small_dataset, tmp_path):
    small_dataset.save(tmp_path)
    code = """if True:
        import sys, zlib, numpy, fastmu2v
        data = fastmu2v.load_dataset(sys.argv[1])
        users = data.get_user_batch(numpy.arange(200))
        for recipe in ("default", "paper"):
            for arch in ("dbow", "dm", "skipgram"):
                model = fastmu2v.train(data, recipe=recipe, arch=arch, epochs=2, threads=1)
                user_vectors = model.scorer.compute_user_vectors(users)
                print(zlib.crc32(model.scorer.item_vectors), zlib.crc32(user_vectors))"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, tmp_path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and len(set(first.splitlines())) == 6


def test_different_seed_gives_a_different_model(train_model, small_dataset, small_model):
    assert not np.allclose(
        train_model(small_dataset, seed=1).scorer.item_vectors, small_model.scorer.item_vectors
    )


def test_train_and_infer_use_the_end_of_a_long_history(train_model, small_dataset):
    """Item 39 occurs only in the last 100 of one user's 25,000 events."""
    clicks = np.append(np.random.default_rng(0).integers(20, size=24_900), [39] * 100)
    histories = [
        clicks,
        *(row[row != 39] for row in map(small_dataset.events.__getitem__, range(1, 200))),
    ]
    events = Ragged.from_lists(histories)
    data = replace(small_dataset, events=events, liked=np.ones(len(events.values), bool))
    model = train_model(data, epochs=1, sample=0, inputs="ids")
    if model.settings.recipe == "paper":
        vectors = model.scorer.output_vectors
    else:
        vectors = model.scorer.get_component(Embedding).input_vectors
    assert np.linalg.norm(vectors[39]) > 0.1  # the norm of an initial vector is below 0.07
    full, truncated = (model.infer(history=items)["vector"][0] for items in (clicks, clicks[:-100]))
    assert not np.allclose(full, truncated)


@pytest.mark.usefixtures("skip_paper_dm")
def test_random_labels_do_not_reduce_recall(train_model, small_tables):
    def measure_recall(data):
        splits = [split_randomly(data, "warm", seed) for seed in range(100, 105)]
        results = [evaluate_catalogue(train_model(split.train), split.cases[0]) for split in splits]
        return np.mean([result["recall"] for result in results])

    baseline, rng = measure_recall(fastmu2v.prepare(**small_tables)), np.random.default_rng(0)
    for table in (small_tables["users"], small_tables["items"]):
        table["noise"] = rng.choice(list("vwxyz"), len(table))
    assert measure_recall(fastmu2v.prepare(**small_tables)) > baseline - 0.05


def test_inputs_ids_ignores_labels(train_model, small_dataset):
    relabelled = {
        name: replace(entities, labels=Ragged.from_lists([row % 2] for row in range(len(entities))))
        for name, entities in (("users", small_dataset.users), ("items", small_dataset.items))
    }
    model, other = (
        train_model(small_dataset, inputs="ids"),
        train_model(replace(small_dataset, **relabelled), inputs="ids"),
    )
    assert model.recommend(ALL).equals(other.recommend(ALL))
    assert set(model.recommend(labels={"segment": "a"})["source"]) == {"popular"}


def test_users_with_blank_labels_get_vectors(train_model, small_tables):
    small_tables["users"].loc[25:174, "segment"] = None
    vectors = np.stack(train_model(fastmu2v.prepare(**small_tables)).infer(users=ALL)["vector"])
    assert len(vectors) == 200 and np.isfinite(vectors).all() and vectors.any(axis=1).all()


def test_ids_and_labels_with_equal_text_get_distinct_vectors(train_model):
    events = pd.DataFrame({"user_id": [7, 7, 9 * 10**12, 9 * 10**12], "item_id": [7, 8, 8, 9]})
    users = pd.DataFrame({"user_id": [7, 9 * 10**12], "age": [7, 8]})
    items = pd.DataFrame({"item_id": [7, 8, 9], "size": [7, 7, 8]})
    model = train_model(fastmu2v.prepare(events, users=users, items=items), min_count=1)
    scorer, rows = model.scorer, np.array([0])
    labels = [scorer.get_label_vectors(entity_type, rows)[0] for entity_type in ("user", "item")]
    vectors = [
        scorer.compute_user_vectors(model.data.get_user_batch(rows))[0],
        scorer.item_vectors[0],
        *labels,
    ]
    embedding = scorer if model.settings.recipe == "paper" else scorer.get_component(Embedding)
    assert len(embedding.user_vectors) == 2
    assert len({vector.tobytes() for vector in vectors}) == 4


@pytest.mark.parametrize("window", [5, 50, 500])
def test_train_converges_with_consecutive_repeats(window):
    plays = np.arange(30_000)
    data = fastmu2v.prepare({"user_id": plays // 300, "item_id": plays // 30 % 200})
    settings = {"recipe": "paper", "sample": 0, "epochs": 4, "threads": 1, "window": window}
    assert fastmu2v.train(data, **settings).losses[-1] < 0.9


@pytest.mark.parametrize("negative", [1, 100, 101])
def test_shared_and_unshared_negatives_reach_the_same_loss(small_dataset, negative):
    settings = {"recipe": "paper", "sample": 0, "threads": 1, "negative": negative}
    shared = fastmu2v.train(small_dataset, shared_negatives=True, **settings)
    unshared = fastmu2v.train(small_dataset, shared_negatives=False, **settings)
    assert shared.losses[-1] == pytest.approx(unshared.losses[-1], rel=0.05)
