"""The assign step: a device for every row, then its split, and then its fold."""

from dataclasses import replace

import numpy as np

from noniid_lib.arrays import Ints
from noniid_lib.assign.assignment import Assignment
from noniid_lib.assign.by_class import place_by_class
from noniid_lib.assign.counting import ClassCounts
from noniid_lib.assign.holdout import choose_folds, choose_splits
from noniid_lib.assign.shortfalls import check_floors
from noniid_lib.counts.plan import Plan
from noniid_lib.errors import InfeasibleError, RequestError, counted
from noniid_lib.keyed import group_homes
from noniid_lib.limits import MAX_DEVICES
from noniid_lib.notes import Note
from noniid_lib.places import NOWHERE, SERVER, TRAIN, Places
from noniid_lib.randomness import stream
from noniid_lib.schemes.base import BaseScheme, Placement, RowsToPlace


def assign_rows(counts: ClassCounts, plan: Plan | None) -> Assignment:
    """A label scheme needs its plan, unless there are proportions to follow."""
    assignment = place_by_class(counts, plan) if counts.method.scheme.builds else _place_by_row(counts)
    choose_splits(assignment)
    if counts.splits.folds:
        choose_folds(assignment)
    keys, earlier = counts.keys, counts.earlier
    assignment.tables = assignment.places.count(keys.label, assignment.devices, counts.columns)
    assignment.notes += check_floors(assignment, assignment.tables)
    if not assignment.tables[0].value.any():
        raise InfeasibleError("the recipe leaves no device any train rows of this source. Check where and the source.")
    assignment.notes += counts.pins.notes(keys, assignment.places) if counts.pins else []
    if counts.method.bins and earlier and earlier.class_names != keys.classes.names:
        assignment.notes.append(
            Note("bins", "The bins' edges have moved since the earlier version. Bins are matched by rank.")
        )
    return assignment


def _place_by_row(counts: ClassCounts) -> Assignment:
    """Ask the scheme for each row's device, and give it to those that have none yet."""
    keys, scheme, earlier, settled = counts.keys, counts.method.scheme, counts.earlier, counts.settled
    server = counts.splits.number(SERVER)
    on_devices = np.ones(len(keys), bool) if server is None or settled is None else settled.split != server
    known = (earlier.devices, earlier.owners) if earlier else (0, None)
    rows = RowsToPlace(keys, on_devices, () if counts.pins else counts.demands, *known)
    placement = scheme.place(rows, stream(counts.method.seed, "scheme"))
    device, notes = _checked(placement, rows, scheme), list(placement.notes)
    if counts.pins and settled and scheme.moves_old_rows:
        settled, old = settled.copy(), on_devices & (settled.split != NOWHERE)
        if moved := int(np.count_nonzero(old & (settled.device >= 0) & (settled.device != device))):
            notes.append(Note("moved", f"{counted(moved, 'row')} changed owner, and went with the new one.", moved))
        settled.device[old] = device[old]
        settled.clear(old & (device == NOWHERE))
        counts = replace(counts, settled=settled)

    devices = max(placement.devices, int(settled.device.max()) + 1 if settled else 0)
    assignment = Assignment.start(counts, devices, placement.trained)
    assignment.notes, assignment.owners = notes, placement.owners
    for source in range(len(counts.splits.of_source)):
        free = assignment.counts.free(source)
        assignment.put(free, source, device[free])
    free = assignment.counts.free(0)
    assignment.new = assignment.places[free].count(keys.label[free], devices, counts.columns)[0]
    return assignment


def _checked(placement: Placement, rows: RowsToPlace, scheme: BaseScheme) -> Ints:
    """The devices that a scheme from outside noniid gave, with each group whole on the device of most of its rows."""
    if scheme.is_built_in:
        return placement.device
    device, devices = np.asarray(placement.device), placement.devices
    whole = device.shape == (len(rows),) and device.dtype.kind in "iu"
    if not (whole and 0 < devices <= MAX_DEVICES and device.min() >= NOWHERE and device.max() < devices):
        raise RequestError(
            f"{type(scheme).__name__}.place must give each of the {len(rows):,} rows a whole number from 0 to "
            f"{devices - 1:,} for its device, or -1 to drop it."
        )
    device = device.astype(np.int32)
    if (groups := rows.keys.groups) is None:
        return device
    placed = Places((TRAIN,), device, np.where(device >= 0, np.int8(0), np.int8(NOWHERE)))
    return np.where(device >= 0, group_homes(groups, placed).device[groups.codes], device)
