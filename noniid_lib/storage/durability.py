"""Making local files outlast a loss of power."""

import ctypes
import fcntl
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress

from noniid_lib.storage.store import folders_of
from noniid_lib.threads import in_threads

_THREADS = 16
_FEW = 32
_LARGE = 2**18


def sync(path: str) -> None:
    """Flush one file or folder."""
    _with_open(path, os.fsync)


def start_flush(file: int, size: int) -> None:
    """Let the disk take a large file while the next is being encoded. For a small one that costs more."""
    if sys.platform == "linux" and size >= _LARGE:
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def uncache(folder: str, paths: Collection[str]) -> None:
    for path in paths:
        _with_open(f"{folder}/{path}", lambda file: start_flush(file, os.fstat(file).st_size))


def flush(folder: str, paths: Collection[str]) -> None:
    # One syncfs takes a quarter of the time of many fsyncs, but also waits for other programs' writes.
    if sys.platform == "linux" and len(paths) > _FEW:
        _with_open(folder, _sync_file_system)
        return
    every = [f"{folder}/{path}" for path in (*paths, *folders_of(paths), "")]
    threads = min(len(every), _THREADS)
    list(in_threads(lambda first: list(map(sync, every[first::threads])), range(threads), threads))
    _with_open(folder, _empty_drive_cache)


def _sync_file_system(file: int) -> None:
    if ctypes.CDLL(None, use_errno=True).syncfs(file):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _empty_drive_cache(file: int) -> None:
    if sys.platform == "darwin":  # there, fsync stops short of it
        with suppress(OSError):  # network volumes don't offer it
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def _with_open(path: str, call: Callable[[int], None]) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        call(file)
    finally:
        os.close(file)
