"""The vectors that SGD learned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.scoring import TRAINED_VECTOR, Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import DenseTerm, InitialWeights, Term, TermSpec
from fastmu2v.data.matrices import take_rows_or_zeros
from fastmu2v.data.ragged import Floats, Mask, Ragged
from fastmu2v.storage.schema import ArraySpec, Schema

MEAN_SHRINKAGE = 3  # zero vectors added to the mean of a user's liked items
_SCALE_SAMPLE_SIZE = 5_000


@dataclass(frozen=True, kw_only=True)
class Embedding(ScoreComponent):
    """Scores items' output vectors against the user's vector and their likes' input vectors."""

    key: ClassVar[str] = "embedding"
    schema: ClassVar[Schema] = {
        "user_vectors": ArraySpec(np.float32, ("trained_user_count", "width")),
        "input_vectors": ArraySpec(np.float32, ("item_count", "width")),
    }
    has_item_block = True
    terms = (
        TermSpec(
            "user_embedding",
            without_trend=InitialWeights(trained=(0.02, 0, 0)),
            with_trend=InitialWeights(trained=(0.03, 0, 0)),
            vector_weights=(1, 0, 0),
        ),
        TermSpec(
            "history_embedding",
            without_trend=InitialWeights(trained=(0.006, 0.03, 0), cold=(0.01, 0.02, 0)),
            with_trend=InitialWeights(trained=(0.045, 0.045, 0), cold=(0.06, 0.06, 0)),
            vector_weights=(0, 1, 0),
        ),
    )

    user_vectors: Floats  # centred; zeros for a user who had no like; appended users have no row
    input_vectors: Floats  # per item, centred

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        trained, likes = context.trained_vectors, context.data.interactions.likes
        assert trained is not None
        block = _center_rows(trained.outputs.copy(), context.like_counts)
        context.add_item_block(cls.key, block)
        if trained.is_from_model:
            user_vectors = _extend_user_vectors(trained.users, block, likes)
            return cls(user_vectors=user_vectors, input_vectors=trained.inputs)
        return cls(
            user_vectors=_center_rows(trained.users, likes.lengths > 0),
            input_vectors=_center_rows(trained.inputs, context.like_counts),
        )

    def update(self, context: UpdateContext) -> Self:
        return type(self)(
            user_vectors=context.mappings.remap_user_vectors(self.user_vectors),
            input_vectors=context.mappings.items.remap_rows(self.input_vectors),
        )

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        users = context.users
        sums = users.interactions.likes.sum_rows(self.input_vectors)
        means = sums / (context.like_counts + MEAN_SHRINKAGE)[:, None]
        return {
            "user_embedding": DenseTerm(
                self.key, take_rows_or_zeros(self.user_vectors, users.rows)
            ),
            "history_embedding": DenseTerm(self.key, means),
        }

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        output_vector = context.item_space.get_block(self.key)[context.item].astype(np.float64)
        products = self.input_vectors[context.users.interactions.seen.values] @ output_vector
        values = products * context.is_liked / (context.like_counts[0] + MEAN_SHRINKAGE)
        return {
            "user_embedding": [TRAINED_VECTOR],
            "history_embedding": context.attribute_to_history(values),
        }


def _center_rows(vectors: Floats, weights: Floats | Mask) -> Floats:
    """Subtract the weighted mean, in place. A row of weight 0 is untrained, and becomes zeros."""
    vectors -= (weights / weights.sum()).astype(np.float32) @ vectors
    vectors[weights == 0] = 0
    return vectors


def _extend_user_vectors(trained: Floats, output_vectors: Floats, likes: Ragged) -> Floats:
    """Keep the `trained` vectors. Give later users the mean of their likes, at a matching scale."""
    vectors = likes.average_rows(output_vectors)
    rows = np.flatnonzero(trained.any(axis=1) & (likes.lengths[: len(trained)] > 0))
    sample = rows[:: len(rows) // _SCALE_SAMPLE_SIZE + 1]
    squared_norm = np.square(vectors[sample]).sum() + 1e-30
    vectors *= np.vdot(vectors[sample], trained[sample]) / squared_norm
    vectors[rows] = trained[rows]
    return vectors
