"""Dividing each device's rows among splits and folds: first its count table, and then the rows to match."""

from collections.abc import Sequence

import numpy as np

from noniid_lib.arrays import Bools, Ints, gather, run_offsets, stable_order
from noniid_lib.assign.assignment import Assignment
from noniid_lib.assign.dealing import choose_bins
from noniid_lib.assign.group_floors import ClassFloors
from noniid_lib.assign.proportions import fill, top_up
from noniid_lib.assign.skew_classes import stratify_by_label
from noniid_lib.assign.splits import Splits
from noniid_lib.counts.rounding import round_each, round_runs
from noniid_lib.counts.table import Table
from noniid_lib.places import NOWHERE, UNSEEN, Places, Selection
from noniid_lib.randomness import stream
from noniid_lib.row_keys import Keys

_FLOORS_THAT_BORROW = {"never": 0, "for set floors": 1, "for any floor": 2}


def _may_miss_floors(assignment: Assignment) -> bool:
    return bool(assignment.min_per_class or (assignment.new.device_totals() < assignment.missing(0)[0]).any())


def _new_train_rows(assignment: Assignment) -> Selection:
    rows = assignment.places.split == 0
    if assignment.counts.settled is not None:
        rows &= assignment.counts.settled.split != 0
    return slice(None) if rows.all() else rows


def choose_splits(assignment: Assignment) -> None:
    """Divide each device's new train rows among train and the splits held out from it, meeting floors with groups."""
    if len(assignment.counts.splits.primary) == 1 and (
        assignment.counts.keys.groups is None or not _may_miss_floors(assignment)
    ):
        return
    counts, places, rows = assignment.counts, assignment.places, _new_train_rows(assignment)
    rng = stream(counts.method.seed, "splits")
    untrained = counts.untrained()
    keep = untrained & (counts.keys.groups is None)  # packing sees to that, where groups allow
    tables = hold_out(
        assignment.new, assignment.pinned, assignment.unseen, counts.splits, assignment.min_per_class, keep, rng
    )
    floors = np.stack([assignment.missing_in(split) for split in tables], axis=2).reshape(2, -1)
    bins = choose_bins(
        counts.keys,
        rows,
        Table.interleave([*tables.values()]),
        rng,
        family=places.device[rows],
        family_length=len(tables),
        floors=list(floors),
        classes=_class_floors(assignment, untrained, len(tables)),
        borrow=0 if counts.method.within else _FLOORS_THAT_BORROW[counts.method.scheme.lends_groups],
    )
    places.split[rows] = gather(np.tile(np.array([*tables], np.int8), assignment.devices), bins)
    if counts.keys.groups is not None:
        places.device[rows] = bins // len(tables)
    elif counts.method.skew_by and counts.method.label and counts.splits.holdout and len(bins):
        stratify_by_label(assignment, rows)


def _class_floors(assignment: Assignment, untrained: Bools, splits: int) -> ClassFloors | None:
    """For bins that are each device's splits, train first. Single rows follow their table, and need none."""
    if assignment.counts.keys.groups is None:
        return None
    train, cells = np.zeros((assignment.devices, splits), bool), assignment.floored_cells()
    train[:, 0] = assignment.members(0)
    missing = assignment.min_per_class - assignment.pinned[0].at(cells.device, cells.label)
    cells = Table(cells.device * splits, cells.label, missing, train.size, cells.classes).where(missing > 0)
    return ClassFloors(train.ravel(), untrained, cells, firm=assignment.counts.method.scheme.class_floor > 0)


def choose_folds(assignment: Assignment) -> None:
    counts, places = assignment.counts, assignment.places
    assert places.fold is not None
    lacking, rng = (places.split == 0) & (places.fold == NOWHERE), stream(counts.method.seed, "folds")
    deal_evenly(counts.keys, places.device, assignment.devices, places.fold, lacking, counts.splits.folds, rng)


