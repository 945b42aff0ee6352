"""`sweep`: a grid search over training settings, on the same splits for every combination."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product
from typing import Any

import pandas as pd

from fastmu2v.data.dataset import Dataset
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.metrics import METRICS
from fastmu2v.evaluation.options import resolve_baselines, resolve_tasks, validate_sizes
from fastmu2v.evaluation.pool import count_workers, run_cached_trials
from fastmu2v.evaluation.significance import compute_margin
from fastmu2v.evaluation.trials import MAX_USERS, MODEL_NAME, Trial, collect_notes, join_notes
from fastmu2v.messages import Message, Parameter, format_message
from fastmu2v.settings import ProgressCallback, Settings, ignore_progress, serialize_settings
from fastmu2v.storage.directory import StrPath

DEFAULT_GRID = {"arch": ("dbow", "dm"), "ns_exp": (-1.0, -0.5, 0.0, 0.5, 1.0)}
AXES = tuple(name for name in serialize_settings(Settings()) if name not in ("seed", "threads"))
MAX_RUNS = 100_000

_AXES_BY_MODEL = {MODEL_NAME: AXES, "lightfm": ("inputs", "dim"), "nmf": ("dim",)}
# A baseline's row is null in the columns of the settings that it ignores.
_NULLABLE_DTYPES = {int: "Int64", float: "float64", bool: "boolean"}
_SKIPGRAM_NOTE = format_message("skipgram is left out at window 0, where it has no context tokens.")


def sweep(
    data: Dataset,
    task: str | Sequence[str] | None = None,
    *,
    splits: int = 1,
    baselines: str | Sequence[str] = (),
    cut: str | datetime | None = None,
    horizon: str | timedelta | None = None,
    max_users: int = MAX_USERS,
    seed: int = 0,
    threads: int = 1,
    workers: int | None = None,
    checkpoint: StrPath | None = None,
    executor: Executor | None = None,
    progress: ProgressCallback = ignore_progress,
    **grid: Any,
) -> pd.DataFrame:
    """Evaluate every combination of the values in `grid`, on the same splits.

    Args:
        data: A data set from `prepare` or `load_dataset`.
        task: One or more tasks, with the choices and the default of `evaluate`.
        splits: Number of splits per task.
        baselines: "lightfm", "nmf" or both, in addition to those that always run. LightFM runs
            once for each `inputs` and `dim`, and NMF once for each `dim`.
        cut: When the test period of next-date starts, as in `evaluate`.
        horizon: The length of that period, as in `evaluate`.
        max_users: A task with more test users is scored on a seeded sample of this size.
        seed: Split n uses `seed + n`, for the split and for training.
        threads: Number of threads in each run.
        workers: Number of runs at a time. The default uses every core.
        checkpoint: A directory of finished runs. A run is reused if the data, the settings and the
            version of fastmu2v are the same.
        executor: Executes the runs in place of local processes, such as a cluster from `connect`.
        progress: Called with the name of each stage and its completed fraction.
        **grid: A value or a list of values for any of these settings of `train`: recipe, arch,
            inputs, dim, window, negative, ns_exp, epochs, sample, min_count, lr and
            shared_negatives. If none is a list, `arch` defaults to ["dbow", "dm"] and `ns_exp` to
            [-1, -0.5, 0, 0.5, 1].

    Returns:
        A DataFrame with one row per task, protocol, model, combination and split. Its columns are
        task, protocol, k, model, one per setting, split, users, ndcg, precision, recall, mrr and
        coverage. A run that diverges has no rows. `attrs["notes"]` is as in `evaluate`, and
        `attrs["axes"]` lists the settings that have several values.

    Raises:
        SettingError: An option or a value in `grid` is invalid, or there are over 100,000 runs.
        InputError: No run has a result, or next-date is requested and the events have no times.
        StorageError: A result cannot be written to `checkpoint`.
        Mu2vError: `baselines` has "lightfm", and that extra is not installed.
    """
    base_settings = Settings.of(seed=seed, threads=threads)
    splits, max_users = validate_sizes(splits, max_users)
    baseline_names, axes = resolve_baselines(baselines), _parse_axes(grid)
    tasks, notes = resolve_tasks(data, task, cut, horizon, splits)
    if (run_count := math.prod(map(len, axes.values())) * len(tasks) * splits) > MAX_RUNS:
        raise SettingError(f"The grid has {run_count:,} runs. Narrow it to {MAX_RUNS:,} or fewer.")
    points, grid_notes = _expand_grid(axes, base_settings.threads)
    models = [(MODEL_NAME, point) for point in points]
    models += _expand_baselines(baseline_names, points, base_settings)

    def make_trial(split_index: int, task_name: str, model: str, settings: Settings) -> Trial:
        trial = Trial(
            task=task_name,
            settings=replace(settings, seed=base_settings.seed + split_index),
            seed=base_settings.seed + split_index,
            includes_model=model == MODEL_NAME,
            baselines=() if model == MODEL_NAME else (model,),
            max_users=max_users,
        )
        if task_name != "next-date":  # without the period, so that another cut reuses this run
            return trial
        return replace(trial, cut=cut, horizon=horizon, horizon_offset=split_index)

    trials = [
        make_trial(n, name, *model) for n, name, model in product(range(splits), tasks, models)
    ]
    results = run_cached_trials(
        data,
        trials,
        executor=executor,
        worker_count=count_workers(workers, base_settings.threads),
        cache_directory=checkpoint,
        progress=progress,
    )
    notes += grid_notes + collect_notes(results)
    rows = [
        row | _get_used_settings(row["model"], trial.settings)
        for trial, result in zip(trials, results, strict=True)
        for row in result.rows
    ]
    if not any(row["model"] == MODEL_NAME for row in rows):
        raise InputError(t"No run gave a result. {join_notes(notes)}")
    columns = ["task", "protocol", "k", "model", *AXES, "split", "users", *METRICS]
    defaults = _get_used_settings(MODEL_NAME, base_settings)
    dtypes = {name: _NULLABLE_DTYPES.get(type(value), "string") for name, value in defaults.items()}
    table = pd.DataFrame(rows, columns=columns).astype(dtypes)
    table.attrs = {"notes": notes, "axes": [name for name in AXES if len(axes.get(name, ())) > 1]}
    return table


def summarize_sweep(table: pd.DataFrame) -> pd.DataFrame:
    """Return mean NDCG over the splits and its 95% interval, best first per protocol and task."""
    keys = ["protocol", "k", "task", "model", *table.attrs["axes"]]
    scores = table.groupby(keys, dropna=False, sort=False)["ndcg"]
    means, margins = scores.mean(), scores.agg(compute_margin)
    columns = {"splits": scores.size(), "ndcg": means}
    summary = pd.DataFrame(columns | {"ndcg_low": means - margins, "ndcg_high": means + margins})
    return summary.reset_index().sort_values(
        ["protocol", "task", "ndcg"], ascending=[True, True, False], ignore_index=True
    )


def _parse_axes(grid: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the distinct values of each setting. `DEFAULT_GRID` applies if `grid` has no list."""
    axes, has_list = {}, False
    for name, value in grid.items():
        if isinstance(value, Iterable) and not isinstance(value, str):
            axes[name], has_list = list(dict.fromkeys(value)), True
            if not axes[name]:
                raise SettingError(t"{Parameter(name)} lists no value. Add one, or omit it.")
        elif value is not None:
            axes[name] = [value]
    return axes if has_list else {name: list(v) for name, v in DEFAULT_GRID.items()} | axes


def _expand_grid(
    axes: dict[str, list[Any]], thread_count: int
) -> tuple[list[Settings], list[Message]]:
    """Return the settings of every valid combination, and notes."""
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    valid = [
        point for point in points if (point.get("arch"), point.get("window")) != ("skipgram", 0)
    ]
    notes = [_SKIPGRAM_NOTE] if len(valid) < len(points) else []
    # If no point is valid, `Settings` raises the error.
    return [Settings.of(**point, threads=thread_count) for point in valid or points], notes


def _expand_baselines(
    names: Sequence[str], points: list[Settings], base_settings: Settings
) -> Iterator[tuple[str, Settings]]:
    """Yield each baseline once for each combination of the settings that it uses."""
    for name in names:
        variants = (replace(base_settings, **_get_used_settings(name, point)) for point in points)
        yield from ((name, variant) for variant in dict.fromkeys(variants))


def _get_used_settings(model: str, settings: Settings) -> dict[str, Any]:
    values = serialize_settings(settings)
    return {name: values[name] for name in _AXES_BY_MODEL.get(model, ())}
