"""The temporal split: train on the events before a cut, and test on those that follow it."""

import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.random import default_rng
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import NO_TIME
from fastmu2v.errors import InputError, SettingError
from fastmu2v.evaluation.splits import Split, make_case, mask_active_items, shuffle_items
from fastmu2v.messages import Parameter

_DEFAULT_TRAIN_FRACTION = 0.9  # of the events; it sets the cut where `cut` is None
_MILLISECOND = timedelta(milliseconds=1)
_DURATION_UNITS = {
    name: timedelta(**{f"{unit}s": 1})
    for abbreviation, unit in {"min": "minute", "h": "hour", "d": "day", "w": "week"}.items()
    for name in (abbreviation, unit)
}


def split_by_date(
    data: Dataset,
    cut: str | datetime | None = None,
    horizon: str | timedelta | None = None,
    *,
    horizon_offset: int = 0,
    seed: int = 0,
) -> Split:
    """Train before `cut`, moved `horizon_offset` horizons earlier, and test on the next `horizon`.

    Both known and cold-start users are tested. Items published after the test period are removed.
    """
    start, end = compute_test_period(data, cut, horizon, horizon_offset)
    data = data.filter_events(_get_times(data) < end)
    is_train = _get_times(data) < start
    published = data.items.published
    if published is None:
        published = np.full(len(data.items), NO_TIME)
    has_date, has_events = published != NO_TIME, mask_active_items(data)
    notes = [f"next-date tests the events from {_format_time(start)} to {_format_time(end)} UTC."]
    if (has_events & ~has_date & ~mask_active_items(data.filter_events(is_train))).any():
        notes.append(
            "next-date uses an item's first click as its publication time. That overestimates the "
            "quality on new items, since every new candidate has a click."
        )
    is_available = has_events | (has_date & (published < end))
    data = shuffle_items(data, default_rng(seed), item_mask=is_available)
    train, test = data.filter_events(is_train), data.filter_events(~is_train)
    all_users, all_items = np.ones(len(data.users), bool), np.ones(len(data.items), bool)
    return Split(train, [make_case("next-date", train, test, all_users, all_items)], tuple(notes))


def compute_test_period(
    data: Dataset, cut: str | datetime | None, horizon: str | timedelta | None, horizon_offset: int
) -> tuple[int, int]:
    """Return the start and end of the test period, in Unix milliseconds.

    Raises:
        InputError: The events have no times.
        SettingError: `cut` or `horizon` is invalid, or no event precedes or falls in the period.
    """
    times = _get_times(data)
    duration = _parse_horizon("1d" if horizon is None else horizon)
    if cut is None:
        start = int(np.quantile(times, _DEFAULT_TRAIN_FRACTION, method="higher"))
    else:
        start = _parse_cut(cut)
    start -= horizon_offset * duration
    first, last = int(times.min()), int(times.max())
    if start <= first or not ((times >= start) & (times < start + duration)).any():
        raise SettingError(
            t"There are no events {'before' if start <= first else 'in the horizon after'} "
            t"{_format_time(start)}; they run from {_format_time(first)} to {_format_time(last)} "
            t"UTC. Change {Parameter('cut')}, {Parameter('horizon')} or {Parameter('splits')}."
        )
    return start, start + duration


def _get_times(data: Dataset) -> NDArray[np.int64]:
    if data.times is None:
        raise InputError(
            t"The events have no times to split by. Prepare them with {Parameter('time_col')}."
        )
    return data.times


def _parse_cut(cut: str | datetime) -> int:
    """Return Unix milliseconds. A time without a zone is UTC."""
    timestamp = pd.to_datetime(cut, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(timestamp):
        raise SettingError(
            t"{Parameter('cut', cut)} is not a date. Write 2024-03-31 or 2024-03-31T18:00."
        )
    return round(timestamp.timestamp() * 1000)


def _parse_horizon(horizon: str | timedelta) -> int:
    """Return milliseconds. pandas would read "7" as nanoseconds, and "1m" (a month) as a minute."""
    duration = horizon
    if match := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *([a-z]+?)s?", str(horizon).strip().lower()):
        duration = float(match[1]) * _DURATION_UNITS.get(match[2], timedelta(0))
    if not isinstance(duration, timedelta) or duration < _MILLISECOND:
        raise SettingError(
            t"{Parameter('horizon', horizon)} is not a duration. Write 30min, 6h, 1d or 2w."
        )
    return duration // _MILLISECOND


def _format_time(milliseconds: int) -> str:
    return str(np.datetime64(int(milliseconds), "ms").astype("datetime64[m]")).replace("T", " ")
