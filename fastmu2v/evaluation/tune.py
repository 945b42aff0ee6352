"""`tune`: a search for settings on half of the users. The other half is held out for evaluation."""

import json
import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import InputError, SettingError, StorageError
from fastmu2v.evaluation.date_split import compute_test_period
from fastmu2v.evaluation.evaluate import evaluate
from fastmu2v.evaluation.options import resolve_tasks
from fastmu2v.evaluation.pool import count_workers, open_pool
from fastmu2v.evaluation.search import TrialEvaluator, build_search_space, search_settings
from fastmu2v.evaluation.trials import Trial
from fastmu2v.evaluation.user_partition import drop_held_out_events
from fastmu2v.extras import import_extra
from fastmu2v.messages import Command
from fastmu2v.model.model import Model
from fastmu2v.settings import (
    ProgressCallback,
    Settings,
    ignore_progress,
    serialize_settings,
    validate_choice,
    validate_number,
)
from fastmu2v.storage.atomic import write_atomically
from fastmu2v.storage.directory import StrPath
from fastmu2v.training.recipes import train

DEFAULT_BUDGET_SECONDS = 300
REVALIDATION_SPLIT_COUNT = 3  # further splits on which the best settings must beat the initial ones
_SPLIT_SEED_OFFSET = 1_000


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The result of `tune`. Its `evaluate` tests only the users that the search never saw.

    Attributes:
        settings: The best settings, or the initial ones if no candidate beat them in revalidation.
        tasks: The tasks whose mean NDCG was maximised.
        protocol: The protocol of that NDCG: "catalogue" or "shown".
        before: NDCG of the initial settings, on the revalidation splits if any finished, and
            otherwise on the search's split.
        after: NDCG of `settings` on the same splits. It equals `before` if nothing was better.
        fingerprint: The fingerprint of the data set.
        candidates: For each candidate tried, its searched settings and its "ndcg" on the search's
            split. The first has the initial settings.
    """

    settings: Settings
    tasks: list[str]
    protocol: str
    before: float
    after: float
    fingerprint: str
    candidates: list[dict[str, Any]] = field(repr=False)

    def merge_options(self, **overrides: Any) -> dict[str, Any]:
        """Merge the tuned settings with `overrides`, which take precedence.

        Args:
            **overrides: Keyword arguments of `train` or `evaluate`. None values are dropped.

        Returns:
            The recipe, the tuned settings that differ from its defaults (never `seed` or
            `threads`), and `overrides`. If `overrides` names another recipe, only `overrides`.
        """
        overrides = {name: value for name, value in overrides.items() if value is not None}
        if overrides.get("recipe", self.settings.recipe) != self.settings.recipe:
            return overrides
        return get_overrides(replace(self.settings, seed=Settings.seed)) | overrides

    def train(self, data: Dataset, **options: Any) -> Model:
        """Train a model with the tuned settings.

        Args:
            data: The data set that was tuned on, or any other.
            **options: Keyword arguments of `fastmu2v.train`, which override the tuned settings.

        Returns:
            The trained model.

        Raises:
            Mu2vError: As in `fastmu2v.train`.
        """
        return train(data, **self.merge_options(**options))

    def evaluate(self, data: Dataset, task: Any = None, **options: Any) -> pd.DataFrame:
        """Evaluate the tuned settings on the users that the search never saw.

        Args:
            data: The data set that was tuned on, or any other.
            task: One or more tasks, with the choices and the default of `fastmu2v.evaluate`.
            **options: Keyword arguments of `fastmu2v.evaluate`, which override the tuned settings.

        Returns:
            The DataFrame of `fastmu2v.evaluate` with `tuned=True`.

        Raises:
            Mu2vError: As in `fastmu2v.evaluate`.
        """
        return evaluate(data, task, tuned=True, **self.merge_options(**options))

    def save(self, path: StrPath) -> None:
        """Write the result as JSON.

        Args:
            path: The file to create, or to replace atomically.

        Raises:
            StorageError: The file cannot be written.
        """
        stored = {
            "settings": serialize_settings(self.settings),
            "tasks": self.tasks,
            "protocol": self.protocol,
            "before": self.before,
            "after": self.after,
            "fingerprint": self.fingerprint,
            "candidates": self.candidates,
        }
        with write_atomically(path) as file:
            file.write(json.dumps(stored, indent=2).encode())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a saved result.

        Args:
            path: A file that `save` wrote, in this or an earlier release.

        Returns:
            The result.

        Raises:
            StorageError: The file is corrupt.
            OSError: The file is missing or unreadable.
        """
        try:
            stored = json.loads(Path(path).read_bytes())
            return cls(
                settings=Settings.of(**stored["settings"]),
                tasks=stored["tasks"],
                protocol=stored["protocol"],
                before=stored["before"],
                after=stored["after"],
                fingerprint=stored["fingerprint"],
                candidates=stored["candidates"],
            )
        except (ValueError, TypeError, KeyError) as error:
            raise StorageError(f"{path} is corrupt ({error}). Delete it, or tune again.") from error


