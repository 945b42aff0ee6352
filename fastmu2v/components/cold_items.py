"""The level of cold items among trained ones. Thousands of cold items are inactive, not new."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext
from fastmu2v.components.forecast import TrendParameters, compute_new_item_probabilities
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import BiasTerm, Term, TermSpec
from fastmu2v.data.dataset import Dataset
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.storage.schema import ArraySpec, Schema

MAX_NEW_FRACTION = 0.03  # without a trend: the fraction of a catalogue that can be new
MIN_NEW_PROBABILITY = 1 / 4  # with a trend: an item less likely to be new is limited


@dataclass(frozen=True, kw_only=True)
class ColdItems(ScoreComponent):
    """An indicator of the items that share an exposure quota, and a constant."""

    key: ClassVar[str] = "cold_items"
    schema: ClassVar[Schema] = {"is_limited": ArraySpec(np.float32, ("item_count",))}
    terms = (
        TermSpec("cold_item_bias", is_fitted=False),  # training/calibration.py sets its weights
        TermSpec("offset", is_signed=True),
    )

    is_limited: Floats  # 1 or 0

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        is_limited, _ = compute_exposure_quota(context.data, context.is_cold, context.trend)
        return cls(is_limited=is_limited.astype(np.float32))

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        return {"cold_item_bias": BiasTerm(self.is_limited), "offset": BiasTerm(self._ones)}

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        return {"cold_item_bias": [Contribution("prior", "doubt", self.is_limited[context.item])]}

    @cached_property
    def _ones(self) -> Floats:
        return np.broadcast_to(np.float32(1), self.is_limited.shape)


def compute_exposure_quota(
    data: Dataset, is_cold: Mask, trend: TrendParameters | None
) -> tuple[Mask, float]:
    """Return which items are limited, and the fraction of list positions that they share."""
    if trend is None:
        # A cold item gets an average item's exposure. Past the maximum, the total falls again.
        cold_count, trained_count = int(is_cold.sum()), int((~is_cold).sum())
        max_count = max(MAX_NEW_FRACTION * trained_count, 1)
        quota = min(cold_count, max_count**2 / max(cold_count, 1)) / (trained_count + max_count)
        return is_cold, quota
    # The trend already ranks the items that are probably new. The others get little exposure.
    ratios = compute_new_item_probabilities(data, trend, is_cold) / MIN_NEW_PROBABILITY
    is_limited = is_cold & (ratios < 1)
    return is_limited, float(np.sum(ratios[is_limited] ** 3) / (ratios[is_limited].sum() or 1))
