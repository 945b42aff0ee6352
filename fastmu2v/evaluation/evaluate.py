"""`evaluate`: the ranking quality of one set of settings, and of baselines on the same splits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.custom_split import read_test_events
from fastmu2v.evaluation.options import resolve_baselines, resolve_tasks, validate_sizes
from fastmu2v.evaluation.significance import summarize_scores
from fastmu2v.evaluation.trials import (
    MAX_USERS,
    MODEL_NAME,
    Trial,
    TrialResult,
    collect_notes,
    join_notes,
)
from fastmu2v.messages import Command, Parameter, format_message
from fastmu2v.model.rerank import Reranker
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress

_TUNED_NOTE = format_message(
    t"The test users are those of the half that {Command('tune')} never sees."
)
_NO_SHOWN_NOTE = format_message(
    "The shown protocol is left out: it needs non-likes, and the test has none."
)
_NMF_NOTE = format_message("nmf runs only in the warm task, since it cannot score new ids.")


def evaluate(
    data: Dataset,
    task: str | Sequence[str] | None = None,
    *,
    splits: int = 1,
    baselines: str | Sequence[str] = (),
    test: Any = None,
    cut: str | datetime | None = None,
    horizon: str | timedelta | None = None,
    max_users: int = MAX_USERS,
    diversity: float = 0,
    explore: float = 0,
    tuned: bool = False,
    per_split: bool = False,
    executor: Executor | None = None,
    progress: ProgressCallback = ignore_progress,
    **settings: Any,
) -> pd.DataFrame:
    """Train on each split of `data`, and measure ranking quality against baselines.

    Args:
        data: A data set from `prepare` or `load_dataset`.
        task: One or more of "warm", "cold-item", "cold-user", "cold-both", "next-date" and
            "few-clicks". The default is the first four, and next-date if the events have times.
        splits: Number of splits per task. Split n uses the seed `seed + n`.
        baselines: "lightfm", "nmf" or both. Popularity and random always run, and so does decayed
            popularity if the training events have times.
        test: A table of events to test on, after training on all of `data`. It replaces `task`.
        cut: When the test period of next-date starts, as a datetime or an ISO 8601 string; UTC if
            it has no zone. The default follows 90% of the events. Each further split starts one
            `horizon` earlier.
        horizon: The length of that period, as a timedelta or a string such as "30min", "6h", "1d"
            or "2w". The default is one day.
        max_users: A task with more test users is scored on a seeded sample of this size.
        diversity: As in `Model.recommend`. Above 0, it adds rows for the model "varied", whose
            lists are reranked.
        explore: Likewise.
        tuned: The settings came from `tune`, so test only the users that it never sees.
        per_split: Return a row for each split, in place of means, intervals and tests.
        executor: Runs several splits at a time, such as a cluster from `connect`.
        progress: Called with the name of each stage and its completed fraction.
        **settings: Training settings, as in `train`: recipe, arch, inputs, dim, window, negative,
            ns_exp, epochs, sample, min_count, lr, shared_negatives, seed and threads.

    Returns:
        A DataFrame with one row per protocol, task and model. Its columns are task, protocol, k,
        model, splits, users, ndcg, precision, recall, mrr, coverage, ndcg_low, ndcg_high, p_value
        and significance. With `per_split`, the column split replaces splits and the last four.
        `attrs["notes"]` lists what was sampled, assumed or left out.

    Raises:
        SettingError: An option is invalid, or `test` is combined with `task`, `cut` or `horizon`.
        InputError: No split has a test user, `test` is invalid, or next-date is requested and the
            events have no times.
        DivergedError: The learning rate is too high.
        Mu2vError: `baselines` has "lightfm", and that extra is not installed.
    """
    base_settings = Settings.of(**settings)
    splits, max_users = validate_sizes(splits, max_users)
    baseline_names = resolve_baselines(baselines)
    if test is None:
        tasks, notes = resolve_tasks(data, task, cut, horizon, splits)
        notes = [_TUNED_NOTE, *notes] if tuned else notes
    elif task or cut or horizon:
        raise SettingError(
            t"{Parameter('test')} defines the split. Omit {Parameter('task')}, "
            t"{Parameter('cut')} and {Parameter('horizon')}."
        )
    else:
        tasks, notes, test = [Parameter("test")], [], read_test_events(test, data)
    reranker = Reranker(diversity, explore, base_settings.seed)
    trials = [
        Trial(
            task=name,
            settings=replace(base_settings, seed=base_settings.seed + split_index),
            seed=base_settings.seed + split_index,
            baselines=baseline_names,
            cut=cut,
            horizon=horizon,
            horizon_offset=split_index,
            test=test,
            max_users=max_users,
            tuned=tuned,
            reranker=reranker,
        )
        for name in tasks
        for split_index in range(splits)
    ]
    results = list(_run_trials(data, trials, executor, progress))
    notes += collect_notes(results)
    scores = pd.DataFrame([row for result in results for row in result.rows])
    if scores.empty:
        raise InputError(t"{join_notes(notes)} Try another {Parameter('task')}, or more events.")
    if "shown" not in set(scores["protocol"]) and tasks != ["few-clicks"]:
        notes.append(_NO_SHOWN_NOTE)
    if "nmf" in baseline_names and set(scores["task"]) != {"warm"}:
        notes.append(_NMF_NOTE)
    table = scores if per_split else summarize_scores(scores, MODEL_NAME)
    table.attrs["notes"] = notes
    return table


def _run_trials(
    data: Dataset, trials: Sequence[Trial], executor: Executor | None, progress: ProgressCallback
) -> Iterator[TrialResult]:
    """Yield each trial's result in order. Without `executor`, trials run in this thread."""
    futures = [executor.submit(trial.run, data) for trial in trials] if executor else []
    max_fraction = 0.0

    def report_progress(index: int, _stage: str, fraction: float) -> None:
        nonlocal max_fraction
        # Each stage of a trial starts again from 0.
        max_fraction = max(max_fraction, (index + fraction) / len(trials))
        progress(f"Evaluating {trials[index].task}", max_fraction)

    try:
        for index, trial in enumerate(trials):
            trial_progress = partial(report_progress, index)
            trial_progress("", 0)
            yield futures[index].result() if futures else trial.run(data, trial_progress)
            trial_progress("", 1)
    finally:
        for future in futures:
            future.cancel()
