"""A regular file is replaced atomically, and a special file is never replaced."""

import os
import stat

import pytest

from figureground._atomic_write import write_atomically
from figureground.errors import FileError

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs and permissions")


def test_failed_write_keeps_the_old_file_and_no_temporary_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    with pytest.raises(FileError, match=r"model\.npz: disk full"), write_atomically(path) as file:
        file.write(b"new")
        raise OSError("disk full")
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


@posix_only
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_pipe_is_written_and_not_replaced(tmp_path, name):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    (tmp_path / "link").symlink_to(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with write_atomically(tmp_path / name) as file:
            file.write(b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@posix_only
def test_file_permissions_are_preserved(tmp_path):
    path = tmp_path / "background.png"
    path.touch(0o600)
    with write_atomically(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)
