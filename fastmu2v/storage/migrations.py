"""In-memory upgrades from each released format to the next.

A step uses only literals, so that no later rename changes it. It copies no large array and never
writes. It also receives payloads without arrays, from `read_metadata`.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fastmu2v.storage.schema import Payload

FORMAT_VERSION = 2

type StoredKind = Literal["dataset", "model", "checkpoint"]


def migrate_payload(kind: StoredKind, payload: Payload, version: int) -> Payload:
    """Return `payload`, which has format `version`, in the current format."""
    payload = Payload(dict(payload.metadata), dict(payload.arrays))
    for step_version in range(version, FORMAT_VERSION):
        _MIGRATIONS[step_version](kind, payload)
    return payload


def _migrate_1_to_2(kind: StoredKind, payload: Payload) -> None:
    """Group a model's keys by score component, and name what format 1 stored by position."""
    metadata, arrays = payload
    _rename_arrays(payload, {"data.strengths": "data.pair_weights"})
    if kind != "model":
        return
    if metadata["settings"]["recipe"] == "paper":
        _migrate_cosine_scorer(payload)
    else:
        _migrate_hybrid_scorer(payload)
    del metadata["numbers"]
    if "index.cells" in arrays:
        metadata["index.probe_count"] = int(arrays.pop("index.probes")[0])
        names = {"index.cells": "index.faiss_index", "index.loose": "index.unindexed_items"}
        _rename_arrays(payload, names)


def _migrate_cosine_scorer(payload: Payload) -> None:
    payload.metadata["scorer"] = "cosine"
    payload.arrays.pop("tokens.weights", None)
    names = {
        "items": "cosine.unit_item_vectors",
        "radii": "cosine.block_norms",
        "users": "cosine.user_vectors",
        "user_labels": "cosine.user_label_vectors",
        "inputs": "cosine.input_vectors",
        "outputs": "cosine.output_vectors",
        "counts": "cosine.token_counts",
        "tokens.offsets": "cosine.item_tokens.offsets",
        "tokens.targets": "cosine.item_tokens.values",
    }
    _rename_arrays(payload, names)


def _migrate_hybrid_scorer(payload: Payload) -> None:
    metadata, arrays = payload
    numbers = metadata["numbers"]
    pace = numbers["pace"]
    metadata |= {
        "scorer": "hybrid",
        "hybrid.components": [
            *("embedding", "als", "label_regression", "cooccurrence", "label_overlap"),
            *("label_affinity", "priors", "trend", "cold_items", "like_probability"),
        ],
        "hybrid.terms": [
            *("user_embedding", "history_embedding", "als_likes", "als_non_likes"),
            *("label_regression", "item_cooccurrence", "label_overlap", "label_affinity"),
            *("popularity", "like_fraction", "item_like_bias", "trend"),
            *("cold_item_bias", "offset"),
        ],
        "hybrid.median_pair_weight": numbers["usual_strength"],
        "hybrid.trained_until": numbers["trained_until"],
        "hybrid.changed_fraction": numbers["drift"],
        "item_space.blocks": ["embedding", "als"],
        "als.confidence": numbers["confidence"],
        "like_probability.like_rate": numbers["like_rate"],
        "like_probability.mean_squared_norm": numbers["item_power"],
        "trend.parameters": pace
        and {
            "half_life": pace["half_life"],
            "horizon": pace["stretch"],
            "new_item_fraction": pace["new_share"],
            "new_item_count": pace["new_items"],
        },
    }
    if not arrays:
        return
    names = {
        "weights": "hybrid.weights",
        "items": "item_space.vectors",
        "radii": "item_space.block_norms",
        "new": "item_space.is_cold",
        "users": "embedding.user_vectors",
        "contexts": "embedding.input_vectors",
        "penalty": "als.gram_diagonal",
    }
    for old, new in {
        "neighbours": "cooccurrence.matrix",
        "rare_labels": "label_overlap.item_to_labels",
        "holders": "label_overlap.label_to_items",
        "favourites": "label_affinity.matrix",
    }.items():
        for old_part, new_part in ("offsets",) * 2, ("targets", "columns"), ("weights",) * 2:
            names[f"{old}.{old_part}"] = f"{new}.{new_part}"
    _rename_arrays(payload, names)
    priors, item_regression = arrays.pop("priors"), arrays.pop("item_regression")
    # These halves are copied: they are small, and each request passes one to a kernel.
    als_half, preference_half = map(np.copy, np.hsplit(arrays.pop("user_regression"), 2))
    arrays |= {
        "priors.values": priors[:3],
        "trend.log_fractions": priors[3],
        "cold_items.is_limited": priors[4],
        "item_space.coefficients": item_regression[:, :-3],
        "priors.coefficients": item_regression[:, -3:],
        "label_regression.coefficients": als_half,
        "like_probability.coefficients": preference_half,
    }


def _rename_arrays(payload: Payload, names: dict[str, str]) -> None:
    for old, new in names.items():
        if old in payload.arrays:
            payload.arrays[new] = payload.arrays.pop(old)


_MIGRATIONS: dict[int, Callable[[StoredKind, Payload], None]] = {1: _migrate_1_to_2}
