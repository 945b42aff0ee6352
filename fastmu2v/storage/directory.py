"""Directories of arrays that are replaced atomically.

    fastmu2v.json          the manifest: format, kind, metadata, generation and checksums
    generation-<random>/   one Arrow file per array, never changed once written
        verified.json      a cache of which files on this disk have passed every check

A writer fills a new generation, then renames its manifest over the old one.
"""

import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from fastmu2v.errors import StorageError
from fastmu2v.messages import Command
from fastmu2v.storage.array_file import map_file, read_array, write_array
from fastmu2v.storage.migrations import FORMAT_VERSION, StoredKind, migrate_payload
from fastmu2v.storage.schema import Metadata, Payload

MANIFEST_NAME = "fastmu2v.json"

type StrPath = str | os.PathLike[str]
type Validator = Callable[[Payload], object]
"""Raises `ValueError` unless every array has its type and shape, and every index is in range."""

_LOCK_NAME = "fastmu2v.lock"
_VERIFICATION_CACHE_NAME = "verified.json"
_GENERATION_PATTERN = re.compile(r"generation-[0-9a-f]{16}")
_KIND_NAMES = {"dataset": "data set", "model": "model", "checkpoint": "checkpoint"}
_CREATING_COMMANDS = {"dataset": "prepare", "model": "train", "checkpoint": "train"}
# That of the coarsest common file system: an edit this soon after another may keep its mtime.
_MTIME_RESOLUTION_NS = 2 * 10**9


def write_directory(
    directory: StrPath, kind: StoredKind, payload: Payload, validate: Validator | None = None
) -> None:
    """Replace the content of `directory`. With `validate`, the first read need not run it."""
    directory = Path(directory)
    if validate:
        validate(payload)
    with lock_directory(directory, kind):
        _remove_old_generations(directory)  # a killed writer's files may occupy the space we need
        try:
            generation = directory / f"generation-{os.urandom(8).hex()}"
            _write_generation(generation, kind, payload, is_validated=bool(validate))
            _sync_directory(generation)
            _sync_directory(directory)
            (generation / MANIFEST_NAME).replace(directory / MANIFEST_NAME)
            _sync_directory(directory)
        finally:
            _remove_old_generations(directory)


