"""How the terms of a scorer's components combine into a query."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from fastmu2v.components.item_space import ItemSpace
from fastmu2v.components.terms import BiasTerm, DenseTerm, SparseTerm, Term
from fastmu2v.data.ragged import Floats, Ints, Mask
from fastmu2v.kernels.jit import as_writable
from fastmu2v.kernels.simd import as_table
from fastmu2v.kernels.topk import ItemArrays
from fastmu2v.model.search import ScoreQuery

type Terms = Mapping[str, Term]


class TermLayout:
    """The part of the terms that is the same for every user.

    A `weights` argument is a vector aligned with `names`.

    Args:
        names: The name of every term.
        terms: The terms of any batch of users.
        item_space: The vectors that dense terms are multiplied with.
    """

    def __init__(self, names: Sequence[str], terms: Terms, item_space: ItemSpace) -> None:
        self._indices = {name: index for index, name in enumerate(names)}
        self._item_space = item_space
        self._biases = {
            name: term.values for name, term in terms.items() if isinstance(term, BiasTerm)
        }
        sparse_maps = {
            name: term.sparse_map for name, term in terms.items() if isinstance(term, SparseTerm)
        }
        self._sparse_names = list(sparse_maps)
        self.bias_indices = [self._indices[name] for name in self._biases]
        # Converted once here, since every kernel call would otherwise repeat it.
        self.item_arrays: ItemArrays = as_writable(
            ItemArrays(
                as_table(item_space.vectors), item_space.block_norms, tuple(sparse_maps.values())
            )
        )

    @cached_property
    def bias_values(self) -> Floats:
        """One row for each of `bias_indices`, and one column per item."""
        return np.stack(list(self._biases.values()))

    def combine_biases(self, weights: Floats, candidates: Mask) -> Floats:
        """Return the weighted sum of the bias terms, and -inf outside `candidates`."""
        return np.where(candidates, weights[self.bias_indices] @ self.bias_values, -np.inf)

    def combine_dense_terms(self, terms: Terms, weights: Floats, user_count: int) -> Floats:
        """Return the weighted sum of the dense terms, each in the columns of its block."""
        item_space = self._item_space
        vectors = np.zeros((user_count, len(item_space.blocks), item_space.block_width), np.float32)
        for index, block in enumerate(item_space.blocks):
            queries = {
                self._indices[name]: term.queries
                for name, term in terms.items()
                if isinstance(term, DenseTerm) and term.block == block
            }
            if queries:
                stacked = np.array(list(queries.values()))
                vectors[:, index] = np.einsum("t,tij->ij", weights[list(queries)], stacked)
        return vectors.reshape(user_count, item_space.vectors.shape[1])

    def build_query(
        self, terms: Terms, weights: Floats, user_indices: Ints, bias: Floats
    ) -> ScoreQuery:
        """Return the query of the users whose `terms` these are."""
        features, sparse_weights = [], np.empty((len(user_indices), len(self._sparse_names)), "f4")
        for index, name in enumerate(self._sparse_names):
            term = terms[name]
            assert isinstance(term, SparseTerm)
            features.append(term.features)
            sparse_weights[:, index] = weights[self._indices[name]] * term.scales
        vectors = self.combine_dense_terms(terms, weights, len(user_indices))
        return ScoreQuery(user_indices, vectors, bias, tuple(features), sparse_weights)
