"""What changed between two versions."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
import polars as pl

from noniid_lib.assign.heritage import look_up, places_of, published
from noniid_lib.counts.skew import Skew
from noniid_lib.forks import check_polars_works
from noniid_lib.lake import layout
from noniid_lib.lake.version import Version, open_version
from noniid_lib.pipeline.identity import differing_keys, recorded_method
from noniid_lib.pipeline.tables import read_frame, read_places
from noniid_lib.places import NOWHERE, Places
from noniid_lib.storage.location import Location


@dataclass(frozen=True)
class RowChanges:
    added: int
    removed: int
    kept: int
    """Rows in both versions, in the same place."""
    moved: int
    """Rows in both, with another device, split or fold."""
    moved_device: int
    moved_split: int
    moved_fold: int


@dataclass(frozen=True)
class Difference:
    versions: tuple[str, str]
    recipe_keys: list[str]
    """The keys that differ."""
    rows: RowChanges | None
    """None where rows can't be matched: the sources differ, and the versions have no id_column in common."""
    skew: dict[str, tuple[Skew | None, Skew | None]]


def diff(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> Difference:
    """Compare two versions, each given by its folder, or by a lake for its latest."""
    check_polars_works()
    old, new = (open_version(Location.parse(where)) for where in (first, second))
    keys = differing_keys(recorded_method(old.manifest), recorded_method(new.manifest))
    before, after = old.manifest.splits, new.manifest.splits
    skew = {split: (before.get(split), after.get(split)) for split in {**before, **after}}
    rows = None
    if old.manifest.source_digest == new.manifest.source_digest:
        rows = _changes(read_places(old), read_places(new))
    elif "id_column" not in keys and (was := _present(old)) is not None and (now := _present(new)) is not None:
        found = look_up(now.select("^key_.*$"), was, "id_column")
        # One entry for each old row, and then one for each new id.
        slot = np.where(found >= 0, found, was.height + np.arange(now.height))
        length = was.height + now.height
        rows = _changes(
            places_of(was, tuple(before)).spread(slice(0, was.height), length),
            places_of(now, tuple(after)).spread(slot, length),
        )
    return Difference((old.id, new.id), keys, rows, skew)


def _present(version: Version) -> pl.DataFrame | None:
    frame = read_frame(version, layout.IDS)
    return None if frame is None else published(frame, list(version.manifest.splits))


def _changes(old: Places, new: Places) -> RowChanges:
    was, now = old.split != NOWHERE, new.split != NOWHERE
    both = was & now
    old, new = old[both], new[both]
    renumbered = np.array([new.splits.index(name) if name in new.splits else NOWHERE for name in old.splits])
    device, split = old.device != new.device, renumbered[old.split] != new.split
    fold = np.zeros(len(old), bool) if old.fold is None or new.fold is None else old.fold != new.fold
    moved = device | split | fold
    masks = (now & ~was, was & ~now, ~moved, moved, device, split, fold)
    return RowChanges(*(int(np.count_nonzero(mask)) for mask in masks))
