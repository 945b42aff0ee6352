"""The unit of evaluation: make a split, train on it, and score the model and its baselines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from threadpoolctl import threadpool_limits

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.history import UserBatch
from fastmu2v.data.ragged import Floats, Mask, Ragged
from fastmu2v.evaluation.baselines import DecayedPopularity, Popularity, Random
from fastmu2v.evaluation.custom_split import split_with_test_table
from fastmu2v.evaluation.date_split import split_by_date
from fastmu2v.evaluation.factorization import NMF, LightFM
from fastmu2v.evaluation.metrics import (
    CATALOGUE_K,
    SHOWN_K,
    Ranker,
    evaluate_catalogue,
    evaluate_shown,
)
from fastmu2v.evaluation.splits import (
    MAX_CLICK_COUNT,
    RANDOM_TASKS,
    EvaluationCase,
    Split,
    split_few_clicks,
    split_randomly,
)
from fastmu2v.evaluation.user_partition import mask_held_out_users
from fastmu2v.messages import Message, Parameter, format_message
from fastmu2v.model.model import Model
from fastmu2v.model.rerank import Reranker
from fastmu2v.model.search import Ranking
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress, serialize_settings
from fastmu2v.training.recipes import train

TASKS = (*RANDOM_TASKS, "next-date", "few-clicks")
MODEL_NAME = "fastmu2v"
RERANKED_MODEL_NAME = "varied"
MAX_USERS = 10_000

# Each baseline gets those of the model's dim, inputs, seed and threads that apply to it.
BASELINES: dict[str, Callable[[Dataset, Settings], Ranker]] = {
    "lightfm": lambda data, settings: LightFM(
        data, dim=settings.dim, inputs=settings.inputs, seed=settings.seed, threads=settings.threads
    ),
    "nmf": lambda data, settings: NMF(data, dim=settings.dim, seed=settings.seed),
    "decayed": lambda data, settings: DecayedPopularity(data),
    "popularity": lambda data, settings: Popularity(data, settings.seed),
    "random": lambda data, settings: Random(data, settings.seed),
}


@dataclass
class TrialResult:
    """One row per case, protocol and model, and notes for the reader of the rows."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A picklable run. Trials with the same `task` and `seed` have the same split."""

    task: str
    settings: Settings
    seed: int = 0  # of the split, the user sample and the tie-breaking
    baselines: tuple[str, ...] = ()
    cut: str | datetime | None = None
    horizon: str | timedelta | None = None
    horizon_offset: int = 0  # the number of horizons by which `cut` moves earlier
    test: Dataset | None = None  # test events, in place of a split by `task`
    max_users: int = MAX_USERS
    tuned: bool = False  # test only the users that `tune` never sees
    includes_model: bool = True  # False runs only the baselines
    reranker: Reranker | None = None  # adds catalogue rows for `RERANKED_MODEL_NAME`

    def make_cache_key(self) -> dict[str, Any]:
        """Return every input of `run` except the data set. A subclass must add its fields."""
        reranker = self.reranker
        return {
            "task": self.task,
            "settings": serialize_settings(self.settings),
            "seed": self.seed,
            "baselines": self.baselines,
            "cut": self.cut,
            "horizon": self.horizon,
            "horizon_offset": self.horizon_offset,
            "test": None if self.test is None else self.test.fingerprint,
            "max_users": self.max_users,
            "tuned": self.tuned,
            "includes_model": self.includes_model,
            "reranker": [reranker.diversity, reranker.explore, reranker.seed] if reranker else None,
        }

    def make_split(self, data: Dataset) -> Split:
        if self.test is not None:
            return split_with_test_table(data, self.test, self.seed)
        user_mask = mask_held_out_users(data) if self.tuned else None
        match self.task:
            case "few-clicks":
                return split_few_clicks(data, self.seed, user_mask)
            case "next-date":
                split = split_by_date(
                    data, self.cut, self.horizon, horizon_offset=self.horizon_offset, seed=self.seed
                )
            case _:
                split = split_randomly(data, self.task, self.seed)
        return split.filter_test_users(user_mask)

    def run(self, data: Dataset, progress: ProgressCallback = ignore_progress) -> TrialResult:
        split = self.make_split(data)
        notes = list(map(format_message, split.notes))
        if reason := self._get_skip_reason(split):
            notes.append(format_message(t"{self.task} is left out of split {self.seed}: {reason}."))
            return TrialResult(notes=notes)
        if any(len(case.users) > self.max_users for case in split.cases):
            notes.append(
                format_message(
                    t"Where `users` is {self.max_users:,}, they are a seeded sample of the test "
                    t"users. {Parameter('max_users')} changes its size."
                )
            )
        cases = [
            case.sample_users(self.max_users, self.seed) for case in split.cases if len(case.users)
        ]
        rows: list[dict[str, Any]] = []
        with threadpool_limits(self.settings.threads):
            if self.includes_model:
                rows += self._evaluate_model(split.train, cases, progress)
            for name in self.baselines:
                rows += self._evaluate_baseline(name, split.train, cases)
        return TrialResult(rows, notes)

    def evaluate_ranker(
        self, name: str, ranker: Ranker, cases: list[EvaluationCase], *, include_shown: bool = True
    ) -> Iterator[dict[str, Any]]:
        """Yield a row per case and protocol. The shown protocol needs non-likes in the test."""
        for case in cases:
            row = {"task": case.name, "model": name, "split": self.seed, "users": len(case.users)}
            metrics = evaluate_catalogue(ranker, case)
            yield {**row, "protocol": "catalogue", "k": CATALOGUE_K, **metrics}
            if include_shown and self.task != "few-clicks" and not case.test.pair_weights.all():
                metrics = evaluate_shown(ranker, case, seed=self.seed)
                yield {**row, "protocol": "shown", "k": SHOWN_K, **metrics}

    def _evaluate_model(
        self, train_data: Dataset, cases: list[EvaluationCase], progress: ProgressCallback
    ) -> Iterator[dict[str, Any]]:
        model = train(train_data, progress=progress, **serialize_settings(self.settings))
        yield from self.evaluate_ranker(MODEL_NAME, model, cases)
        if self.reranker:  # it changes lists, not scores, so the shown protocol does not apply
            ranker = _RerankedModel(model, self.reranker)
            yield from self.evaluate_ranker(RERANKED_MODEL_NAME, ranker, cases, include_shown=False)

    def _evaluate_baseline(
        self, name: str, train_data: Dataset, cases: list[EvaluationCase]
    ) -> Iterator[dict[str, Any]]:
        cases = [case for case in cases if name != "nmf" or case.name == "warm"]
        if cases and (name != "decayed" or train_data.times is not None):
            yield from self.evaluate_ranker(name, BASELINES[name](train_data, self.settings), cases)

    def _get_skip_reason(self, split: Split) -> str | None:
        if not split.train.interactions.pair_weights.any():
            return "no like is left to train on"
        if any(len(case.users) for case in split.cases):
            return None
        if self.task == "few-clicks":
            return f"no held-out user has more than {MAX_CLICK_COUNT} likes"
        return "no user likes a candidate that they had not seen in training"


@dataclass(frozen=True)
class _RerankedModel:
    model: Model
    reranker: Reranker

    def search_top_k(self, users: UserBatch, k: int, *, candidates: Mask | None = None) -> Ranking:
        return self.model.search_top_k(users, k, candidates=candidates, reranker=self.reranker)

    def score_rows(self, users: UserBatch, items: Ragged, *, shown: bool = False) -> Floats:
        return self.model.score_rows(users, items, shown=shown)


def collect_notes(results: Iterable[TrialResult]) -> list[Message]:
    """Return the distinct notes of `results`, in order."""
    return list(dict.fromkeys(note for result in results for note in result.notes))


def join_notes(notes: Sequence[Message]) -> Message:
    """Like `" ".join`, which would lose the command-line text."""
    parameter = next((note.parameter for note in notes if note.parameter), None)
    return Message(" ".join(notes), " ".join(note.cli_text for note in notes), parameter)
