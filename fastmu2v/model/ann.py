"""Approximate search for large catalogues. FAISS proposes items; scores and filters stay exact."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.matrices import to_ragged
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged
from fastmu2v.extras import import_extra
from fastmu2v.kernels.heap import allocate_heaps
from fastmu2v.kernels.topk import ItemArrays, compute_block_norms
from fastmu2v.model.scorer import Scorer
from fastmu2v.model.search import Ranking, ScoreQuery, score_items, search_top_k
from fastmu2v.parallel import make_slices
from fastmu2v.storage.schema import ArraySpec, Schema, Storable, ValueSpec

TARGET_RECALL = 0.96  # of the exact top 10, on a sample of users
EXTRA_PROPOSALS = 50  # beyond the k requested and the excluded items
TOP_BIAS_COUNT = 300  # the items with the highest bias are always scored
MAX_EXHAUSTIVE_COUNT = 2_000  # up to this many candidates are all scored
MAX_UNINDEXED_ITEMS = 5_000  # with more changed items, the index is rebuilt
_SAMPLES_PER_CELL, _CALIBRATION_USER_COUNT = 40, 300
_BIAS_SCALE = 100  # the bias is stored divided by this, or cells would cluster by it alone


@dataclass(frozen=True, kw_only=True)
class AnnIndex(Storable):
    """An inverted file of the item vectors and a trained user's bias, quantised to 8 bits."""

    key: ClassVar[str] = "index"
    schema: ClassVar[Schema] = {
        "faiss_index": ArraySpec(np.uint8, ("index_byte_count",)),
        "scales": ArraySpec(np.float32, ("vector_width",)),
        "unindexed_items": ArraySpec(np.int32, ("unindexed_count",), bound="item_count"),
        "probe_count": ValueSpec(int),
    }

    faiss_index: NDArray[np.uint8]  # as FAISS serialises it
    scales: Floats  # per column: its size in a typical query, so that cells follow the score
    unindexed_items: NDArray[np.int32]  # added or changed since; they are always scored
    probe_count: int  # the number of cells that a search visits

    @classmethod
    def build(cls, data: Dataset, scorer: Scorer) -> AnnIndex:
        faiss, rng = import_extra("faiss", "index"), np.random.default_rng(scorer.settings.seed)
        user_rows = rng.choice(np.flatnonzero(data.interactions.likes.lengths), 1000)
        queries = scorer.build_queries(data.get_user_batch(user_rows))
        scales = np.sqrt(np.square(np.vstack([query.vectors for query in queries])).mean(axis=0))
        scales[scales < 1e-12] = 0
        bias, item_count = scorer.compute_case_biases()[0], len(data.items)
        bias = (bias - np.median(bias)) / _BIAS_SCALE

        def get_points(rows: Ints | slice) -> Floats:
            vectors = (scorer.item_vectors[rows] * scales)[:, scales > 0]
            return np.column_stack([vectors, bias[rows]])

        cell_count = max(min(int(item_count**0.5), item_count // _SAMPLES_PER_CELL), 1)
        sample = get_points(np.sort(rng.permutation(item_count)[: cell_count * _SAMPLES_PER_CELL]))
        description = f"IVF{cell_count},SQ8"
        inverted_file = faiss.index_factory(
            sample.shape[1], description, faiss.METRIC_INNER_PRODUCT
        )
        inverted_file.cp.min_points_per_centroid = 1  # or FAISS warns about a small catalogue
        inverted_file.train(sample)
        for rows in make_slices(item_count, 1 << 16):
            inverted_file.add(get_points(rows))
        index = cls(
            faiss_index=faiss.serialize_index(inverted_file),
            scales=scales,
            unindexed_items=np.empty(0, np.int32),
            probe_count=4,
        )
        return index._calibrate_probes(
            scorer, data.get_user_batch(user_rows[:_CALIBRATION_USER_COUNT])
        )

    def update(
        self, previous: Scorer, scorer: Scorer, data: Dataset, *, is_append_only: bool
    ) -> AnnIndex:
        """Return the index of an updated model. With `is_append_only`, items kept their rows."""
        if is_append_only:
            is_changed = np.ones(len(scorer.item_vectors), bool)
            for rows in make_slices(len(previous.item_vectors), 1 << 14):
                is_changed[rows] = (previous.item_vectors[rows] != scorer.item_vectors[rows]).any(1)
            is_changed[self.unindexed_items] = True
            if is_changed.sum() <= MAX_UNINDEXED_ITEMS:
                return replace(self, unindexed_items=np.flatnonzero(is_changed).astype(np.int32))
        return AnnIndex.build(data, scorer)

    def search_top_k(
        self,
        item_arrays: ItemArrays,
        queries: Iterable[ScoreQuery],
        excluded: Ragged,
        k: int,
        candidates: Mask | None = None,
    ) -> Ranking:
        """Like the exact `search_top_k`, among a shortlist for each user."""
        best = Ranking(*allocate_heaps(len(excluded), k))
        for query in queries:
            candidate_set = self._get_candidate_set(item_arrays, query.bias, candidates)
            # A group, such as the cold items, is not searched if none of it can enter a list.
            bounds = compute_block_norms(query.vectors) @ candidate_set.max_norms
            can_improve = bounds + candidate_set.max_bias > best.scores[query.user_indices, -1]
            skipped = excluded.take(query.user_indices)
            shortlists = Ragged.from_lists(
                self._make_shortlists(item_arrays, query, candidate_set, can_improve, skipped, k)
            )
            renumbered = replace(query, user_indices=np.arange(len(query.user_indices)))
            all_scores = score_items(item_arrays, [renumbered], shortlists)
            shortlist_scores = np.split(all_scores, shortlists.offsets[1:])
            for index, user in enumerate(query.user_indices):
                items = np.append(best.items[user], shortlists[index])
                scores = np.append(best.scores[user], shortlist_scores[index])
                order = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
                order = order[np.lexsort((items[order], -scores[order]))[:k]]
                best.items[user], best.scores[user] = items[order], scores[order]
        return best

    def _calibrate_probes(self, scorer: Scorer, users: UserBatch) -> AnnIndex:
        """Double `probe_count` until the recall reaches its target or stops rising."""
        search = scorer.item_arrays, list(scorer.build_queries(users)), users.interactions.seen, 10
        exact_thresholds = search_top_k(*search).scores[:, -1:] - 1e-6  # ties count

        def measure_recall(index: AnnIndex) -> float:
            return float(np.mean(index.search_top_k(*search).scores >= exact_thresholds))

        index, recall = self, measure_recall(self)
        while recall < TARGET_RECALL:
            wider = replace(index, probe_count=2 * index.probe_count)
            if (wider_recall := measure_recall(wider)) <= recall:
                break
            index, recall = wider, wider_recall
        return index

    def _make_shortlists(
        self,
        item_arrays: ItemArrays,
        query: ScoreQuery,
        candidate_set: _CandidateSet,
        can_improve: Mask,
        excluded: Ragged,
        k: int,
    ) -> Iterator[Ints]:
        for user, vector in enumerate(query.vectors):
            proposals = [self.unindexed_items, *_get_sparse_items(item_arrays, query, user)]
            if can_improve[user]:
                proposals.append(candidate_set.top_bias_items)
                if len(candidate_set.top_bias_items) < candidate_set.size:
                    count = k + len(excluded[user]) + EXTRA_PROPOSALS
                    proposals.append(self._search_cells(vector, candidate_set, count))
            items = np.sort(np.concatenate(proposals))
            is_kept = candidate_set.mask[items] & (np.diff(items, prepend=-1) > 0)
            if len(items):
                indices = np.searchsorted(items, excluded[user]).clip(max=len(items) - 1)
                is_kept[indices[items[indices] == excluded[user]]] = False
            yield items[is_kept]

    def _search_cells(self, vector: Floats, candidate_set: _CandidateSet, count: int) -> Ints:
        """Visit more cells for a selective filter, and until `count` items are found."""
        faiss, is_used = import_extra("faiss", "index"), self.scales > 0
        point = np.append(vector[is_used] / self.scales[is_used], np.float32(_BIAS_SCALE))[None]
        probe_count = int(self.probe_count * (len(candidate_set.mask) / candidate_set.size) ** 0.5)
        while True:
            parameters = faiss.SearchParametersIVF(sel=candidate_set.selector, nprobe=probe_count)
            (items,) = self._inverted_file.search(point, count, params=parameters)[1]
            if items[-1] >= 0 or probe_count >= self._inverted_file.nlist:
                return np.asarray(items[items >= 0])
            probe_count *= 4

    def _get_candidate_set(
        self, item_arrays: ItemArrays, bias: Floats, candidates: Mask | None
    ) -> _CandidateSet:
        if candidates is not None:
            return _CandidateSet(item_arrays, bias, candidates & (bias > -np.inf))
        if id(bias) not in self._candidate_sets:  # a scorer has a few biases, and caches them
            self._candidate_sets[id(bias)] = _CandidateSet(item_arrays, bias, bias > -np.inf)
        return self._candidate_sets[id(bias)]

    @cached_property
    def _candidate_sets(self) -> dict[int, _CandidateSet]:
        return {}

    @cached_property
    def _inverted_file(self) -> Any:
        """Read without a copy, so that workers share the memory map."""
        faiss, content = import_extra("faiss", "index"), self.faiss_index
        return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(content), len(content)))


