"""A run's own folder, where a version is made, and clearing what runs leave behind."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

from noniid_lib.errors import DamagedError, RequestError, quote
from noniid_lib.lake import claims
from noniid_lib.lake.commits import commit_location, newest_commit, read_commits
from noniid_lib.lake.layout import MANIFEST, STAGING, VERSION_ID, shard_path, sizes_within, version_folder
from noniid_lib.lake.manifest import FileRecord, checksum, read_manifest
from noniid_lib.lake.pointers import refuse_foreign_pointers
from noniid_lib.storage.lease import Lease
from noniid_lib.storage.location import Location
from noniid_lib.storage.store import Data

PATIENCE = 3600.0

_RUN = re.compile(rf"({VERSION_ID})\.([0-9a-f]{{32}})(?:\.run)?")
_CANT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOENT)


@dataclass(frozen=True)
class Staging:
    """It pickles. The run counts as live for as long as the process that began it does."""

    lake: Location
    version: str
    run: str

    @classmethod
    def begin(cls, lake: Location, version_id: str) -> Staging:
        """Take a lease, and clear what dead runs have left. A lake that we can't add to is refused first."""
        version_folder(lake, version_id)
        newest_commit(lake)
        refuse_foreign_pointers(lake)
        staging = cls(lake, version_id, os.urandom(16).hex())
        try:
            staging.lease.take()
        except OSError as error:
            if error.errno not in _CANT_WRITE:
                raise
            raise RequestError(f"can't write to {quote(lake)}: {error.strerror}. Choose another dest.") from None
        with ExitStack() as on_failure:
            on_failure.push(staging)
            staging.sweep()
            on_failure.pop_all()
        return staging

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    @property
    def folder(self) -> Location:
        return self.lake / f"{STAGING}/{self.version}.{self.run}"

    @property
    def lease(self) -> Lease:
        return Lease(Location(f"{self.folder}.run"), PATIENCE)

    @cached_property
    def files(self) -> Location:
        return self.folder / "files"

    @property
    def scratch(self) -> Location:
        """A folder for spill files, which are never part of the version."""
        return self.folder / "scratch"

    @property
    def record(self) -> Location:
        """A manifest of the files that this run is moving into, or deleting from, the version's folder."""
        return self.folder / MANIFEST

    def shard_path(self, split: str, partition_key: str, device: int | None, part: int) -> str:
        return shard_path(split, partition_key, device, part, self.version)

    def put(self, path: str, data: Data, rows: int) -> FileRecord:
        """Write one file of the version. Repeating it is harmless."""
        (self.files / path).write(data, to_keep=True)
        return {"rows": rows, "bytes": memoryview(data).nbytes, "checksum": checksum(data)}

    def announce(self, commit: int) -> None:
        """Note the commit that this run is about to send."""
        (self.folder / f"commit-{commit}").write(b"")

    def discard(self) -> None:
        """Remove all that hasn't been committed. What can't be removed now is left to a later run."""
        try:
            with suppress(OSError, RequestError):
                self._clear()
        finally:
            with suppress(OSError, RequestError):
                self.lease.release()
                self.folder.parent.remove_files([])

    def sweep(self) -> None:
        """Clear what dead runs have left in the lake."""
        folder = self.lake / STAGING
        for name in filter(claims.CLAIM.fullmatch, folder.names()):
            Lease(folder / name, claims.PATIENCE).lives(self.lease)
        for other in runs(self.lake) - {self}:
            if not other.lease.lives(self.lease):
                with suppress(OSError, RequestError):
                    other._clear()

    def _clear(self) -> None:
        try:
            paths = read_manifest(self.record, self.version).files
        except (FileNotFoundError, DamagedError):  # the run never touched the version's folder
            self.folder.remove_tree()
            return
        with suppress(claims.BusyError), claims.claim(self.lake, self.version, wait=False) as turn:
            folder = version_folder(self.lake, self.version)
            # Asked before the log is read, or a commit could land between the two.
            undecided, committed = self._commit_may_land(), [c.version for c in read_commits(self.lake)]
            if self.version not in (committed if (folder / MANIFEST).entry() else committed[:1]):
                if undecided:
                    return
                turn.confirm()
                remove_version(folder, paths)
            self.folder.remove_tree()

    def _commit_may_land(self) -> bool:
        """A request to S3 can outlive its sender, so a commit has failed only once another has its number."""
        sent = [int(name[7:]) for name in self.folder.names() if re.fullmatch(r"commit-[0-9]+", name)]
        return bool(sent) and not self.lake.is_local and not commit_location(self.lake, max(sent)).entry()


def runs(lake: Location) -> set[Staging]:
    """Every run that has a folder or a lease, live or dead."""
    return {Staging(lake, *found.groups()) for name in (lake / STAGING).names() if (found := _RUN.fullmatch(name))}


def has_leftovers(lake: Location) -> bool:
    """Whether any run has files in the lake. Some S3 servers go on listing a folder that has been emptied."""
    names = (lake / STAGING).names()
    if any(name.endswith((".run", ".claim")) for name in names):
        return True
    return any(lake.is_local or (lake / f"{STAGING}/{name}").sizes() for name in filter(_RUN.fullmatch, names))


def remove_version(folder: Location, paths: Collection[str]) -> None:
    """The manifest goes first, so that no reader opens a version that lacks files."""
    sizes_within(folder, paths)
    (folder / MANIFEST).remove()
    folder.remove_files(paths)
