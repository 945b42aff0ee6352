"""The search behind `tune`: its search space, its sampler, and scoring under a deadline."""

import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import DivergedError, InputError, SettingError
from fastmu2v.evaluation.pool import SubmitFunction
from fastmu2v.evaluation.trials import Trial
from fastmu2v.messages import Parameter
from fastmu2v.settings import Settings

type SearchSpace = dict[str, tuple[Any, ...]]
type ScoreFuture = Future[Score | None]  # None if the deadline passed

# Discrete values, not ranges: the result is easy to read and retype, and the cost is bounded.
# `inputs` is absent: dropping labels may help one task, but cold users and items depend on them.
SEARCH_SPACE: SearchSpace = {
    "arch": ("dbow", "dm", "skipgram"),
    "dim": (32, 64, 100, 160, 256),
    "window": (1, 2, 5, 10, 20, 50),
    "negative": (3, 5, 10, 20),
    "ns_exp": (-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0),
    "epochs": (5, 10, 20, 40),
    "lr": (0.006, 0.012, 0.025, 0.05, 0.1),
    "sample": (1e-4, 1e-3, 1e-2, 0.0),
}
MAX_DUPLICATE_PROPOSALS = 200  # after this many in a row, the space counts as exhausted


def build_search_space(initial: Settings, fixed_names: Collection[str]) -> SearchSpace:
    """Return the values to try for each setting that is not in `fixed_names`."""
    space = {name: values for name, values in SEARCH_SPACE.items() if name not in fixed_names}
    if initial.window == 0 and "arch" in space:
        space["arch"] = ("dbow", "dm")
    if not space:
        raise SettingError("Every setting is fixed, so there is nothing to search. Omit one.")
    return space


class Score(NamedTuple):
    ndcg: float
    elapsed_seconds: float


@dataclass(frozen=True)
class TrialEvaluator:
    """Scores settings on the split with a given index, until `deadline`."""

    data: Dataset
    make_trials: Callable[[Settings, int], list[Trial]]
    protocol: str
    deadline: float  # by `time.time`, the only clock that all workers have in common
    submit_task: SubmitFunction | None
    worker_count: int

    def start_run(
        self, settings: Settings, split_index: int, reserved_seconds: float = 0
    ) -> ScoreFuture:
        """Start a run that is aborted `reserved_seconds` before the deadline."""
        trials = self.make_trials(settings, split_index)
        arguments = trials, self.data, self.protocol, self.deadline - reserved_seconds
        if self.submit_task:
            return self.submit_task(_score_trials, *arguments)
        future: ScoreFuture = Future()
        future.set_result(_score_trials(*arguments))
        return future

    def get_remaining_seconds(self, reserved_seconds: float = 0) -> float:
        return max(self.deadline - reserved_seconds - time.time(), 0)

    def wait_for_score(self, future: ScoreFuture) -> Score | None:
        return future.result() if wait([future], self.get_remaining_seconds()).done else None

    def revalidate_best(
        self, initial: Settings, best: Settings, split_count: int
    ) -> tuple[float, float] | None:
        """Return the mean NDCG of both, over the further splits that finish before the deadline."""
        futures = [
            (self.start_run(initial, split_index), self.start_run(best, split_index))
            for split_index in range(1, split_count + 1)
        ]
        scores = [tuple(map(self.wait_for_score, pair)) for pair in futures]
        pairs = [(first.ndcg, second.ndcg) for first, second in scores if first and second]
        return (fmean(a for a, _ in pairs), fmean(b for _, b in pairs)) if pairs else None


