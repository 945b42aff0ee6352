"""Infer the default treatment of a column from its name and its values."""

import re

import numpy as np
import pyarrow as pa

from fastmu2v.data.columns import TYPE_SUFFIX, EntityType, normalize_column_name
from fastmu2v.data.encoders import split_values
from fastmu2v.data.values import NUMERIC_NULL_MARKERS, parse_number
from fastmu2v.preprocessing.columns import EntityColumn

DEFAULT_BUCKET_COUNT = 5
_MAX_UNBUCKETED_VALUES = 12  # so few distinct integers gain nothing from buckets
_MAX_CODE_VALUES = 50  # so few distinct integers are codes, unless the name suggests otherwise
_MIN_UNIQUE_ROWS = 20  # rows needed to conclude that a column's values never repeat

_TITLE_NAMES = ("title", "headline", "name", "itemname", "productname", "movietitle", "booktitle")
_PII_NAMES = ("name", "fullname", "firstname", "lastname", "username", "email", "phone", "password")
_PUBLICATION_NAME = re.compile(
    r"(publi(sh|shed|cation)|pub|created?|added|posted)(at|on|date|time)?(ts)?|timestamp|date"
)
_CODE_NAME = re.compile(
    r"\b(ids?|codes?|zip(code)?|post(al|code)|region|country|state|city|area|district|category|"
    r"genre|type|class|group|segment|cluster|brand|store|shop|department|section|channel|author|"
    r"occupation|device|os|tags?|sku|isbn|ean|no)\b"
)
_QUANTITY_NAME = re.compile(
    r"\b(age|years?|price|cost|amount|income|salary|count|num|total|length|duration|runtime|"
    r"minutes|seconds|days|pages|words|weight|height|score|rating|views|votes)\b"
)
_LIST_NAME = re.compile(r"\b(genres?|tags|categories|keywords|topics|interests|labels|skills)\b")
_TEXT_NAME = re.compile(r"\b(description|text|body|summary|abstract|overview|plot|bio|content)$")
_DATE_VALUE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{4})\b|\d{4}-.*t"
)
_VECTOR_VALUE = re.compile(r"\[\s*(-?\d[\d.e+-]*[,\s]+)+-?\d[\d.e+-]*\s*\]")


def infer_treatment(
    column: EntityColumn, entity_type: EntityType, *, is_one_hot: bool
) -> tuple[str, str]:
    """Return the treatment and the reason for it. `is_one_hot` makes a binary column a flag.

    The reasons are stored in `rules`, and so are part of the fingerprint. Do not reword them.
    """
    key, value_type = normalize_column_name(column.name), column.flattened.cells.type
    declared_type = column.name.rpartition(":")[2] if TYPE_SUFFIX.search(column.name) else ""
    if re.fullmatch(r"unnamed\d+|index(level\d+)?", key):
        return "ignore", "has no name"
    if pa.types.is_nested(value_type) or value_type in (pa.binary(), pa.large_binary()):
        return "ignore", "not text"
    has_lists = column.flattened is not column
    if declared_type == "float_seq" or (has_lists and pa.types.is_floating(value_type)):
        return "embedding", "vectors"
    if not column.sample:
        return "ignore", "all blank"
    if entity_type == "user" and key in _PII_NAMES:
        return "ignore", "names a person"
    if entity_type == "item" and key in _TITLE_NAMES:
        return "title", "by its name"
    if entity_type == "item" and _PUBLICATION_NAME.fullmatch(key) and not column.is_binary:
        return "published", "by its name"
    if declared_type.startswith("token"):
        return "category: " if declared_type == "token_seq" else "category", "by its header"
    if column.is_binary:
        return ("flag", "one-hot") if is_one_hot else ("category", "two values")
    return _infer_from_values(column)


def _infer_from_values(column: EntityColumn) -> tuple[str, str]:
    sample = column.sample

    def matches_majority(pattern: re.Pattern[str] | str) -> bool:
        return sum(1 for text in sample if re.match(pattern, text)) > 0.8 * len(sample)

    if matches_majority(_VECTOR_VALUE) and any("." in text for text in sample):
        return "embedding", "vectors"
    if normalize_column_name(column.name) == "useragent" or matches_majority("mozilla/"):
        return "agent", "user agents"
    if matches_majority(r"https?://|www\."):
        if matches_majority(r".*\.(jpe?g|png|gif|webp)"):
            return "ignore", "links to images"
        return "url", "URLs"
    if matches_majority(_DATE_VALUE):
        return "year", "dates"
    name = TYPE_SUFFIX.sub("", column.name)
    name_words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    if _contains_quantities(column, name_words):
        return "number", "quantities"
    return _infer_text_treatment(column, name_words)


def _contains_quantities(column: EntityColumn, name_words: str) -> bool:
    texts = [text for text in column.sample if text not in NUMERIC_NULL_MARKERS]
    number_count = sum(parse_number(text) is not None for text in texts)
    if number_count <= 0.9 * len(texts) or column.flattened is not column:
        return False
    has_code_suffix = name_words.endswith((" id", " code", " group"))
    has_quantity_name = _QUANTITY_NAME.search(name_words) and not has_code_suffix
    if not has_quantity_name:
        if _CODE_NAME.search(name_words) or _LIST_NAME.search(name_words):
            return False
        if any(re.match(r"0\d", text) for text in texts):
            return False
    if not all(text.lstrip("-").isdigit() for text in texts):
        return len(texts) > DEFAULT_BUCKET_COUNT
    is_high_cardinality = len(column.distinct_values) > len(column.cells) / 2
    if has_quantity_name or is_high_cardinality:
        return len(texts) > _MAX_UNBUCKETED_VALUES
    return len(texts) > _MAX_CODE_VALUES


def _infer_text_treatment(column: EntityColumn, name_words: str) -> tuple[str, str]:
    from fastmu2v.data.tokenizer import tokenize_text

    sample, cells = column.sample, column.flattened.cells
    separators = "|,;" if _LIST_NAME.search(name_words) else "|"
    values = [value for text in sample for value in split_values(text, separators)]
    non_null_count = len(cells) - cells.null_count
    # The fraction of cells that are distinct, times the fraction of their parts that are.
    uniqueness = (
        len(column.distinct_values) / non_null_count * len(set(values)) / max(len(values), 1)
    )
    mean_token_count = np.mean([len(list(tokenize_text(value))) for value in values] or [0])
    if mean_token_count > (1.5 if _TEXT_NAME.search(name_words) else 6):
        return "text", "free text"
    is_identifier = all(" " not in value and value.isascii() for value in values)
    if mean_token_count >= 3 and uniqueness > 0.5 and not is_identifier:
        return "text", "free text"
    if uniqueness > 0.95 and non_null_count >= _MIN_UNIQUE_ROWS and len(values) == len(sample):
        return "ignore", "never repeats"
    return f"category:{separators}", "short values"
