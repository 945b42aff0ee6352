"""A trained model, queried by ids and labels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Ints, Mask, Ragged, compute_offsets
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.model.ann import AnnIndex
from fastmu2v.model.debias import DebiasedScorer
from fastmu2v.model.requests import (
    Labels,
    build_candidate_mask,
    resolve_pairs,
    resolve_users,
    validate_rows,
)
from fastmu2v.model.rerank import EXTRA_CANDIDATES, Reranker
from fastmu2v.model.results import make_recommendation_table, to_frame
from fastmu2v.model.scorer import Scorer
from fastmu2v.model.search import Ranking, search_top_k
from fastmu2v.model.serialization import ModelFields, pack_model, unpack_model, validate_model
from fastmu2v.parallel import make_slices, map_in_order, run_in_threads
from fastmu2v.settings import Settings, count_usable_cores, validate_number
from fastmu2v.storage.directory import StrPath, read_directory, write_directory

if TYPE_CHECKING:  # slow to import; annotations are quoted so that `inspect.signature` works
    import pandas as pd

_USERS_PER_TASK = 256
_ROWS_PER_BATCH = 200_000


class _SearchOptions(NamedTuple):
    k: int
    candidates: Mask | None
    keep_seen: bool
    ignore: str | Sequence[str]
    reranker: Reranker | None


@dataclass(frozen=True, repr=False)
class Model:
    """Recommends for known and new users. `train` and `load` return one.

    A model is immutable and thread-safe, and the same call always gives the same result.

    Attributes:
        data: The data set that it was trained on, with any later updates.
        scorer: The fitted vectors and weights.
        losses: Per epoch, the mean loss of a target with its negatives.
        index: The approximate index that `recommend` searches, or None for an exact search.
    """

    data: Dataset
    scorer: Scorer
    losses: list[float]
    index: AnnIndex | None = None

    @property
    def settings(self) -> Settings:
        """The settings that the model was trained with."""
        return self.scorer.settings

    def __repr__(self) -> str:
        sizes = f"{len(self.data.users):,} users, {len(self.data.items):,} items"
        return f"Model({self.settings.recipe} recipe, {self.settings.arch}, {sizes})"

    def recommend(
        self,
        users: Any = None,
        *,
        labels: Labels | None = None,
        history: Any = None,
        k: int = 10,
        only: Any = None,
        exclude: Any = None,
        where: Labels | None = None,
        keep_seen: bool = False,
        ignore: str | Sequence[str] = (),
        diversity: float = 0,
        explore: float = 0,
        seed: int = 0,
    ) -> "pd.DataFrame":  # noqa: UP037
        """Rank the best items for each user.

        Args:
            users: An id, a list of ids, `ALL`, or a table of ids with labels for the new users.
                Unknown ids in a list get popular items, with a warning.
            labels: Without `users`: one new user's labels, such as `{"age": 27}`.
            history: Without `users`: the items that one new user liked, oldest first.
            k: Length of each list.
            only: Item ids, or a table of them, to choose from.
            exclude: Item ids, or a table of them, never to recommend.
            where: Item labels by field. An item must have one of the values of every field.
            keep_seen: Allow items that the user has already seen.
            ignore: User fields that must not influence the lists.
            diversity: From 0 to 1, the weight of dissimilarity to higher items in a list.
            explore: From 0 to 1, the probability that a position goes to a random candidate.
            seed: Random seed for `explore`.

        Returns:
            A DataFrame with the columns user_id, rank, item_id, score and source, and title if
            items have titles. `source` is "history", "labels" or "popular".

        Raises:
            InputError: No user is given, a single user id is unknown, or a field is unknown.
            SettingError: A number is out of range.
        """
        options = {"only": only, "exclude": exclude, "where": where, "keep_seen": keep_seen}
        options |= {"ignore": ignore, "diversity": diversity, "explore": explore, "seed": seed}
        batches = self.recommend_batches(users, labels=labels, history=history, k=k, **options)
        return to_frame(list(batches))

    def recommend_batches(
        self,
        users: Any = None,
        *,
        labels: Labels | None = None,
        history: Any = None,
        k: int = 10,
        only: Any = None,
        exclude: Any = None,
        where: Labels | None = None,
        keep_seen: bool = False,
        ignore: str | Sequence[str] = (),
        diversity: float = 0,
        explore: float = 0,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> Iterator[pa.Table]:
        """Stream the result of `recommend`, for more users than fit in memory.

        Args:
            users, labels, history, k, only, exclude, where, keep_seen, ignore, diversity, explore,
                seed: As in `recommend`.
            executor: Ranks several batches at a time, such as a cluster from `connect`.

        Returns:
            An iterator of Arrow tables with the columns of `recommend`, in the order of `users`.

        Raises:
            InputError: As in `recommend`, before the first batch.
            SettingError: Likewise.
        """
        k = min(validate_number("k", k, int, 1, np.inf), len(self.data.items))
        selection = resolve_users(self.data, users, labels, history)
        candidates = build_candidate_mask(self.data.items, only, exclude, where)
        reranker = Reranker(diversity, explore, seed)
        self._get_scorer(ignore)  # rejects an unknown field now, not at the first batch
        options = _SearchOptions(k, candidates, keep_seen, ignore, reranker)
        slices = make_slices(len(selection.ids), _ROWS_PER_BATCH // k + 1) or [slice(0, 0)]
        batches = map(selection.get_user_batch, slices)

        def make_table(rows: slice, result: tuple[Ints, Ranking]) -> pa.Table:
            return make_recommendation_table(selection.ids[rows], *result, self.data.items)

        results = map_in_order(executor, Model._rank_batch, repeat(self), batches, repeat(options))
        return map(make_table, slices, results, strict=True)

    def score(self, user_ids: Any, item_ids: Any, shown: bool = False) -> Floats:
        """Score pairs of a user and an item.

        Args:
            user_ids: One id per pair, or a single id for all pairs.
            item_ids: Likewise.
            shown: Return the probability of a like once the item is seen, not the ranking score.

        Returns:
            A float32 array with the score that `recommend` gives each pair; NaN for an unknown
            item. An unknown user is scored by popularity.

        Raises:
            InputError: The lengths differ, or `shown` is set and the data has no non-likes.
        """
        users, items = resolve_pairs(self.data, user_ids, item_ids)
        pairs = np.flatnonzero(items >= 0)
        pairs = pairs[np.argsort(users[pairs], stable=True)]
        rows, lengths = np.unique(users[pairs], return_counts=True)
        item_lists = Ragged(compute_offsets(lengths), items[pairs])
        scores = np.full(len(users), np.nan, np.float32)
        scores[pairs] = self.score_rows(self.data.get_user_batch(rows), item_lists, shown=shown)
        return scores

    def infer(
        self,
        *,
        users: Any = None,
        items: Any = None,
        labels: Labels | None = None,
        history: Any = None,
    ) -> "pd.DataFrame":  # noqa: UP037
        """Compute vectors for users or items, new ones included. The model does not change.

        Args:
            users: As in `recommend`.
            items: A table of item ids and metadata.
            labels: Without `users` or `items`: one new user's labels, by field.
            history: Without `users` or `items`: the items that one new user liked.

        Returns:
            A DataFrame with the columns user_id or item_id, source and vector.

        Raises:
            InputError: Neither or both of users and items are given, or a table is invalid.
        """
        from fastmu2v.model.vectors import infer_vectors

        if items is not None and not (users is None and labels is None and history is None):
            raise InputError(t"Give {Parameter('items')} or users, not both. Infer each in turn.")
        return to_frame([infer_vectors(self.data, self.scorer, users, items, labels, history)])

    def similar(
        self,
        *,
        user: Any = None,
        item: Any = None,
        label: str | None = None,
        kind: str | None = None,
        k: int = 10,
    ) -> "pd.DataFrame":  # noqa: UP037
        """Find the nearest neighbours, by cosine, of one user, item or label.

        Args:
            user: A user id.
            item: An item id.
            label: A label as `field=value`. Prefix it with `user:` or `item:` if both have it.
            kind: What to return: "items", "users", "item-labels" or "user-labels". The default is
                users for a user, and otherwise items.
            k: Number of neighbours.

        Returns:
            A DataFrame with the columns rank, the id or label, similarity, and any item title.

        Raises:
            InputError: Not exactly one query is given, or it is unknown or has no vector.
            SettingError: `k` is not a positive integer.
        """
        from fastmu2v.model.vectors import find_similar

        k = validate_number("k", k, int, 1, np.inf)
        return to_frame([find_similar(self.data, self.scorer, user, item, label, kind, k)])

    def with_index(self) -> Model:
        """Build an approximate index, for very large catalogues.

        Returns:
            The same model with the index, which is saved and updated with it.

        Raises:
            Mu2vError: The `index` extra is not installed.
        """
        return replace(self, index=AnnIndex.build(self.data, self.scorer))

    def save(self, path: StrPath) -> None:
        """Write the model and its data set, so that `load` needs no other file.

        Args:
            path: A new or empty directory, or one whose model is to be replaced atomically.

        Raises:
            StorageError: The directory holds other files, or cannot be written.
        """
        payload = pack_model(ModelFields(self.data, self.scorer, self.losses, self.index))
        write_directory(path, "model", payload, validate_model)

    def search_top_k(
        self,
        users: UserBatch,
        k: int,
        *,
        candidates: Mask | None = None,
        keep_seen: bool = False,
        ignore: str | Sequence[str] = (),
        reranker: Reranker | None = None,
    ) -> Ranking:
        """Rank like `recommend`, by row indices. This is internal, for evaluation and serving."""
        validate_rows(self.data, users, None, candidates)
        k = validate_number("k", k, int, 1, np.inf)
        return self._search_batch(users, _SearchOptions(k, candidates, keep_seen, ignore, reranker))

    def score_rows(self, users: UserBatch, items: Ragged, *, shown: bool = False) -> Floats:
        """Score each user's `items` like `score`, by row indices. This is internal too."""
        validate_rows(self.data, users, items, None)
        scores = np.empty(len(items.values), np.float32)
        score_items = self.scorer.score_shown if shown else self.scorer.score

        def score_slice(_thread_index: int, rows: slice) -> None:
            pairs = slice(items.offsets[rows.start], items.offsets[rows.stop])
            scores[pairs] = score_items(users[rows], items.slice_rows(rows))

        run_in_threads(make_slices(len(users), _USERS_PER_TASK), score_slice, count_usable_cores())
        return scores

    def _rank_batch(self, users: UserBatch, options: _SearchOptions) -> tuple[Ints, Ranking]:
        return self._get_scorer(options.ignore).get_sources(users), self._search_batch(
            users, options
        )

    def _search_batch(self, users: UserBatch, options: _SearchOptions) -> Ranking:
        k, candidates, keep_seen, ignore, reranker = options
        result = Ranking(np.empty((len(users), k), np.int32), np.empty((len(users), k), np.float32))
        scorer, depth = self._get_scorer(ignore), k + EXTRA_CANDIDATES if reranker else k
        search = self.index.search_top_k if self.index and not ignore else search_top_k

        def search_slice(_thread_index: int, rows: slice) -> None:
            batch = users[rows]
            excluded = Ragged.make_empty(len(batch)) if keep_seen else batch.interactions.seen
            ranking = search(
                scorer.item_arrays, scorer.build_queries(batch), excluded, depth, candidates
            )
            if reranker:
                ranking = reranker.rerank(ranking, k, batch, self.scorer.item_vectors)
            result.items[rows], result.scores[rows] = ranking

        run_in_threads(make_slices(len(users), _USERS_PER_TASK), search_slice, count_usable_cores())
        return result

    def _get_scorer(self, ignore: str | Sequence[str]) -> Scorer | DebiasedScorer:
        if not ignore:
            return self.scorer
        fields = (ignore,) if isinstance(ignore, str) else tuple(ignore)
        if (scorer := self._debiased_cache.get(fields)) is None:
            self._debiased_cache.clear()
            scorer = self._debiased_cache[fields] = DebiasedScorer(self.data, self.scorer, fields)
        return scorer

    @cached_property
    def _debiased_cache(self) -> dict[tuple[str, ...], DebiasedScorer]:
        """Holds one entry, since each takes a pass over users and a copy of the item vectors."""
        return {}


def load(path: StrPath) -> Model:
    """Open a saved model by memory map.

    Args:
        path: A directory that `Model.save` wrote, in this or an earlier release.

    Returns:
        The model. Processes that load the same directory share its memory.

    Raises:
        StorageError: The directory holds no model, or a corrupt or newer one.
    """
    return Model(*unpack_model(read_directory(path, "model", validate_model)))