class _CandidateSet:
    """The items that one query may return."""

    def __init__(self, item_arrays: ItemArrays, bias: Floats, mask: Mask) -> None:
        rows = np.flatnonzero(mask)
        self.bias = bias  # referenced, so that its id stays a valid cache key
        self.mask, self.size, self.max_bias = mask, len(rows), bias[rows].max(initial=-np.inf)
        self.max_norms = np.array([half[rows].max(initial=0) for half in item_arrays.block_norms.T])
        if len(rows) > MAX_EXHAUSTIVE_COUNT:
            rows = rows[np.argpartition(-bias[rows], TOP_BIAS_COUNT)[:TOP_BIAS_COUNT]]
        self.top_bias_items = rows
        bitmap = np.packbits(mask, bitorder="little")
        self.selector = import_extra("faiss", "index").IDSelectorBitmap(bitmap)


def _get_sparse_items(item_arrays: ItemArrays, query: ScoreQuery, user: int) -> Iterator[Ints]:
    """Yield the items that each sparse term of one user can reach."""
    if not query.sparse_weights[user].any():
        return
    terms = zip(query.sparse_features, item_arrays.sparse_maps, strict=True)
    for features, (first, second) in terms:
        columns = to_ragged(first).take(to_ragged(features)[user]).values
        yield to_ragged(second).take(np.unique(columns)).values if len(second.offsets) else columns
