"""Devices under the schemes that go by a row's own value."""

from dataclasses import replace

import numpy as np
import polars as pl

from noniid_lib.arrays import Bools, Ints, count_by
from noniid_lib.assign.census import Census, ClassCounts
from noniid_lib.assign.draft import Draft
from noniid_lib.assign.heritage import keyed, look_up, with_absent
from noniid_lib.counts.plan import first_feasible
from noniid_lib.errors import RequestError, counted, listing, quote
from noniid_lib.keys import Coded
from noniid_lib.notes import Note
from noniid_lib.places import NOWHERE, SERVER
from noniid_lib.randomness import stream
from noniid_lib.schemes.feature import Feature
from noniid_lib.schemes.owner import UNDECIDED, Owner, Owners
from noniid_lib.schemes.sizes import count_devices, device_sizes
from noniid_lib.texts import texts


def place_by_owner(census: Census, scheme: Owner) -> Draft:
    keys, heritage = census.keys, census.heritage
    assert keys.owners is not None
    codes, owners = keys.owners.codes, keyed(keys.owners.values)
    stored = heritage.owners if heritage else None
    found = np.full(owners.height, -1) if stored is None else look_up(owners, stored, "the owner column")
    earlier = np.zeros(0, np.int32) if stored is None else stored["device"].to_numpy()
    known = np.append(earlier, np.int32(UNDECIDED))[found]
    shared, first = _not_on_server(census), keys.origin == 0
    train, rows, own = (count_by(codes[mask], owners.height) for mask in (shared & first, shared, first))
    tally = Owners(np.where(own > 0, own, rows), train, rows, known, earlier, heritage.devices if heritage else 0)
    device, devices, notes = scheme.place(tally, stream(census.method.seed, "scheme"))

    row_device = np.maximum(device, NOWHERE)[codes]
    if keys.groups is not None:
        _check_groups(keys.groups, row_device, shared, scheme.column)
    if census.pins and census.settled:
        settled = census.settled.copy()
        pinned = shared & (settled.split != NOWHERE)
        if moved := int(np.count_nonzero(pinned & (settled.device >= 0) & (settled.device != row_device))):
            notes += (Note("moved", f"{counted(moved, 'row')} changed owner, and went with the new one.", moved),)
        settled.device[pinned] = row_device[pinned]
        settled.clear(pinned & (row_device == NOWHERE))
        census = replace(census, settled=settled)

    fed = np.zeros(devices, bool)
    fed[device[(device >= 0) & (train > 0)]] = True
    draft = Draft.start(census, devices, fed)
    draft.notes += notes
    if idle := devices - int(fed.sum()):
        draft.notes.append(Note("owners", f"{idle:,} devices have no train rows: their owners have none."))
    decided = device != UNDECIDED
    draft.owners = with_absent(owners.with_columns(device=pl.Series(device)).filter(decided), stored, found)
    return settle(draft, row_device)


def place_by_feature(counts: ClassCounts, scheme: Feature) -> Draft:
    census = counts.census
    keys, rng = census.keys, stream(census.method.seed, "scheme")
    assert keys.feature is not None
    devices, values = count_devices(scheme.devices, scheme.sizes), keys.feature
    train: Ints = (_not_on_server(census) & (keys.origin == 0)).view(np.uint8)
    rows = int(np.count_nonzero(train))
    nothing = np.zeros(devices, np.int64)
    if census.pins:  # a parent's rows come before floors
        sizes = device_sizes(scheme.sizes, rows, nothing, rng)
    else:
        sizes = first_feasible(
            lambda demand: device_sizes(scheme.sizes, rows, demand.device_floors(nothing), rng), counts.demands
        )
    draft = Draft.start(census, devices)
    draft.notes += sizes.notes
    if missing := int(np.count_nonzero(np.isnan(values))):
        text = f"{missing:,} rows have no value in {quote(scheme.column)}, and follow device sizes."
        draft.notes.append(Note("feature", text, missing))
    if keys.groups is None:
        return settle(draft, scheme.place(values, train, sizes.rows, rng))
    group, groups, valued = keys.groups.codes, len(keys.groups.values), ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = np.bincount(group[valued], values[valued], groups) / count_by(group[valued], groups)
    weight = count_by(group[train > 0], groups)
    device = scheme.place(means, weight, sizes.rows, rng)
    off = int(np.abs(np.bincount(device, weight, devices) - sizes.rows).sum()) // 2
    draft.notes.append(Note("groups", f"Whole groups leave device sizes {off:,} rows off the plan.", off))
    return settle(draft, device[group])


def settle(draft: Draft, device: Ints) -> Draft:
    """Give every free row the device that stands at its position."""
    census = draft.census
    for source in range(len(census.splits.of_source)):
        rows = census.free(source)
        draft.put(rows, source, device[rows])
    rows = census.free(0)
    draft.new = draft.places[rows].count(census.keys.label[rows], draft.devices, census.columns)[0]
    return draft


def _not_on_server(census: Census) -> Bools:
    server = census.splits.number(SERVER)
    if server is None or census.settled is None:
        return np.ones(len(census.keys), bool)
    return census.settled.split != server


def _check_groups(groups: Coded, device: Ints, shared: Bools, column: str) -> None:
    kept = shared & (device >= 0)
    code, device = groups.codes[kept], device[kept]
    home = np.empty(len(groups.values), np.int32)
    home[code] = device
    if len(torn := np.unique(code[home[code] != device])):
        raise RequestError(
            f"{len(torn):,} groups of group_column, such as {listing(texts(groups.values.gather(torn[:3])))}, have "
            f"owners in {quote(column)} on different devices. Leave it out, or make the groups the owners."
        )
