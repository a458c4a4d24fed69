"""What a run takes from earlier versions: a parent to extend, or proportions to reuse."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from noniid_lib.assign.pins import StoredPlaces
from noniid_lib.errors import DamagedError, RequestError, StaleRunError, listing, quote
from noniid_lib.lake import identity, layout
from noniid_lib.lake.commits import walk_commits
from noniid_lib.lake.identity import ALGORITHM, check_identity, differing_keys, request_digest
from noniid_lib.lake.layout import version_folder
from noniid_lib.lake.manifest import Summary
from noniid_lib.lake.operations import ANY, Lake, Staged, Status
from noniid_lib.lake.pointers import pointed_commit
from noniid_lib.lake.removal import check_removed
from noniid_lib.lake.staging import runs
from noniid_lib.lake.version import Version, open_version
from noniid_lib.notes import Note
from noniid_lib.recipe.model import AnyMethod, Method, Recipe
from noniid_lib.settings import loose_name
from noniid_lib.storage.location import Location

_AFRESH = "start afresh with extend: false"


@dataclass(frozen=True)
class Lineage:
    """What a lake holds for one run of a recipe."""

    recipe: Recipe
    """With the parent's defaults."""
    lake: Lake
    request: str
    latest: str | None
    """The id of the latest version as the run began."""
    previous: Version | None
    """That version, or if it is unreadable, the last before it that is not."""
    parent: Version | None
    lost: str | None
    """An unreadable version that may be the true parent. Only a run that makes that very version may publish."""
    existing: Version | None = None
    """A whole version that answers the request already."""

    @classmethod
    def find(cls, recipe: Recipe, splits: list[str], source_digest: str) -> Lineage:
        lake = Lake(Location.parse(recipe.dest))
        latest, commits = lake.latest_id(), walk_commits(lake.location)
        previous = next(filter(None, (lake.readable(commit.version) for commit in commits)), None)
        parent, lost = _find_parent(recipe, splits, lake) if recipe.may_extend else (None, None)
        recipe = _continuing(recipe, parent.manifest.recipe) if parent else recipe
        return cls(recipe, lake, request_digest(recipe, source_digest), latest, previous, parent, lost)._answered()

    def _answered(self) -> Lineage:
        extends = self.recipe.may_extend
        # The code of a scheme from outside noniid may have changed, which only running it shows.
        found = self.parent if extends else self.previous if self.recipe.scheme.is_built_in else None
        if not found or found.manifest.request != self.request or (found.manifest.parent and not extends):
            return self
        if not found.intact():
            # Starting from where the damaged version did makes the very same version again.
            before = found.manifest.parent
            return replace(self, parent=(self.lake.readable(before) or found) if before else None)
        if self.lost:
            return self
        if found != self.previous and self.recipe.max_removed is not None:
            self._check_removed(found.manifest, found.ids())
        return replace(self, existing=found)

    def parent_places(self) -> StoredPlaces | None:
        if self.parent is None:
            return None
        try:
            return self.parent.to_extend()
        except DamagedError:
            raise DamagedError(
                f"version {self.parent.id} can't be extended, as a table of it is damaged. Mend it from its source "
                f"with `noniid replay DEST DEST`, promote another version, or {_AFRESH}."
            ) from None

    def check(self, summary: Summary, ids: pl.DataFrame | None) -> None:
        """Refuse a result that might move the rows of a lost version, or that removes too many."""
        if self.lost and identity.version_id(self.request, summary) != self.lost:
            if self.lake.latest_id() != self.latest:
                raise StaleRunError(f"another run has published to {quote(self.lake.location)} since this one began.")
            raise DamagedError(
                f"version {self.lost} has lost its manifest, so its rows could move. Run it again with the source and "
                f"recipe that it was made from, promote the version to extend, or {_AFRESH}."
            )
        self._check_removed(summary, ids)

    def _check_removed(self, summary: Summary, ids: pl.DataFrame | None) -> None:
        if self.latest is None or self.recipe.max_removed is None:
            return
        if self.previous is None:
            raise DamagedError(
                f"version {self.latest} has lost its manifest, so max_removed can't be checked. Run once without it."
            )
        for earlier in dict.fromkeys([self.previous, self.parent or self.previous]):
            check_removed(self.recipe.max_removed, earlier, summary, ids)

    def notes(self, summary: Summary) -> tuple[Note, ...]:
        """Why rows may have moved, if the run extends nothing though it wasn't told so."""
        recipe, latest = self.recipe, self.previous
        if self.parent or recipe.extend is False or not latest or latest.manifest.fingerprint == summary.fingerprint:
            return ()
        changed = disagreements(recipe, latest) if recipe.id_column else differing_keys(recipe, latest.manifest.recipe)
        same_code = latest.manifest.algorithm == ALGORITHM and recipe.scheme.is_built_in
        why = "The source has changed" if same_code else "The source or the code has changed"
        why = f"The recipe differs in {', '.join(changed)}" if changed else why
        way_out = "" if changed or recipe.id_column else " Give id_column to keep old rows in place."
        return (Note("afresh", f"{why} since version {latest.id}, so rows were placed afresh.{way_out}"),)

    def publish(self, staged: Staged) -> tuple[Version, Status]:
        """Commit, and then prune. A run that may extend must still have the latest version that it started from."""
        published = self.lake.publish(staged, self.latest if self.recipe.may_extend else ANY)
        if self.recipe.keep_versions:
            try:
                self.lake.prune(self.recipe.keep_versions, spare=_lineage_heads)
            except DamagedError as error:  # the version is published, so this is no refusal
                logging.getLogger("noniid").warning("Old versions were not pruned: %s", error)
        return published


