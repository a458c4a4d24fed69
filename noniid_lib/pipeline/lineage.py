"""What a run takes from earlier versions: a parent to extend, or proportions to reuse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from noniid_lib.assign.heritage import Heritage
from noniid_lib.assign.proportions import Proportions
from noniid_lib.assign.splits import Splits
from noniid_lib.errors import RequestError, quote
from noniid_lib.lake import layout
from noniid_lib.lake.commits import read_commits
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.records import DamagedError
from noniid_lib.lake.version import Version, open_version
from noniid_lib.notes import Note
from noniid_lib.pipeline.columns import AnyMethod
from noniid_lib.pipeline.identity import differing_keys, method_record, recorded_method
from noniid_lib.pipeline.tables import read_counts, read_frame
from noniid_lib.places import UNSEEN
from noniid_lib.recipe.model import Recipe
from noniid_lib.schemes.owner import Owner
from noniid_lib.source.base import Source
from noniid_lib.storage.location import Location

_ROW_CHOICES = {"where", "columns", "unlabelled", "output"}
"""Keys that choose what is written, but not where it goes, and so can't contradict a parent."""


@dataclass(frozen=True)
class Start:
    """What a run begins from."""

    parent: Version | None
    notes: tuple[Note, ...] = ()
    existing: Version | None = None
    """A whole version that answers the request already."""
    must_rebuild: bool = False
    """Whether the latest version is unreadable, though its rows should keep their place."""


def readable(lake: Lake, version_id: str) -> Version | None:
    """The version, unless it is gone or its manifest is damaged: a run then makes it again."""
    try:
        if found := lake.find(version_id):
            recorded_method(found.manifest)
        return found
    except DamagedError:
        return None


def readable_versions(lake: Lake) -> Iterator[Version]:
    """The latest first, reading no more than is asked for."""
    latest = lake.latest_id()
    if latest and (found := readable(lake, latest)):
        yield found
    for version_id in dict.fromkeys(commit.version for commit in read_commits(lake.location)):
        if version_id != latest and (found := readable(lake, version_id)):
            yield found


def find_parent(recipe: Recipe, source: Source, latest: Version | None) -> Start:
    """The version to extend, or else a note of why rows may have moved."""
    if latest is None or recipe.extend is False:
        return Start(None)
    changed = differing_keys(recipe, recorded_method(latest.manifest))
    if list(source.splits) != list(latest.manifest.source_rows):
        changed.append("the source's splits")
    if recipe.extend:
        if clashing := [key for key in changed if key not in _ROW_CHOICES]:
            raise RequestError(
                f"extend can't continue version {latest.id}, which differs in {', '.join(clashing)}. Restore "
                "its recipe, which `noniid show --json` prints, or start afresh with extend: false."
            )
        return Start(latest)
    if recipe.id_column and not changed:
        return Start(latest)
    why = f"The recipe differs in {', '.join(changed)}" if changed else "The source has changed"
    way_out = "" if changed else " Give id_column to keep old rows in place."
    return Start(None, (Note("afresh", f"{why} since version {latest.id}, so rows were placed afresh.{way_out}"),))


@dataclass(frozen=True)
class History:
    lake: Lake
    head: str | None
    """The id of the latest version."""
    latest: Version | None
    """That version, or if it is unreadable, the last before it that is not."""

    @classmethod
    def of(cls, lake: Lake) -> History:
        return cls(lake, lake.latest_id(), next(readable_versions(lake), None))

    def check_shrinkage(self, recipe: Recipe, source: Source) -> None:
        latest = self.latest
        if self.head is None or recipe.max_removed is None:
            return
        if latest is None:
            raise DamagedError(
                f"version {self.head} has lost its manifest, so max_removed can't be checked. Run once without it."
            )
        for name, before in latest.manifest.source_rows.items():
            now = source.splits.get(name, 0)
            if before - now > recipe.max_removed * before + 1e-6:
                raise RequestError(
                    f"the {name} source has shrunk from {before:,} to {now:,} rows since version {latest.id}, by "
                    f"{1 - now / before:.1%}, and max_removed is {recipe.max_removed:g}. Restore the rows, or raise it."
                )

    def start(self, recipe: Recipe, request: str, usual: Start) -> Start:
        """The usual start, unless the lake has answered this request before."""
        latest = self.latest
        must_rebuild = recipe.may_extend and self.head != (latest.id if latest else None)
        # Without ids, the same request gives the same id, which the write step looks for. With them, the
        # version to go back to may have had a parent.
        earlier = readable_versions(self.lake) if recipe.id_column and not usual.parent else [latest] if latest else []
        answers = (v for v in earlier if v.manifest.request == request)
        existing = next((v for v in answers if recipe.extend is not False or not v.manifest.parent), None)
        if existing and not existing.intact():
            # Starting from where the damaged version did makes the very same version again.
            before = existing.manifest.parent
            return Start((readable(self.lake, before) or existing) if before else None, must_rebuild=must_rebuild)
        return replace(usual, existing=None if must_rebuild else existing, must_rebuild=must_rebuild)


def pin_model(method: AnyMethod) -> tuple[AnyMethod, Version | None]:
    """The version of proportions_from, and the method naming that very version."""
    if method.proportions_from is None:
        return method, None
    model = open_version(Location.parse(method.proportions_from))
    theirs = recorded_method(model.manifest)
    for key in differing_keys(method, theirs):
        if key in ("scheme", "bins") or (key == "label" and None in (method.label, theirs.label)):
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
