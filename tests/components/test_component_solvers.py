"""The iterative fits against NumPy's exact solutions."""

from dataclasses import replace

import numpy as np
import pytest

import fastmu2v
from fastmu2v.components.cooccurrence import NEIGHBOUR_COUNT, fit_cooccurrence
from fastmu2v.components.item_space import predict_from_metadata
from fastmu2v.components.label_affinity import RIDGE_PENALTY, fit_label_affinity
from fastmu2v.components.label_overlap import LabelOverlap
from fastmu2v.components.relevance import compute_label_relevance
from fastmu2v.components.ridge import EMBEDDING_VARIANCE, Ridge
from fastmu2v.data.entities import EntitySet
from fastmu2v.data.labels import get_label_fields
from fastmu2v.data.matrices import to_ragged
from fastmu2v.data.ragged import Ragged
from fastmu2v.data.vocabulary import Vocabulary


def build_entities(has_label):
    ids, vocabulary = (
        Vocabulary.from_strings([f"x={row}" for row in range(size)]) for size in has_label.shape
    )
    return EntitySet(
        ids=ids, vocabulary=vocabulary, labels=Ragged.from_lists(map(np.flatnonzero, has_label))
    )


def to_dense(matrix, column_count):
    return to_ragged(matrix).to_scipy(column_count, matrix.weights).toarray()


@pytest.mark.parametrize("has_embeddings", [False, True])
@pytest.mark.parametrize("has_weights", [False, True])
def test_ridge_matches_the_normal_equations(has_embeddings, has_weights):
    rng, rows = np.random.default_rng(0), np.arange(150)
    features = rng.random((200, 12)) < 0.3
    entities = build_entities(features)
    if has_embeddings:
        entities = replace(entities, embeddings=rng.normal(1, 1, (200, 5)).astype(np.float32))
        unit_vectors = entities.embeddings / np.linalg.norm(
            entities.embeddings, axis=1, keepdims=True
        )
        scale = np.sqrt(EMBEDDING_VARIANCE / unit_vectors[rows].var(axis=0).sum())
        features = np.hstack([features, unit_vectors * scale])
    features = np.column_stack([features, np.ones(200)])
    targets = features[rows] @ rng.normal(size=(features.shape[1], 3)) + rng.normal(size=(150, 3))
    weights = rng.random(150) if has_weights else np.ones(150)

    penalty = np.diag([7] * (features.shape[1] - 1) + [0])  # the intercept is not penalised
    weighted_transpose = features[rows].T * weights
    expected = np.linalg.solve(
        weighted_transpose @ features[rows] + penalty, weighted_transpose @ targets
    )
    coefficients = Ridge(entities, rows).fit(targets, 7, weights if has_weights else None)
    np.testing.assert_allclose(
        predict_from_metadata(coefficients, entities), features @ expected, atol=0.1
    )


def test_fit_with_shrinkage_keeps_true_effects_and_shrinks_noise():
    rng = np.random.default_rng(0)
    has_label = rng.random((300, 60)) < 0.1
    ridge, noise = Ridge(build_entities(has_label), np.arange(300)), rng.normal(size=300)
    assert (
        ridge.fit_with_shrinkage(noise, 1)[:-1].std()
        < 0.2 * ridge.fit(noise[:, None], 1)[:-1].std()
    )
    assert ridge.fit_with_shrinkage(5 * has_label[:, 0] + noise / 10, 1)[0, 0] == pytest.approx(
        5, abs=0.5
    )


@pytest.mark.parametrize("thread_count", [1, 3])
def test_cooccurrence_weights_match_ridge_regression(thread_count):
    """With 80 items, each has only a subset of the others as neighbours."""
    rng = np.random.default_rng(0)
    is_same_cluster = np.arange(300)[:, None] % 4 == np.arange(80) % 4
    liked = rng.random((300, 80)) < np.where(is_same_cluster, 0.5, 0.05)
    sparse_weights = fit_cooccurrence(
        Ragged.from_lists(map(np.flatnonzero, liked)), 80, thread_count
    )
    weights, gram = to_dense(sparse_weights, 80), liked.T.astype(float) @ liked
    assert (np.diff(sparse_weights.offsets) == NEIGHBOUR_COUNT).all()
    assert not weights.diagonal().any()
    for item, column in enumerate(weights.T):
        neighbours = np.flatnonzero(column)
        penalty = 2.5 * liked.sum(axis=1).mean() * np.eye(len(neighbours))
        expected = np.linalg.solve(
            gram[np.ix_(neighbours, neighbours)] + penalty, gram[neighbours, item]
        )
        np.testing.assert_allclose(column[neighbours], expected, atol=0.02)


def test_label_affinity_matches_ridge_regression():
    rng = np.random.default_rng(0)
    has_label, liked = rng.random((200, 6)) < 0.4, rng.random((200, 30)) < 0.2
    labels, likes = build_entities(has_label).labels, build_entities(liked).labels
    gram = has_label.T.astype(float) @ has_label + RIDGE_PENALTY * np.eye(6)
    expected = np.linalg.solve(gram, has_label.T @ (liked - liked.mean(axis=0)))
    effects = fit_label_affinity(labels, 6, likes, liked.sum(axis=0).astype(np.float32))
    np.testing.assert_allclose(to_dense(effects, 30), expected, atol=1e-5)


def test_label_overlap_uses_only_rare_labels():
    has_label = np.zeros((100, 2), bool)
    has_label[:, 0] = has_label[:3, 1] = True
    component = LabelOverlap.from_labels(
        build_entities(has_label).labels, np.ones(2), np.zeros(100, bool)
    )
    overlap = to_dense(component.item_to_labels, 2) @ to_dense(component.label_to_items, 100)
    assert ((overlap > 0) == np.outer(has_label[:, 1], has_label[:, 1])).all()


def test_label_relevance_is_high_only_for_an_informative_field():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    vectors = rng.normal(size=(2000, 16)) + 0.5 * rng.normal(size=(40, 16))[rows % 40]
    fields = {"author": rows % 40, "noise": rng.integers(40, size=2000)}
    table = {"item_id": rows, **fields}
    items = fastmu2v.prepare(
        {"user_id": rows, "item_id": rows}, items=table, treat=dict.fromkeys(fields, "category")
    ).items
    item_rows = items.ids.find_indices(list(map(str, rows)))
    relevance = compute_label_relevance(items, item_rows, vectors.astype(np.float32))
    assert (relevance[get_label_fields(items) == "author"] == 1).all()
    assert (relevance[get_label_fields(items) == "noise"] < 0.1).all()