def likely_parent(recipe: Recipe) -> Version | None:
    """Before the source is read: the most recent version that the recipe would extend, or without ids the latest."""
    lake = Lake(Location.parse(recipe.dest))
    for commit in walk_commits(lake.location):
        if version := lake.readable(commit.version):
            labelled = recipe.model_copy(update={"label": recipe.label or version.manifest.recipe.label})
            if not (recipe.may_extend and disagreements(recipe, version) and disagreements(labelled, version)):
                return version
    return None


def disagreements(method: Method, version: Version) -> list[str]:
    """The keys that decide an old row's device and split, and on which the two differ."""
    theirs = version.manifest.recipe
    one, other = _continuing(method, theirs).placing(), theirs.placing()
    keys = [key for key in Method.model_fields if one.get(key) != other.get(key)]
    if "proportions_from" in keys and _same_proportions(method.proportions_from, theirs.proportions_from):
        keys.remove("proportions_from")
    return keys


def _same_proportions(one: str | None, other: str | None) -> bool:
    """A lake that proportions_from names may have been moved, or have been regenerated under the same recipe."""
    if one is None or other is None:
        return False
    new, old = Location(one), Location(other)
    if new.name == old.name or new.parent != old.parent:
        return new.name == old.name
    versions = [Lake(new.parent.parent).readable(folder.name) for folder in (new, old)]
    return not (versions[0] and versions[1] and disagreements(versions[0].manifest.recipe, versions[1]))


def _continuing(method: AnyMethod, earlier: Method) -> AnyMethod:
    """The method with the earlier one's defaults, and its order of id columns, by which ids are stored."""
    order = [loose_name(name) for name in earlier.id_column or ()]
    ids = method.id_column
    if ids and set(map(loose_name, ids)) == set(order):
        ids = tuple(sorted(ids, key=lambda name: order.index(loose_name(name))))
    return method.model_copy(update={"scheme": method.scheme.defaulting_like(earlier.scheme), "id_column": ids})


