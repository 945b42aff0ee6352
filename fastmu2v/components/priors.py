"""How popular each item is, and how often it is liked once seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.item_space import predict_from_metadata
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import BiasTerm, InitialWeights, Term, TermSpec
from fastmu2v.data.history import InteractionMatrix
from fastmu2v.data.ragged import Floats
from fastmu2v.storage.schema import ArraySpec, Schema

LIKE_FRACTION_PENALTY, ITEM_BIAS_PENALTY = 30, 10
ITEM_BIAS_SHRINKAGE = 40  # pseudo-views that shrink an item's like bias to its metadata's
USER_BIAS_SHRINKAGE = 10  # pseudo-views that shrink a user's like rate to the global rate


@dataclass(frozen=True, kw_only=True)
class Priors(ScoreComponent):
    """Three item biases, which are counted for a trained item and predicted for a cold one."""

    key: ClassVar[str] = "priors"
    schema: ClassVar[Schema] = {
        "values": ArraySpec(np.float32, (3, "item_count")),
        "coefficients": ArraySpec(np.float32, ("item_feature_count", 3)),
    }
    terms = (
        TermSpec(  # log(1 + likes)
            "popularity",
            without_trend=InitialWeights(trained=(0.007, 0, 0)),
            # Of two equally trending items, returning users prefer the newer, and others the older.
            with_trend=InitialWeights(trained=(-0.03, 0, 0.005)),
            is_signed=True,
        ),
        TermSpec(  # the fraction of users who like the item
            "like_fraction",
            without_trend=InitialWeights(trained=(0.1, 0.35, 1), cold=(0.1, 0.2, 0.75)),
            with_trend=InitialWeights(cold=(3, 3, 0)),
        ),
        TermSpec("item_like_bias", is_signed=True),  # its like rate, less that of its viewers
    )

    values: Floats  # one row for each of `terms`
    coefficients: Floats  # of the regression from item metadata to `values`

    @property
    def item_like_bias(self) -> Floats:
        return np.asarray(self.values[2])

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        interactions, ridge, rows = context.data.interactions, context.item_ridge, context.item_rows
        like_counts, view_counts = context.like_counts.astype(np.float64), context.view_counts
        like_fraction = like_counts / np.count_nonzero(interactions.seen.lengths)
        residuals = _sum_like_residuals(interactions, len(like_counts))
        mean_residuals = residuals[rows, None] / view_counts[rows, None]
        reliability = view_counts[rows] / (view_counts[rows] + ITEM_BIAS_SHRINKAGE)
        coefficients = np.hstack(
            [
                context.content_coefficients[:, -1:],
                ridge.fit_with_shrinkage(like_fraction[rows], LIKE_FRACTION_PENALTY),
                ridge.fit(mean_residuals, ITEM_BIAS_PENALTY, reliability),
            ]
        )
        predictions = predict_from_metadata(coefficients, context.items).T
        like_bias = (residuals + ITEM_BIAS_SHRINKAGE * predictions[-1]) / (
            view_counts + ITEM_BIAS_SHRINKAGE
        )
        counted = [np.log1p(like_counts), like_fraction, like_bias]
        values = np.where(context.is_cold, predictions, counted).astype(np.float32, order="C")
        return cls(values=values, coefficients=coefficients)

    def update(self, context: UpdateContext) -> Self:
        data, mappings, rows = context.data, context.mappings, context.untrained_items
        coefficients = mappings.item_labels.remap_leading_rows(self.coefficients)
        values = np.ascontiguousarray(mappings.items.remap_rows(self.values.T).T)
        values[:, rows] = predict_from_metadata(coefficients, data.items, rows).T
        is_trained = ~context.is_cold
        like_counts = context.like_counts[is_trained]
        values[0, is_trained] = np.log1p(like_counts)
        values[1, is_trained] = like_counts / int(np.count_nonzero(data.events.lengths))
        return type(self)(values=values, coefficients=coefficients)

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        return {term.name: BiasTerm(row) for term, row in zip(self.terms, self.values, strict=True)}

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        _, like_fraction, like_bias = self.values[:, context.item]
        return {
            "like_fraction": [Contribution("prior", "reach", like_fraction)],
            "item_like_bias": [Contribution("prior", "approval", like_bias)],
        }


def compute_like_rate(interactions: InteractionMatrix) -> float:
    """Return the fraction of seen pairs that are liked."""
    return len(interactions.likes.values) / len(interactions.seen.values)


def compute_user_bias(interactions: InteractionMatrix, like_rate: float) -> Floats:
    """Return each user's like rate less the global `like_rate`, shrunk toward 0."""
    view_counts = interactions.seen.lengths
    excess = interactions.likes.lengths - like_rate * view_counts
    return (excess / (view_counts + USER_BIAS_SHRINKAGE)).astype(np.float32)


def _sum_like_residuals(interactions: InteractionMatrix, item_count: int) -> NDArray[np.float64]:
    """Return each item's likes less those that its viewers' like rates predict."""
    like_rate, residuals = compute_like_rate(interactions), np.zeros(item_count)
    for block in map(interactions.slice_rows, interactions.seen.make_blocks()):
        expected = np.repeat(like_rate + compute_user_bias(block, like_rate), block.seen.lengths)
        residuals += np.bincount(block.seen.values, (block.pair_weights > 0) - expected, item_count)
    return residuals
