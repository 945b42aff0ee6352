"""Items that are liked together: the rare pairs that dense vectors cannot represent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastmu2v.components.base import ScoreComponent
from fastmu2v.components.fitting import FitContext, UpdateContext
from fastmu2v.components.least_squares import run_conjugate_gradients
from fastmu2v.components.scoring import Contribution, ExplainContext, ScoreContext
from fastmu2v.components.terms import InitialWeights, SparseTerm, Term, TermSpec
from fastmu2v.data.matrices import CsrSpec, get_column_entries, to_csr
from fastmu2v.data.ragged import Floats, Ragged, count_values
from fastmu2v.kernels.cooccurrence import add_gram_product, find_top_cooccurrences
from fastmu2v.kernels.heap import allocate_heaps
from fastmu2v.kernels.sparse import CsrMatrix, allocate_accumulator
from fastmu2v.kernels.topk import SparseMap
from fastmu2v.parallel import make_slices, run_in_threads
from fastmu2v.storage.schema import Schema

NEIGHBOUR_COUNT = 50  # per item
MAX_LAG = 100  # likes further apart in a history do not co-occur, so the cost stays linear
STEP_COUNT = 6  # of conjugate gradients


@dataclass(frozen=True, kw_only=True)
class Cooccurrence(ScoreComponent):
    """Scores the neighbours of each liked item."""

    key: ClassVar[str] = "cooccurrence"
    schema: ClassVar[Schema] = {"matrix": CsrSpec("item_count", "item_count")}
    terms = (
        TermSpec(
            "item_cooccurrence",
            without_trend=InitialWeights(trained=(1.7, 0.6, 0)),
            with_trend=InitialWeights(trained=(0.5, 1.5, 0)),
        ),
    )

    matrix: CsrMatrix

    @classmethod
    def fit(cls, context: FitContext) -> Self:
        likes, item_count = context.interaction_sample.likes, len(context.data.items)
        return cls(matrix=fit_cooccurrence(likes, item_count, context.settings.threads))

    def update(self, context: UpdateContext) -> Self:
        items = context.mappings.items
        return type(self)(matrix=items.remap_matrix(self.matrix, items))

    def score(self, context: ScoreContext) -> Mapping[str, Term]:
        term = SparseTerm(context.liked_items, SparseMap(self.matrix), context.history_scales)
        return {"item_cooccurrence": term}

    def explain(self, context: ExplainContext) -> Mapping[str, list[Contribution]]:
        liked_items = context.liked_items
        entries = get_column_entries(self.matrix, liked_items.columns, context.item)
        values = context.history_scales[0] * liked_items.weights * entries
        return {"item_cooccurrence": context.attribute_to_history(values)}


def fit_cooccurrence(likes: Ragged, item_count: int, thread_count: int) -> CsrMatrix:
    """Select each item's neighbours, and weight them to predict the likes by ridge regression.

    Fitting the weights jointly keeps ten similar likes from adding the same evidence ten times.
    """
    like_counts = count_values(likes.values, item_count).astype(np.float32)
    pattern = _select_neighbours(likes, like_counts, thread_count)

    def multiply_by_gram(weights: Floats, is_identity: bool = False) -> Floats:
        products = np.zeros((thread_count, len(weights)), np.float32)
        predictions = np.zeros((thread_count, item_count), np.float32)

        def add_users(thread_index: int, users: slice) -> None:
            offsets = likes.offsets[users.start : users.stop + 1]
            buffers = predictions[thread_index], products[thread_index]
            add_gram_product(offsets, likes.values, to_csr(pattern, weights), is_identity, *buffers)

        tasks = make_slices(len(likes), len(likes) // (16 * thread_count) + 1)
        run_in_threads(tasks, add_users, thread_count)
        return np.asarray(products.sum(axis=0))

    def sum_by_column(values: Floats) -> Floats:
        return np.bincount(pattern.values, values, item_count).astype(np.float32)[pattern.values]

    penalty = np.float32(2.5 * len(likes.values) / np.count_nonzero(likes.lengths))
    weights = run_conjugate_gradients(
        lambda weights: multiply_by_gram(weights) + penalty * weights,
        multiply_by_gram(np.zeros(len(pattern.values), np.float32), is_identity=True),
        like_counts[pattern.row_indices] + penalty,
        sum_by_column,
        STEP_COUNT,
    )
    return to_csr(pattern, weights)


def _select_neighbours(likes: Ragged, like_counts: Floats, thread_count: int) -> Ragged:
    item_count = len(like_counts)
    item_users, like_indices = likes.transpose(item_count)
    lag_weights = np.reciprocal(np.sqrt(np.arange(MAX_LAG + 1, dtype=np.float32).clip(1)))
    item_weights = np.reciprocal(np.sqrt(like_counts + 3))
    neighbours, scores = allocate_heaps(item_count, NEIGHBOUR_COUNT)
    accumulators = [allocate_accumulator(item_count) for _ in range(thread_count)]

    def fill_rows(thread_index: int, items: slice) -> None:
        rows = item_users.offsets[items.start : items.stop + 1], item_users.values, like_indices
        heaps, accumulator = (neighbours[items], scores[items]), accumulators[thread_index]
        find_top_cooccurrences(
            likes.offsets, likes.values, *rows, lag_weights, item_weights, *heaps, accumulator
        )

    run_in_threads(make_slices(item_count, 256), fill_rows, thread_count)
    neighbours.sort(axis=1)
    padded = Ragged(np.arange(item_count + 1) * NEIGHBOUR_COUNT, neighbours.ravel())
    return padded.filter_values(padded.values >= 0)
