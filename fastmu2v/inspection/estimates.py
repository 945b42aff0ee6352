"""Means of per-user metrics with confidence intervals, within a group and against other users."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from fastmu2v.data.ragged import Mask

type Float64s = NDArray[np.float64]

# Coverage grows with the size of a group, so groups are compared at this number of lists.
COVERAGE_SAMPLE_SIZE = 20
_MIN_VARIANCE = 1e-24  # so that constant metrics can be compared


class Estimate(NamedTuple):
    value: Float64s
    low: Float64s  # the bounds of the 95% confidence interval
    high: Float64s
    p_value: Float64s  # two-sided, against a value of 0

    def to_columns(self, name: str) -> dict[str, Float64s]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def estimate_mean(values: Float64s) -> Estimate:
    """Return the mean of each column, with a t-interval. The interval of one row is NaN."""
    with np.errstate(invalid="ignore"):
        variance = _compute_variance_of_mean(values)
        return _make_estimate(values.mean(axis=0), variance, len(values) - 1)


def estimate_gap(values: Float64s, is_member: Mask) -> Estimate:
    """Return the mean of the rows in `is_member` minus that of the others, with Welch's test."""
    members, others = values[is_member], values[~is_member]
    member_variance, other_variance = map(_compute_variance_of_mean, (members, others))
    variance = member_variance + other_variance
    degrees_of_freedom = variance**2 / (
        member_variance**2 / (len(members) - 1) + other_variance**2 / (len(others) - 1)
    )
    return _make_estimate(members.mean(axis=0) - others.mean(axis=0), variance, degrees_of_freedom)


def estimate_even_coverage(lists: NDArray[np.int32]) -> Estimate:
    """Return the expected number of distinct items in a sample of `COVERAGE_SAMPLE_SIZE` lists.

    `lists` has one row of items per user, padded with -1. The interval is the jackknife's, which
    leaves out each list in turn.
    """
    list_count, is_item = len(lists), lists >= 0
    if list_count <= COVERAGE_SAMPLE_SIZE:
        return Estimate(*np.full(4, np.nan))
    item_counts = np.bincount(lists[is_item], minlength=1)
    coverage = _compute_inclusion_probabilities(list_count)[item_counts].sum()
    probabilities = _compute_inclusion_probabilities(list_count - 1)
    decreases = (probabilities[item_counts] - probabilities[item_counts - 1])[lists] * is_item
    leave_one_out = probabilities[item_counts].sum() - decreases.sum(axis=1)
    return estimate_mean(list_count * coverage - (list_count - 1) * leave_one_out)


def _compute_inclusion_probabilities(list_count: int) -> Float64s:
    """Return the probability that a sample contains an item, by the number of lists that do."""
    item_counts, draws = np.arange(list_count + 2)[:, None], np.arange(COVERAGE_SAMPLE_SIZE)
    return np.asarray(1 - (1 - item_counts / (list_count - draws)).clip(0).prod(axis=1))


def _compute_variance_of_mean(values: Float64s) -> Float64s:
    sum_of_squares = np.square(values - values.mean(axis=0)).sum(axis=0)
    return np.asarray(np.maximum(sum_of_squares / (len(values) * (len(values) - 1)), _MIN_VARIANCE))


def _make_estimate(
    value: Float64s, variance: Float64s, degrees_of_freedom: Float64s | int
) -> Estimate:
    standard_error = np.sqrt(variance)
    margin = stats.t.ppf(0.975, degrees_of_freedom) * standard_error
    p_value = 2 * stats.t.sf(np.abs(value) / standard_error, degrees_of_freedom)
    return Estimate(value, value - margin, value + margin, p_value)
