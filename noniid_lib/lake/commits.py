"""The commit log, which alone says what the latest version is."""

import errno
import re
from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from noniid_lib.errors import DamagedError, RequestError, quote
from noniid_lib.lake.layout import COMMITS, VERSION_ID
from noniid_lib.lake.manifest import FORMAT, parse
from noniid_lib.storage.disk import NO_SUCH_PATH
from noniid_lib.storage.location import Location
from noniid_lib.threads import in_threads


class Commit(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    commit: int
    version: str = Field(pattern=f"^{VERSION_ID}$")
    time: datetime
    location: str
    splits: dict[str, str]
    """Each split's full location. It is for other readers: noniid goes by the id, so a lake can be moved."""
    run: str
    """Random, so that a writer can tell its own commit from any other."""

    def encode(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


def commit_location(lake: Location, number: int) -> Location:
    return lake / f"{COMMITS}/{number}.json"


def newest_commit(lake: Location) -> Commit | None:
    numbers = _numbers(lake)
    return _read(lake, numbers[0]) if numbers else None


def read_commits(lake: Location, after: int = 0) -> list[Commit]:
    """Newest first."""
    numbers = [number for number in _numbers(lake) if number > after]
    return list(in_threads(lambda number: _read(lake, number), numbers, lake.io_threads))


def walk_commits(lake: Location) -> Iterator[Commit]:
    """Newest first, reading no more than is asked for."""
    numbers, done = _numbers(lake), 0
    while batch := numbers[done : 2 * done + 1]:
        yield from in_threads(lambda number: _read(lake, number), batch, lake.io_threads)
        done += len(batch)


def _numbers(lake: Location) -> list[int]:
    try:
        names = (lake / COMMITS).names()
    except OSError as error:
        if error.errno not in (errno.EACCES, *NO_SUCH_PATH):
            raise
        raise RequestError(f"can't read {quote(lake)}: {error.strerror}.") from None
    names = [name for name in names if re.fullmatch(r"[1-9][0-9]{0,17}\.json", name)]
    if not names and lake.entry():
        raise RequestError(f"{quote(lake)} is a file, and a lake is a folder. Choose another dest.")
    return sorted((int(name.removesuffix(".json")) for name in names), reverse=True)


def _read(lake: Location, number: int) -> Commit:
    location, way_out = commit_location(lake, number), "Restore it, or delete it to undo that commit."
    try:
        commit = parse(Commit, location.read(), location, way_out)
    except (FileNotFoundError, IsADirectoryError):
        raise DamagedError(f"{quote(location)} isn't a file. {way_out}") from None
    if commit.commit != number:
        raise DamagedError(f"{quote(location)} is damaged (it holds commit {commit.commit}). {way_out}")
    return commit
