"""Parse ratings and event types, and decide which events are likes."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmu2v.data.columns import EVENT_TYPE_MATCHER, format_names, normalize_column_name
from fastmu2v.data.options import split_names
from fastmu2v.data.ragged import Floats, Ints, Mask
from fastmu2v.data.values import FALSE_VALUES, TRUE_VALUES, normalize_value, parse_number
from fastmu2v.errors import InputError, SettingError
from fastmu2v.messages import Parameter
from fastmu2v.readers.parsing import (
    ArrowColumn,
    dictionary_encode,
    parse_numbers,
    raise_on_invalid,
    to_strings,
)

_COMPARISON = re.compile(r"(>=|<=|==|!=|>|<|=)\s*(.*)")
_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
_CLICK_COLUMNS = {"clicked", "click", "isclick"}  # a later 0 does not cancel a click


@dataclass(frozen=True)
class ParsedFeedback:
    """A column of ratings or event types. The arrays have one entry per row."""

    values: Floats  # the rating, or the index into `event_types`; NaN for a blank
    liked: Mask
    positive: str  # the rule for a like, explicit or inferred
    event_types: tuple[str, ...] | None  # None for ratings
    latest_wins: bool


def normalize_positive(positive: str | float | Sequence[str] | None) -> str | None:
    """Return the `positive` option as one normalized string."""
    if positive is None:
        return None
    if isinstance(positive, list | tuple | set):
        positive = ",".join(map(str, positive))
    return normalize_value(positive)


def is_comparison(positive: str | None) -> bool:
    return bool(positive and _COMPARISON.match(positive))


def parse_feedback(
    column: ArrowColumn,
    description: str,
    column_name: str,
    positive: str | None,
    decimal_mark: str | None,
) -> ParsedFeedback:
    """Parse `column` as ratings or as event types, according to its name, values and `positive`."""
    codes, distinct_values = dictionary_encode(column, description)
    numbers, is_text = parse_numbers(distinct_values, decimal_mark, description)
    texts = to_strings(distinct_values, description) if is_text.any() else []
    if texts and set(texts) <= TRUE_VALUES | FALSE_VALUES | {""}:
        numbers = np.array([text in TRUE_VALUES if text else np.nan for text in texts], np.float64)
        is_text[:] = False
    has_type_name = bool(EVENT_TYPE_MATCHER.match_columns([column_name]))
    is_mostly_numeric = not has_type_name and is_text[codes].mean() < 0.5
    # A rule that lists values makes a column with any text a column of event types.
    if not (is_comparison(positive) or (is_mostly_numeric and not (positive and is_text.any()))):
        texts = texts or to_strings(distinct_values, description)
        return _parse_event_types(texts, codes, positive, description)

    detail = (
        t"which is not a number. Correct it, or list the values that are likes in "
        t"{Parameter('positive')}."
    )
    raise_on_invalid(is_text[codes], column, description, detail)
    positive = positive or _infer_positive(numbers[~np.isnan(numbers)], description)
    liked = _evaluate_positive(numbers, positive)
    latest_wins = not has_type_name and normalize_column_name(column_name) not in _CLICK_COLUMNS
    values = numbers.astype(np.float32)
    return ParsedFeedback(values[codes], liked[codes], positive, None, latest_wins)


def _parse_event_types(
    texts: list[str], codes: Ints, positive: str | None, description: str
) -> ParsedFeedback:
    event_types = tuple(sorted(set(texts) - {""}))
    if not positive:
        raise InputError(
            t"The events in {description} have these types: {format_names(event_types)}. Specify "
            t"which are likes, such as {Parameter('positive', ','.join(event_types[:2])[:60])} or "
            t"{Parameter('positive', 'all')}. If the column does not contain event types, use "
            t"{Parameter('value_col', 'none')}."
        )
    positive_types = set(texts)
    if positive != "all":
        names = split_names(positive)
        # A mistyped name would silently turn likes into non-likes.
        if unknown_names := [name for name in names if normalize_value(name) not in event_types]:
            raise InputError(
                t"{Parameter('positive')} names {unknown_names[0]!r}, which is not in "
                t"{description}. Choose among {format_names(event_types)}."
            )
        positive_types = set(map(normalize_value, names))
    type_indices = {name: index for index, name in enumerate(event_types)}
    values = np.array([type_indices.get(text, np.nan) for text in texts], np.float32)
    liked = np.array([text in positive_types for text in texts], bool)
    return ParsedFeedback(values[codes], liked[codes], positive, event_types, latest_wins=False)


def _infer_positive(ratings: NDArray[np.float64], description: str) -> str:
    if np.isin(ratings, (0, 1)).all():
        return ">=1"
    low, high = ratings.min(), ratings.max()
    if low >= 0 and 4 <= high <= 5:
        return ">=4"
    if low >= 0 and 7 <= high <= 10:
        return ">=7"
    raise InputError(
        t"The values in {description} range from {low:g} to {high:g}, which is not a 0/1, "
        t"five-point or ten-point scale. Specify the likes, such as "
        t"{Parameter('positive', f'>={np.median(ratings):g}')} or {Parameter('positive', 'all')}."
    )


def _evaluate_positive(ratings: NDArray[np.float64], positive: str) -> Mask:
    if positive == "all":
        return np.ones(len(ratings), bool)
    comparison = _COMPARISON.match(positive)
    texts = [comparison[2].replace(",", ".")] if comparison else split_names(positive)
    booleans = dict.fromkeys(TRUE_VALUES, 1.0) | dict.fromkeys(FALSE_VALUES, 0.0)
    operands = [booleans.get(text, parse_number(text)) for text in texts]
    if None in operands:
        raise SettingError(
            t"{Parameter('positive', positive)} does not apply to numbers. Use a rule such as "
            t"'>=4', '4,5' or all."
        )
    # Compare as float32, so that a stored 4.1 is not below the rule's 4.1.
    ratings32, operands32 = ratings.astype(np.float32), np.array(operands, np.float32)
    if comparison:
        return np.asarray(_OPERATORS[comparison[1]](ratings32, operands32[0]) & ~np.isnan(ratings))
    return np.isin(ratings32, operands32)
