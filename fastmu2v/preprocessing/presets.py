"""Public data sets, each as the arguments that `prepare` needs for it."""

import hashlib
import io
import os
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastmu2v.errors import InputError
from fastmu2v.messages import Command, Parameter
from fastmu2v.readers.headers import ReadOptions
from fastmu2v.readers.tables import read_table
from fastmu2v.settings import validate_choice

MOVIELENS_URL = "https://files.grouplens.org/datasets/movielens/ml-100k.zip"
MOVIELENS_MD5 = "0e33842e24a9c977be4e0107933c0723"
_MAX_DOWNLOAD_BYTES = 2**24  # the archive has 5 MB

type Arguments = dict[str, Any]


def load_preset(name: str, directory: Any, overrides: Arguments) -> Arguments:
    """Return the preset's arguments for `prepare`, with the non-None `overrides` applied."""
    validate_choice("preset", name, list(PRESETS))
    if directory is None and name == "movielens-100k":
        directory = download_movielens()
    if not isinstance(directory, str | os.PathLike) or not Path(directory).expanduser().is_dir():
        cause = "none was passed" if directory is None else f"{str(directory)[:200]} is not one"
        raise InputError(
            t"{Parameter('preset', name)} reads a directory, and {cause}. "
            t"Pass it as the first argument of {Command('prepare')}."
        )
    arguments = PRESETS[name](Path(directory).expanduser())
    overrides = {option: value for option, value in overrides.items() if value is not None}
    # The preset's treatments do not apply to a table or to fields that are overridden.
    treat = {
        column: treatment
        for column, treatment in arguments.get("treat", {}).items()
        if not {f"{column[:4]}s", f"{column[:4]}_fields"} & overrides.keys()
    }
    if overrides.get("value_col") and "positive" not in overrides:
        arguments.pop("positive", None)
    return arguments | overrides | {"treat": treat | dict(overrides.get("treat", {}))}


def _load_movielens(directory: Path) -> Arguments:
    """MovieLens 100K, by GroupLens (Harper and Konstan, 2015)."""

    def read_file(name: str, header: Sequence[str]) -> pa.Table:
        path = _find_file(directory, name)
        return _read_file(path, header=header, sep="|", encoding="latin-1")

    genres = read_file("u.genre", ["name", "number"])["name"].to_pylist()
    users = read_file("u.user", ["user_id", "age", "gender", "occupation", "zip"])
    items = read_file("u.item", ["item_id", "title", "year", "video", "url", *genres])
    flags = zip(*(items[genre].to_pylist() for genre in genres), strict=True)
    item_genres = [
        [genre for genre, flag in zip(genres, row, strict=True) if flag == "1"] for row in flags
    ]
    return {
        "events": _find_file(directory, "u.data"),
        "header": "user_id,item_id,rating,timestamp",
        "positive": ">=4",
        "users": users.drop_columns("zip"),
        "items": items.select(["item_id", "title", "year"]).append_column("genre", [item_genres]),
        "treat": {"user.age": range(10, 80, 10), "item.title": "name", "item.year": "year"},
    }


def _load_deskdrop(directory: Path) -> Arguments:
    """CI&T's Deskdrop, published by Gabriel Moreira."""
    events = _read_file(_find_file(directory, "users_interactions.csv*"))
    fields = {"userAgent": "user_agent", "userRegion": "region", "userCountry": "country"}
    items = _read_file(_find_file(directory, "shared_articles.csv*", "article_titles.csv*"))
    treat = {"user.user_agent": "agent", "item.title": "title"}
    if "url" in items.column_names:
        items = items.filter(pc.equal(items["eventType"], "CONTENT SHARED"))
        items = items.select(["contentId", "title", "url", "timestamp"])
        treat |= {"item.title": "name", "item.url": "url"}
    return {
        "events": events.rename_columns([fields.get(name, name) for name in events.column_names]),
        "positive": "LIKE,COMMENT CREATED,BOOKMARK,FOLLOW",
        "user_fields": list(fields.values()),
        "items": items,
        "treat": treat,
    }


def _load_globo(directory: Path) -> Arguments:
    """News clicks on Globo.com (Moreira et al., 2018 and 2019)."""
    fields = ["environment", "device", "os", "country", "region"]
    return {
        "events": _find_file(directory, "clicks.parquet"),
        "user_fields": fields,
        "treat": {f"user.{field}": "category" for field in fields},
    }


def _load_caixin(directory: Path) -> Arguments:
    """News clicks on Caixin, March 2014."""
    return {
        "events": _find_file(directory, "clicks.csv*"),
        "items": _find_file(directory, "articles.csv*"),
    }


PRESETS: dict[str, Callable[[Path], Arguments]] = {
    "movielens-100k": _load_movielens,
    "deskdrop": _load_deskdrop,
    "globo": _load_globo,
    "caixin": _load_caixin,
}


def _find_file(directory: Path, *patterns: str) -> Path:
    for pattern in patterns:
        if paths := sorted(directory.glob(pattern)):
            return paths[0]
    names = " or ".join(pattern.rstrip("*") for pattern in patterns)
    raise InputError(f"{directory} has no {names}. Pass the directory with the preset's files.")


def _read_file(
    path: Path, *, header: Sequence[str] = (), sep: str = ",", encoding: str = "utf-8"
) -> pa.Table:
    options = ReadOptions(id_matchers=[], header=header, sep=sep, encoding=encoding)
    return read_table(path, path.name, options).data


def download_movielens() -> Path:
    """Return the cache directory of MovieLens 100K, and download it if it is absent."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fastmu2v"
    directory = cache_directory / "ml-100k"
    if directory.is_dir():
        return directory
    hint = (
        t"Download and extract it, then pass the directory ml-100k to {Command('prepare')} with "
        t"{Parameter('preset', 'movielens-100k')}."
    )
    try:
        with urllib.request.urlopen(MOVIELENS_URL, timeout=30) as response:
            archive = response.read(_MAX_DOWNLOAD_BYTES)
        if hashlib.md5(archive, usedforsecurity=False).hexdigest() != MOVIELENS_MD5:
            raise InputError(t"The download of {MOVIELENS_URL} has the wrong checksum. {hint}")
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(temporary_directory)
            (Path(temporary_directory) / directory.name).rename(directory)  # atomic
    except (OSError, HTTPException) as error:
        if not directory.is_dir():  # otherwise another process has just downloaded it
            raise InputError(t"Cannot fetch {MOVIELENS_URL}: {error}. {hint}") from None
    return directory
