"""Putting rows, or whole groups, where a count table says.

The same step chooses the server's rows, then devices, then splits and then folds. Each time, the table's
rows are the bins to choose from.
"""

from collections.abc import Sequence

import numpy as np

from noniid_lib.arrays import Ints, blocks, code_type, count_by, gather
from noniid_lib.assign.group_floors import ClassFloors, meet_floors
from noniid_lib.assign.groups import Packing
from noniid_lib.assign.rows import deal_slots
from noniid_lib.assign.swaps import improve
from noniid_lib.counts.table import Table
from noniid_lib.keys import Keys
from noniid_lib.places import Rows
from noniid_lib.threads import on_cores

_DENSE_STRATA = 2**22


def choose_bins(
    keys: Keys,
    rows: Rows,
    wanted: Table,
    rng: np.random.Generator,
    *,
    family: Ints | None = None,
    family_length: int | None = None,
    floors: Sequence[Ints] = (),
    classes: ClassFloors | None = None,
    borrow: int = 0,
) -> Ints:
    """The bin of each of these rows. Single rows realise the table exactly, and groups as nearly as they can.

    With `family`, a row chooses only among the bins from family · family_length on. `floors` are rows for
    each bin, met in turn, which groups would otherwise miss, as they would `classes`. To meet the first
    `borrow` of the floors, a group may leave its family.
    """
    label, length = keys.label[rows], family_length or wanted.devices
    wanted = wanted.where(wanted.value > 0)
    if not len(label):
        return np.zeros(0, np.int32)
    if keys.groups is None:
        stratum, slot_stratum = (label, wanted.label) if family is None else _strata(family, label, wanted, length)
        return gather(
            wanted.device.astype(code_type(wanted.devices)), deal_slots(stratum, slot_stratum, wanted.value, rng)
        )

    codes = keys.groups.codes[rows]
    group = (np.cumsum(count_by(codes, len(keys.groups.values)) > 0) - 1)[codes]
    packing = Packing(Table.tally(group, label, None, int(group.max()) + 1, wanted.classes), wanted, length)
    group_family = np.zeros(packing.members.devices, np.int64)
    group_family[group] = 0 if family is None else family
    bins = packing.cut(group_family, rng)
    for least in floors:
        bins = packing.mend(bins, least, rng)
    bins = improve(packing, bins, floors[-1] if floors else np.zeros(wanted.devices, np.int64), rng)
    return meet_floors(packing, bins, floors, classes, borrow, rng).astype(np.int32)[group]


def _strata(family: Ints, label: Ints, wanted: Table, length: int) -> tuple[Ints, Ints]:
    """A number for each pair of a family and a class: for the rows, and for the table's cells."""
    cells = wanted.device.astype(np.int64) // length * wanted.classes + wanted.label
    found = np.unique(cells) if cells.max() > _DENSE_STRATA else None
    stratum = np.empty(len(label), np.min_scalar_type(cells.max() if found is None else len(found)))

    def number(block: slice) -> None:
        pairs = family[block] * np.int64(wanted.classes) + label[block]
        stratum[block] = pairs if found is None else np.searchsorted(found, pairs)

    on_cores(number, blocks(len(label)), len(label))
    return stratum, cells if found is None else np.searchsorted(found, cells)
