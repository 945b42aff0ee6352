"""How the default recipe uses weights, non-likes and embeddings."""

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.components.scoring import compute_confidence
from fastmu2v.data.history import InteractionMatrix
from fastmu2v.data.ragged import Ragged
from fastmu2v.errors import InputError
from fastmu2v.evaluation.metrics import evaluate_catalogue
from fastmu2v.evaluation.splits import split_randomly

pytestmark = pytest.mark.filterwarnings("error")
parametrize_arch = pytest.mark.parametrize("arch", ["dbow", "dm", "skipgram"])


def append_user_events(small_tables, items, **columns):
    """Append events of user 200. A column is a pair: other users' value, and this user's."""
    events = small_tables["events"].assign(**{name: pair[0] for name, pair in columns.items()})
    user_columns = {name: pair[1] for name, pair in columns.items()}
    return pd.concat([events, pd.DataFrame({"user_id": 200, "item_id": items, **user_columns})])


def measure_genre_a_fraction(model):
    return (model.recommend(200, k=5)["item_id"].astype(int) < 20).mean()


def test_confidence_is_the_root_of_the_relative_weight_up_to_four():
    interactions = InteractionMatrix(
        Ragged.from_lists([range(6)]), np.float32([2, 8, 0.5, 32, 1e9, 0])
    )
    assert compute_confidence(interactions, 2).tolist() == [1, 2, 0.5, 4, 4, 0.5]


@parametrize_arch
@pytest.mark.parametrize(("weights", "expected"), [([9] * 3 + [1] * 3, 1), ([1] * 3 + [9] * 3, 0)])
def test_events_with_larger_weights_determine_the_list(small_tables, arch, weights, expected):
    events = append_user_events(small_tables, [0, 1, 2, 20, 21, 22], weight=(1, weights))
    model = fastmu2v.train(fastmu2v.prepare(events, weight_col="weight"), arch=arch, threads=1)
    assert measure_genre_a_fraction(model) == expected


@parametrize_arch
@pytest.mark.parametrize(("repeated", "expected"), [([0, 1, 2], 1), ([20, 21, 22], 0)])
def test_repeats_add_up_like_weights(small_tables, arch, repeated, expected):
    data = fastmu2v.prepare(append_user_events(small_tables, [0, 1, 2, 20, 21, 22] + repeated * 8))
    pair_weights = data.get_user_batch(
        data.users.ids.find_indices(["200"])
    ).interactions.pair_weights
    assert sorted(pair_weights) == [1, 1, 1, 9, 9, 9]
    assert measure_genre_a_fraction(fastmu2v.train(data, arch=arch, threads=1)) == expected


def test_scores_do_not_depend_on_the_scale_of_weights(small_tables):
    weights, scores = np.random.default_rng(0).integers(1, 9, 2000), []
    for scale in (1, 1024):
        data = fastmu2v.prepare(
            small_tables["events"].assign(weight=weights * scale), weight_col="weight"
        )
        model = fastmu2v.train(data, threads=1)
        scores.append([model.score(0, range(40)), model.recommend(history=[1], k=40)["score"]])
    np.testing.assert_allclose(*map(np.concatenate, scores), atol=1e-5)


@parametrize_arch
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_non_like_is_excluded_and_does_not_count_as_a_like(small_tables, arch, recipe):
    items, ratings = [20, 21, 22, *range(10)], [5] * 3 + [1] * 10
    data = fastmu2v.prepare(append_user_events(small_tables, items, rating=(5, ratings)))
    model = fastmu2v.train(data, recipe=recipe, arch=arch, sample=0, epochs=30, threads=1)
    assert not set(model.recommend(200, k=40)["item_id"].astype(int)) & set(items)
    if (recipe, arch) != ("paper", "dm"):  # whose user vectors learn little
        assert measure_genre_a_fraction(model) == 0


def test_shown_scores_separate_likes_from_non_likes(small_dataset, small_tables):
    likes = small_tables["events"].assign(rating=5)
    non_likes = likes.assign(item_id=(likes["item_id"] + 20) % 40, rating=1)
    model = fastmu2v.train(fastmu2v.prepare(pd.concat([likes, non_likes])), threads=1)
    probabilities = model.score(0, range(40), shown=True)
    assert 0 < probabilities[20:].max() < 0.5 < probabilities[:20].min() < 1
    with pytest.raises(InputError, match="non-likes"):
        fastmu2v.train(small_dataset, epochs=1).score(0, 0, shown=True)


def test_only_informative_embeddings_change_ndcg():
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(400, 4)), rng.normal(size=(200, 4))
    user, item = np.nonzero(users @ items.T + rng.normal(size=(400, 200)) > 3)
    events, noise = pd.DataFrame({"user_id": user, "item_id": item}), rng.normal(size=(200, 32))

    def measure_ndcg(task, embeddings=None):
        table = pd.DataFrame(
            {"item_id": range(200), "sign": np.where(items[:, 0] > 0, "positive", "negative")}
        )
        if embeddings is not None:
            table["embedding"] = list(embeddings)
        split = split_randomly(fastmu2v.prepare(events, items=table), task, 100)
        model = fastmu2v.train(split.train, epochs=6, threads=1)
        return evaluate_catalogue(model, split.cases[0])["ndcg"]

    baseline = measure_ndcg("cold-item")
    assert measure_ndcg("cold-item", items @ rng.normal(size=(4, 32)) + noise) > baseline + 0.2
    assert measure_ndcg("cold-item", noise) > 0.9 * baseline
    assert measure_ndcg("warm", noise) > 0.98 * measure_ndcg("warm")
