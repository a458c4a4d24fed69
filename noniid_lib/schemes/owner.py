"""Devices by the values of a column."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from noniid_lib.arrays import Ints, run_starts
from noniid_lib.errors import InfeasibleError, RequestError, quote
from noniid_lib.limits import MAX_DEVICES
from noniid_lib.notes import Note
from noniid_lib.places import NOWHERE
from noniid_lib.randomness import shuffled_by
from noniid_lib.schemes.base import BaseScheme
from noniid_lib.settings import Amount, Column, DeviceCount, PositiveCount, amount_of

UNDECIDED = -2
"""The device of an owner that is new or too small, and may yet get one. NOWHERE is for those not sampled."""


@dataclass(frozen=True, eq=False)
class Owners:
    """One entry for each owner of the source, in all but the last two."""

    size: Ints
    """Its rows in the train source, or in the others if it has none there."""
    train: Ints
    """Its rows in the train source that are not the server's."""
    rows: Ints
    """The same in all sources."""
    known: Ints
    """The device that an earlier version gave it."""
    earlier: Ints
    """The devices of all owners that the earlier version knew, absent ones too."""
    devices: int
    """How many devices that version had."""


class Owner(BaseScheme):
    """Give each owner, such as a writer or a hospital, a device, or pack whole owners into devices."""

    implied: ClassVar[Mapping[str, Any]] = {"packing": "rows"}

    kind: Literal["owner"] = "owner"
    column: Column = Field(description="The column that names each row's owner.")
    devices: DeviceCount | None = Field(None, description="Pack the owners into this many devices.")
    packing: Literal["rows", "owners"] | None = Field(
        None, description="With devices: even out their rows (the default), or their numbers of owners."
    )
    sample: Amount | None = Field(None, description="Keep only this number or share of owners, at random.")
    min_owner_rows: PositiveCount | None = Field(None, description="Drop owners with fewer rows than this.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.packing and not self.devices:
            raise ValueError("packing needs devices")
        return self

    def place(self, owners: Owners, rng: np.random.Generator) -> tuple[Ints, int, tuple[Note, ...]]:
        """Each owner's device, and the number of devices."""
        train, rows, devices, device = owners.train, owners.rows, owners.devices, owners.known.copy()
        small = (device == UNDECIDED) & (owners.size < (self.min_owner_rows or 1))
        new: Ints = np.flatnonzero((device == UNDECIDED) & ~small & (rows > 0))
        if self.sample:
            device[new] = NOWHERE
            new = self._sample(self.sample, new, owners.earlier, rng)
        trained = new[train[new] > 0]
        if not devices and len(trained) < (self.devices or 1):
            raise InfeasibleError(
                f"{self.devices or 1:,} devices need as many owners with train rows, but column "
                f"{quote(self.column)} gives {len(trained):,}. "
                + ("Lower min_owner_rows or raise sample, or lower" if small.any() or self.sample else "Lower")
                + " devices: an owner's rows are never divided."
            )
        for some, weight in ((trained, train), (new[train[new] == 0], rows)):
            if self.devices:
                weight = np.ones_like(weight) if self.packing == "owners" else weight
                load = np.bincount(device[device >= 0], weight[device >= 0], self.devices)
                device[some], devices = _pack(weight[some], load, rng), self.devices
            else:
                device[some], devices = devices + np.arange(len(some)), devices + len(some)
        if devices > MAX_DEVICES:
            raise RequestError(
                f"column {quote(self.column)} has {devices:,} owners, and the limit is {MAX_DEVICES:,} devices. "
                "Give devices to pack them, or sample."
            )
        reasons = ((small, f"have under {self.min_owner_rows} rows"), (device == NOWHERE, "were not sampled"))
        notes = tuple(
            Note("dropped", f"Dropped {lost:,} rows of {int((gone & (rows > 0)).sum()):,} owners that {why}.", lost)
            for gone, why in reasons
            if (lost := int(rows[gone].sum()))
        )
        return device, devices, notes

    def _sample(self, sample: float, new: Ints, earlier: Ints, rng: np.random.Generator) -> Ints:
        wanted = amount_of(sample, len(new) + len(earlier))
        if wanted > len(new) and not len(earlier):
            raise InfeasibleError(f"sample asks for {wanted:,} owners, but there are {len(new):,}. Lower it.")
        return np.sort(rng.permutation(new)[: max(wanted - int((earlier >= 0).sum()), 0)])


def _pack(weight: Ints, load: np.ndarray, rng: np.random.Generator) -> Ints:
    """The largest owners go one by one to the lightest device. The many small ones then fill the gaps."""
    order = shuffled_by(weight.max(initial=0) - weight, rng)
    large, rest = np.split(order, [max(8 * len(load), 2000)])
    device = np.empty(len(weight), np.int64)
    heap = sorted(zip(load.tolist(), rng.permutation(len(load)).tolist(), range(len(load)), strict=True))
    chosen = []
    for rows in weight[large].tolist():
        held, tie, lightest = heap[0]
        heapq.heapreplace(heap, (held + rows, tie, lightest))
        chosen.append(lightest)
    device[large] = chosen
    if len(rest):
        rest = rng.permutation(rest)
        load = load + np.bincount(device[large], weight[large], len(load))
        passed = run_starts(weight[rest])
        level = ((np.cumsum(np.sort(load)) + passed[-1]) / np.arange(1, len(load) + 1)).min()
        bounds = np.cumsum(np.maximum(level - load, 0))[:-1]
        device[rest] = np.searchsorted(bounds, passed[:-1] + weight[rest] / 2)
    return device
