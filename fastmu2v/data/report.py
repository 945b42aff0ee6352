"""What `prepare` detected and counted."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TextLayout:
    """The detected or configured layout of a delimited text file."""

    encoding: str
    separator: str
    skipped_line_count: int  # lines above the first data row, including the header


@dataclass(frozen=True, kw_only=True)
class TableReport:
    """How one input table was read.

    Attributes:
        source: The table's path, or a description such as "the events".
        layout: The layout of a text file; None for any other source.
        row_count: The number of data rows, including dropped ones.
        dropped_counts: The number of dropped rows, by reason.
    """

    source: str
    layout: TextLayout | None
    row_count: int
    dropped_counts: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class PreparationReport:
    """The report on the events. Updates do not change it.

    Attributes:
        table: How the table was read.
        unused_columns: The columns that have no role and supply no labels.
        like_count: The number of events that are likes.
        is_positive_inferred: Whether the rule for a like was inferred from the rating scale.
        preset: The name of the preset, if one was used.
        is_demo: Whether this is the generated demo data.
    """

    table: TableReport
    unused_columns: tuple[str, ...]
    like_count: int
    is_positive_inferred: bool = False
    preset: str | None = None
    is_demo: bool = False


@dataclass(frozen=True, kw_only=True)
class FieldReport:
    """The report on one column of users or items."""

    column_name: str
    reason: str  # why its treatment was selected
    label_count: int | None  # None unless its encoder is a label source


@dataclass(frozen=True, kw_only=True)
class JoinReport:
    """How a table of users or items was read, and how its ids match those of the events."""

    table: TableReport
    joined_count: int  # ids in both
    missing_count: int  # ids that have events but no row in the table


@dataclass(frozen=True, kw_only=True)
class EntityReport:
    """The report on the users or the items. Updates do not change it."""

    cold_count: int  # ids that have no events
    join: JoinReport | None  # None without a table
    fields: Mapping[str, FieldReport]
