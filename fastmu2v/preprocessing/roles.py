"""Assign roles to the columns of a table of events."""

from collections.abc import Mapping, Sequence

from fastmu2v.data.columns import (
    EVENT_TYPE_MATCHER,
    ITEM_ID_MATCHER,
    RATING_MATCHER,
    TIME_MATCHER,
    USER_ID_MATCHER,
    ColumnMatcher,
    normalize_column_name,
)
from fastmu2v.data.options import PrepareOptions, split_names
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.feedback import is_comparison, normalize_positive

_WEIGHT_MATCHER = ColumnMatcher("weight", t"Check {Parameter('weight_col')}.")
_FIELD_MATCHER = ColumnMatcher(
    "label column", t"Check {Parameter('user_fields')} and {Parameter('item_fields')}."
)


def make_id_matchers(options: PrepareOptions) -> list[ColumnMatcher]:
    """Return the matchers of the user id and the item id."""
    return [
        USER_ID_MATCHER.override_name(options.user_col),
        ITEM_ID_MATCHER.override_name(options.item_col),
    ]


def select_event_columns(names: list[str], table_name: str, options: PrepareOptions) -> list[str]:
    """Return the columns that must be read."""
    fields = find_field_columns(names, table_name, options.user_fields, options.item_fields)
    roles = assign_roles(names, table_name, options)
    return list(dict.fromkeys([*roles.values(), *find_time_of_day_columns(names, roles), *fields]))


def find_field_columns(
    names: list[str], table_name: str, *field_options: str | Sequence[str]
) -> list[str]:
    """Return the columns that the values of `user_fields` or `item_fields` refer to."""
    return [
        _FIELD_MATCHER.override_name(field).require_column(names, table_name)
        for fields in field_options
        for field in split_names(fields)
    ]


def find_time_of_day_columns(names: list[str], roles: Mapping[str, str]) -> list[str]:
    """Return at most one column, such as `order_time` or `time` if the time is `order_date`."""
    date_key = normalize_column_name(roles.get("time", ""))
    keys = (date_key.removesuffix("date") + "time", "time") if date_key.endswith("date") else ()
    return [name for name in names if normalize_column_name(name) in keys][:1]


def assign_roles(names: list[str], table_name: str, options: PrepareOptions) -> dict[str, str]:
    """Return column names by role: "user", "item" and any of "time", "value" and "weight"."""
    user_column, item_column = (
        matcher.require_column(names, table_name) for matcher in make_id_matchers(options)
    )
    if user_column == item_column:
        raise InputError(
            t"{user_column!r} cannot be both ids. Check {Parameter('user_col')} and "
            t"{Parameter('item_col')}."
        )
    assigned = [user_column, item_column, options.time_col, options.value_col, options.weight_col]
    assigned += split_names(options.user_fields) + split_names(options.item_fields)
    assigned_keys = {normalize_column_name(name) for name in assigned if name}
    unassigned = [name for name in names if normalize_column_name(name) not in assigned_keys]

    def find_column(matcher: ColumnMatcher, explicit_name: str | None) -> str | None:
        if explicit_name is None:
            return matcher.find_column(unassigned, table_name)
        if explicit_name.lower() == "none":
            return None
        return matcher.override_name(explicit_name).find_column(names, table_name)

    positive = normalize_positive(options.positive)
    value_column = find_column(RATING_MATCHER, options.value_col)
    if options.value_col is None and not (value_column and is_comparison(positive)):
        value_column = find_column(EVENT_TYPE_MATCHER, None) or value_column
    if value_column is None and positive not in (None, "all"):
        raise InputError(
            t"{Parameter('positive', positive)} requires a column of ratings or event types, and "
            t"no column of {table_name} has a recognized name. Set {Parameter('value_col')}."
        )
    roles = {
        "user": user_column,
        "item": item_column,
        "time": find_column(TIME_MATCHER, options.time_col),
        "value": value_column,
        "weight": find_column(_WEIGHT_MATCHER, options.weight_col),
    }
    return {role: name for role, name in roles.items() if name}
