"""Items that users with a given label like more, or less, than other users do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import InitialWeights, SparseTerm, Term, TermSpec
from fastmu2v.data.matrices import CsrSpec, get_column_entries, to_csr
from fastmu2v.data.ragged import Floats, Ints, Ragged, compute_offsets, count_values
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import SparseMap
from fastmu2v.storage.schema import Schema

ITEMS_PER_LABEL = 400
MAX_LABELS, MAX_ITEMS = 1000, 2000  # the most frequent user labels and items are fitted
RIDGE_PENALTY = 50
RATE_SHRINKAGE = 5  # pseudo-likes added to an item's count before it divides a label's effect


@dataclass(frozen=True, kw_only=True)
class LabelAffinity(ScoreComponent):
    """Scores the items whose like probability each of the user's labels changes most."""

    key: ClassVar[str] = "label_affinity"
    schema: ClassVar[Schema] = {"matrix": CsrSpec("user_label_count", "item_count")}
    terms = (
        TermSpec(
            "label_affinity",
            without_trend=InitialWeights(trained=(0, 0.1, 0.5)),
            with_trend=InitialWeights(trained=(0, 0.005, 0.005)),
            scales_with_trend=True,
        ),
    )

    matrix: CsrMatrix

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        users, rows, likes = context.users, context.user_rows, context.data.interactions.likes
        matrix = fit_label_affinity(
            users.labels.take(rows), len(users.vocabulary), likes.take(rows), context.like_counts
        )
        if context.trend:  # a relative effect multiplies the trend, however few likes an item has
            user_count = np.float32(np.count_nonzero(likes.lengths))
            like_rates = (context.like_counts + RATE_SHRINKAGE) / user_count
            matrix.weights[:] /= like_rates[matrix.columns]
        return cls(matrix=matrix)

    def update(self, context: UpdateContext) -> Self:
        mappings = context.mappings
        return type(self)(matrix=mappings.user_labels.remap_matrix(self.matrix, mappings.items))

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        return {"label_affinity": SparseTerm(to_csr(context.users.labels), SparseMap(self.matrix))}

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        values = get_column_entries(self.matrix, context.users.labels.values, context.item)
        return {"label_affinity": context.attribute_to_user_labels(values)}


def fit_label_affinity(
    labels: Ragged, label_count: int, likes: Ragged, like_counts: Floats
) -> CsrMatrix:
    """Return each user label's largest effects on like probabilities, by ridge regression.

    `labels` and `likes` have one row for each of the same users. `like_counts` is per item.
    """
    label_rows = _select_most_frequent(count_values(labels.values, label_count), MAX_LABELS)
    item_rows = _select_most_frequent(like_counts, MAX_ITEMS)
    features = labels.to_scipy(label_count)[:, label_rows]
    targets = likes.to_scipy(len(like_counts))[:, item_rows]
    excess = (features.T @ targets).toarray() - np.outer(features.sum(axis=0), targets.mean(axis=0))
    gram = (features.T @ features).toarray() + RIDGE_PENALTY * np.eye(len(label_rows))
    effects = np.linalg.solve(gram, excess).astype(np.float32)
    largest = np.argsort(-np.abs(effects), axis=1)[:, :ITEMS_PER_LABEL]
    lengths = np.zeros(label_count, np.int64)
    lengths[label_rows] = largest.shape[1]
    items = Ragged(compute_offsets(lengths), item_rows[largest].ravel())
    return to_csr(items, np.take_along_axis(effects, largest, axis=1).ravel())


def _select_most_frequent(counts: Ints | Floats, max_count: int) -> NDArray[np.int32]:
    """Return the sorted indices of the largest nonzero `counts`."""
    indices = np.argsort(-counts, stable=True)[: min(max_count, np.count_nonzero(counts))]
    return np.sort(indices).astype(np.int32)
