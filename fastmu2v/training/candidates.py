"""Each validation user's top items, with the value of every term, to fit term weights on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.ragged import Floats, Ragged, compute_offsets
from fastmu2v.kernels.ndcg import compute_discounted_gains
from fastmu2v.model.hybrid import HybridScorer
from fastmu2v.model.search import score_items
from fastmu2v.model.term_layout import Terms

DISCOUNTS = 1 / np.log2(np.arange(20) + 2)  # deeper than a typical list, which reduces noise


@dataclass(frozen=True)
class CandidatePool:
    items: Ragged
    term_values: Floats  # (terms, pooled items)
    hits: Ragged  # per user: the indices of their held-out items in `items.values`
    ideal_gains: NDArray[np.float64]  # aligned with `hits.values`: the user's maximum DCG

    @classmethod
    def from_rankings(
        cls, scorer: HybridScorer, terms: Terms, held_out: Ragged, rankings: NDArray[np.int32]
    ) -> Self:
        """`rankings` has a row of items for each user, with duplicates and padding."""
        rankings, layout = np.sort(rankings, axis=1), scorer.layout
        is_distinct = np.diff(rankings, axis=1, prepend=-1) > 0
        items = Ragged(compute_offsets(is_distinct.sum(axis=1)), rankings[is_distinct])
        term_values = np.zeros((len(scorer.term_names), len(items.values)), np.float32)
        term_values[layout.bias_indices] = layout.bias_values[:, items.values]
        user_indices, no_bias = np.arange(len(items)), np.zeros(len(scorer.item_vectors), "f4")
        for term, one_hot in enumerate(np.eye(len(term_values), dtype=np.float32)):
            if term not in layout.bias_indices:
                query = layout.build_query(terms, one_hot, user_indices, no_bias)
                term_values[term] = score_items(scorer.item_arrays, [query], items)
        indices = Ragged(items.offsets, np.arange(len(items.values), dtype=np.int32))
        hits = indices.filter_values(held_out.contains_pairs(items.row_indices, items.values))
        ideal_gains = np.cumsum(DISCOUNTS)[np.minimum(held_out.lengths, len(DISCOUNTS)) - 1]
        return cls(items, term_values, hits, ideal_gains[hits.row_indices])

    def compute_gains(self, scores: Floats) -> NDArray[np.float64]:
        """Return what each hit adds to its user's NDCG."""
        gains, hits = np.empty(len(self.ideal_gains)), self.hits
        compute_discounted_gains(
            self.items.offsets, scores, hits.offsets, hits.values, DISCOUNTS, gains
        )
        return gains / self.ideal_gains

    def compute_standard_errors(self, gain_changes: NDArray[np.float64]) -> list[float]:
        """Return the standard error of the sum of `gain_changes`: over users, and over items."""
        groupings = self.hits.row_indices, self.items.values[self.hits.values]
        return [float(np.linalg.norm(np.bincount(groups, gain_changes))) for groups in groupings]

    def compute_within_user_std(self, values: Floats) -> float:
        """Return the standard deviation of `values` within a user's items."""
        lengths = self.items.lengths[self.items.lengths > 0]
        means = np.add.reduceat(values, compute_offsets(lengths)[:-1], dtype=np.float64) / lengths
        return float(np.std(values - np.repeat(means, lengths)))
