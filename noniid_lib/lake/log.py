"""Reading a lake's state, and changing it. Every change is the next commit, which only one writer can create."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from noniid_lib.errors import DamagedError
from noniid_lib.lake.commits import (
    Commit,
    LiveVersion,
    LogHead,
    State,
    commit_location,
    commit_numbers,
    read_commit,
    read_head,
)
from noniid_lib.lake.layout import COMMITS, FOLDER, MANIFEST, STAGING, VERSION_ID, VERSIONS, version_folder
from noniid_lib.storage import disk
from noniid_lib.storage.location import Location
from noniid_lib.threads import in_threads

FORMAT_1_LEFTOVER = re.compile(rf"({VERSION_ID})\.[0-9a-f]{{32}}(?:\.run)?|\w+\.[0-9a-f]{{32}}\.claim")


def read_state(lake: Location, head: LogHead | None = None) -> State:
    head = head or read_head(lake)
    state = head.commit.state if head.commit and head.commit.state else _format_1_state(lake, head)
    return state.but(lost=head.next) if head.is_cut_short else state


def append(lake: Location, action: str, change: Callable[[State, int], State | None]) -> None:
    """Commit what `change` makes of the state and the commit's number, unless that is None.

    Whoever loses the race for a number reads the log again, so `change` must make all its checks each time.
    """
    while True:
        head = read_head(lake)
        if (state := change(read_state(lake, head), head.next)) is None:
            return
        for number in head.unfinished if lake.is_local else ():
            disk.fence(commit_location(lake, number).url)
        if head.unfinished and read_head(lake).commit != head.commit:
            continue
        folder = version_folder(lake, state.latest.folder) if state.latest else None
        commit = Commit(
            commit=head.next,
            version=state.latest.id if state.latest else None,
            time=datetime.now(UTC),
            location=folder.url if folder else None,
            splits={split: (folder / split).url for split in state.splits} if folder else {},
            run=os.urandom(16).hex(),
            action=action,
            state=state.but(removing=tuple(name for name in state.removing if not tombstone(lake, name).entry())),
        )
        if commit_location(lake, head.next).create(commit.model_dump_json().encode() + b"\n", lake / COMMITS):
            return


def tombstone(lake: Location, folder: str) -> Location:
    """An empty file that says a folder has been removed. A slow remover may still be at work, so its name is spent."""
    return lake / f"{COMMITS}/removed/{folder}"


def lease_location(lake: Location, run: str) -> Location:
    return lake / f"{STAGING}/{run}.run"


def unlogged(lake: Location) -> list[str]:
    """The folders that the log doesn't account for, since it has lost commits."""
    # A run has its lease from before its folder until after its commit. Read in this order, it is never missed.
    names = {name for name in (lake / VERSIONS).names() if re.fullmatch(FOLDER, name)}
    leases, state = (lake / STAGING).names(), read_state(lake)
    ended = {folder for folder, run in state.reserved.items() if lease_location(lake, run).name not in leases}
    return sorted(name for name in names - (set(state.folders) - ended) if not tombstone(lake, name).entry())


def _format_1_state(lake: Location, head: LogHead) -> State:
    """Format 1 committed only the latest version, so the rest comes from older commits and from what is there."""
    present = {name for name in (lake / VERSIONS).names() if re.fullmatch(VERSION_ID, name)}
    killed = present & {found[1] for found in map(FORMAT_1_LEFTOVER.fullmatch, (lake / STAGING).names()) if found}
    present -= {name for name in killed if not (version_folder(lake, name) / MANIFEST).entry()}
    present |= {head.commit.version} if head.commit and head.commit.version else set()
    numbers = [number for number in commit_numbers(lake) if number <= head.number] if head.commit else []
    versions: dict[str, LiveVersion] = {}
    expected, lost = head.number, 0
    for commit in in_threads(lambda number: _if_whole(lake, number), numbers, lake.io_threads):
        if commit and commit.version:
            lost, expected = lost or (expected if commit.commit < expected else 0), commit.commit - 1
            if commit.version in present:
                versions.setdefault(
                    commit.version, LiveVersion(commit.version, commit.commit, commit.time, commit.version)
                )
            if len(versions) == len(present):
                break
    else:
        lost = lost or expected
    return State(
        versions=tuple(versions.values()),
        splits=tuple(head.commit.splits) if head.commit else (),
        removing=() if lost or head.is_cut_short else tuple(sorted(killed - versions.keys())),
        lost=lost,
    )


def _if_whole(lake: Location, number: int) -> Commit | None:
    with suppress(DamagedError):
        return read_commit(lake, number)
    return None
