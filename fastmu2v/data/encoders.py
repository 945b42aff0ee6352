"""Field encoders, which convert one cell to its labels. Imports nothing heavy."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from fastmu2v.data.columns import normalize_field_name
from fastmu2v.data.values import TRUE_VALUES, normalize_text, normalize_value, parse_number

TEXT_TREATMENTS = ("text", "title", "url")

_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_LIST_ELEMENT = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"]+)""")


def format_label(field_name: str, value: object) -> str:
    """Return the normalized `field=value` string that a vocabulary stores."""
    return f"{normalize_field_name(field_name)}={normalize_value(value)}"


def split_values(text: str, separators: str) -> list[str]:
    """Return the normalized values in `a|b`, or in a Python or JSON list literal."""
    if text == "[]" or (text[:2] in ("['", '["') and text.endswith("]")):
        parts = ["".join(groups) for groups in _LIST_ELEMENT.findall(text[1:-1])]
    else:
        parts = re.split(f"[{re.escape(separators)}]", text) if separators else [text]
    return [value for part in parts if (value := normalize_value(part))]


@dataclass(frozen=True, kw_only=True)
class FieldEncoder:
    """How one column of users or items becomes labels. The base class extracts none.

    Attributes:
        treatment: The name that selects this encoder in the `treat` option.
        is_label_source: Whether the column is scanned for labels, and their count reported.
        is_case_sensitive: Whether `extract_labels` needs the value before normalization.
    """

    treatment: str
    is_label_source: ClassVar[bool] = True
    is_case_sensitive: ClassVar[bool] = False

    @property
    def ordinal_values(self) -> Iterable[object]:
        """Every possible label value in ascending order; empty for an unordered field."""
        return ()

    def extract_labels(self, field_name: str, value: object) -> list[str]:
        """Return the labels in one cell, with repeats."""
        if not (text := normalize_value(value)):
            return []
        return [f"{field_name}={part}" for part in self._extract_values(text, value)]

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        """Return the label values in a cell. `text` is `value`, normalized and not blank."""
        return ()


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder(FieldEncoder):
    """One label for each value. Any character of `separators` delimits values in a cell."""

    treatment: str = field(default="category", init=False)
    separators: str = "|"

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        return split_values(text, self.separators)


@dataclass(frozen=True, kw_only=True)
class BucketEncoder(FieldEncoder):
    """One label for the bucket that contains a number.

    Attributes:
        edges: Ascending boundaries. Each is the inclusive lower bound of a bucket.
        is_integral: Whether all values and edges are integers, so names give inclusive ranges.
        decimal_mark: "." or ",", for numbers that are stored as text.
    """

    treatment: str = field(default="number", init=False)
    edges: tuple[float, ...]
    is_integral: bool
    decimal_mark: str

    @property
    def ordinal_values(self) -> list[str]:
        return [self._format_bucket(index) for index in range(len(self.edges) + 1)]

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        decimal_mark = self.decimal_mark if isinstance(value, str) else "."
        number = parse_number(normalize_text(value), decimal_mark)
        return [] if number is None else [self._format_bucket(bisect_right(self.edges, number))]

    def _format_bucket(self, index: int) -> str:
        edges = self.edges
        if not edges:
            return "any"
        if index == 0:
            return f"under {edges[0]:.12g}"
        if index == len(edges):
            return f"{edges[-1]:.12g} and up"
        low, high = edges[index - 1], edges[index] - self.is_integral
        return f"{low:.12g}" if low == high else f"{low:.12g} to {high:.12g}"


@dataclass(frozen=True, kw_only=True)
class FlagEncoder(FieldEncoder):
    """The label `field=yes` for a true value, as in a one-hot column."""

    treatment: str = field(default="flag", init=False)

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        return ["yes"] if text in TRUE_VALUES else []


@dataclass(frozen=True, kw_only=True)
class YearEncoder(FieldEncoder):
    """One label for the first four-digit number in a cell."""

    treatment: str = field(default="year", init=False)

    @property
    def ordinal_values(self) -> range:
        return range(1000, 2200)

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        return _YEAR.findall(text)[:1]


@dataclass(frozen=True, kw_only=True)
class TextEncoder(FieldEncoder):
    """One label for each token. `treatment` is one of `TEXT_TREATMENTS`."""

    min_word_length: int
    letters_only: bool

    def _extract_values(self, text: str, value: object) -> Iterable[str]:
        from fastmu2v.data.tokenizer import extract_url_text, strip_html, tokenize_text

        content = extract_url_text(text) if self.treatment == "url" else strip_html(text)
        return tokenize_text(normalize_value(content), self.min_word_length, self.letters_only)


@dataclass(frozen=True, kw_only=True)
class UserAgentEncoder(FieldEncoder):
    """The labels `os=...` and `browser=...`, whatever the name of the field."""

    treatment: str = field(default="agent", init=False)
    is_case_sensitive: ClassVar[bool] = True

    def extract_labels(self, field_name: str, value: object) -> list[str]:
        if not normalize_value(value):
            return []
        from fastmu2v.data.tokenizer import parse_user_agent

        return [format_label(*part) for part in parse_user_agent(str(value).strip()).items()]


@dataclass(frozen=True, kw_only=True)
class IdEncoder(FieldEncoder):
    """A column that is treated as "id", but is not its table's id column. It has 0 labels."""

    treatment: str = field(default="id", init=False)


@dataclass(frozen=True, kw_only=True)
class NullEncoder(FieldEncoder):
    """No labels. `treatment` is "ignore", or names an attribute: "name" or "embedding"."""

    is_label_source: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class PublicationTimeEncoder(NullEncoder):
    """The `published` attribute. With no `time_format`, each table's format is detected."""

    treatment: str = field(default="published", init=False)
    time_format: str | None = None


def make_parameterless_encoder(treatment: str) -> FieldEncoder:
    """Return the encoder of a treatment that has no parameters, or raise `ValueError`."""
    match treatment:
        case "flag":
            return FlagEncoder()
        case "year":
            return YearEncoder()
        case "agent":
            return UserAgentEncoder()
        case "id":
            return IdEncoder()
        case "name" | "embedding" | "ignore":
            return NullEncoder(treatment=treatment)
    raise ValueError(f"the treatment {treatment!r} is unknown")
