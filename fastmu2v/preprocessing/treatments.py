"""Resolve the `treat` option, and fit the encoder that a treatment specifies."""

import math
import re
from contextlib import suppress

import numpy as np

from fastmu2v.data.columns import EntityType, format_names, normalize_column_name
from fastmu2v.data.encoders import (
    TEXT_TREATMENTS,
    BucketEncoder,
    CategoryEncoder,
    FieldEncoder,
    PublicationTimeEncoder,
    TextEncoder,
    make_parameterless_encoder,
)
from fastmu2v.data.options import PrepareOptions, Treatment
from fastmu2v.data.schema import EntitySchema
from fastmu2v.errors import SettingError
from fastmu2v.messages import Parameter
from fastmu2v.preprocessing.columns import EntityColumn
from fastmu2v.preprocessing.inference import DEFAULT_BUCKET_COUNT
from fastmu2v.readers.parsing import detect_column_decimal_mark, parse_numbers

TREATMENTS = (
    *("category", "number", "flag", "year", "agent", *TEXT_TREATMENTS),  # these produce labels
    *("name", "published", "embedding", "id", "ignore"),
)


def get_explicit_treatments(
    options: PrepareOptions, entity_type: EntityType
) -> dict[str, Treatment]:
    """Return the entries of `treat` that apply, by normalized name. `user.age` is for users."""
    other_prefix = "item." if entity_type == "user" else "user."
    return {
        normalize_column_name(name.removeprefix(f"{entity_type}.")): treatment
        for name, treatment in options.treat.items()
        if not name.startswith(other_prefix)
    }


def validate_treated_columns(
    options: PrepareOptions, user_schema: EntitySchema, item_schema: EntitySchema
) -> None:
    """Raise if a key of `treat` matches no column, so that a typo is not silently ignored."""
    schemas_by_prefix = {"user": user_schema, "item": item_schema}
    for key in options.treat:
        prefix, _, column_name = key.partition(".")
        if column_name and prefix in schemas_by_prefix:
            schemas = [schemas_by_prefix[prefix]]
        else:
            schemas, column_name = [user_schema, item_schema], key
        names = [name for schema in schemas for name in (schema.id_column or "", *schema.encoders)]
        if normalize_column_name(column_name) not in map(normalize_column_name, names):
            raise SettingError(
                t"{Parameter('treat')} names {key!r}, which is not a column of the users or "
                t"items. They have {format_names(names, 30)}."
            )


def fit_encoder(
    column: EntityColumn, treatment: Treatment, options: PrepareOptions
) -> FieldEncoder:
    """Return the encoder for `treatment`, which is `name`, `name:argument` or bucket edges."""
    specification = str(treatment) if np.isscalar(treatment) else ",".join(map(str, treatment))
    name, colon, argument = specification.partition(":")
    match name := name.strip().lower():
        case "category":
            return CategoryEncoder(separators=argument) if colon else CategoryEncoder()
        case "published":
            return PublicationTimeEncoder(time_format=argument or None)
        case _ if name in TEXT_TREATMENTS:
            return TextEncoder(
                treatment=name,
                min_word_length=options.min_word_length,
                letters_only=options.letters_only,
            )
        case _ if name == "number" or name not in TREATMENTS:
            return _fit_buckets(column, specification, options.decimal)
    return make_parameterless_encoder(name)


def _fit_buckets(
    column: EntityColumn, specification: str, decimal_mark: str | None
) -> BucketEncoder:
    """`specification` is `number`, `number:10` for ten quantile buckets, or the edges."""
    quantile_match = re.fullmatch(r"\s*number(?::([1-9]\d{0,3}))?\s*", specification.lower())
    edges = [] if quantile_match else _parse_edges(column.name, specification)
    codes, distinct_values = column.dictionary
    decimal_mark = decimal_mark or detect_column_decimal_mark(distinct_values, column.description)
    values = parse_numbers(distinct_values, decimal_mark, column.description)[0][codes]
    values = values[np.isfinite(values)]
    if quantile_match and len(values):
        quantiles = np.linspace(0, 1, int(quantile_match[1] or DEFAULT_BUCKET_COUNT) + 1)[1:-1]
        edges = np.unique(np.quantile(values, quantiles, method="higher")).tolist()
        if edges and edges[0] == values.min():  # a frequent minimum, such as 0, gets one bucket
            larger_values = values[values > values.min()]
            next_edges = [float(larger_values.min())] if len(larger_values) else []
            edges = sorted({*edges[1:], *next_edges})
    is_integral = bool((values % 1 == 0).all()) and all(edge % 1 == 0 for edge in edges)
    return BucketEncoder(edges=tuple(edges), is_integral=is_integral, decimal_mark=decimal_mark)


def _parse_edges(column_name: str, specification: str) -> list[float]:
    with suppress(ValueError):
        edges = sorted({float(text) for text in specification.split(",")})
        if all(map(math.isfinite, edges)):
            return edges
    raise SettingError(
        t"{Parameter('treat', {column_name: specification})} is unknown. Use one of "
        t"{', '.join(TREATMENTS)}, or bucket edges, such as 20,30,40."
    )