def tune(
    data: Dataset,
    task: str | Sequence[str] | None = None,
    *,
    budget: float = DEFAULT_BUDGET_SECONDS,
    candidates: int | None = None,
    protocol: str = "catalogue",
    cut: str | datetime | None = None,
    horizon: str | timedelta | None = None,
    seed: int = 0,
    threads: int = 1,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: ProgressCallback = ignore_progress,
    **fixed: Any,
) -> Tuning:
    """Search for the training settings with the best NDCG, on half of the users.

    The search varies arch, dim, window, negative, ns_exp, epochs, lr and sample on one split. The
    best candidate is kept only if it also beats the initial settings on up to three more splits.

    Args:
        data: A data set from `prepare` or `load_dataset`.
        task: One or more tasks of `evaluate`; of several, the mean NDCG counts. The default is
            "warm", or "next-date" if `cut` or `horizon` is set.
        budget: Time limit for the whole call, in seconds.
        candidates: Stop earlier, after this many candidates besides the initial settings.
        protocol: The protocol whose NDCG is maximised: "catalogue" or "shown".
        cut: When the test period of next-date starts, as in `evaluate`.
        horizon: The length of that period, as in `evaluate`.
        seed: Random seed of the search, its splits and its training runs.
        threads: Number of threads in each run.
        workers: Number of runs at a time. The default uses every core.
        executor: Executes the runs in place of local processes, such as a cluster from `connect`.
        progress: Called with the name of each stage and the elapsed fraction of `budget`.
        **fixed: Settings of `train` that keep the given value and are not searched: recipe, arch,
            inputs, dim, window, negative, ns_exp, epochs, sample, min_count, lr or
            shared_negatives.

    Returns:
        A `Tuning` with the selected settings and every candidate's NDCG.

    Raises:
        SettingError: An option is invalid, every searchable setting is fixed, or `budget` ends
            before the first run does.
        InputError: The users of the search have no likes, or too few events for `task` and
            `protocol`.
        Mu2vError: The `tune` extra is not installed.
    """
    import_extra("optuna", "tune")
    start_time, budget = time.time(), validate_number("budget", budget, float, 1, math.inf)
    if candidates is not None:
        candidates = validate_number("candidates", candidates, int, 1, math.inf)
    initial = Settings.of(**fixed, seed=seed, threads=threads)
    space = build_search_space(initial, {name for name in fixed if fixed[name] is not None})
    validate_choice("protocol", protocol, ("catalogue", "shown"))
    tuning_data = drop_held_out_events(data)  # the search must read no other events
    if not tuning_data.liked.any():
        raise InputError(
            t"The half of the users that {Command('tune')} may see has no likes. Add more events."
        )
    task = task or (None if cut or horizon else "warm")
    tasks, _ = resolve_tasks(tuning_data, task, cut, horizon, 1)

    def make_trials(settings: Settings, split_index: int) -> list[Trial]:
        # A split whose period has no events repeats the first period.
        is_shifted = "next-date" in tasks and _is_valid_period(
            tuning_data, cut, horizon, split_index
        )
        return [
            Trial(
                task=name,
                settings=settings,
                seed=_SPLIT_SEED_OFFSET + initial.seed + split_index,
                cut=cut,
                horizon=horizon,
                horizon_offset=split_index if is_shifted else 0,
            )
            for name in tasks
        ]

    def report_stage(stage: str) -> None:
        progress(stage, min((time.time() - start_time) / budget, 1))

    worker_count = count_workers(workers, initial.threads)
    with open_pool(executor, worker_count) as submit_task:
        evaluator = TrialEvaluator(
            tuning_data, make_trials, protocol, start_time + budget, submit_task, worker_count
        )
        scores = search_settings(
            evaluator,
            initial,
            space,
            candidates or math.inf,
            reserved_run_count=2 * REVALIDATION_SPLIT_COUNT,
            report_stage=report_stage,
        )
        best = max(scores, key=lambda settings: scores[settings])
        before = after = scores[initial]
        if best != initial:
            # The maximum of many noisy scores is biased upwards. Other splits have no such bias.
            report_stage("Checking the best settings on further splits")
            means = evaluator.revalidate_best(initial, best, REVALIDATION_SPLIT_COUNT)
            before, after = means or (before, before)
    return Tuning(
        settings=best if after > before else initial,
        tasks=tasks,
        protocol=protocol,
        before=before,
        after=max(before, after),
        fingerprint=data.fingerprint,
        candidates=[
            {name: getattr(settings, name) for name in space} | {"ndcg": ndcg}
            for settings, ndcg in scores.items()
        ],
    )


def get_overrides(settings: Settings) -> dict[str, Any]:
    """Return the recipe and the settings that differ from its defaults, except `threads`."""
    defaults = serialize_settings(Settings.of(recipe=settings.recipe, threads=settings.threads))
    values = serialize_settings(settings)
    overrides = {name: value for name, value in values.items() if value != defaults[name]}
    return {"recipe": settings.recipe} | overrides


def _is_valid_period(
    data: Dataset, cut: str | datetime | None, horizon: str | timedelta | None, horizon_offset: int
) -> bool:
    try:
        compute_test_period(data, cut, horizon, horizon_offset)
    except SettingError:
        return False
    return True
