"""Making local files outlast a loss of power."""

import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from noniid_lib.storage.store import folders_of
from noniid_lib.threads import in_threads

_THREADS = 16
_LARGE = 2**18


def sync(path: str) -> None:
    _with_open(path, os.fsync, os.O_RDWR)  # Windows flushes only what is open for writing


def sync_folder(path: str) -> None:
    with suppress(OSError):  # Windows and several network file systems can't
        _with_open(path, os.fsync)


def start_flush(file: int, size: int) -> None:
    """Let the disk take a large file while the next is being encoded. For a small one that costs more."""
    if sys.platform == "linux" and size >= _LARGE:
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def uncache(folder: str, paths: Collection[str]) -> None:
    for path in paths:
        _with_open(f"{folder}/{path}", lambda file: start_flush(file, os.fstat(file).st_size))


def flush(folder: str, paths: Collection[str]) -> None:
    every = [(sync, path) for path in paths] + [(sync_folder, path) for path in (*folders_of(paths), "")]
    threads = min(len(every), _THREADS)

    def flush_share(first: int) -> None:
        for call, path in every[first::threads]:
            call(f"{folder}/{path}")

    list(in_threads(flush_share, range(threads), threads))
    if sys.platform == "darwin":  # there, fsync stops short of the drive's own cache
        import fcntl

        with suppress(OSError):  # network volumes don't offer it
            _with_open(folder, lambda file: fcntl.fcntl(file, fcntl.F_FULLFSYNC))


def _with_open(path: str, call: Callable[[int], object], mode: int = os.O_RDONLY) -> None:
    file = os.open(path, mode)
    try:
        call(file)
    finally:
        os.close(file)
