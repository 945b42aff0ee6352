"""The approximate search against the exact one, and the quality without the sparse terms."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

import fastmu2v
from bench import datasets
from bench.ablation import remove_terms
from fastmu2v.data.dataset import Dataset
from fastmu2v.evaluation.metrics import RankedItems, evaluate_catalogue
from fastmu2v.storage.directory import has_manifest

ITEMS_PER_TOPIC, CLICKS_PER_USER, CLICKS_PER_ITEM = 500, 20, 5
SPARSE_TERMS = ("item_cooccurrence", "label_overlap", "label_affinity")


def generate_topical_data(n_items: int) -> Dataset:
    """Generate clicks. Each user has two topics, and popularity decreases within each topic."""
    rng, topic_count = np.random.default_rng(0), n_items // ITEMS_PER_TOPIC
    user_count = n_items * CLICKS_PER_ITEM // CLICKS_PER_USER
    users = np.repeat(np.arange(user_count), CLICKS_PER_USER)
    user_topics = rng.integers(topic_count, size=(user_count, 2))
    topics = user_topics[users, rng.integers(2, size=len(users))]
    ranks = (ITEMS_PER_TOPIC * rng.random(len(users)) ** 2).astype(int)
    events = {"user_id": users, "item_id": topics * ITEMS_PER_TOPIC + ranks}
    return fastmu2v.prepare(events, items={"item_id": np.arange(n_items)})


def load_topical_model(cache_directory: Path, item_count: int) -> fastmu2v.Model:
    """Train the model first if `cache_directory` lacks it."""
    if not has_manifest(directory := cache_directory / f"topical-{item_count}"):
        fastmu2v.train(generate_topical_data(item_count), epochs=4, lr=0.1, threads=1).save(
            directory
        )
    return fastmu2v.load(directory)


def measure_index(model: fastmu2v.Model, user_count: int = 256) -> dict[str, float]:
    """Return the milliseconds for a user's top 10, alone and in a batch, and the index's recall."""
    rows = np.random.default_rng(0).choice(len(model.data.users), user_count, replace=False)
    users, lists = model.data.get_user_batch(rows), []
    results: dict[str, float] = {"items": len(model.data.items)}
    for name, variant in (("exact", replace(model, index=None)), ("index", model.with_index())):
        lists.append(variant.search_top_k(users, 10).items)  # also pages the model in
        start_time = perf_counter()
        for index in range(user_count):
            variant.search_top_k(users[index : index + 1], 10)
        batch_start_time = perf_counter()
        variant.search_top_k(users, 10)
        results[f"{name} ms, alone"] = 1000 * (batch_start_time - start_time) / user_count
        results[f"{name} ms, in a batch"] = 1000 * (perf_counter() - batch_start_time) / user_count
    return results | {"recall@10": _compute_overlap(*lists)}


def measure_sparse_ablation(name: str, task: str) -> dict[str, float]:
    split = datasets.make_split(name, task, 0)
    full_model, (case,) = fastmu2v.train(split.train, threads=1), split.cases
    dense_model = remove_terms(full_model, SPARSE_TERMS)
    lists = (
        model.search_top_k(case.users, 10, candidates=case.candidates).items
        for model in (full_model, dense_model)
    )
    return {
        "NDCG@10": evaluate_catalogue(full_model, case)["ndcg"],
        "without the sparse terms": evaluate_catalogue(dense_model, case)["ndcg"],
        "items in common": _compute_overlap(*lists),
    }


def _compute_overlap(first: RankedItems, second: RankedItems) -> float:
    return float((first[:, :, None] == second[:, None, :]).any(axis=2).mean())
