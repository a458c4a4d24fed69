"""Two ways in which polars fails that no user should meet: hanging in a forked process, and printing a panic."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import RLock, Thread, active_count

import polars as pl

from noniid_lib.errors import RequestError

_PATIENCE_SECONDS = 1
_working: set[int] = set()
"""The processes in which polars has been seen to work. A child inherits its parent's entry, but not its id."""


def check_polars_works() -> None:
    """A fork copies polars' thread pool without its threads, so work that is given to it waits for ever.

    polars doesn't tell whether its pool was started before the fork, so we give it a little work and see.
    """
    if os.getpid() in _working:
        return
    pl.thread_pool_size()  # starts the pool, unless this process or a parent has
    trial = Thread(target=pl.Series([2, 3, 1]).sort, daemon=True)
    trial.start()
    trial.join(_PATIENCE_SECONDS)
    if trial.is_alive() and not _pool_has_threads():
        raise RequestError(
            "this process was forked from one that had used polars, so polars would hang here. Start it with spawn "
            'or forkserver, as in multiprocessing.get_context("spawn") or DataLoader(multiprocessing_context="spawn").'
        )
    _working.add(os.getpid())


def _pool_has_threads() -> bool:
    """If so, the pool is only busy with another thread's work."""
    if sys.platform != "linux":  # threads can be counted there, but not named
        import psutil

        return psutil.Process().num_threads() - active_count() >= pl.thread_pool_size()
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # the thread has ended
            if re.fullmatch(rb"polars-\d+\n", (thread / "comm").read_bytes()):
                return True
    return False


_STDERR = 2
_diverting = RLock()
# A child must inherit neither a held lock nor a diverted stderr.
if sys.platform != "win32":
    os.register_at_fork(
        before=_diverting.acquire, after_in_parent=_diverting.release, after_in_child=_diverting.release
    )


@contextmanager
def panics_as_errors() -> Iterator[None]:
    """Raise a panic as a PolarsError.

    Rust prints a panic before Python hears of it, so stderr is held back, and passed on unless polars failed.
    """
    with _diverting, TemporaryFile() as held, open(os.dup(_STDERR), "wb") as stderr:
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        except (pl.exceptions.PanicException, pl.exceptions.PolarsError) as error:
            held.truncate(0)
            raise pl.exceptions.ComputeError(str(error)) from None
        finally:
            os.dup2(stderr.fileno(), _STDERR)
            held.seek(0)
            shutil.copyfileobj(held, stderr)
