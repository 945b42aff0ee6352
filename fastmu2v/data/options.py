"""Options for reading tables. Standard library only, so that the CLI starts fast."""

import codecs
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from fastmu2v.errors import SettingError
from fastmu2v.messages import Parameter
from fastmu2v.settings import validate_number

type Treatment = str | Sequence[float]  # the name of a treatment, or bucket edges

_COUNTS = ("min_user_events", "max_user_events", "min_word_length", "min_word_count", "skip")


def split_names(names: str | Sequence[str]) -> list[str]:
    """Return the non-empty names in `"a,b"` or `["a", "b"]`."""
    parts = names.split(",") if isinstance(names, str) else names
    return [name for part in parts if (name := str(part).strip())]


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    """The validated options of `prepare`, which documents each. None means auto-detect."""

    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    value_col: str | None = None
    weight_col: str | None = None
    positive: str | float | Sequence[str] | None = None
    drop_incomplete: bool = False
    min_user_events: int = 1
    max_user_events: int | None = None

    user_fields: str | Sequence[str] = ()
    item_fields: str | Sequence[str] = ()
    treat: Mapping[str, Treatment] = field(default_factory=dict)
    stop_words: str | os.PathLike[str] | Sequence[str] = ()
    min_word_length: int = 2
    min_word_count: int = 1
    letters_only: bool = False

    sep: str | None = None
    skip: int | None = None
    encoding: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    header: str | Sequence[str] = ()
    users_header: str | Sequence[str] = ()
    items_header: str | Sequence[str] = ()

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        validate_option_names("prepare", options, [option.name for option in fields(cls)])
        return cls(**options)

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, validate_number(name, value, int, 0, math.inf))
        if self.sep is not None:
            object.__setattr__(self, "sep", {"\\t": "\t", "tab": "\t"}.get(self.sep, self.sep))
            if not 1 <= len(self.sep.encode()) <= 4 or set(self.sep) & set('"\r\n'):
                raise SettingError(
                    t"{Parameter('sep')} must be 1 to 4 bytes with no quote or line break, such "
                    t"as ';' or tab; got {self.sep!r}."
                )
        if self.decimal not in (None, ".", ","):
            raise SettingError(t"{Parameter('decimal')} must be '.' or ','; got {self.decimal!r}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise SettingError(
                t"{Parameter('encoding')} must be a text encoding, such as utf-8 or cp1250; "
                t"got {self.encoding!r}."
            ) from None


def validate_option_names(
    function_name: str, options: Mapping[str, Any], valid_names: Sequence[str]
) -> None:
    """Raise a `SettingError` that lists `valid_names` if `options` has any other key."""
    if unknown_names := [name for name in options if name not in valid_names]:
        raise SettingError(
            f"{function_name} has no option {unknown_names[0]!r}. It has {', '.join(valid_names)}."
        )


class File(os.PathLike[str]):
    """The path of a text table, with options for reading it. Accepted wherever a table is.

    Example: `fastmu2v.File("ids.csv", encoding="gb18030")`. For this file, its options override
    those of the function that reads it.

    Args:
        path: A file, a directory or a glob.
        sep: The column separator, such as ";" or "tab". None detects it.
        skip: The number of lines to skip before searching for the header.
        encoding: The text encoding. None detects UTF-8, UTF-16 or cp1252.

    Raises:
        SettingError: An option has an invalid value.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        sep: str | None = None,
        skip: int | None = None,
        encoding: str | None = None,
    ) -> None:
        self.path = os.fspath(path)
        options = PrepareOptions(sep=sep, skip=skip, encoding=encoding)
        values = {"sep": options.sep, "skip": options.skip, "encoding": options.encoding}
        self.read_options: dict[str, Any] = {
            name: value for name, value in values.items() if value is not None
        }

    def __fspath__(self) -> str:
        return self.path
