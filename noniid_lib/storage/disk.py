"""Local disk, by the system's own calls: fsspec can neither flush files nor create a whole one at once."""

from __future__ import annotations

import errno
import glob as globbing
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from stat import S_ISREG
from typing import TYPE_CHECKING

from noniid_lib.storage.durability import flush as flush
from noniid_lib.storage.durability import start_flush, sync
from noniid_lib.storage.store import LINK, Data, Stat, folders_of

if TYPE_CHECKING:
    import pyarrow as pa

_MISSING = (FileNotFoundError, NotADirectoryError)
NO_SUCH_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
UNSUPPORTED = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
"""How a file system says that it has no links."""


def stat(path: str) -> Stat | None:
    try:
        found = os.stat(path)
    except OSError as error:
        if error.errno not in NO_SUCH_PATH:
            raise
        return None
    stamp = f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return Stat(found.st_size, stamp, found.st_mtime) if S_ISREG(found.st_mode) else None


def walk(folder: str) -> dict[str, Stat]:
    return {entry.path: found for _, entry in _beneath(folder) if (found := stat(entry.path))}


def sizes(folder: str) -> dict[str, int]:
    found = {}
    for path, entry in _beneath(folder):
        with suppress(FileNotFoundError):
            found[path] = LINK if entry.is_symlink() else entry.stat().st_size
    return found


def links(folder: str) -> list[str]:
    return [entry.path for _, entry in _beneath(folder) if entry.is_symlink()]


def real_paths(paths: Iterable[str]) -> list[str]:
    """As os.path.realpath, but each folder is looked at once."""

    @cache
    def real(path: str) -> str:
        folder, _, name = path.rpartition("/")
        return os.path.realpath(path) if not folder or os.path.islink(path) else f"{real(folder)}/{name}"

    return list(map(real, paths))


def _beneath(folder: str) -> list[tuple[str, os.DirEntry[str]]]:
    """Files and links at any depth, with their relative paths."""
    found, pending = [], [""]
    while pending:
        within = pending.pop()
        with suppress(*_MISSING), os.scandir(f"{folder}/{within}") as entries:
            for entry in entries:
                if entry.is_symlink() or entry.is_file():
                    found.append((within + entry.name, entry))
                elif entry.is_dir():
                    pending.append(f"{within}{entry.name}/")
    return found


def names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except _MISSING:
        return []


def glob(pattern: str) -> list[str]:
    return globbing.glob(pattern, recursive=True)


def open_file(path: str) -> pa.NativeFile:
    import pyarrow as pa

    return pa.OSFile(path)


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_range(path: str, start: int, stop: int) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.pread(file, stop - start, start)
    finally:
        os.close(file)


def write(path: str, data: Data, to_keep: bool = False) -> None:
    folder = path.rpartition("/")[0]
    try:
        os.mkdir(folder)  # most shards are alone in their folder
    except FileExistsError:
        pass
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
    try:
        file, repeated = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666), False
    except FileExistsError:
        file, repeated = os.open(path, os.O_WRONLY), True
    try:
        size = len(left := memoryview(data).cast("B"))
        while left:
            left = left[os.write(file, left) :]
        if repeated:  # cut afterwards and not first, so that a late repeat of the same write never shortens the file
            os.ftruncate(file, size)
        if to_keep:
            start_flush(file, size)
    finally:
        os.close(file)


def replace(path: str, data: bytes, scratch: str) -> None:
    os.replace(_draft(path, data, scratch), path)
    sync(os.path.dirname(path))


def create(path: str, data: bytes, scratch: str) -> bool:
    draft = _draft(path, data, scratch)
    try:
        os.link(draft, path)
    except FileExistsError:
        return read(path) == data  # NFS repeats a call whose answer it lost
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        # Without hard links (exFAT, many FUSE mounts), only the caller's claim keeps writers apart.
        if os.path.lexists(path):
            return False
        os.rename(draft, path)
    sync(os.path.dirname(path))
    return True


def _draft(path: str, data: bytes, scratch: str) -> str:
    draft = f"{scratch}/{os.urandom(8).hex()}"
    write(draft, data)
    sync(draft)
    _make_durable_folder(os.path.dirname(path))
    return draft


def _make_durable_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
        sync(os.path.dirname(folder))


def move(folder: str, paths: list[str], target: str) -> None:
    _make_durable_folder(os.path.dirname(target))
    if os.path.exists(target):
        for path in paths:
            os.renames(f"{folder}/{path}", f"{target}/{path}")
        flush(target, paths)
    else:
        os.rename(folder, target)
        sync(os.path.dirname(target))


def remove(path: str) -> None:
    with suppress(*_MISSING):
        os.unlink(path)


def remove_files(folder: str, paths: Collection[str]) -> None:
    for path in paths:
        remove(f"{folder}/{path}")
    for within in [*sorted(folders_of(paths), reverse=True), ""]:
        with suppress(OSError):  # it holds something else
            os.rmdir(f"{folder}/{within}")


def remove_tree(folder: str) -> None:
    # Another run may be clearing the same folder. What stays is met again by the next.
    shutil.rmtree(folder, ignore_errors=True)
