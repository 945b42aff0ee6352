"""Identify the role of a column by its name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from string.templatelib import Template
from typing import Literal, Self

from fastmu2v.data.values import normalize_value
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter

type EntityType = Literal["user", "item"]

TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?\s*$")  # as in `user_id:token`


def normalize_column_name(name: str) -> str:
    """Return the key that names are matched by: `userid` for `User ID` and `user_id:token`."""
    return "".join(filter(str.isalnum, TYPE_SUFFIX.sub("", str(name)).casefold()))


def normalize_field_name(column_name: str) -> str:
    """Return the prefix of a column's labels: `age_group` for `Age Group` and `age_group:token`."""
    name = normalize_value(TYPE_SUFFIX.sub("", column_name)) or column_name.strip().casefold()
    return "_".join(name.replace("=", " ").split())


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Quote and truncate user-supplied strings for a message."""
    quoted = [repr(str(name)[:60]) for name in names]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


@dataclass(frozen=True)
class ColumnMatcher:
    """Finds the column that has one role.

    Attributes:
        role: The role, for messages.
        hint: How to select the column explicitly, for messages.
        tiers: Groups of space-separated normalized names. An earlier tier takes precedence.
        explicit_name: A name from the options, which overrides `tiers`.
    """

    role: str
    hint: Template | str
    tiers: tuple[str, ...] = ()
    explicit_name: str | None = None

    def override_name(self, explicit_name: str | None) -> Self:
        return replace(self, explicit_name=explicit_name)

    def match_columns(self, column_names: Sequence[str]) -> list[str]:
        """Return every column in the first tier that matches any."""
        explicit_name = self.explicit_name
        if explicit_name and explicit_name in column_names:
            return [explicit_name]
        tiers = self.tiers if explicit_name is None else (normalize_column_name(explicit_name),)
        for keys in map(str.split, tiers):
            if matches := [name for name in column_names if normalize_column_name(name) in keys]:
                return matches
        return []

    def find_column(self, column_names: Sequence[str], table_name: str) -> str | None:
        """Return the only match, or None. Raise if several match, or `explicit_name` does not."""
        matches = self.match_columns(column_names)
        if len(matches) > 1:
            raise InputError(
                t"In {table_name}, {format_names(matches)} could each be the {self.role}. "
                t"{self.hint}"
            )
        if not matches and self.explicit_name is not None:
            raise InputError(
                t"There is no column {self.explicit_name!r} in {table_name}, only "
                t"{format_names(column_names)}. {self.hint}"
            )
        return matches[0] if matches else None

    def require_column(self, column_names: Sequence[str], table_name: str) -> str:
        """Like `find_column`, but raise if no column matches."""
        if (column_name := self.find_column(column_names, table_name)) is None:
            hint = self.hint
            if len(column_names) == 1:
                hint = t"If those are several columns, set {Parameter('sep')}. {hint}"
            raise InputError(
                t"Cannot determine which column of {table_name} is the {self.role}. "
                t"It has {format_names(column_names)}. {hint}"
            )
        return column_name


def _build_id_tiers(noun: str, synonyms: str) -> tuple[str, ...]:
    return f"{noun}id", noun, " ".join(f"{synonym}id" for synonym in synonyms.split()), synonyms


USER_ID_MATCHER = ColumnMatcher(
    "user id",
    t"Set {Parameter('user_col')}. If the file has no header row, pass one, such as "
    t"{Parameter('header', 'user,item,rating,timestamp')}.",
    (
        *_build_id_tiers(
            "user", "customer person visitor member reader client account reviewer profile"
        ),
        "uid username",
    ),
)
ITEM_ID_MATCHER = ColumnMatcher(
    "item id",
    t"Set {Parameter('item_col')}.",
    (
        *_build_id_tiers(
            "item",
            "product movie article content book song track video news post game film anime "
            "business recipe clickarticle",
        ),
        "iid sku asin isbn stockcode",
        "artistid",
    ),
)
TIME_MATCHER = ColumnMatcher(
    "time",
    t"Set {Parameter('time_col')}, or use {Parameter('time_col', 'none')} for file order.",
    (
        "timestamp",
        "datetime eventtime eventtimestamp clicktimestamp clicktime unixtime unixreviewtime ts "
        "timestampms createdat occurredat ratedat viewedat clickedat",
        "date eventdate orderdate invoicedate purchasedate",
        "time",
    ),
)
_VALUE_HINT = (
    t"Set {Parameter('value_col')}, or use {Parameter('value_col', 'none')} if every row is a like."
)
RATING_MATCHER = ColumnMatcher(
    "rating",
    _VALUE_HINT,
    (
        "rating",
        "ratings stars score overall bookrating userrating liked like",
        "clicked click isclick label value",
    ),
)
EVENT_TYPE_MATCHER = ColumnMatcher(
    "event type",
    _VALUE_HINT,
    (
        "eventtype",
        "event eventname action actiontype interaction interactiontype behavior behaviour "
        "behaviortype feedback",
        "type",
    ),
)


def make_id_matcher(
    entity_type: EntityType, hint: Template | str, preferred_name: str | None = None
) -> ColumnMatcher:
    """Return the matcher of the id column in a table of users or items.

    `preferred_name` is the name of that column in another table.
    """
    matcher = USER_ID_MATCHER if entity_type == "user" else ITEM_ID_MATCHER
    noun_id, noun, synonym_ids, *other_tiers = matcher.tiers
    preferred_key = normalize_column_name(preferred_name or "")
    tiers = (preferred_key, noun_id, synonym_ids, "id", noun, *other_tiers)
    return ColumnMatcher(f"{entity_type} id", hint, tiers)
