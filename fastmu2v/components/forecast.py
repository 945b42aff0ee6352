"""A forecast of each item's fraction of the next likes, from time-decayed counts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.dataset import Dataset
from fastmu2v.data.entities import NO_TIME
from fastmu2v.data.ragged import BLOCK_SIZE, Floats, Ints, Mask, count_values
from fastmu2v.parallel import make_slices

PERIOD_FRACTION = 0.04  # of the likes; the last such period is the forecast horizon
PERIOD_COUNT = 3  # periods on which each half-life is tested
HALF_LIVES = 2.0 ** np.arange(-7, 5)  # in horizons
MIN_PERIOD_LIKES = 50  # fewer cannot estimate a half-life
MAX_FITTED_LIKES = 1_000_000  # half-lives are tested on a sample of this size
MIN_TREND_GAIN = 0.5  # nats per like that recency must gain over all-time counts
ALL_TIME_WEIGHT = 0.02  # the fraction of the forecast that follows all-time counts

type Fractions = NDArray[np.float64]


class TrendParameters(NamedTuple):
    """How fast a catalogue turns over. Times are in milliseconds."""

    half_life: float  # of a like's effect on the forecast
    horizon: float  # the length of the forecast period
    new_item_fraction: float  # of a period's likes: those of items that had none before
    new_item_count: float  # the number of such items in a period


def forecast_log_fractions(data: Dataset, trend: TrendParameters, is_new_item: Mask) -> Floats:
    """Return the logarithm of each item's expected fraction of the next likes."""
    assert data.times is not None
    now, item_count = data.times.max(where=data.liked, initial=NO_TIME), len(data.items)
    decayed_counts, counts = np.zeros(item_count), np.zeros(item_count, np.int64)
    for events in make_slices(len(data.liked), BLOCK_SIZE):
        items, times = _get_likes(data, events)
        decayed_counts += _count_decayed(items, now - times, trend.half_life, item_count)
        counts += count_values(items, item_count)
    probabilities = compute_new_item_probabilities(data, trend, is_new_item)
    # However many items are new, together they get no more than new items got before.
    new = trend.new_item_fraction * probabilities / max(probabilities.sum(), trend.new_item_count)
    known = (1 - trend.new_item_fraction) * _mix_fractions(decayed_counts, counts)
    floor = ALL_TIME_WEIGHT / (counts.sum() + item_count)
    return np.asarray(np.log(known + new + floor), np.float32)


def compute_new_item_probabilities(
    data: Dataset, trend: TrendParameters, is_new_item: Mask
) -> Fractions:
    """Return the probability that each item gets its first like in the next period."""
    assert data.times is not None
    probabilities, is_dated = is_new_item.astype(np.float64), np.zeros_like(is_new_item)
    if (published := data.items.published) is not None:
        is_dated = published != NO_TIME
        ages = (data.times.max() - published[is_dated]).clip(0)
        probabilities[is_dated] = np.exp2(-ages / trend.half_life)
    for group in (is_dated, ~is_dated):  # separately, so that undated items cannot dilute the rest
        total = max(probabilities[group].sum(), trend.new_item_count)
        probabilities[group] *= trend.new_item_count / total
    return probabilities


def find_validation_cut(data: Dataset) -> int:
    """Return the time at which the last period starts."""
    return int(np.quantile(_sample_likes(data)[1], 1 - PERIOD_FRACTION, method="lower"))


def fit_trend_parameters(data: Dataset) -> TrendParameters | None:
    """Return None without times, and for a catalogue in which recency explains little."""
    if data.times is None or data.liked.sum() * PERIOD_FRACTION < MIN_PERIOD_LIKES:
        return None
    (items, times), item_count = _sample_likes(data), len(data.items)
    quantiles = 1 - PERIOD_FRACTION * np.arange(PERIOD_COUNT, -1, -1)
    cuts = np.quantile(times, quantiles, method="lower")
    if (np.diff(cuts) == 0).any():  # the times are too coarse
        return None
    horizon, stride = float(cuts[-1] - cuts[0]) / PERIOD_COUNT, len(times) // MAX_FITTED_LIKES + 1
    log_likelihoods = np.zeros(len(HALF_LIVES) + 1)  # the last is that of all-time counts
    new_item_like_count = new_item_count = 0
    for start, end in pairwise(cuts):
        future_counts = _count_likes(data, start, end)
        is_known = _count_likes(data, NO_TIME, start) > 0
        new_item_like_count += int(future_counts[~is_known].sum())
        new_item_count += int(np.count_nonzero(future_counts[~is_known]))
        past_items, past_times = items[times <= start][::stride], times[times <= start][::stride]
        ages, counts = past_times.max() - past_times, count_values(past_items, item_count)
        for index, half_life in enumerate([*(HALF_LIVES * horizon), np.inf]):
            decayed_counts = _count_decayed(past_items, ages, half_life, item_count)
            fractions = _mix_fractions(decayed_counts, counts)
            fractions += ALL_TIME_WEIGHT / (len(past_items) + item_count)
            log_likelihoods[index] += future_counts[is_known] @ np.log(fractions[is_known])
    like_count = int(_count_likes(data, cuts[0], cuts[-1]).sum())
    new_item_fraction = (new_item_like_count + 1) / (like_count + 2)
    gain = (log_likelihoods.max() - log_likelihoods[-1]) / like_count - np.log1p(-new_item_fraction)
    if gain < MIN_TREND_GAIN:
        return None
    half_life = float(HALF_LIVES[log_likelihoods[:-1].argmax()]) * horizon
    return TrendParameters(
        half_life, horizon, new_item_fraction, max(new_item_count / PERIOD_COUNT, 1)
    )


def _get_likes(data: Dataset, events: slice) -> tuple[Ints, Ints]:
    """Return the item and the time of each like among `events`."""
    assert data.times is not None
    liked = data.liked[events]
    return data.events.values[events][liked], data.times[events][liked]


def _sample_likes(data: Dataset) -> tuple[Ints, Ints]:
    """Return all likes, or an evenly spaced sample of about `BLOCK_SIZE`."""
    return _get_likes(data, slice(None, None, np.count_nonzero(data.liked) // BLOCK_SIZE + 1))


def _count_likes(data: Dataset, start: int, end: int) -> Ints:
    """Return each item's number of likes with start < time <= end."""
    counts = np.zeros(len(data.items), np.int64)
    for events in make_slices(len(data.liked), BLOCK_SIZE):
        items, times = _get_likes(data, events)
        counts += count_values(items[(times > start) & (times <= end)], len(counts))
    return counts


def _count_decayed(items: Ints, ages: Ints, half_life: float, item_count: int) -> Fractions:
    weights = np.exp2(np.maximum(-ages / half_life, -60))
    return np.asarray(np.bincount(items, weights, item_count), np.float64)


def _mix_fractions(decayed_counts: Fractions, counts: Ints) -> Fractions:
    recent = (1 - ALL_TIME_WEIGHT) * decayed_counts / decayed_counts.sum()
    return np.asarray(recent + ALL_TIME_WEIGHT * counts / counts.sum())
