"""The probability of a like once an item is shown. It adds no term to the ranking score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.als import Als
from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.item_space import ItemSpace
from fastmu2v.components.priors import (
    USER_BIAS_SHRINKAGE,
    Priors,
    compute_like_rate,
    compute_user_bias,
)
from fastmu2v.components.scoring import ScoreContext
from fastmu2v.components.terms import Term
from fastmu2v.data.history import InteractionMatrix, UserBatch
from fastmu2v.data.ragged import Floats
from fastmu2v.storage.schema import ArraySpec, Schema, ValueSpec

PREFERENCE_PENALTY = 8  # of one user's regression, in units of `mean_squared_norm`
LABEL_PENALTY = 60
LABEL_GAIN = 3  # undoes the shrinkage of each user's vector, which a group's mean does not need


@dataclass(frozen=True, kw_only=True)
class LikeProbability(ScoreComponent):
    """A linear model: like rate + user bias + item bias + preference vector · ALS factors."""

    key: ClassVar[str] = "like_probability"
    schema: ClassVar[Schema] = {
        "like_rate": ValueSpec(float),
        "mean_squared_norm": ValueSpec(float),
        "coefficients": ArraySpec(np.float32, ("user_label_count", "width")),
    }
    terms = ()

    like_rate: float
    mean_squared_norm: float  # of a liked item's ALS factors
    coefficients: Floats  # of the regression from user labels to preference vectors

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        item_space, like_counts = context.item_space, context.like_counts
        factors = item_space.get_block(Als.key)
        squared_norms = np.einsum("ij,ij->i", factors, factors)
        component = cls(
            like_rate=compute_like_rate(context.data.interactions),
            mean_squared_norm=float(like_counts @ squared_norms / like_counts.sum()) or 1.0,
            coefficients=np.zeros((len(context.users.vocabulary), factors.shape[1]), np.float32),
        )
        if component.like_rate == 1:
            return component
        interactions = context.data.interactions.take(context.user_rows)
        vectors = component._solve_preferences(interactions, item_space, context.components[Priors])
        coefficients = context.user_ridge.fit_deviations(vectors * LABEL_GAIN, LABEL_PENALTY)
        return replace(component, coefficients=coefficients)

    def update(self, context: UpdateContext) -> Self:
        coefficients = context.mappings.user_labels.remap_rows(self.coefficients)
        return replace(self, coefficients=coefficients)

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        return {}

    def compute_preferences(
        self, users: UserBatch, item_space: ItemSpace, priors: Priors
    ) -> Floats:
        """Return the users' preference vectors. Labels count less as a history grows."""
        view_counts = users.interactions.seen.lengths[:, None]
        label_weights = USER_BIAS_SHRINKAGE / (USER_BIAS_SHRINKAGE + view_counts)
        vectors = self._solve_preferences(users.interactions, item_space, priors)
        vectors += label_weights * users.labels.sum_rows(self.coefficients)
        return vectors

    def _solve_preferences(
        self, interactions: InteractionMatrix, item_space: ItemSpace, priors: Priors
    ) -> Floats:
        """Regress each user's likes and non-likes, less both biases, on the ALS factors."""
        seen, user_bias = interactions.seen, compute_user_bias(interactions, self.like_rate)
        bias = priors.item_like_bias[seen.values] + user_bias[seen.row_indices]
        residuals = ((interactions.pair_weights > 0) - bias - self.like_rate).astype(np.float32)
        diagonal = np.full(item_space.block_width, PREFERENCE_PENALTY * self.mean_squared_norm)
        weights = np.ones(len(residuals), np.float32)
        return item_space.solve_queries(Als.key, seen, weights, residuals, diagonal)
