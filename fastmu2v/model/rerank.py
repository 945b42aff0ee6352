"""Reranking that trades a little relevance for diversity and exploration."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import normalize_rows
from fastmu2v.data.ragged import Floats, Mask
from fastmu2v.model.search import Ranking
from fastmu2v.parallel import make_slices
from fastmu2v.settings import validate_number

EXTRA_CANDIDATES = 100  # items beyond the top k that may enter a list
_VECTORS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Reranker:
    """Selects a list from the top candidates. It is false if it would change nothing."""

    diversity: float = 0  # the weight of dissimilarity to higher items, against the score
    explore: float = 0  # the probability that a position goes to a random candidate
    seed: int = 0

    def __post_init__(self) -> None:
        validate_number("diversity", self.diversity, float, 0, 1)
        validate_number("explore", self.explore, float, 0, 1)
        validate_number("seed", self.seed, int, 0, 2**63 - 1)

    def __bool__(self) -> bool:
        return bool(self.diversity or self.explore)

    def rerank(
        self, candidates: Ranking, k: int, users: UserBatch, item_vectors: Floats
    ) -> Ranking:
        """Return `k` of each user's `candidates`, with unchanged scores."""
        items, scores = candidates
        columns = [
            self._select_columns(
                items[rows], scores[rows], self._draw_uniforms(users[rows], k), item_vectors
            )
            for rows in make_slices(len(users), _VECTORS_PER_BLOCK // items.shape[1] + 1)
        ]
        selection = np.arange(len(users))[:, None], np.vstack(columns)
        return Ranking(items[selection], scores[selection])

    def _select_columns(
        self,
        items: NDArray[np.int32],
        scores: Floats,
        uniforms: NDArray[np.float64],
        item_vectors: Floats,
    ) -> NDArray[np.int64]:
        """Maximal marginal relevance (Carbonell and Goldstein, 1998), one position at a time."""
        is_available, rows = items >= 0, np.arange(len(items))
        lowest = np.min(
            scores, axis=1, keepdims=True, where=is_available, initial=np.finfo("f4").max
        )
        relevance = np.where(is_available, scores - lowest, 0)
        relevance /= np.maximum(relevance[:, :1], 1e-30)
        directions = (
            _center_and_normalize(item_vectors[items], is_available) if self.diversity else None
        )
        max_similarity = np.zeros(items.shape, np.float32)  # to the items already selected
        columns = np.empty(uniforms.shape[:2], np.int64)
        for rank, (explore_draw, item_draw) in enumerate(uniforms.transpose(1, 2, 0)):
            objective = (1 - self.diversity) * relevance - self.diversity * max_similarity
            best = np.where(is_available, objective, -np.inf).argmax(axis=1)
            thresholds = (item_draw * is_available.sum(axis=1))[:, None]
            sampled = (is_available.cumsum(axis=1) > thresholds).argmax(axis=1)
            selected = np.where(explore_draw < self.explore, sampled, best)
            # Once the candidates are exhausted, the last column is padding.
            columns[:, rank] = selected = np.where(is_available.any(axis=1), selected, -1)
            is_available[rows, selected] = False
            if directions is not None:
                cosines = np.einsum("ijk,ik->ij", directions, directions[rows, selected])
                np.maximum(max_similarity, cosines, out=max_similarity)
        return columns

    def _draw_uniforms(self, users: UserBatch, k: int) -> NDArray[np.float64]:
        """Return two random numbers per position. They depend on the user, never on the batch."""
        uniforms = np.ones((len(users), k, 2))
        for index, row in enumerate(users.rows.tolist() if self.explore else []):
            entropy = [int(self.seed), row + 1, crc32(users.interactions.seen[index].tobytes())]
            np.random.default_rng(entropy).random(out=uniforms[index])
        return uniforms


def _center_and_normalize(vectors: Floats, is_valid: Mask) -> Floats:
    """Subtract each user's mean first, since all of a user's top items are similar."""
    weights = (is_valid / np.maximum(is_valid.sum(axis=1, keepdims=True), 1)).astype(np.float32)
    vectors -= weights[:, None, :] @ vectors
    return normalize_rows(vectors.reshape(-1, vectors.shape[2])).reshape(vectors.shape)