def search_settings(
    evaluator: TrialEvaluator,
    initial: Settings,
    space: SearchSpace,
    max_candidates: float,
    *,
    reserved_run_count: int,
    report_stage: Callable[[str], None],
) -> dict[Settings, float]:
    """Return the NDCG of `initial` and of up to `max_candidates` other settings.

    The search ends early enough for `reserved_run_count` more runs before the deadline.
    """
    report_stage("Scoring the starting settings")
    if not (initial_score := evaluator.wait_for_score(evaluator.start_run(initial, 0))):
        raise SettingError(
            t"{Parameter('budget')} ran out during the first training run. Increase it."
        )
    scores, sampler = {initial: initial_score}, _Sampler(initial, space, initial_score.ndcg)
    running: dict[ScoreFuture, _Proposal] = {}
    max_reserved_seconds = evaluator.get_remaining_seconds() / 2
    reserved_runs_per_worker = math.ceil(reserved_run_count / evaluator.worker_count)
    while True:
        best = max(scores.values(), key=lambda score: score.ndcg)
        report_stage(f"{len(scores):,} tried; NDCG {initial_score.ndcg:.4f} to {best.ndcg:.4f}")
        run_seconds = max(initial_score.elapsed_seconds, best.elapsed_seconds)
        reserved_seconds = min(1.2 * run_seconds * reserved_runs_per_worker, max_reserved_seconds)
        while (
            len(running) < evaluator.worker_count
            and len(scores) + len(running) <= max_candidates
            and evaluator.get_remaining_seconds(reserved_seconds)
            and (proposal := sampler.propose_settings())
        ):
            running[evaluator.start_run(proposal.settings, 0, reserved_seconds)] = proposal
        timeout = evaluator.get_remaining_seconds(reserved_seconds)
        if not (running and (completed := wait(running, timeout, FIRST_COMPLETED).done)):
            return {settings: score.ndcg for settings, score in scores.items()}
        for future in completed:
            proposal = running.pop(future)
            if score := future.result():
                scores[proposal.settings] = score
                sampler.record_score(proposal, score.ndcg)


class _Proposal(NamedTuple):
    optuna_trial: Any
    settings: Settings


class _Sampler:
    """Optuna's TPE sampler over a `SearchSpace`. It never proposes the same settings twice."""

    def __init__(self, initial: Settings, space: SearchSpace, initial_ndcg: float) -> None:
        import optuna

        self._initial, self._space = initial, space
        self._scores: dict[Settings, float | None] = {initial: initial_ndcg}  # None while running
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it logs the study's creation
        sampler = optuna.samplers.TPESampler(seed=initial.seed % 2**32)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        self._study.enqueue_trial({name: self._encode_initial_value(name) for name in space})

    def propose_settings(self) -> _Proposal | None:
        for _ in range(MAX_DUPLICATE_PROPOSALS):
            optuna_trial = self._study.ask()
            values = {name: self._suggest_value(optuna_trial, name) for name in self._space}
            settings = replace(self._initial, **values)
            if settings not in self._scores:
                self._scores[settings] = None
                return _Proposal(optuna_trial, settings)
            if (ndcg := self._scores[settings]) is not None:
                self._study.tell(optuna_trial, ndcg)
        return None

    def record_score(self, proposal: _Proposal, ndcg: float) -> None:
        self._scores[proposal.settings] = ndcg
        self._study.tell(proposal.optuna_trial, ndcg)

    def _encode_initial_value(self, name: str) -> str | int:
        """Optuna receives a string unchanged, and a number as the index of the nearest choice."""
        choices, value = self._space[name], getattr(self._initial, name)
        if isinstance(value, str):
            return value
        return min(range(len(choices)), key=lambda index: abs(choices[index] - value))

    def _suggest_value(self, optuna_trial: Any, name: str) -> Any:
        choices = self._space[name]
        if isinstance(choices[0], str):
            return optuna_trial.suggest_categorical(name, choices)
        return choices[optuna_trial.suggest_int(name, 0, len(choices) - 1)]


class _DeadlineExceededError(Exception):
    pass


def _score_trials(
    trials: list[Trial], data: Dataset, protocol: str, deadline: float
) -> Score | None:
    """Return the mean NDCG, or None after `deadline`. The progress callback aborts training."""
    start_time, trial_means = time.time(), []

    def check_deadline(stage: str = "", fraction: float = 0) -> None:
        if time.time() > deadline:
            raise _DeadlineExceededError

    try:
        for trial in trials:
            check_deadline()
            result = trial.run(data, check_deadline)
            if not (ndcgs := [row["ndcg"] for row in result.rows if row["protocol"] == protocol]):
                no_shown_rows = t"{Parameter('protocol', 'shown')} needs non-likes."
                raise InputError(
                    t"{no_shown_rows if result.rows else result.notes[-1]} Try another "
                    t"{Parameter('task')} or {Parameter('protocol')}, or more events."
                )
            trial_means.append(fmean(ndcgs))
    except _DeadlineExceededError:
        return None
    except DivergedError:
        trial_means = [0]
    return Score(fmean(trial_means), time.time() - start_time)
