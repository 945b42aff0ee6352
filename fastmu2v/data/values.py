"""Normalize and parse a single cell value. Standard library only."""

import math
import re
import unicodedata
from collections.abc import Iterable

from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter

# `NA` and `none` are not null markers in text: they are Namibia's code and a valid category.
NULL_MARKERS = frozenset({"", "nan", "nat", "null", "n/a", "#n/a", "<na>", "\\n"})
NUMERIC_NULL_MARKERS = NULL_MARKERS | {"na", "none", "-", "–", "—", "?", "unknown"}  # noqa: RUF001
TRUE_VALUES = frozenset({"1", "true", "yes"})
FALSE_VALUES = frozenset({"0", "false", "no"})

INTEGRAL_FLOAT_PATTERN = r"^(-?[0-9]+)\.0+$"
_INVISIBLE_CHARACTERS = re.compile("[\u00ad\u200b\u200e\u200f\ufeff]")
_NUMBER_SYMBOLS = re.compile(r"[$€£¥₹%'’ ]|usd|eur|gbp")  # noqa: RUF001
_NUMBER_PATTERNS = {  # by decimal mark
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}|\d*)"
        rf"([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def normalize_text(value: object) -> str:
    """Normalize case, whitespace and Unicode, so `F` equals `f `. A null marker becomes ""."""
    if value is None:
        return ""
    text = str(value)
    if not text.isascii():
        text = _INVISIBLE_CHARACTERS.sub("", unicodedata.normalize("NFKC", text))
    text = " ".join(text.casefold().split())
    return "" if text in NULL_MARKERS else text


def normalize_value(value: object) -> str:
    """Apply `normalize_text`, and also format 27.0 as 27."""
    text = normalize_text(value)
    if text.endswith("0") and (match := re.match(INTEGRAL_FLOAT_PATTERN, text)):
        return match[1]
    return text


def parse_number(text: str, decimal_mark: str = ".") -> float | None:
    """Return the finite number in a normalized text, or None.

    `decimal_mark` only resolves ambiguous texts, such as 1,234 and 1.234.
    """
    text = _strip_symbols(text)
    for mark, group in (".,", ",.") if decimal_mark == "." else (",.", ".,"):
        if _NUMBER_PATTERNS[mark].fullmatch(text):
            value = float(text.replace(group, "").replace(mark, "."))
            return value if math.isfinite(value) else None
    return None


def detect_decimal_mark(texts: Iterable[str], column_description: str) -> str:
    """Infer a column's decimal mark from those of its normalized texts that are unambiguous."""
    numbers = [_strip_symbols(text) for text in texts]
    point_matches, comma_matches = (
        {*filter(_NUMBER_PATTERNS[mark].fullmatch, numbers)} for mark in ".,"
    )
    if point_matches != comma_matches:
        return "," if len(comma_matches) > len(point_matches) else "."
    # In a column that also has 950, the point in 1.250 may be a thousands separator.
    has_hundreds = any(len(text) == 3 and text.isdigit() for text in point_matches)
    marks = set(",." if has_hundreds else ",")
    if ambiguous := [text for text in numbers if text in point_matches and set(text) & marks]:
        raise InputError(
            t"In {column_description}, {ambiguous[0]!r} could have a decimal mark or a thousands "
            t"separator. Set {Parameter('decimal', ',')} or {Parameter('decimal', '.')} to name "
            t"the decimal mark."
        )
    return "."


def _strip_symbols(text: str) -> str:
    return _NUMBER_SYMBOLS.sub("", text).replace("\N{MINUS SIGN}", "-")
