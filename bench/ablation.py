"""Variants of a default-recipe model with other term weights. Nothing is fitted again."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fastmu2v import Model
from fastmu2v.model.hybrid import HybridScorer


def get_hybrid_scorer(model: Model) -> HybridScorer:
    assert isinstance(model.scorer, HybridScorer), "the model must have the default recipe"
    return model.scorer


def remove_terms(model: Model, term_names: Collection[str]) -> Model:
    """Return `model` with the weight 0 for each of `term_names`."""
    scorer = get_hybrid_scorer(model)
    weights = scorer.weights.copy()
    weights[..., [scorer.term_names.index(name) for name in term_names]] = 0
    return replace(model, scorer=replace(scorer, weights=weights))


def isolate_terms(model: Model, term_names: Collection[str]) -> Model:
    """Return `model` with the weight 1 for each of `term_names`, and 0 for every other term."""
    scorer = get_hybrid_scorer(model)
    weights = np.zeros_like(scorer.weights)
    weights[..., [scorer.term_names.index(name) for name in term_names]] = 1
    return replace(model, scorer=replace(scorer, weights=weights))
