"""The assign step: from a plan to a place for every row."""

from dataclasses import dataclass

import numpy as np

from noniid_lib.arrays import Bools, gather
from noniid_lib.assign.bins import choose_bins
from noniid_lib.assign.by_class import place_by_class
from noniid_lib.assign.by_value import place_by_feature, place_by_owner, settle
from noniid_lib.assign.census import ClassCounts
from noniid_lib.assign.draft import Draft
from noniid_lib.assign.group_floors import ClassFloors
from noniid_lib.assign.heritage import Heritage
from noniid_lib.assign.holdout import fold, hold_out
from noniid_lib.assign.pins import remember
from noniid_lib.assign.shortfalls import check_floors
from noniid_lib.counts.plan import Plan
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError
from noniid_lib.notes import Note
from noniid_lib.places import NOWHERE, Places, Rows
from noniid_lib.randomness import stream
from noniid_lib.schemes.feature import Feature
from noniid_lib.schemes.owner import Owner
from noniid_lib.schemes.vertical import Vertical


@dataclass(frozen=True, eq=False)
class Assignment:
    places: Places
    """In the order of the keys. Under the vertical scheme all rows have device 0."""
    counts: list[Table]
    """Each split's count table, recounted from the places."""
    heritage: Heritage
    notes: tuple[Note, ...]


def assign(counts: ClassCounts, plan: Plan | None) -> Assignment:
    """A label scheme needs a plan, unless it inherits its proportions. The others need none."""
    census = counts.census
    keys, scheme = census.keys, census.method.scheme
    if isinstance(scheme, Owner):
        draft = place_by_owner(census, scheme)
    elif isinstance(scheme, Feature):
        draft = place_by_feature(counts, scheme)
    elif isinstance(scheme, Vertical):
        draft = settle(Draft.start(census, 1), np.zeros(len(keys), np.int32))
    else:
        draft = place_by_class(counts, plan)
    if len(census.splits.primary) > 1 or (keys.groups is not None and _may_miss_floors(draft)):
        _choose_splits(draft, borrow=0 if isinstance(scheme, Owner) else 1 if isinstance(scheme, Feature) else 2)
    if census.splits.folds:
        _choose_folds(draft)

    places = draft.places
    tables = places.count(keys.label, draft.devices, census.columns)
    if not tables[0].value.any():
        raise InfeasibleError("the recipe leaves no device any train rows of this source. Check where and the source.")
    notes = [
        *draft.notes,
        *check_floors(draft, tables),
        *(census.pins.notes(keys, places) if census.pins else ()),
    ]
    if census.method.bins and census.heritage and census.heritage.class_names != keys.classes.names:
        notes.append(Note("bins", "The bins' edges have moved since the earlier version. Bins are matched by rank."))
    rows, groups = remember(keys, places, census.pins)
    heritage = Heritage(draft.devices, draft.proportions, draft.owners, rows, groups, keys.classes.keys)
    return Assignment(places, tables, heritage, tuple(notes))


def _may_miss_floors(draft: Draft) -> bool:
    return bool(draft.min_per_class or (draft.new.device_totals() < draft.missing(0)[0]).any())


def _new_train_rows(draft: Draft) -> Rows:
    rows = draft.places.split == 0
    if draft.census.settled is not None:
        rows &= draft.census.settled.split != 0
    return slice(None) if rows.all() else rows


def _choose_splits(draft: Draft, borrow: int) -> None:
    """A device whose groups are too few may take one from another: never, for firm floors (1) or for all (2)."""
    census, places, rows = draft.census, draft.places, _new_train_rows(draft)
    rng = stream(census.method.seed, "splits")
    untrained = census.untrained()
    keep = untrained & (census.keys.groups is None)  # packing sees to that, where groups allow
    tables = hold_out(draft.new, draft.pinned, draft.unseen, census.splits, draft.min_per_class, keep, rng)
    floors = np.stack([draft.missing_in(split) for split in tables], axis=2).reshape(2, -1)
    bins = choose_bins(
        census.keys,
        rows,
        Table.interleave([*tables.values()]),
        rng,
        family=places.device[rows],
        family_length=len(tables),
        floors=list(floors),
        classes=_class_floors(draft, untrained, len(tables)),
        borrow=borrow,
    )
    places.split[rows] = gather(np.tile(np.array([*tables], np.int8), draft.devices), bins)
    if census.keys.groups is not None:
        places.device[rows] = bins // len(tables)


def _class_floors(draft: Draft, untrained: Bools, splits: int) -> ClassFloors | None:
    """For bins that are each device's splits, train first. Single rows follow their table, and need none."""
    if draft.census.keys.groups is None:
        return None
    train, cells = np.zeros((draft.devices, splits), bool), draft.floored_cells()
    train[:, 0] = draft.members(0)
    missing = draft.min_per_class - draft.pinned[0].at(cells.device, cells.label)
    cells = Table(cells.device * splits, cells.label, missing, train.size, cells.classes).where(missing > 0)
    return ClassFloors(
        train.ravel(), untrained, cells, firm=bool(getattr(draft.census.method.scheme, "min_per_class", 0))
    )


def _choose_folds(draft: Draft) -> None:
    census, places = draft.census, draft.places
    assert places.fold is not None
    lacking = (places.split == 0) & (places.fold == NOWHERE)
    rows: Rows = slice(None) if lacking.all() else lacking
    folds, rng = census.splits.folds, stream(census.method.seed, "folds")
    train = places[rows].count(census.keys.label[rows], draft.devices, census.columns)[0]
    by_fold = Places(("",) * folds, places.device, places.fold)  # only pinned rows have a fold so far
    wanted = Table.interleave(fold(train, by_fold.count(census.keys.label, draft.devices, census.columns), rng))
    floors = [np.minimum(wanted.device_totals(), 1)]
    bins = choose_bins(census.keys, rows, wanted, rng, family=places.device[rows], family_length=folds, floors=floors)
    places.fold[rows] = bins % folds
