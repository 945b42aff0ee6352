"""Limits on input size. Each is far above realistic use."""

from string.templatelib import Template

from fastmu2v.errors import InputError

MAX_EVENTS = 2**32
MAX_IDS = 2**31 - 1  # users, or items
MAX_ID_BYTES = 2_048
MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 2_000_000  # in a text file, this also bounds the entire row
MAX_LABELS_PER_ROW = 20_000
MAX_VOCABULARY_SIZE = 20_000_000
MAX_EMBEDDING_WIDTH = 16_384


def check_limit(count: int, limit: int, subject: str, hint: Template | str) -> None:
    """Raise an `InputError` with both figures if `count` exceeds `limit`."""
    if count > limit:
        raise InputError(t"{subject}: {count:,}, and the limit is {limit:,}. {hint}")
