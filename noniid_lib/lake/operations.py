"""Publishing versions, and managing their history."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Literal

from noniid_lib.errors import DamagedError, RequestError, StaleRunError, listing, quote
from noniid_lib.lake.claims import BusyError, claim
from noniid_lib.lake.commits import Commit, commit_location, newest_commit, read_commits
from noniid_lib.lake.identity import check_identity
from noniid_lib.lake.layout import LATEST, MANIFEST, VERSIONS, sizes_within, strays, version_folder
from noniid_lib.lake.manifest import Manifest, manifest_fault
from noniid_lib.lake.pointers import point, point_at, refuse_foreign_pointers
from noniid_lib.lake.staging import Staging, has_leftovers, remove_version, runs
from noniid_lib.lake.version import Version, find_version, named_version
from noniid_lib.storage.lease import Lease
from noniid_lib.storage.location import Location


class Anything(Enum):
    ANY = "any"


ANY = Anything.ANY
_NO_VERSION = "0" * 16
Expected = str | None | Anything


@dataclass(frozen=True)
class HistoryEntry:
    """A version, with the last commit that made it the latest."""

    version: Version
    commit: int
    time: datetime


Status = Literal["published", "unchanged", "restored", "mended"]
"""A version is new; was the latest already; was there, and is the latest again; or was damaged, and is whole again."""


@dataclass(frozen=True, eq=False)
class Staged:
    """A version that is ready to become the latest. It has no staging area if it was in the lake, whole."""

    manifest: Manifest
    staging: Staging | None = None
    damaged: bool = False

    def __enter__(self) -> Staged:
        return self

    def __exit__(self, *failure: object) -> None:
        """Remove whatever was not committed."""
        if self.staging:
            self.staging.discard()


@dataclass(frozen=True)
class Lake:
    location: Location

    def latest_id(self) -> str | None:
        """Known even if that version is damaged."""
        commit = newest_commit(self.location)
        return commit.version if commit else None

    def find(self, version_id: str) -> Version | None:
        return find_version(self.location, version_id)

    def readable(self, version_id: str) -> Version | None:
        """The version, unless it is gone or its manifest is damaged: a run then makes it again."""
        try:
            if found := self.find(version_id):
                check_identity(found.manifest)
            return found
        except DamagedError:
            return None

    def has(self, version_id: str) -> bool:
        """Whether the version is in the lake, whole or not."""
        return bool((version_folder(self.location, version_id) / MANIFEST).entry()) or self.latest_id() == version_id

    def history(self) -> list[HistoryEntry]:
        """The versions that the lake holds, the latest first."""
        last = {commit.version: commit for commit in reversed(read_commits(self.location))}
        present = last.keys() & (self.location / VERSIONS).names()
        commits = sorted((last[version_id] for version_id in present), key=lambda commit: -commit.commit)
        return [HistoryEntry(found, c.commit, c.time) for c in commits if (found := self.find(c.version))]

    def stage(self, version_id: str) -> Staging:
        """Begin a version. End with `commit`, or else with the staging's `discard`."""
        return Staging.begin(self.location, version_id)

    @contextmanager
    def scratch(self) -> Iterator[Location]:
        """A folder that is removed afterwards, or by a later run if this one dies."""
        is_new = not self.location.names()
        try:
            with self.stage(_NO_VERSION) as run:
                yield run.scratch
        finally:
            if is_new:
                self.location.remove_files([])

    def publish(self, staged: Staged, expect_latest: Expected = ANY) -> tuple[Version, Status]:
        """Make the version the latest, in one step."""
        if staged.staging is None:
            latest, version = self.latest_id(), self.promote(staged.manifest.version, expect_latest=expect_latest)
            return version, "unchanged" if latest == version.id else "restored"
        version = self.commit(staged.staging, staged.manifest, expect_latest=expect_latest, mend=staged.damaged)
        return version, "mended" if staged.damaged else "published"

    def commit(
        self, staging: Staging, manifest: Manifest, *, expect_latest: Expected = ANY, mend: bool = False
    ) -> Version:
        """Publish the staged files and make their version the latest. The staging is used up in any case.

        A version that is there already, with all its files whole, stays as it is, unless `mend` is set.
        """
        with staging:
            if fault := manifest_fault(manifest, staging.version):
                raise RequestError(f"the version can't be published: {fault}.")
            staging.scratch.remove_tree()
            with claim(self.location, staging.version) as turn:
                self._newest(staging.version, expect_latest)
                version = self._install(staging, manifest, turn, mend)
                self._append(staging, version, expect_latest, turn)
            staging.record.remove()
            staging.sweep()
        return version

    def promote(self, version_id: str, *, expect_latest: Expected = ANY) -> Version:
        """Make a version the latest. If it is so already, nothing is written but what needs mending."""
        version = named_version(self.location, version_id)
        newest = self._newest(version.id, expect_latest)
        was_latest = newest and newest.version == version.id
        if newest and was_latest and point_at(self.location, newest) and not has_leftovers(self.location):
            return version
        with self.stage(version.id) as run:
            with claim(self.location, version.id) as turn:
                version = named_version(self.location, version.id)  # a prune may have come first
                if not was_latest and not version.intact():
                    raise DamagedError(f"version {version.id} is damaged. Run its recipe again to mend it.")
                self._append(run, version, expect_latest, turn)
            run.sweep()
        return version

    def clear_leftovers(self) -> None:
        """Remove what runs that died have left."""
        if has_leftovers(self.location):
            self.stage(_NO_VERSION).discard()  # staging begins by doing so

    def prune(
        self, keep: int, *, spare: Callable[[list[Version]], set[str]] | None = None, dry_run: bool = False
    ) -> list[str]:
        """Remove all but the `keep` versions that were the latest most recently, and return their ids.

        `spare` is given all versions in that order, and names more to keep.
        """
        if keep < 1:
            raise RequestError(f"keep is {keep}, and must be at least 1: the latest version always stays.")
        if not dry_run:
            self.clear_leftovers()
        if len((self.location / VERSIONS).names()) <= keep:
            return []  # saves a scheduled run from reading the whole log
        history = self.history()
        spared = spare([entry.version for entry in history]) if spare else set()
        surplus = [entry.version.id for entry in reversed(history[keep:]) if entry.version.id not in spared]
        return [old for old in surplus if dry_run or prune_version(self.location, old, history[0].commit)]

    def _newest(self, version_id: str, expected: Expected) -> Commit | None:
        """The newest commit. A rival that has published this very version is no conflict."""
        newest = newest_commit(self.location)
        if expected is ANY or (newest.version if newest else None) in (expected, version_id):
            return newest
        raise StaleRunError(f"another run has published to {quote(self.location)} since this one began.")

    def _install(self, staging: Staging, manifest: Manifest, turn: Lease, mend: bool) -> Version:
        folder, old = version_folder(self.location, staging.version), None
        with suppress(DamagedError):
            old = self.find(staging.version)
        if old and not mend and old.intact():
            return old
        known = {*manifest.files, *(old.manifest.files if old else ())}
        if found := strays(sizes_within(folder, manifest.files).keys() - known, manifest.splits):
            raise RequestError(
                f"version {manifest.version} must be written again, but its folder holds {listing(found)}, which "
                "readers would take for more rows. Delete such files, or move them out, and run again."
            )
        text, paths = manifest.model_dump_json().encode(), [*manifest.files, MANIFEST]
        expected = {MANIFEST: len(text), **{path: record["bytes"] for path, record in manifest.files.items()}}
        (staging.files / MANIFEST).write(text)
        with ThreadPoolExecutor(1) as beside:  # with many files, both the flush and the listing take a while
            flushed = beside.submit(staging.files.flush, paths)
            if staging.files.sizes() != expected:
                raise StaleRunError(f"the files staged in {quote(staging.files)} aren't those of the manifest.")
            flushed.result()
        staging.record.write(text)
        turn.confirm()
        staging.files.move(paths, folder)
        if old:
            folder.remove_files(old.manifest.files.keys() - manifest.files.keys())
        return Version(manifest.version, folder, manifest)

    def _append(self, run: Staging, version: Version, expected: Expected, turn: Lease) -> None:
        # The log is safe without this claim. It is what keeps the pointers from moving backwards.
        with claim(self.location, LATEST):
            refuse_foreign_pointers(self.location)
            while not (newest := self._newest(version.id, expected)) or newest.version != version.id:
                commit = Commit(
                    commit=newest.commit + 1 if newest else 1,
                    version=version.id,
                    time=datetime.now(UTC),
                    location=version.location.url,
                    splits=version.split_locations,
                    run=run.run,
                )
                run.announce(commit.commit)
                turn.confirm()
                if commit_location(self.location, commit.commit).create(commit.encode(), run.scratch):
                    newest = commit
                    break
            point(self.location, newest, run.scratch)


def prune_version(lake: Location, version_id: str, as_of: int) -> bool:
    """Remove a version that was surplus at that commit, unless another run has or has had a use for it."""
    run = Staging.begin(lake, version_id)
    with run, suppress(BusyError), claim(lake, version_id, wait=False) as turn:
        rivals = [other for other in runs(lake) - {run} if other.version == version_id]
        if any(other.lease.lives(run.lease) for other in rivals):
            return False
        since, version = read_commits(lake, after=as_of - 1), find_version(lake, version_id)
        if not version or not since or version_id in {commit.version for commit in since}:
            return False
        if not point_at(lake, since[0]):  # a killed run may have left the pointers at this version
            with claim(lake, LATEST):
                point(lake, newest_commit(lake) or since[0], run.scratch)
        sizes_within(version.location, version.manifest.files)
        # With this record, a later run finishes the job if this one dies.
        run.record.replace(version.manifest.model_dump_json().encode(), run.scratch)
        turn.confirm()
        remove_version(version.location, version.manifest.files)
        run.record.remove()
        return True
    return False
