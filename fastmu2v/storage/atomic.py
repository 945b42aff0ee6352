"""Files that appear complete or not at all. Standard library only, so that the CLI starts fast."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastmu2v.errors import InputError, StorageError


def require_parent_directory(path: Path) -> None:
    """Raise an `InputError`, before any work, unless the directory of the file `path` exists."""
    if not path.resolve().parent.is_dir():
        raise InputError(f"The directory of {path} does not exist. Create it first.")


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block succeeds.

    An existing file keeps its permissions, and a symbolic link keeps its target.

    Raises:
        StorageError: The file cannot be written. `path` is unchanged.
    """
    target = Path(path).resolve()
    temporary_path = target.with_name(f".fastmu2v-{os.urandom(8).hex()}.part")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space or choose another path."
        ) from error
    finally:
        with suppress(OSError):  # it is already renamed, or was never created
            temporary_path.unlink()
