"""What is popular now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext
from fastmu2v.components.forecast import TrendParameters, forecast_log_fractions
from fastmu2v.components.scoring import ScoreContext
from fastmu2v.components.terms import BiasTerm, InitialWeights, Term, TermSpec
from fastmu2v.data.ragged import Floats
from fastmu2v.storage.schema import ArraySpec, RecordSpec, Schema


@dataclass(frozen=True, kw_only=True)
class Trend(ScoreComponent):
    """Scores each item by the logarithm of its forecast fraction of the next likes."""

    key: ClassVar[str] = "trend"
    schema: ClassVar[Schema] = {
        "parameters": RecordSpec(
            TrendParameters, ("half_life", "horizon", "new_item_fraction", "new_item_count")
        ),
        "log_fractions": ArraySpec(np.float32, ("item_count",)),
    }
    terms = (
        TermSpec(
            "trend",
            with_trend=InitialWeights(trained=(0.1, 0.1, 0.1), cold=(0.1, 0.1, 0.1)),
            is_fitted=False,  # only together with the terms that scale with it
            scales_with_trend=True,
        ),
    )

    parameters: TrendParameters | None  # None if recency does not matter; the term is then zero
    log_fractions: Floats

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        if context.trend is None:
            return cls(parameters=None, log_fractions=np.zeros(len(context.is_cold), np.float32))
        is_new_item = context.is_cold if context.is_new_item is None else context.is_new_item
        log_fractions = forecast_log_fractions(context.data, context.trend, is_new_item)
        return cls(parameters=context.trend, log_fractions=log_fractions)

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        return {"trend": BiasTerm(self.log_fractions)}