def deal_evenly(
    keys: Keys, family: Ints, families: int, part: Ints, lacking: Bools, parts: int, rng: np.random.Generator
) -> None:
    """Fill in the `part` of the rows that lack one, so that a family's parts are alike in size and in each class."""
    rows: Selection = slice(None) if lacking.all() else lacking
    columns, own = len(keys.classes) + 1, family[rows]
    (new,) = Places(("",), own, np.zeros(len(own), np.int8)).count(keys.label[rows], families, columns)
    had = np.flatnonzero(part >= 0)
    pinned = Places(("",) * parts, family[had], part[had]).count(keys.label[had], families, columns)
    wanted = Table.interleave(fold(new, pinned, rng))
    floors = [np.minimum(wanted.device_totals(), 1)]
    part[rows] = choose_bins(keys, rows, wanted, rng, family=own, family_length=parts, floors=floors) % parts


def hold_out(
    new: Table,
    pinned: Sequence[Table],
    unseen: Bools,
    splits: Splits,
    min_per_class: int,
    keep: Bools,
    rng: np.random.Generator,
) -> dict[int, Table]:
    """The new rows of the train source that go to each split. Floors come first, and then the shares.

    Each class marked in `keep` leaves a row to train, unless all are on unseen devices.
    """
    tables = {}
    if (split := splits.number(UNSEEN)) is not None:
        tables[split], new = new.where(unseen[new.device]), new.where(~unseen[new.device])
    if not splits.holdout:
        return {0: new, **tables}

    cells = {split: pinned[split].at(new.device, new.label) for split in (0, *splits.holdout)}
    sizes = {split: pinned[split].device_totals() for split in cells}
    all_cells, all_sizes = np.sum([*cells.values()], axis=0), np.sum([*sizes.values()], axis=0)

    def missing(split: int, floor: int) -> Ints:
        return np.maximum(floor - sizes[split], 0)

    reserved = np.where(new.label < new.classes - 1, np.maximum(min_per_class - cells[0], 0), 0)
    largest = new.class_peaks(new.device_totals()[new.device])
    largest = largest[keep[new.label[largest]]]
    reserved[largest] = np.maximum(reserved[largest], 1)
    left, later, share_left = new, dict(splits.holdout), 1.0
    for split, share in splits.holdout.items():
        del later[split]
        room = left.with_values(np.maximum(left.value - reserved, 0))
        most = np.minimum(room.device_totals(), left.device_totals() - missing(0, splits.floors[0]))
        roomy = np.minimum(most, left.device_totals() - missing(0, splits.folds))
        rows = round_each(top_up(share, new.device_totals(), all_sizes, sizes[split]), rng)
        rows = np.minimum(rows, roomy - sum(missing(other, splits.floors[other]) for other in later))
        rows = np.maximum(rows, missing(split, splits.floors[split]))
        rows = np.minimum(rows, most - sum(missing(other, splits.firm_floor(other)) for other in later))
        wanted = top_up(share / share_left, left.value, all_cells, cells[split])
        taken = round_runs(fill(wanted, room, np.maximum(rows, 0)), new.widths, rng)
        tables[split], left = new.with_values(taken), left.with_values(left.value - taken)
        all_cells, share_left = all_cells - cells[split], share_left - share
    return {0: left, **tables}


def fold(train: Table, pinned: Sequence[Table], rng: np.random.Generator) -> list[Table]:
    """The new train rows of each fold, given the pinned rows of each.

    Class by class, rows fill the folds that have least of that class, and then least in all. So a device's
    folds differ by at most one row, in size and in every class, unless pinned rows already differ by more.
    """
    sizes = np.stack([table.device_totals() for table in pinned], axis=1)
    rank = run_offsets(train.widths)
    taken = np.stack([table.at(train.device, train.label).astype(np.int32) for table in pinned], axis=1)
    for cells in np.split(stable_order(rank), np.cumsum(np.bincount(rank))[:-1]):  # one cell of each device
        device, rows, held = train.device[cells], train.value[cells, None], taken[cells]
        levels = (np.cumsum(np.sort(held), axis=1) + rows) // np.arange(1, len(pinned) + 1)
        level = levels.min(axis=1, keepdims=True)
        new = np.maximum(level - held, 0)
        claim = np.where(held > level, np.inf, sizes[device] + new + rng.random(held.shape))
        new += claim.argsort().argsort() < rows - new.sum(axis=1, keepdims=True)
        taken[cells] = new
        sizes[device] += new
    return [train.with_values(rows.astype(np.int64)).where(rows > 0) for rows in taken.T]