def _find_parent(recipe: Recipe, splits: list[str], lake: Lake) -> tuple[Version | None, str | None]:
    """Of the versions that agree with the recipe, the one that was the latest most recently; and any lost since."""
    pointed, lost, other_splits = pointed_commit(lake.location), None, None
    seen: dict[str, Version | None] = {}
    for version_id in _recent(lake, pointed or 0):
        seen[version_id] = version = lake.readable(version_id)
        if version is None:
            lost = lost or (version_id if len(seen) == 1 or _was_not_pruned(lake, version_id) else None)
        elif not disagreements(recipe, version):
            if list(version.manifest.source_rows) == splits:
                if pointed is None:
                    _refuse_unlogged(recipe, lake)
                return version, lost
            other_splits = other_splits or version
    _refuse_unlogged(recipe, lake)
    if other_splits:
        raise RequestError(
            f"the source has the splits {listing(splits)}, and version {other_splits.id} of this recipe had "
            f"{listing(other_splits.manifest.source_rows)}, so it can't be extended. Restore them, or {_AFRESH}."
        )
    if recipe.extend and not lost and (latest := next(filter(None, seen.values()), None)):
        raise RequestError(
            f"extend can't continue version {latest.id}, which differs in {', '.join(disagreements(recipe, latest))}. "
            f"Restore its recipe, which `noniid show --json` prints, or {_AFRESH}."
        )
    return None, lost


def _recent(lake: Lake, pointed: int) -> Iterator[str]:
    """Each version's id once, from the latest back. Past a commit that is missing, that order isn't known."""
    expected, seen = pointed, set()
    for commit in walk_commits(lake.location):
        if commit.commit < expected:
            break
        expected = commit.commit - 1
        if commit.version not in seen:
            seen.add(commit.version)
            yield commit.version
    if expected:
        raise _lost_history(lake, f"commit {expected}")


def _was_not_pruned(lake: Lake, version_id: str) -> bool:
    folder = version_folder(lake.location, version_id)
    if any(run.version == version_id for run in runs(lake.location)) and not (folder / layout.MANIFEST).entry():
        return False
    return any((folder / name).entry() for name in (layout.MANIFEST, layout.IDS))


def _refuse_unlogged(recipe: Recipe, lake: Lake) -> None:
    """Refuse a version of this recipe that no commit names, unless a run is about to commit it, or died first."""
    unlogged = {name for name in (lake.location / layout.VERSIONS).names() if re.fullmatch(layout.VERSION_ID, name)}
    if unlogged:  # read in this order, a version on its way in is in one of the two
        unlogged -= {run.version for run in runs(lake.location)}
        unlogged -= {commit.version for commit in walk_commits(lake.location)}
    for version_id in sorted(unlogged):
        if (version := lake.readable(version_id)) and not disagreements(recipe, version):
            raise _lost_history(lake, f"the commit of version {version_id}")


def _lost_history(lake: Lake, missing: str) -> DamagedError:
    return DamagedError(
        f"{quote(lake.location)} has lost {missing}, so the version to extend isn't known and rows could move. "
        f"Restore commits/, name one of the folders in versions/ with `noniid promote DEST VERSION`, or {_AFRESH}."
    )


def _lineage_heads(versions: list[Version]) -> set[str]:
    """Of versions from the latest back, the first of each lineage. Without ids, a version begins none."""
    heads: list[Version] = []
    for version in versions:
        check_identity(version.manifest)
        method, splits = version.manifest.recipe, list(version.manifest.source_rows)
        alike = (head for head in heads if list(head.manifest.source_rows) == splits)
        if method.id_column and all(disagreements(method, head) for head in alike):
            heads.append(version)
    return {head.id for head in heads}


def pin_proportions(method: AnyMethod) -> tuple[AnyMethod, Version | None]:
    """The version of proportions_from, and the method naming that very version."""
    if method.proportions_from is None:
        return method, None
    model = open_version(method.proportions_from)
    check_identity(model.manifest)
    theirs = model.manifest.recipe
    method = method.model_copy(update={"scheme": method.scheme.defaulting_like(theirs.scheme)})
    one, other = method.placing(), theirs.placing()
    for key in ("label", "scheme", "bins"):
        if one.get(key) != other.get(key) and (key != "label" or None in (method.label, theirs.label)):
            raise RequestError(
                f"proportions_from names version {model.id}, whose {key} is {quote(theirs.record().get(key))}. "
                f"Give the same {key}, or leave proportions_from out."
            )
    folder = model.location if model.location.name == model.id else model.location / model.id
    return method.model_copy(update={"proportions_from": folder.url}), model
