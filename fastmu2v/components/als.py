"""Weighted alternating least squares (ALS), started from SGD's item vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.least_squares import solve_least_squares
from fastmu2v.components.scoring import (
    Contribution,
    ExplainContext,
    ScoreContext,
    compute_confidence,
)
from fastmu2v.components.terms import DenseTerm, InitialWeights, Term, TermSpec
from fastmu2v.data.history import InteractionMatrix
from fastmu2v.data.matrices import to_csr
from fastmu2v.data.ragged import Floats, Ints, Ragged, count_values
from fastmu2v.parallel import make_slices
from fastmu2v.storage.schema import ArraySpec, Schema, ValueSpec

SWEEP_COUNT = 2
NON_LIKE_TARGET = 0.5  # a non-like is still evidence of an item's audience
_GRAM_SAMPLE_SIZE = 5_000  # users that estimate the Gram matrix in an update


@dataclass(frozen=True, kw_only=True)
class Als(ScoreComponent):
    """Scores item factors against a query that is solved from the history at each request."""

    key: ClassVar[str] = "als"
    schema: ClassVar[Schema] = {
        "gram_diagonal": ArraySpec(np.float32, ("width",)),
        "confidence": ValueSpec(float),
    }
    has_item_block = True
    terms = (
        TermSpec(
            "als_likes",
            without_trend=InitialWeights(trained=(1, 2.8, 0), cold=(1, 2, 0)),
            with_trend=InitialWeights(trained=(0.3, 0.3, 0), cold=(12, 12, 0)),
            vector_weights=(20, 20, 0),
        ),
        TermSpec("als_non_likes", is_signed=True),
    )

    gram_diagonal: Floats  # of the item factors, plus the penalty; it accounts for unseen items
    confidence: float  # how much more a median like weighs than an unseen item

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        assert context.trained_vectors is not None
        interactions, factors = context.interaction_sample, context.trained_vectors.outputs.copy()
        confidence, penalty = _choose_regularization(interactions.likes, len(factors))
        weights = confidence * compute_confidence(interactions, context.median_pair_weight)
        targets = _compute_targets(interactions, weights)
        item_users, indices = interactions.seen.transpose(len(factors))
        half_sweeps = [
            (to_csr(interactions.seen, weights), targets),
            (to_csr(item_users, weights[indices]), targets[indices]),
        ]
        del indices
        for half_sweep in half_sweeps * SWEEP_COUNT:
            diagonal = _diagonalize_gram(factors) + penalty
            factors = solve_least_squares(*half_sweep, factors, diagonal, context.settings.threads)
        gram_diagonal = _diagonalize_gram(factors) + penalty
        context.add_item_block(cls.key, factors)
        return cls(gram_diagonal=gram_diagonal, confidence=confidence)

    def update(self, context: UpdateContext) -> Self:
        """Run the item half of one sweep, for the changed items only."""
        data, rows = context.data, context.changed_items
        if not len(rows):
            return self
        active_users = np.flatnonzero(data.events.lengths)
        sample = self._solve_users(
            context, active_users[:: len(active_users) // _GRAM_SAMPLE_SIZE + 1]
        )
        gram = sample.T @ sample * np.float32(len(active_users) / len(sample))
        eigenvalues, axes = np.linalg.eigh(gram)
        _, penalty = _choose_regularization(data.interactions.likes, len(data.items))

        is_changed = count_values(rows, len(data.items)) > 0
        interactions = data.interactions.filter_pairs(is_changed[data.interactions.seen.values])
        user_rows = np.flatnonzero(interactions.seen.lengths)
        interactions = interactions.take(user_rows)
        item_users, indices = interactions.seen.transpose(len(data.items))
        weights = self.confidence * compute_confidence(interactions, context.median_pair_weight)
        factors = solve_least_squares(
            to_csr(item_users.take(rows), weights[indices]),
            _compute_targets(interactions, weights)[indices],
            self._solve_users(context, user_rows) @ axes,
            eigenvalues.clip(0) + penalty,
            context.settings.threads,
        )
        context.item_space.set_block_rows(self.key, rows, factors @ axes.T)
        return self

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        seen, weights = context.users.interactions.seen, self.confidence * context.confidence
        terms = {}
        for name, mask in (("als_likes", context.is_liked), ("als_non_likes", ~context.is_liked)):
            if name in context.active_terms and mask.any():
                queries = context.item_space.solve_queries(
                    self.key, seen, weights, (1 + weights) * mask, self.gram_diagonal
                )
                terms[name] = DenseTerm(self.key, queries * context.history_scales[:, None])
        return terms

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        """The query is A⁻¹ Σ target·v, so each seen item v adds target · v'A⁻¹ · item."""
        block = context.item_space.get_block(self.key)
        seen_factors = block[context.users.interactions.seen.values].astype(np.float64)
        weights = self.confidence * context.confidence
        gram = np.diag(self.gram_diagonal) + (seen_factors.T * weights) @ seen_factors
        products = seen_factors @ np.linalg.solve(gram, block[context.item])
        values = context.history_scales[0] * (1 + weights) * products
        return {
            "als_likes": context.attribute_to_history(values * context.is_liked),
            "als_non_likes": context.attribute_to_history(values * ~context.is_liked),
        }

    def solve_like_queries(self, context: FitContext) -> Floats:
        """Return the unscaled "als_likes" queries of `context.user_rows`."""
        return self._solve_users(context, context.user_rows, non_like_target=0)

    def _solve_users(
        self, context: FitContext, rows: Ints, non_like_target: float = NON_LIKE_TARGET
    ) -> Floats:
        interactions = context.data.interactions.take(rows)
        weights = self.confidence * compute_confidence(interactions, context.median_pair_weight)
        problems = (
            interactions.seen,
            weights,
            _compute_targets(interactions, weights, non_like_target),
        )
        return context.item_space.solve_queries(
            self.key, *problems, self.gram_diagonal, context.settings.threads
        )


def _choose_regularization(likes: Ragged, item_count: int) -> tuple[float, float]:
    """Return the confidence in a like and the ridge penalty, from the shape of the data.

    The sparser the likes, the less an unseen item means. The penalty suppresses directions near
    the largest singular value of a random matrix of the same shape.
    """
    user_count, like_count = np.count_nonzero(likes.lengths), len(likes.values)
    liked_item_count = np.count_nonzero(count_values(likes.values, item_count))
    confidence = min(0.6 * (user_count * liked_item_count / like_count) ** 0.5, 40)
    noise = (like_count / user_count) ** 0.5 + (like_count / liked_item_count) ** 0.5
    return float(confidence), float(0.55 * (1 + confidence) * noise)


def _compute_targets(
    interactions: InteractionMatrix, weights: Floats, non_like_target: float = NON_LIKE_TARGET
) -> Floats:
    return (1 + weights) * np.where(interactions.pair_weights > 0, np.float32(1), non_like_target)


def _diagonalize_gram(factors: Floats) -> Floats:
    """Rotate `factors` onto their principal axes, in place, and return the Gram diagonal."""
    gram = factors.T @ factors
    dim = int(np.flatnonzero(gram.diagonal()).max(initial=0)) + 1  # the padding must stay zero
    eigenvalues, axes = np.linalg.eigh(gram[:dim, :dim].astype(np.float64))
    rotation = axes[:, ::-1].astype(np.float32)
    for rows in make_slices(len(factors), 1 << 14):
        factors[rows, :dim] = factors[rows, :dim] @ rotation
    return np.pad(eigenvalues[::-1].clip(0), (0, len(gram) - dim)).astype(np.float32)
