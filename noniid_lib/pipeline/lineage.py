"""What a run takes from earlier versions: a parent to extend, or proportions to reuse."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from noniid_lib.assign.heritage import Heritage
from noniid_lib.assign.proportions import Proportions
from noniid_lib.assign.splits import Splits
from noniid_lib.errors import RequestError, listing, quote
from noniid_lib.lake import layout
from noniid_lib.lake.commits import walk_commits
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.pointers import pointed_commit
from noniid_lib.lake.records import DamagedError
from noniid_lib.lake.staging import runs
from noniid_lib.lake.version import Version, open_version, version_folder
from noniid_lib.notes import Note
from noniid_lib.pipeline.columns import AnyMethod
from noniid_lib.pipeline.identity import ALGORITHM, differing_keys, method_record, recorded_method
from noniid_lib.pipeline.tables import read_counts, read_frame
from noniid_lib.places import UNSEEN
from noniid_lib.recipe.model import Method, Recipe
from noniid_lib.schemes.owner import Owner
from noniid_lib.settings import loose_name
from noniid_lib.storage.location import Location

_AFRESH = "start afresh with extend: false"


@dataclass(frozen=True)
class Start:
    """What a run begins from."""

    parent: Version | None
    existing: Version | None = None
    """A whole version that answers the request already."""
    lost: str | None = None
    """An unreadable version that may be the true parent. Only a run that makes that very version may publish."""


def readable(lake: Lake, version_id: str) -> Version | None:
    """The version, unless it is gone or its manifest is damaged: a run then makes it again."""
    try:
        if found := lake.find(version_id):
            recorded_method(found.manifest)
        return found
    except DamagedError:
        return None


def last_readable(lake: Lake) -> Version | None:
    """The latest version, or if that is unreadable, the last before it that is not."""
    return next(filter(None, (readable(lake, commit.version) for commit in walk_commits(lake.location))), None)


def disagreements(method: Method, version: Version) -> list[str]:
    """The keys that decide an old row's device and split, and on which the two differ."""
    theirs = recorded_method(version.manifest)
    one, other = continuing(method, theirs).placing(), theirs.placing()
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
    versions = [readable(Lake(new.parent.parent), folder.name) for folder in (new, old)]
    return not (versions[0] and versions[1] and disagreements(recorded_method(versions[0].manifest), versions[1]))


def continuing(method: AnyMethod, earlier: Method) -> AnyMethod:
    """The method with the earlier one's defaults, and its order of id columns, by which ids are stored."""
    order = [loose_name(name) for name in earlier.id_column or ()]
    ids = method.id_column
    if ids and set(map(loose_name, ids)) == set(order):
        ids = tuple(sorted(ids, key=lambda name: order.index(loose_name(name))))
    return method.model_copy(update={"scheme": method.scheme.defaulting_like(earlier.scheme), "id_column": ids})


def find_parent(recipe: Recipe, splits: list[str], lake: Lake) -> Start:
    """Of the versions that agree with the recipe, the one that was the latest most recently."""
    if not recipe.may_extend:
        return Start(None)
    pointed, lost, other_splits = pointed_commit(lake.location), None, None
    seen: dict[str, Version | None] = {}
    for version_id in _recent(lake, pointed or 0):
        seen[version_id] = version = readable(lake, version_id)
        if version is None:
            lost = lost or (version_id if len(seen) == 1 or _was_not_pruned(lake, version_id) else None)
        elif not disagreements(recipe, version):
            if list(version.manifest.source_rows) == splits:
                if pointed is None:
                    _refuse_unlogged(recipe, lake)
                return Start(version, lost=lost)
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
    return Start(None, lost=lost)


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
        if (version := readable(lake, version_id)) and not disagreements(recipe, version):
            raise _lost_history(lake, f"the commit of version {version_id}")


def _lost_history(lake: Lake, missing: str) -> DamagedError:
    return DamagedError(
        f"{quote(lake.location)} has lost {missing}, so the version to extend isn't known and rows could move. "
        f"Restore commits/, name one of the folders in versions/ with `noniid promote DEST VERSION`, or {_AFRESH}."
    )


def answered(start: Start, recipe: Recipe, request: str, latest: Version | None, lake: Lake) -> Start:
    """The start, with the version that answers the request already, if it is whole."""
    found = start.parent if recipe.may_extend else latest
    if not found or found.manifest.request != request or (found.manifest.parent and not recipe.may_extend):
        return start
    if found.intact():
        return start if start.lost else replace(start, existing=found)
    # Starting from where the damaged version did makes the very same version again.
    before = found.manifest.parent
    return replace(start, parent=(readable(lake, before) or found) if before else None)


def lineage_heads(versions: list[Version]) -> set[str]:
    """Of versions from the latest back, the first of each lineage. Without ids, a version begins none."""
    heads: list[Version] = []
    for version in versions:
        method, splits = recorded_method(version.manifest), list(version.manifest.source_rows)
        alike = (head for head in heads if list(head.manifest.source_rows) == splits)
        if method.id_column and all(disagreements(method, head) for head in alike):
            heads.append(version)
    return {head.id for head in heads}


def afresh_note(recipe: Recipe, latest: Version) -> Note:
    """Why a run that extends nothing may have moved rows."""
    changed = differing_keys(recipe, recorded_method(latest.manifest))
    changed = disagreements(recipe, latest) if recipe.id_column else changed
    why = "The source has changed" if latest.manifest.algorithm == ALGORITHM else "noniid or the source has changed"
    why = f"The recipe differs in {', '.join(changed)}" if changed else why
    way_out = "" if changed or recipe.id_column else " Give id_column to keep old rows in place."
    return Note("afresh", f"{why} since version {latest.id}, so rows were placed afresh.{way_out}")


def pin_model(method: AnyMethod) -> tuple[AnyMethod, Version | None]:
    """The version of proportions_from, and the method naming that very version."""
    if method.proportions_from is None:
        return method, None
    model = open_version(Location.parse(method.proportions_from))
    theirs = recorded_method(model.manifest)
    method = method.model_copy(update={"scheme": method.scheme.defaulting_like(theirs.scheme)})
    one, other = method.placing(), theirs.placing()
    for key in ("label", "scheme", "bins"):
        if one.get(key) != other.get(key) and (key != "label" or None in (method.label, theirs.label)):
            raise RequestError(
                f"proportions_from names version {model.id}, whose {key} is {quote(method_record(theirs).get(key))}. "
                f"Give the same {key}, or leave proportions_from out."
            )
    folder = model.location if model.location.name == model.id else model.location / model.id
    return method.model_copy(update={"proportions_from": folder.url}), model


def model_heritage(model: Version | None) -> Heritage | None:
    """Its owners' devices, or else the table that its train source came to."""
    if model is None:
        return None
    manifest = model.manifest
    method, counts = recorded_method(manifest), read_counts(model)
    unseen = tuple(np.unique(counts[UNSEEN].device).tolist()) if UNSEEN in counts else ()
    if isinstance(method.scheme, Owner):
        if (owners := read_frame(model, layout.OWNERS)) is None:
            raise RequestError(f"version {model.id} lists no owners. Give another as proportions_from.")
        return Heritage(manifest.devices, owners=owners, unseen=unseen)
    table = Splits.of(method, list(manifest.source_rows)).total([*counts.values()])
    proportions = Proportions(tuple(manifest.classes), table)
    return Heritage(manifest.devices, proportions, class_names=tuple(manifest.class_names), unseen=unseen)
