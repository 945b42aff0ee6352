"""A regression from a user's labels to their ALS query."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.als import Als
from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import DenseTerm, InitialWeights, Term, TermSpec
from fastmu2v.data.ragged import Floats
from fastmu2v.storage.schema import ArraySpec, Schema

RIDGE_PENALTY = 30


@dataclass(frozen=True, kw_only=True)
class LabelRegression(ScoreComponent):
    """Scores ALS item factors against how a user's labels move the query from the average."""

    key: ClassVar[str] = "label_regression"
    schema: ClassVar[Schema] = {
        "coefficients": ArraySpec(np.float32, ("user_label_count", "width")),
    }
    terms = (
        TermSpec(
            "label_regression",
            without_trend=InitialWeights(trained=(0.2, 0.4, 0.4), cold=(0.05, 0.2, 1)),
            with_trend=InitialWeights(trained=(0, 0.3, 1), cold=(1.2, 1.2, 6)),
            vector_weights=(0, 0, 1),
            scales_with_trend=True,
        ),
    )

    coefficients: Floats

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        queries = context.components[Als].solve_like_queries(context)
        return cls(coefficients=context.user_ridge.fit_deviations(queries, RIDGE_PENALTY))

    def update(self, context: UpdateContext) -> Self:
        return type(self)(coefficients=context.mappings.user_labels.remap_rows(self.coefficients))

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        labels = context.users.labels
        if not len(labels.values):
            return {}
        return {"label_regression": DenseTerm(Als.key, labels.sum_rows(self.coefficients))}

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        factors = context.item_space.get_block(Als.key)[context.item].astype(np.float64)
        values = self.coefficients[context.users.labels.values] @ factors
        return {"label_regression": context.attribute_to_user_labels(values)}
