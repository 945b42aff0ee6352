"""Read lists of ids and of (user, item) pairs, from a file or from memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastmu2v.data.columns import ITEM_ID_MATCHER, USER_ID_MATCHER, EntityType, make_id_matcher
from fastmu2v.data.ids import normalize_ids, read_column_ids
from fastmu2v.data.options import PrepareOptions
from fastmu2v.readers.headers import ReadOptions, infer_id_list_header
from fastmu2v.readers.parsing import normalize_type, raise_on_invalid
from fastmu2v.readers.tables import SourceTable, read_table

# Our CSV output prefixes an id such as `@ann` with ', or a spreadsheet would evaluate it.
_ESCAPED_FORMULA = r"^'('* *[=+@-])"
_DEFAULT_OPTIONS = PrepareOptions()


def read_ids(
    source: Any, entity_type: EntityType, options: PrepareOptions = _DEFAULT_OPTIONS
) -> pa.LargeStringArray:
    """Return the ids in a list or a table, in order. A file with one column needs no header."""
    if not _is_table(source):
        return pa.array(normalize_ids(source), pa.large_string())
    hint = f"Name it {entity_type}_id, or pass a file with one id per line."
    matcher = make_id_matcher(entity_type, hint)

    def select_columns(names: list[str], table_name: str) -> list[str]:
        return names if len(names) == 1 else [matcher.require_column(names, table_name)]

    read_options = ReadOptions(
        id_matchers=[matcher],
        select_columns=select_columns,
        infer_header=infer_id_list_header,
        sep=options.sep,
        encoding=options.encoding,
    )
    table = read_table(source, f"the {entity_type}s", read_options)
    ids = _extract_ids(table, table.data.column_names[0])
    return ids.filter(pc.not_equal(ids, ""))


def read_pairs(source: Any) -> tuple[pa.LargeStringArray, pa.LargeStringArray]:
    """Return the user id and the item id of each row, in order. Empty rows are omitted."""
    if isinstance(source, list) and all(isinstance(row, tuple) and len(row) == 2 for row in source):
        source = {"user_id": [user for user, _ in source], "item_id": [item for _, item in source]}
    hint = "Start the file with the header user_id,item_id."
    matchers = [replace(matcher, hint=hint) for matcher in (USER_ID_MATCHER, ITEM_ID_MATCHER)]

    def select_columns(names: list[str], table_name: str) -> list[str]:
        return [matcher.require_column(names, table_name) for matcher in matchers]

    options = ReadOptions(
        id_matchers=matchers, select_columns=select_columns, infer_header=_infer_pair_header
    )
    table = read_table(source, "the pairs", options)
    names = table.data.column_names
    users, items = (_extract_ids(table, name) for name in names)
    blank_masks = [pc.equal(ids, "").to_numpy(zero_copy_only=False) for ids in (users, items)]
    for name, is_blank, is_other_blank in zip(names, blank_masks, blank_masks[::-1], strict=True):
        detail = "where an id is required. Fill it in, or remove the row."
        description = table.describe_column(name)
        raise_on_invalid(is_blank & ~is_other_blank, table.data[name], description, detail)
    return users.filter(~blank_masks[0]), items.filter(~blank_masks[0])


def _infer_pair_header(row: Sequence[str]) -> list[str]:
    is_data = len(row) == 2 and all(any(map(str.isdigit, cell)) for cell in row)
    return ["user_id", "item_id"] if is_data else []


def _is_table(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns")


def _extract_ids(table: SourceTable, name: str) -> pa.LargeStringArray:
    ids = read_column_ids(normalize_type(table.data[name]), table.describe_column(name))
    if table.layout is None:
        return ids
    if table.layout.skipped_line_count:  # the header repeats where files were concatenated
        ids = pc.if_else(pc.equal(ids, name), "", ids)
    return pc.replace_substring_regex(ids, _ESCAPED_FORMULA, r"\1")
