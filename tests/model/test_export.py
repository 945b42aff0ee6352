"""Exported vectors, as other libraries read them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastmu2v
from fastmu2v.model.requests import ALL

SPARSE_TERMS = ["item_cooccurrence", "label_overlap", "label_affinity"]


NO_GENSIM = "gensim has no PyPI build for Python 3.14 or later; install it from conda-forge on 3.14"


@pytest.fixture(scope="module", params=["default", "paper"])
def model(request):
    return fastmu2v.train(fastmu2v.demo_data(), recipe=request.param, epochs=3, threads=1)


def export_and_read(model, directory, **options):
    fastmu2v.export(model, directory / "vectors.npz", **options)
    with np.load(directory / "vectors.npz", allow_pickle=False) as file:
        return file["ids"], file["vectors"]


@pytest.mark.parametrize("kind", ["items", "users", "item-labels", "user-labels"])
def test_every_format_contains_the_same_vectors(model, kind, tmp_path):
    gensim_models = pytest.importorskip("gensim.models", reason=NO_GENSIM)
    ids, vectors = export_and_read(model, tmp_path, kind=kind)
    assert vectors.dtype == np.float32 and vectors.any(axis=0).any()
    for name in ("v.parquet", "v.txt", "v.bin"):
        fastmu2v.export(model, tmp_path / name, kind=kind)
    table = pd.read_parquet(tmp_path / "v.parquet")
    assert table.iloc[:, 0].tolist() == ids.tolist()
    np.testing.assert_array_equal(np.stack(table["vector"]), vectors)
    for name in ("v.txt", "v.bin"):
        loaded = gensim_models.KeyedVectors.load_word2vec_format(
            tmp_path / name, binary=name == "v.bin"
        )
        assert loaded.index_to_key == [word.replace(" ", "%20") for word in ids]
        np.testing.assert_array_equal(loaded.vectors, vectors)


def test_cosines_of_exported_vectors_match_similar(model, tmp_path):
    ids, vectors = export_and_read(model, tmp_path)
    cosines = vectors @ vectors[0] / np.maximum(np.linalg.norm(vectors, axis=1), 1e-9)
    assert ids[np.argsort(-cosines)[1:6]].tolist() == list(model.similar(item=ids[0], k=5).item_id)


def test_serving_vectors_give_the_scores_without_sparse_terms(model, tmp_path):
    faiss = pytest.importorskip("faiss")
    ids, items = export_and_read(model, tmp_path, serving=True)
    user_ids, users = export_and_read(model, tmp_path, kind="users", serving=True)
    cold_users = [{"labels": {"gender": "F"}}, {"history": ["article-400"]}, {"labels": {}}]
    queries = np.vstack(
        [users, *(fastmu2v.query_vectors(model, **request) for request in cold_users)]
    )
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    scores, rows = index.search(queries, 10)

    if model.settings.recipe == "default":
        weights = model.scorer.weights.copy()
        weights[..., np.isin(model.scorer.term_names, SPARSE_TERMS)] = 0
        model = replace(model, scorer=replace(model.scorer, weights=weights))
    tables = [
        model.recommend(**request, keep_seen=True) for request in [{"users": ALL}, *cold_users]
    ]
    np.testing.assert_allclose(scores.ravel(), pd.concat(tables)["score"], atol=1e-4)
    pair_scores = model.score(np.repeat(user_ids, 10), ids[rows[: len(users)].ravel()])
    np.testing.assert_allclose(pair_scores, scores[: len(users)].ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("v.csv", {}, "no known format"),
        ("v.npz", {"kind": "tags"}, "kind must be one of .*; got 'tags'"),
        ("v.npz", {"kind": "item-labels", "serving": True}, "no serving vectors"),
        ("missing/v.npz", {}, "Cannot write"),
    ],
)
def test_failed_export_leaves_no_file(model, tmp_path, name, options, message):
    with pytest.raises(fastmu2v.Mu2vError, match=message):
        fastmu2v.export(model, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
