"""Dividing each device's count table among splits and folds."""

from collections.abc import Sequence

import numpy as np

from noniid_lib.arrays import Bools, Floats, Ints, run_offsets, stable_order
from noniid_lib.assign.proportions import top_up
from noniid_lib.assign.splits import Splits
from noniid_lib.counts.rounding import round_each, round_runs
from noniid_lib.counts.table import Table
from noniid_lib.places import UNSEEN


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


def fill(wanted: Floats, room: Table, rows: Ints | Floats) -> Floats:
    """Each device's rows over its cells, in proportion to what they want, but none beyond its room."""
    wanted = wanted + 1e-9 * room.value
    full = room.value == 0
    while True:
        rest = rows - room.with_values(room.value * full).device_totals()
        weight = room.with_values(wanted * ~full).device_totals()
        filled = np.where(full, room.value, wanted * (rest / np.where(weight > 0, weight, 1))[room.device])
        over = filled > room.value
        if not over.any():
            return filled
        full |= over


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
