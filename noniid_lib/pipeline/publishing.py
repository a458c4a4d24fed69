"""The last two steps: write a version's files, and commit them."""

from __future__ import annotations

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from noniid_lib.lake import layout
from noniid_lib.lake.lake import ANY, Expected, Lake
from noniid_lib.lake.manifest import FileRecord, Manifest, Summary
from noniid_lib.lake.records import DamagedError
from noniid_lib.lake.staging import Staging
from noniid_lib.lake.version import Version, version_folder
from noniid_lib.pipeline import tables
from noniid_lib.pipeline.identity import ALGORITHM, request_digest, version_id
from noniid_lib.pipeline.job import Job
from noniid_lib.pipeline.lineage import lineage_heads, readable
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.write.executors import Resources
from noniid_lib.write.shards import write_shards

_MANY_ROWS = 30_000_000

Status = Literal["published", "unchanged", "restored", "mended"]


@dataclass(frozen=True, kw_only=True)
class Published(Version):
    """A version, with what one run did about it."""

    status: Status
    """published: it is new. unchanged: it was the latest already. restored: it was there, and is the latest
    again. mended: it was there but damaged, and was written again."""

    @classmethod
    def of(cls, version: Version, status: Status) -> Published:
        return cls(version.id, version.location, version.manifest, status=status)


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


def stage(outcome: Outcome, lake: Lake, resources: Resources, original: Manifest | None = None) -> Staged:
    """Write the version's files, unless the lake has them. A replay keeps the original's manifest and id."""
    summary: Summary = original or outcome.summary
    request = original.request if original else request_digest(outcome.method, outcome.source.digest())
    version = original.version if original else version_id(request, summary)
    present = (version_folder(lake.location, version) / layout.MANIFEST).entry() or lake.latest_id() == version
    if present and (found := readable(lake, version)) and found.intact():
        outcome.source.check_unchanged()
        return Staged(found.manifest)
    staging = lake.stage(version)
    try:
        with ThreadPoolExecutor(1) as beside:
            side_files, files = beside.submit(_write_tables, outcome, staging), {}
            if len(outcome.places) > _MANY_ROWS and not resources.distributed:
                side_files.result()  # they are large, so they had better not share the memory with the writer
                pa.default_memory_pool().release_unused()
            if outcome.method.output == "shards":
                files = write_shards(outcome.cargo(), staging, outcome.method.partition_key, version, resources)
            files = {**side_files.result(), **files}
        outcome.source.check_unchanged()
    except BaseException:
        staging.discard()
        outcome.source.check_unchanged()  # a changed source explains any other failure
        raise
    identity = {"version": version, "algorithm": ALGORITHM, "source_digest": outcome.source.digest()}
    manifest = Manifest(**{**identity, **dict(summary), "request": request, "files": files})
    return Staged(manifest, staging, damaged=bool(present))


def _write_tables(outcome: Outcome, staging: Staging) -> dict[str, FileRecord]:
    side = {
        layout.COUNTS: tables.counts_table(outcome.sorted_counts, outcome.keys.classes.values),
        **tables.heritage_tables(outcome.assignment.heritage),
    }
    records = {name: staging.put(name, tables.encode_table(t), t.num_rows) for name, t in side.items()}
    assignment = staging.put(layout.ASSIGNMENT, tables.encode_assignment(outcome.places), len(outcome.places))
    return {layout.ASSIGNMENT: assignment, **records}


def commit(staged: Staged, lake: Lake, expect_latest: Expected = ANY) -> Published:
    """Make the version the latest, in one step."""
    if staged.staging is None:
        latest = lake.latest_id()
        version = lake.promote(staged.manifest.version, expect_latest=expect_latest)
        return Published.of(version, "unchanged" if latest == version.id else "restored")
    version = lake.commit(staged.staging, staged.manifest, expect_latest=expect_latest, mend=staged.damaged)
    return Published.of(version, "mended" if staged.damaged else "published")


def publish_outcome(outcome: Outcome, lake: Lake, original: Manifest | None = None) -> Published:
    """Stage and commit a partition that has no job: one made in memory, or replayed."""
    with stage(outcome, lake, Resources(), original) as staged:
        return commit(staged, lake)


def write(job: Job, outcome: Outcome) -> Staged:
    return stage(outcome, job.lake, Resources.of(job.recipe))


def publish(job: Job, staged: Staged) -> Published:
    """Commit, and then prune. A run that may extend must still have the latest version that it started from."""
    published = commit(staged, job.lake, job.latest if job.recipe.may_extend else ANY)
    if job.recipe.keep_versions:
        try:
            job.lake.prune(job.recipe.keep_versions, spare=lineage_heads)
        except DamagedError as error:  # the version is published, so this is no refusal
            logging.getLogger("noniid").warning("Old versions were not pruned: %s", error)
    return published
