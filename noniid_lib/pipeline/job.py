"""One recipe, opened against its source and its lake."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from noniid_lib.assign.assignment import assign
from noniid_lib.assign.census import ClassCounts, take_census
from noniid_lib.counts.plan import Plan
from noniid_lib.errors import StaleRunError
from noniid_lib.keys import Keys
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.records import DamagedError, GoneError
from noniid_lib.lake.version import Version
from noniid_lib.notes import Note
from noniid_lib.pipeline import planning
from noniid_lib.pipeline.columns import check_added_columns, choose_columns, respell
from noniid_lib.pipeline.identity import request_digest, version_id
from noniid_lib.pipeline.lineage import (
    check_shrinkage,
    find_parent,
    model_heritage,
    pin_model,
    readable,
    readable_versions,
)
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.pipeline.tables import read_heritage
from noniid_lib.recipe.model import Recipe
from noniid_lib.recipe.sweep import expand
from noniid_lib.source.base import Source
from noniid_lib.source.parquet import open_source
from noniid_lib.storage.location import Location
from noniid_lib.write.cargo import Columns
from noniid_lib.write.executors import Resources

Result = TypeVar("Result")

_STARTS = 12
"""How often a run may start again. Of writers that race to extend one parent, one wins in each round."""


def open_paths(paths: Any, dest: Location | None = None, room: int = 0) -> Source:
    """Open a recipe's source."""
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
    parent: Version | None
    model: Version | None
    """The version of proportions_from."""
    request: str
    existing: Version | None
    """A whole version that answers the request already."""
    notes: tuple[Note, ...]
    must_rebuild: bool
    """Whether the latest version is unreadable, though its rows should keep their place."""

    def load(self) -> Keys:
        return self.reader.keys(self.recipe)

    def count(self, keys: Keys) -> ClassCounts:
        if self.parent is None:
            return take_census(self.recipe, keys, model_heritage(self.model))
        try:
            heritage = read_heritage(self.parent)
        except GoneError:
            raise
        except DamagedError:
            raise DamagedError(
                f"version {self.parent.id} can't be extended, as a table of it is damaged. Mend it from its source "
                "with `noniid replay DEST DEST`, promote another version, or start afresh with extend: false."
            ) from None
        return take_census(self.recipe, keys, heritage)

    def assign(self, counts: ClassCounts, plan: Plan | None) -> Outcome:
        source, origin = self.reader.source(), self.recipe.model_dump(mode="json", include={"source"})["source"]
        parent = self.parent.id if self.parent else None
        keys, assignment = counts.census.keys, assign(counts, plan)
        outcome = Outcome(self.recipe, source, self.columns, keys, assignment, parent, origin, self.notes)
        if self.must_rebuild and version_id(self.request, outcome.summary) != self.latest:
            raise DamagedError(
                f"the latest version, {self.latest}, has lost its manifest, so its rows could move. Run it again with "
                "the source that it was made from, promote another version, or start afresh with extend: false."
            )
        return outcome

    def decide(self) -> Outcome:
        """All steps up to the write."""
        counts = self.count(self.load())
        return self.assign(counts, planning.build_problem(counts).plan())


def open_job(recipe: Recipe, reader: Reader) -> Job:
    source, lake = reader.source(), Lake(Location.parse(recipe.dest))
    recipe, model = pin_model(respell(recipe, source))
    head, latest = lake.latest_id(), next(readable_versions(lake), None)
    check_shrinkage(recipe, source, latest)
    if recipe.max_removed is not None and head and not latest:
        raise DamagedError(
            f"version {head} has lost its manifest, so max_removed can't be checked. Run once without it."
        )
    parent, notes = find_parent(recipe, source, latest)
    request = request_digest(recipe, source.digest())

    # Without ids, the same request gives the same id, which the write step looks for. With them, the
    # version to go back to may have had a parent.
    earlier = readable_versions(lake) if recipe.id_column and not parent else [latest] if latest else []
    answers = (v for v in earlier if v.manifest.request == request)
    existing = next((v for v in answers if recipe.extend is not False or not v.manifest.parent), None)
    if existing and not existing.intact():
        # Starting from where the damaged version did makes the very same version again.
        before = existing.manifest.parent
        parent, existing, notes = (readable(lake, before) or existing) if before else None, None, ()
    columns = choose_columns(recipe, source, parent.manifest.device_columns if parent else None)
    check_added_columns(recipe, columns)
    must_rebuild = recipe.may_extend and head != (latest.id if latest else None)
    existing = None if must_rebuild else existing
    return Job(recipe, reader, columns, lake, head, parent, model, request, existing, notes, must_rebuild)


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
