"""Keeping polars' panics from the user."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from threading import RLock

import polars as pl

_STDERR = 2
_diverting = RLock()
# A child must inherit neither a held lock nor a diverted stderr.
os.register_at_fork(before=_diverting.acquire, after_in_parent=_diverting.release, after_in_child=_diverting.release)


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
