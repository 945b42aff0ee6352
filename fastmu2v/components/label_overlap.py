"""Items that share a rare label with a user's likes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import InitialWeights, SparseTerm, Term, TermSpec
from fastmu2v.data.matrices import CsrSpec, get_column_entries, to_csr
from fastmu2v.data.ragged import Floats, Mask, Ragged, count_values
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import SparseMap
from fastmu2v.storage.schema import Schema

# A label is rare up to this fraction of the items, clipped to these counts. Dense vectors
# represent the more frequent ones.
MAX_LABEL_FRACTION, LABEL_COUNT_RANGE = 0.02, (30, 1000)
MAX_LABELS_PER_ITEM = 64  # the rarest are kept
LABEL_SHRINKAGE = 10  # pseudo-items added to each label's count


@dataclass(frozen=True, kw_only=True)
class LabelOverlap(ScoreComponent):
    """Scores each item by the fraction of its rare labels' items that the user likes."""

    key: ClassVar[str] = "label_overlap"
    schema: ClassVar[Schema] = {
        "item_to_labels": CsrSpec("item_count", "item_label_count"),
        "label_to_items": CsrSpec("item_label_count", "item_count"),
    }
    terms = (
        TermSpec(
            "label_overlap",
            without_trend=InitialWeights(trained=(2, 1.2, 0), cold=(0.5, 1, 0)),
            with_trend=InitialWeights(trained=(2, 2, 0), cold=(2, 2, 0)),
        ),
    )

    item_to_labels: CsrMatrix
    label_to_items: CsrMatrix

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        return cls.from_labels(context.items.labels, context.label_relevance, context.is_cold)

    @classmethod
    def from_labels(cls, labels: Ragged, relevance: Floats, is_cold: Mask) -> Self:
        """Build both matrices. `labels` and `is_cold` are per item, and `relevance` per label."""
        label_count = len(relevance)
        item_counts = count_values(labels.values, label_count)
        max_count = np.clip(MAX_LABEL_FRACTION * len(labels), *LABEL_COUNT_RANGE)
        rare = labels.filter_values(item_counts[labels.values] <= max_count)
        if rare.lengths.max() > MAX_LABELS_PER_ITEM:
            ranks = rare.rank_values(item_counts[rare.values])
            rare = rare.filter_values(ranks < MAX_LABELS_PER_ITEM)
        trained_counts = count_values(rare.values[~is_cold[rare.row_indices]], label_count)
        label_weights = (relevance / (trained_counts + LABEL_SHRINKAGE)).astype(np.float32)
        label_items, _ = rare.transpose(label_count)
        item_weights = (labels.lengths[label_items.values] ** -0.5).astype(np.float32)
        return cls(
            item_to_labels=to_csr(rare, label_weights[rare.values]),
            label_to_items=to_csr(label_items, item_weights),
        )

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        sparse_map = SparseMap(self.item_to_labels, self.label_to_items)
        return {
            "label_overlap": SparseTerm(context.liked_items, sparse_map, context.history_scales)
        }

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        liked_items, labels = context.liked_items, context.data.items.labels[context.item]
        weights = context.history_scales[0] * liked_items.weights
        profile = [
            weights @ get_column_entries(self.item_to_labels, liked_items.columns, label)
            for label in labels
        ]
        values = get_column_entries(self.label_to_items, labels, context.item) * profile
        return {"label_overlap": context.attribute_to_item_labels(values)}