def read_directory(
    directory: StrPath, kind: StoredKind, validate: Validator | None = None
) -> Payload:
    """Return the content in the current format, with read-only, memory-mapped arrays.

    Checksums and `validate` read every byte, so they run only if a file may have changed since it
    last passed them: after an edit, a copy or a move to another disk.
    """
    directory = Path(directory)
    while True:
        manifest = _read_manifest(directory, kind)
        try:
            return _read_generation(directory, kind, manifest, validate)
        except FileNotFoundError as error:
            if _read_manifest(directory, kind) == manifest:  # otherwise a writer just replaced it
                cause = f"{Path(error.filename).name} is missing"
                raise _make_corruption_error(directory, kind, cause) from error
        except (ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise _make_corruption_error(directory, kind, str(error)) from error
        except OSError as error:
            raise StorageError(f"Cannot read {directory}: {_describe_os_error(error)}.") from error


def read_metadata(directory: StrPath, kind: StoredKind) -> Metadata:
    """Return only the metadata, in the current format."""
    manifest = _read_manifest(Path(directory), kind)
    return migrate_payload(kind, Payload(manifest["meta"], {}), manifest["format"]).metadata


def has_manifest(directory: StrPath) -> bool:
    """Return whether a write to `directory` has ever finished."""
    return Path(directory, MANIFEST_NAME).exists()


def clear_directory(directory: StrPath, kind: StoredKind) -> None:
    """Delete the content of `directory`, if it has any."""
    if Path(directory).exists():
        with lock_directory(directory, kind):
            Path(directory, MANIFEST_NAME).unlink(missing_ok=True)
            _remove_old_generations(Path(directory))


def require_writable(directory: StrPath, kind: StoredKind) -> None:
    """Raise before a long run if `write_directory` would reject `directory`. Creates nothing."""
    directory = Path(directory)
    nearest = next(path for path in (directory, *directory.resolve().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise StorageError(f"{nearest} is not a writable directory. Choose another.")
    if nearest == directory:
        _require_replaceable(directory, kind)


@contextmanager
def lock_directory(directory: StrPath, kind: StoredKind) -> Iterator[None]:
    """Wait to be the only writer of `directory`, which must be replaceable. Reentrant."""
    from filelock import FileLock  # slow to import, and readers take no lock

    directory = Path(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        _require_replaceable(directory, kind)
        with FileLock(directory.resolve() / _LOCK_NAME, is_singleton=True):
            _require_replaceable(directory, kind)  # the previous writer may have been the first
            yield
    except OSError as error:
        raise StorageError(
            f"Cannot write the {_KIND_NAMES[kind]} to {directory}: {_describe_os_error(error)}. "
            "Its content is unchanged. Free some space or choose another directory."
        ) from error


def _require_replaceable(directory: Path, kind: StoredKind) -> None:
    """Raise unless `directory` is empty, or holds this `kind` in a format that we can read."""
    names = {path.name for path in directory.iterdir()}
    generations = set(filter(_GENERATION_PATTERN.fullmatch, names))
    # An unparsable manifest counts as a corrupt one of ours if a generation exists.
    expected_names = generations | ({_LOCK_NAME, MANIFEST_NAME} if generations else {_LOCK_NAME})
    manifest = _read_json_object(directory / MANIFEST_NAME)
    if "generation" in manifest:
        _require_compatible(directory, manifest, kind)
    elif foreign_names := names - expected_names:
        raise StorageError(
            f"{directory} contains other files, such as {min(foreign_names)}. "
            "Choose a new or empty directory."
        )


def _require_compatible(directory: Path, manifest: Metadata, kind: StoredKind) -> None:
    if isinstance(version := manifest.get("format"), int) and version > FORMAT_VERSION:
        raise StorageError(
            f"{directory} has format {version}, and this fastmu2v reads up to format "
            f"{FORMAT_VERSION}. Upgrade fastmu2v."
        )
    if (stored_kind := str(manifest.get("kind"))) != kind and stored_kind in _KIND_NAMES:
        raise StorageError(
            f"{directory} contains a {_KIND_NAMES[stored_kind]}, not a {_KIND_NAMES[kind]}. "
            "Choose another directory."
        )


def _write_generation(
    generation: Path, kind: StoredKind, payload: Payload, *, is_validated: bool
) -> None:
    generation.mkdir()
    files = {}
    for key, array in payload.arrays.items():
        path = _get_array_path(generation, key)
        write_array(path, array)
        content = map_file(path)
        files[key] = {"bytes": content.size, "crc32": zlib.crc32(content)}
        # Backdated, so that any later edit changes the mtime.
        os.utime(path, ns=(time.time_ns() - 2 * _MTIME_RESOLUTION_NS,) * 2)
    manifest = {
        "format": FORMAT_VERSION,
        "kind": kind,
        "generation": generation.name,
        "meta": payload.metadata,
        "arrays": files,
    }
    manifest["crc32"] = _compute_checksum(manifest)
    with (generation / MANIFEST_NAME).open("x") as file:
        json.dump(manifest, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    _cache_verification(generation, _stat_files(generation, manifest), is_validated=is_validated)


def _read_manifest(directory: Path, kind: StoredKind) -> Metadata:
    if not has_manifest(directory):
        command = Command(_CREATING_COMMANDS[kind])
        raise StorageError(
            t"There is no {_KIND_NAMES[kind]} in {directory}. Create one with {command}."
        )
    manifest = _read_json_object(directory / MANIFEST_NAME)
    _require_compatible(directory, manifest, kind)
    if manifest.get("crc32") != _compute_checksum(manifest):
        raise _make_corruption_error(directory, kind, f"{MANIFEST_NAME} was edited or truncated")
    return manifest


def _read_generation(
    directory: Path, kind: StoredKind, manifest: Metadata, validate: Validator | None
) -> Payload:
    if not _GENERATION_PATTERN.fullmatch(manifest["generation"]):
        raise ValueError(f"{MANIFEST_NAME} names no generation")
    generation = directory / manifest["generation"]
    identity = _stat_files(generation, manifest)
    verification = _read_json_object(generation / _VERIFICATION_CACHE_NAME)
    is_unchanged = verification.get("identity") == identity
    arrays = {}
    for key, expected in manifest["arrays"].items():
        path = _get_array_path(generation, key)
        try:
            content = map_file(path)
        except FileNotFoundError as error:  # Arrow's has no filename
            raise FileNotFoundError(error.errno, error.strerror, path) from None
        if content.size != expected["bytes"]:
            raise ValueError(f"{path.name} has {content.size:,} bytes, not {expected['bytes']:,}")
        if not is_unchanged and zlib.crc32(content) != expected["crc32"]:
            raise ValueError(f"{path.name} has changed since it was written")
        arrays[key] = read_array(content)
    payload = migrate_payload(kind, Payload(manifest["meta"], arrays), manifest["format"])
    if not is_unchanged or (validate and not verification.get("checked")):
        if validate:
            validate(payload)
        _cache_verification(generation, identity, is_validated=bool(validate))
    return payload


def _stat_files(generation: Path, manifest: Metadata) -> Metadata:
    """Return what changes when a file is edited or copied. No program can set ctime or inode."""
    stats = [_get_array_path(generation, key).stat() for key in manifest["arrays"]]
    files = [[stat.st_mtime_ns, stat.st_size, stat.st_ctime_ns, stat.st_ino] for stat in stats]
    return {"manifest": manifest["crc32"], "files": files}


def _cache_verification(generation: Path, identity: Metadata, *, is_validated: bool) -> None:
    if all(mtime < time.time_ns() - _MTIME_RESOLUTION_NS for mtime, *_ in identity["files"]):
        content = json.dumps({"identity": identity, "checked": is_validated})
        with suppress(OSError):  # a read-only directory is verified on every read
            (generation / _VERIFICATION_CACHE_NAME).write_text(content)


def _remove_old_generations(directory: Path) -> None:
    """Readers keep the files that they have mapped. The next write retries a failed removal."""
    current = _read_json_object(directory / MANIFEST_NAME).get("generation")
    for path in directory.iterdir():
        if _GENERATION_PATTERN.fullmatch(path.name) and path.name != current:
            shutil.rmtree(path, ignore_errors=True)


def _sync_directory(directory: Path) -> None:
    """Make new and renamed entries survive a power failure. Windows cannot open a directory."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _get_array_path(generation: Path, key: str) -> Path:
    return generation / (re.sub(r"[^\w.-]", ".", key) + ".arrow")


def _read_json_object(path: Path) -> Metadata:
    """Return the JSON object in a file, or an empty one if there is none."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {_describe_os_error(error)}.") from error
    return content if isinstance(content, dict) else {}


def _compute_checksum(manifest: Metadata) -> int:
    content = {key: value for key, value in manifest.items() if key != "crc32"}
    return zlib.crc32(json.dumps(content).encode())


def _describe_os_error(error: OSError) -> str:
    return os.strerror(error.errno).lower() if error.errno else str(error)


def _make_corruption_error(directory: Path, kind: StoredKind, cause: str) -> StorageError:
    return StorageError(
        t"The {_KIND_NAMES[kind]} in {directory} is corrupt: {cause}. "
        t"Restore it from a copy, or create it again with {Command(_CREATING_COMMANDS[kind])}."
    )
