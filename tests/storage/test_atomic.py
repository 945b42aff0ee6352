"""`write_atomically` replaces a file completely or not at all."""

import errno
import os
import stat

import pytest

from fastmu2v.errors import StorageError
from fastmu2v.storage.atomic import write_atomically

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "result.csv").write_bytes(b"old")
    return tmp_path / "result.csv"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_new_file_appears_when_the_block_ends(tmp_path):
    with write_atomically(str(tmp_path / "result.csv")) as file:
        file.write(b"new")
        assert not (tmp_path / "result.csv").exists()
    assert read_files(tmp_path) == {"result.csv": b"new"}


def test_existing_file_is_replaced_when_the_block_ends(path):
    with write_atomically(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert read_files(path.parent) == {"result.csv": b"new"}


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (ValueError(), ValueError),
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), StorageError),
    ],
)
def test_error_keeps_the_old_content_and_leaves_no_temporary_file(path, error, expected_type):
    with pytest.raises(expected_type), write_atomically(path) as file:
        file.write(b"partial")
        raise error
    assert read_files(path.parent) == {"result.csv": b"old"}


@pytest.mark.parametrize(
    "relative_path",
    [
        "missing/result.csv",
        "directory",
        "result.csv/nested.csv",
    ],
)
def test_unwritable_path_raises_storage_error_with_the_path(path, relative_path):
    (path.parent / "directory").mkdir()
    target = path.parent / relative_path
    with pytest.raises(StorageError) as caught, write_atomically(target):
        pass
    assert f"Cannot write {target}: " in str(caught.value)
    assert {entry.name for entry in path.parent.rglob("*")} == {"directory", "result.csv"}


@requires_posix
def test_existing_file_keeps_its_permissions(path):
    path.chmod(0o600)
    with write_atomically(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@requires_posix
def test_symbolic_link_keeps_its_target(path):
    link = path.with_name("link.csv")
    link.symlink_to(path)
    with write_atomically(link) as file:
        file.write(b"new")
    assert link.is_symlink() and path.read_bytes() == b"new"
