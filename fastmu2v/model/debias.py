"""Scores that ignore sensitive user fields.

Dropping a label is not enough, since the history and other labels predict it. So the part of a
user's vector that predicts their group is measured, and that group's typical score differences are
subtracted in proportion. Each item then has the same mean score in every group. The predictor is
the linear one that changes the vectors least, as in LEACE (Belrose et al., 2023).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.labels import find_field_labels
from fastmu2v.data.matrices import to_ragged
from fastmu2v.data.ragged import Floats, Ints, Mask, count_values
from fastmu2v.kernels.simd import allocate_aligned, as_table
from fastmu2v.kernels.sparse import CsrMatrix
from fastmu2v.kernels.topk import compute_block_norms
from fastmu2v.model.scorer import Scorer
from fastmu2v.model.search import ScoreQuery

SAMPLE_SIZE = 20_000  # users on which the groups are measured
MAX_GROUPS = 32  # the largest are equalised; the others only lose their label
MIN_GROUP_SIZE = 30  # the mean of fewer users is mostly noise


@dataclass(frozen=True)
class GroupProjection:
    """How group membership shows in the vectors and scores of one user case."""

    mean_vector: Floats
    axes: Floats  # (width, groups): maps a centred vector to its predicted membership
    score_gaps: Floats  # (groups, items): a group's mean score less the overall mean


class DebiasedScorer:
    """Replaces a scorer in top-k search. It never reads the ignored fields of a request's users."""

    def __init__(self, data: Dataset, scorer: Scorer, fields: Sequence[str]) -> None:
        self._scorer = scorer
        ignored = np.unique(np.concatenate([find_field_labels(data.users, f) for f in fields]))
        self._ignored_labels = ignored
        active_rows = np.flatnonzero(data.interactions.likes.lengths)
        sample_rows = np.sort(np.random.default_rng(0).permutation(active_rows)[:SAMPLE_SIZE])
        users = data.get_user_batch(sample_rows)
        sizes = count_values(users.labels.values, len(data.users.vocabulary))[ignored]
        largest = np.argsort(-sizes, stable=True)[:MAX_GROUPS]
        groups = ignored[largest[sizes[largest] >= MIN_GROUP_SIZE]]
        membership = users.labels.contains_pairs(np.arange(len(users)), groups[:, None])

        trained = self._drop_ignored_labels(users)
        history_only = replace(trained, rows=np.full(len(users), -1))
        variants = trained, history_only, UserBatch.from_labels(trained.labels)
        self._projections = [_fit_projection(scorer, variant, membership) for variant in variants]
        # With the gaps as further columns of the item vectors, the exact search applies unchanged.
        gaps = np.vstack([projection.score_gaps for projection in self._projections])
        vectors = _append_columns(scorer.item_vectors, gaps.T)
        self.item_arrays = scorer.item_arrays._replace(
            vectors=as_table(vectors), block_norms=compute_block_norms(vectors)
        )

    def build_queries(self, users: UserBatch) -> Iterator[ScoreQuery]:
        users = self._drop_ignored_labels(users)
        vectors = self._scorer.compute_user_vectors(users)
        variants = np.where(users.interactions.likes.lengths, 1, 2)
        variants[self._scorer.mask_trained_users(users)] = 0
        variants[~vectors.any(axis=1)] = -1
        memberships = np.hstack(
            [
                (vectors - projection.mean_vector) @ projection.axes * (variants == index)[:, None]
                for index, projection in enumerate(self._projections)
            ]
        )
        for query in self._scorer.build_queries(users):
            corrections = -memberships[query.user_indices]
            yield replace(query, vectors=_append_columns(query.vectors, corrections))

    def get_sources(self, users: UserBatch) -> Ints:
        return self._scorer.get_sources(self._drop_ignored_labels(users))

    def _drop_ignored_labels(self, users: UserBatch) -> UserBatch:
        is_ignored = np.isin(users.labels.values, self._ignored_labels)
        return replace(users, labels=users.labels.filter_values(~is_ignored))


def _fit_projection(scorer: Scorer, users: UserBatch, membership: Mask) -> GroupProjection:
    """`membership` has shape (groups, users)."""
    vectors = scorer.compute_user_vectors(users).astype(np.float64)
    has_vector = np.asarray(vectors.any(axis=1))
    user_weights, membership = has_vector / max(int(has_vector.sum()), 1), membership & has_vector
    sizes = membership.sum(axis=1, keepdims=True)
    contrasts = (membership / np.maximum(sizes, 1) - user_weights) * (sizes > 0)

    mean_vector, group_offsets = user_weights @ vectors, contrasts @ vectors
    vectors -= mean_vector
    covariance = (vectors.T * user_weights) @ vectors
    covariance += (1e-3 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    axes = np.linalg.solve(covariance, group_offsets.T)
    axes = axes @ np.linalg.inv(group_offsets @ axes + 1e-6 * np.eye(len(membership)))
    score_gaps = _sum_scores(scorer, users, contrasts.astype(np.float32))
    return GroupProjection(mean_vector.astype(np.float32), axes.astype(np.float32), score_gaps)


def _sum_scores(scorer: Scorer, users: UserBatch, weights: Floats) -> Floats:
    """Return `weights @ scores` without the biases, and without forming the score matrix."""
    item_count = len(scorer.item_vectors)
    sums = np.zeros((len(weights), item_count), np.float32)
    for query in scorer.build_queries(users):
        user_weights = weights[:, query.user_indices]
        total = user_weights @ query.vectors @ scorer.item_vectors.T
        for index, sparse_map in enumerate(scorer.item_arrays.sparse_maps):
            if (term_weights := query.sparse_weights[:, index]).any():
                chain = [query.sparse_features[index], *(m for m in sparse_map if len(m.offsets))]
                total += _multiply_chain(user_weights * term_weights, chain, item_count)
        sums += total * np.isfinite(query.bias)
    return sums


def _multiply_chain(product: Floats, matrices: list[CsrMatrix], column_count: int) -> Floats:
    widths = [*(len(matrix.offsets) - 1 for matrix in matrices[1:]), column_count]
    for matrix, width in zip(matrices, widths, strict=True):
        product = product @ to_ragged(matrix).to_scipy(width, matrix.weights)
    return product


def _append_columns(vectors: Floats, columns: Floats) -> Floats:
    width = vectors.shape[1]
    result = allocate_aligned(len(vectors), width + columns.shape[1])
    result[:, :width], result[:, width : width + columns.shape[1]] = vectors, columns
    return result
