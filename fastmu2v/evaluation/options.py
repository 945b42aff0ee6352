"""Validation of the options that `evaluate`, `sweep` and `tune` have in common."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.options import split_names
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.date_split import compute_test_period
from fastmu2v.evaluation.splits import RANDOM_TASKS
from fastmu2v.evaluation.trials import BASELINES, TASKS
from fastmu2v.extras import import_extra
from fastmu2v.messages import Message, Parameter, format_message
from fastmu2v.settings import validate_choice, validate_number

MAX_SPLITS = 1_000
_DEFAULT_BASELINES = ("decayed", "popularity", "random")


def validate_sizes(splits: int, max_users: int) -> tuple[int, int]:
    return (
        validate_number("splits", splits, int, 1, MAX_SPLITS),
        validate_number("max_users", max_users, int, 1, math.inf),
    )


def resolve_baselines(requested: str | Sequence[str]) -> tuple[str, ...]:
    """Return the `requested` baselines, followed by those that always run."""
    names = _parse_names("baselines", requested, list(BASELINES))
    if "lightfm" in names:
        import_extra("lightfm", "lightfm")  # fails now, not after the first training run
    return tuple(dict.fromkeys([*names, *_DEFAULT_BASELINES]))


def resolve_tasks(
    data: Dataset,
    task: str | Sequence[str] | None,
    cut: str | datetime | None,
    horizon: str | timedelta | None,
    split_count: int,
) -> tuple[list[str], list[Message]]:
    """Return the tasks to run, and notes. An invalid test period is rejected before training."""
    has_period = cut is not None or horizon is not None
    requested = _parse_names("task", task or (), TASKS) or ["next-date"] * has_period
    if has_period and "next-date" not in requested:
        raise SettingError(
            t"{Parameter('cut')} and {Parameter('horizon')} apply only to next-date. "
            t"Add {Parameter('task', 'next-date')}."
        )
    tasks = requested or [*RANDOM_TASKS, "next-date"]
    try:
        for horizon_offset in range(split_count if "next-date" in tasks else 0):
            compute_test_period(data, cut, horizon, horizon_offset)
    except (InputError, SettingError) as error:
        if requested:
            raise
        return list(RANDOM_TASKS), [format_message(t"next-date is left out. {error.message}")]
    return tasks, []


def _parse_names(parameter: str, value: str | Sequence[str], choices: Sequence[str]) -> list[str]:
    """Return the distinct names in a string or a list of strings. Commas separate names in both."""
    names = [name.lower() for entry in split_names(value) for name in split_names(entry)]
    for name in names:
        validate_choice(parameter, name, choices)
    return list(dict.fromkeys(names))
