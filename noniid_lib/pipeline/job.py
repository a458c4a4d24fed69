"""One recipe, opened against its source and its lake."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from noniid_lib.assign.assignment import assign
from noniid_lib.assign.census import ClassCounts, take_census
from noniid_lib.counts.plan import Plan
from noniid_lib.errors import StaleRunError, printable, quote
from noniid_lib.forks import check_polars_works
from noniid_lib.keys import Keys
from noniid_lib.lake import layout
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.manifest import Summary
from noniid_lib.lake.records import DamagedError, GoneError
from noniid_lib.lake.version import Version
from noniid_lib.pipeline import planning
from noniid_lib.pipeline.columns import check_added_columns, choose_columns, respell
from noniid_lib.pipeline.identity import recorded_method, request_digest, version_id
from noniid_lib.pipeline.lineage import (
    Start,
    afresh_note,
    answered,
    continuing,
    find_parent,
    last_readable,
    model_heritage,
    pin_model,
)
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.pipeline.removal import check_removed
from noniid_lib.pipeline.tables import read_frame, read_heritage
from noniid_lib.recipe.model import Recipe
from noniid_lib.recipe.sweep import expand
from noniid_lib.source.base import Source
from noniid_lib.source.parquet import open_source
from noniid_lib.storage.location import Location
from noniid_lib.write.cargo import Columns
from noniid_lib.write.executors import Resources, executor

Result = TypeVar("Result")

_STARTS = 12
"""How often a run may start again. Of writers that race to extend one parent, one wins in each round."""


def open_paths(paths: Any, dest: Location | None = None, room: int = 0) -> Source:
    """Open a recipe's source."""
    check_polars_works()
    named = paths if isinstance(paths, dict) else {"": paths}
    return open_source({name: [Location.parse(path) for path in inner] for name, inner in named.items()}, dest, room)


@dataclass(eq=False)
class Reader:
    """A source and the keys last loaded from it, which the recipes of a sweep share."""

    recipe: Recipe
    opened: Source | None = None
    loaded: tuple[dict[str, Any], Keys] | None = None

    def source(self) -> Source:
        if self.opened is None:
            self.opened = open_paths(
                self.recipe.source, Location.parse(self.recipe.dest), Resources.of(self.recipe).source_room
            )
        return self.opened

    def keys(self, recipe: Recipe) -> Keys:
        settings = planning.load_settings(recipe)
        if self.loaded is None or self.loaded[0] != settings:
            self.loaded = settings, planning.load(recipe, self.source())
        return self.loaded[1]


@dataclass(frozen=True, eq=False)
class Job:
    recipe: Recipe
    reader: Reader
    columns: Columns
    lake: Lake
    latest: str | None
    """The id of the latest version as the run began."""
    previous: Version | None
    """That version, or if it is unreadable, the last before it that is not."""
    model: Version | None
    """The version of proportions_from."""
    request: str
    start: Start

    def load(self) -> Keys:
        return self.reader.keys(self.recipe)

    def count(self, keys: Keys) -> ClassCounts:
        if (parent := self.start.parent) is None:
            return take_census(self.recipe, keys, model_heritage(self.model))
        try:
            heritage = read_heritage(parent)
        except GoneError:
            raise
        except DamagedError:
            raise DamagedError(
                f"version {parent.id} can't be extended, as a table of it is damaged. Mend it from its source "
                "with `noniid replay DEST DEST`, promote another version, or start afresh with extend: false."
            ) from None
        return take_census(self.recipe, keys, heritage)

    def assign(self, counts: ClassCounts, plan: Plan | None) -> Outcome:
        source, origin = self.reader.source(), self.recipe.model_dump(mode="json", include={"source"})["source"]
        earlier = self.start.parent.manifest if self.start.parent else None
        parent = earlier.version if earlier else None
        keys, assignment = counts.census.keys, assign(counts, plan)
        outcome = Outcome(self.recipe, source, self.columns, keys, assignment, parent, origin, earlier=earlier)
        if (lost := self.start.lost) and version_id(self.request, outcome.summary) != lost:
            if self.lake.latest_id() != self.latest:
                raise StaleRunError(f"another run has published to {quote(self.lake.location)} since this one began.")
            raise DamagedError(
                f"version {lost} has lost its manifest, so its rows could move. Run it again with the source and "
                "recipe that it was made from, promote the version to extend, or start afresh with extend: false."
            )
        self.check_removed(outcome.summary, assignment.heritage.rows)
        previous, asked = self.previous, parent or self.recipe.extend is False
        if previous and not asked and previous.manifest.fingerprint != outcome.summary.fingerprint:
            return replace(outcome, notes=(afresh_note(self.recipe, previous),))
        return outcome

    def check_removed(self, summary: Summary, ids: pl.DataFrame | None) -> None:
        if self.latest is None or self.recipe.max_removed is None:
            return
        if self.previous is None:
            raise DamagedError(
                f"version {self.latest} has lost its manifest, so max_removed can't be checked. Run once without it."
            )
        for earlier in dict.fromkeys([self.previous, self.start.parent or self.previous]):
            check_removed(self.recipe.max_removed, earlier, summary, ids)

    def decide(self) -> Outcome:
        """All steps up to the write."""
        counts = self.count(self.load())
        return self.assign(counts, planning.build_problem(counts).plan())


def open_job(recipe: Recipe, reader: Reader) -> Job:
    source, lake = reader.source(), Lake(Location.parse(recipe.dest))
    recipe, model = pin_model(respell(recipe, source))
    latest, previous, start = lake.latest_id(), last_readable(lake), find_parent(recipe, list(source.splits), lake)
    if start.parent:
        recipe = continuing(recipe, recorded_method(start.parent.manifest))
    with executor(Resources.of(recipe), start=False) as run:
        request = request_digest(recipe, source.digest(run))
    start = answered(start, recipe, request, previous, lake)
    columns = choose_columns(recipe, source, start.parent.manifest.device_columns if start.parent else None)
    check_added_columns(recipe, columns)
    job = Job(recipe, reader, columns, lake, latest, previous, model, request, start)
    if start.existing and start.existing != previous and recipe.max_removed is not None:
        job.check_removed(start.existing.manifest, read_frame(start.existing, layout.IDS))
    for note in source.notes if start.existing else ():
        if note not in start.existing.manifest.notes:  # type: ignore[union-attr]
            logging.getLogger("noniid").warning("%s", printable(note.text))
    return job


def for_each_setting(recipe: Recipe, work: Callable[[Recipe, Reader], Result]) -> Iterator[tuple[str, Result]]:
    """Do the work for each recipe of a sweep, starting again where the source or the parent changes under it."""
    reader = Reader(recipe)
    for setting, one in expand(recipe).items():
        for starts_left in reversed(range(_STARTS)):
            try:
                result = work(one, reader)
                break
            except StaleRunError:
                if not starts_left:
                    raise
                reader = Reader(recipe)
        yield setting, result
