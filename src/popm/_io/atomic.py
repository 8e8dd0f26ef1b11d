"""Replaces a file in one step."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def _existing(path: str) -> os.stat_result | None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    # A rename would replace a pipe, a device or a read-only file without a word.
    if not stat.S_ISREG(old.st_mode):
        raise ValueError(f"path {path!r} is not an ordinary file; give the name of one")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return old


def _inherit(path: str, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # each needs a right that we may lack
                os.chown(path, owner, group)
    with suppress(OSError):  # some file systems have no modes
        os.chmod(path, old.st_mode & 0o777)


def _sync(folder: str) -> None:
    with suppress(OSError):  # not every system can, and the new file is in place by now
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on disk."""
    old, target = _existing(path), os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".popm-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600  # tempfile would ignore the umask
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old is not None:
                _inherit(temporary, old)
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise
    _sync(folder)
