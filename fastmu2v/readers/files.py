"""Find, decompress and decode the files of a table."""

import glob
import re
import shutil
import sys
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

from fastmu2v.data.columns import format_names
from fastmu2v.errors import InputError
from fastmu2v.messages import Parameter

_COMPRESSION_SUFFIXES = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "sheet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], "text"),
}
_CHUNK_SIZE = 2**20
_LINE_OF_SPACES = re.compile(r"\n  *(?=\n)")


def find_parts(source: str, temporary_directory: Path) -> list[Path]:
    """Return the files of a path, a directory or a glob, with `part-2` before `part-10`.

    Pipes are copied, and zip archives extracted, into `temporary_directory`.
    """
    path = Path(source).expanduser()
    if source == "-" or path.is_fifo():  # can be read only once
        with sys.stdin.buffer if source == "-" else path.open("rb") as pipe:
            return [_copy_stream(pipe, temporary_directory / "piped")]
    parts = [path] if path.is_file() else _list_parts(source, path)
    return [
        _extract_zip(part, temporary_directory) if part.suffix.lower() == ".zip" else part
        for part in parts
    ]


def get_file_format(path: Path) -> str:
    return _FORMATS.get(_get_format_suffix(path), "text")


def decode_file(path: Path, output_path: Path, encoding: str | None) -> str:
    """Write a decompressed UTF-8 copy with LF line endings. Return the source's encoding."""
    encoding = encoding or _detect_encoding(path)
    # `utf-8-sig` reads UTF-8 with or without a byte-order mark.
    codec = "utf-8-sig" if encoding.lower().replace("_", "-") in ("utf-8", "utf8") else encoding
    try:
        with (
            _open_file(path, "rt", encoding=codec) as file,
            output_path.open("w", encoding="utf-8", newline="") as output,
        ):
            while chunk := file.read(_CHUNK_SIZE) + file.readline(_CHUNK_SIZE):
                # Fixed-width exports pad with NULs, and a line of spaces counts as empty.
                output.write(_LINE_OF_SPACES.sub("\n", "\n" + chunk.replace("\0", ""))[1:])
    except UnicodeError:
        raise _make_decoding_error(path, f"is not valid {encoding}") from None
    return encoding


def _list_parts(source: str, path: Path) -> list[Path]:
    if path.is_dir():
        parts = [
            part
            for part in path.rglob("*")
            if _get_format_suffix(part) in _FORMATS
            and not any(name[0] in "._" for name in part.relative_to(path).parts)
        ]
    else:
        parts = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    parts = sorted(filter(Path.is_file, parts), key=_make_natural_sort_key)
    if not parts:
        cause = "contains no table" if path.is_dir() else "does not exist"
        raise InputError(f"{source} {cause}. Pass the path of a CSV, Parquet, JSON or xlsx file.")
    if len({get_file_format(part) for part in parts}) > 1:
        names = format_names(part.name for part in parts)
        raise InputError(
            f"{source} contains files of several formats: {names}. "
            "Pass one file, or a glob such as 'events-*.csv'."
        )
    return parts


def _detect_encoding(path: Path) -> str:
    from charset_normalizer import from_bytes

    with _open_file(path, "rb") as file:
        sample = file.read(_CHUNK_SIZE) + file.readline(_CHUNK_SIZE)  # ends between characters
        if file.read(1) == b"\0":  # in UTF-16 a line ends in two bytes
            sample += b"\0"
    best_match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if best_match is None:
        raise _make_decoding_error(path, "is not text in UTF-8, UTF-16 or cp1252")
    return best_match.encoding.replace("_", "-")


def _make_decoding_error(path: Path, cause: str) -> InputError:
    return InputError(
        t"{path.name} {cause}. Save it as UTF-8, or set {Parameter('encoding')} to its encoding, "
        t"such as cp1252, cp1250, cp1251 or gb18030."
    )


def _open_file(path: Path, mode: str, **options: str) -> AbstractContextManager[IO[Any]]:
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    # Unlike `fsspec.open`, this does not interpret the name as a glob or a URL.
    return OpenFile(LocalFileSystem(), str(path), mode, compression="infer", **options)  # type: ignore[no-any-return]


def _extract_zip(path: Path, temporary_directory: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        names = [
            name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
        ]
        if len(names) != 1:
            raise InputError(
                f"{path} contains {len(names)} files, not one: {format_names(names)}. "
                "Extract it, and pass the file that has the table."
            )
        entry_count = len(list(temporary_directory.iterdir()))
        output_directory = temporary_directory / f"unzipped-{entry_count}"
        output_directory.mkdir()
        with archive.open(names[0]) as member:
            return _copy_stream(member, output_directory / Path(names[0]).name)


def _copy_stream(stream: IO[bytes], output_path: Path) -> Path:
    with output_path.open("wb") as output:
        shutil.copyfileobj(stream, output)
    return output_path


def _get_format_suffix(path: Path) -> str:
    name = Path(path.name.lower())
    return name.with_suffix("").suffix if name.suffix in _COMPRESSION_SUFFIXES else name.suffix


def _make_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
