"""What `prepare` decided and `update` remembers. Later tables are read according to these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fastmu2v.data.columns import normalize_column_name, normalize_field_name
from fastmu2v.data.encoders import FieldEncoder, TextEncoder
from fastmu2v.data.options import split_names
from fastmu2v.data.values import normalize_value


@dataclass(frozen=True, kw_only=True)
class EventSchema:
    """How a table of events is read. The defaults describe a data set that was not prepared.

    Attributes:
        columns: Column names by role: "user", "item" and any of "time", "value" and "weight".
        positive: The rule for a like, such as ">=4", "like,follow" or "all".
        event_types: The names that `Dataset.values` indexes; None unless it holds event types.
        latest_wins: Whether the last event of a pair decides if it is liked.
        time_format: The format of the time column; None without one.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    positive: str = "all"
    event_types: tuple[str, ...] | None = None
    latest_wins: bool = False
    time_format: str | None = None

    @property
    def column_options(self) -> dict[str, str]:
        """The options of `prepare` that select exactly these columns."""
        options = {f"{role}_col": name for role, name in self.columns.items()}
        return {"time_col": "none", "value_col": "none"} | options

    @property
    def positive_types(self) -> list[str] | None:
        """The event types that are likes; None for ratings, or if every type is a like."""
        if not self.event_types or self.positive == "all":
            return None
        return [normalize_value(name) for name in split_names(self.positive)]


@dataclass(frozen=True, kw_only=True)
class EntitySchema:
    """How a table of users or items is read. The defaults describe one that was not prepared.

    Attributes:
        id_column: The name of the id column.
        encoders: The encoder of each field, by field name.
        stop_words: The sorted words that text fields omit.
    """

    id_column: str | None = None
    encoders: Mapping[str, FieldEncoder] = field(default_factory=dict)
    stop_words: tuple[str, ...] = ()

    @cached_property
    def text_fields(self) -> tuple[str, ...]:
        """The fields whose labels are the tokens of a text, a title or a URL."""
        encoders = self.encoders.items()
        return tuple(name for name, encoder in encoders if isinstance(encoder, TextEncoder))

    def find_field(self, name: str) -> str | None:
        """Return the field that best matches `name`, or None. `genres` matches `genre`."""
        for normalize in (normalize_field_name, normalize_column_name, _normalize_singular):
            key = normalize(name)
            for field_name in self.encoders:
                if normalize(field_name) == key:
                    return field_name
        return None


@dataclass(frozen=True, kw_only=True)
class UpdateState:
    """What updates have recorded. The defaults describe a data set that was never updated.

    Attributes:
        origin_fingerprint: The fingerprint before the first update.
        batch_digests: The digests of the latest tables of events without times, oldest first.
        removed_item_digests: The digests of removed item ids, sorted and joined by spaces. It is
            one string so that loading does not create an object for each.
    """

    origin_fingerprint: str | None = None
    batch_digests: tuple[str, ...] = ()
    removed_item_digests: str = ""


def _normalize_singular(name: str) -> str:
    return normalize_column_name(name).removesuffix("s")
