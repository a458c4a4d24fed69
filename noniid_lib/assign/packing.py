"""Packing whole groups into bins, as near as they allow to a count table.

A bin is a device, or one split or fold of a device. In `members` each row is a group; in `wanted`, a bin.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from noniid_lib.arrays import Bools, Floats, Ints, run_offsets, run_starts, stable_order, sum_by
from noniid_lib.counts.table import Table
from noniid_lib.limits import MAX_CELLS
from noniid_lib.randomness import shuffled_by

_MENDING_ROUNDS = 100
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Packing:
    """Bins come in families of equal length, and a group never leaves the family that it is given."""

    members: Table
    wanted: Table
    family_length: int

    @cached_property
    def sizes(self) -> Ints:
        return self.members.device_totals()

    @cached_property
    def dominant(self) -> Ints:
        return _largest_class(self.members)

    def rows(self, bins: Ints) -> Ints:
        return sum_by(bins, self.sizes, self.wanted.devices)

    def cut(self, family: Ints, rng: np.random.Generator) -> Ints:
        """A first bin for each group: those of one dominant class are shuffled, and cut along its shares."""
        wanted = self.wanted.where(self.wanted.value > 0)
        cell_strata = wanted.device // self.family_length * wanted.classes + wanted.label
        cells = stable_order(cell_strata)
        line = run_starts(wanted.value[cells])

        strata = family.astype(np.int64) * wanted.classes + self.dominant
        order = shuffled_by(strata, rng)
        found, lengths = np.unique(strata[order], return_counts=True)
        passed, starts = run_starts(self.sizes[order]), run_starts(lengths)
        low, high = (line[np.searchsorted(cell_strata[cells], found, side)] for side in ("left", "right"))
        run = np.repeat(np.arange(len(found)), lengths)
        along = (passed[:-1] + self.sizes[order] / 2) / np.diff(passed[starts])[run]
        # The turn keeps a class of few groups from always landing in the same bin. From family to family it
        # steps by the golden ratio, which spreads a class more evenly than chance would.
        label, by_class = found % wanted.classes, stable_order(found % wanted.classes)
        step = np.empty(len(found))
        step[by_class] = run_offsets(np.bincount(label))
        along = (along + (rng.random(wanted.classes)[label] + _GOLDEN * step)[run]) % 1
        row = low[run] + (along * (high - low)[run]).astype(np.int64)
        bins = np.empty(len(order), np.int64)
        bins[order] = wanted.device[cells[np.searchsorted(line, row, "right") - 1]]
        return bins

    def mend(self, bins: Ints, floors: Ints, rng: np.random.Generator, fixed: Bools | None = None) -> Ints:
        """Bins under their floor take groups that others can spare, of their own main class if there are any."""
        bins, own_class = bins.copy(), _largest_class(self.wanted)
        for _ in range(_MENDING_ROUNDS):
            missing = floors - self.rows(bins)
            if not (missing > 0).any():
                break
            spare = np.flatnonzero(self._spare(bins, floors, fixed, rng))
            if not len(spare):
                break
            short = np.flatnonzero(missing > 0)
            takers = np.repeat(short, np.maximum(missing[short] // self.sizes[spare].mean(), 1).astype(np.int64))
            family, offered = takers // self.family_length, bins[spare] // self.family_length
            classes = self.wanted.classes
            taker, group = match(family * classes + own_class[takers], offered * classes + self.dominant[spare], rng)
            if not len(taker):
                taker, group = match(family, offered, rng)
            if not len(taker):
                break
            bins[spare[group]] = takers[taker]
        return bins

    def _spare(self, bins: Ints, floors: Ints, fixed: Bools | None, rng: np.random.Generator) -> Bools:
        """Each bin keeps its fixed groups, and then its largest until they reach its floor."""
        fixed = np.zeros(len(bins), bool) if fixed is None else fixed
        last = int(self.sizes.max(initial=0)) + 1
        order = shuffled_by(bins * (last + 1) + (last - self.sizes) * ~fixed, rng)
        before = run_starts(self.sizes[order])[:-1] - run_starts(self.rows(bins))[bins[order]]
        spare = np.empty(len(bins), bool)
        spare[order] = before >= floors[bins[order]]
        return spare & ~fixed


def _largest_class(table: Table) -> Ints:
    largest = np.zeros(table.devices, table.value.dtype)
    np.maximum.at(largest, table.device, table.value)
    top = np.flatnonzero(table.value == largest[table.device])
    ties = np.bincount(table.device[top], minlength=table.devices)
    label, held = np.zeros(table.devices, np.int64), np.flatnonzero(ties)
    # Taking turns among tied classes favours none.
    label[held] = table.label[top[run_starts(ties)[held] + held % ties[held]]]
    return label


def match(left: Ints, right: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Pair entries of equal key at random, each at most once."""
    left_order, right_order = shuffled_by(left, rng), shuffled_by(right, rng)
    keys, offered = left[left_order], right[right_order]
    partner = np.searchsorted(offered, keys) + run_offsets(np.unique(keys, return_counts=True)[1])
    paired = partner < np.searchsorted(offered, keys, "right")
    return left_order[paired], right_order[partner[paired]]


_SIZE_WEIGHT = 0.25
"""How much a bin's error in size counts, beside its error in each class."""
_FEW_GROUPS = 5
"""For each bin."""
_CHOICE = 6
"""Groups looked at for each one that moves."""
_WORK = 40_000_000
"""Rounds times groups and cells. It bounds the time on large inputs."""


def improve(packing: Packing, bins: Ints, floors: Ints, rng: np.random.Generator) -> Ints:
    """Swap while the rows missing from floors fall, or else the squared distance from the wanted table."""
    wanted, length = packing.wanted, packing.family_length
    cells = wanted.devices * wanted.classes
    if length < 2 or cells > MAX_CELLS:
        return bins
    search = _Search(packing, bins.copy(), floors, rng)
    rounds = int(np.clip(_WORK / (len(bins) + cells / 4), 20, 60 + 10 * min(length, 24)))
    # Early rounds move many groups at a time, and later ones a single group.
    most = max(len(bins) / wanted.devices / (2 * _CHOICE), 1)
    for batch in np.maximum(np.geomspace(most, 0.3, rounds), 1).astype(int):
        families = rng.permuted(np.arange(wanted.devices).reshape(-1, length), axis=1)
        search.swap(families[:, : length - 1 : 2].ravel(), families[:, 1::2].ravel(), batch)
    return search.bins


class _Search:
    def __init__(self, packing: Packing, bins: Ints, floors: Ints, rng: np.random.Generator) -> None:
        self.packing, self.bins, self.floors, self.rng = packing, bins, floors, rng
        members, wanted = packing.members, packing.wanted
        self.error = -wanted.dense().astype(np.int32)
        self.allowed = self.error < 0
        np.add.at(self.error, (bins[members.device], members.label), members.value.astype(np.int32))
        self.size_weight = _SIZE_WEIGHT
        if packing.family_length < wanted.devices:
            self.size_weight = 1
            self.accept_the_cut_of_small_classes()
        self.rows, self.wanted_rows = packing.rows(bins), wanted.device_totals()
        self.squares = members.with_values(members.value**2).device_totals() + self.size_weight * packing.sizes**2
        self.order = rng.permutation(len(bins))

    def accept_the_cut_of_small_classes(self) -> None:
        """Where a device has few groups of a class, the best fit would put them all in train, on every device.

        The first cut rounded without that bias, so it stands in for what is wanted there.
        """
        length, classes = self.packing.family_length, self.error.shape[1]
        families = len(self.error) // length
        groups = Table.tally(self.bins // length, self.packing.dominant, None, families, classes)
        few = groups.where(groups.value < _FEW_GROUPS * length)
        self.error.reshape(families, length, classes)[few.device, :, few.label] = 0

    def swap(self, left: Ints, right: Ints, batch: int) -> None:
        """In each pair, send groups right and then others left, and keep the best of the three states."""
        self.order = self.order[stable_order(self.bins[self.order])]
        held = np.bincount(self.bins, minlength=len(self.rows))
        costs, moves = [self.cost(left, right)], []
        for giver, taker in ((left, right), (right, left)):
            groups, pair = self.choose(giver, taker, held, batch)
            self.move(groups, taker[pair])
            costs.append(self.cost(left, right))
            moves.append((groups, pair, giver))
        missing, error = np.array(costs).transpose(1, 0, 2)
        best = np.where(missing == missing.min(axis=0), error, np.inf).argmin(axis=0)
        for step, (groups, pair, giver) in enumerate(moves):
            undone = best[pair] <= step
            self.move(groups[undone], giver[pair[undone]])

    def cost(self, left: Ints, right: Ints) -> tuple[Floats, Floats]:
        missing = np.maximum(self.floors - self.rows, 0)
        error = np.einsum("ij,ij->i", self.error, self.error, dtype=np.float64)
        error += self.size_weight * (self.rows - self.wanted_rows) ** 2
        return missing[left] + missing[right], error[left] + error[right]

    def choose(self, giver: Ints, taker: Ints, held: Ints, batch: int) -> tuple[Ints, Ints]:
        """Of a sample of each giver's groups, those whose move helps most, with the number of their pair."""
        sampled = np.minimum(held[giver], _CHOICE * batch)
        pair, rank = np.repeat(np.arange(len(giver)), sampled), run_offsets(sampled)
        source, target = giver[pair], taker[pair]
        turn = self.rng.integers(2**31, size=len(giver))[pair]
        groups = self.order[run_starts(held)[source] + (turn + rank) % held[source]]
        owner, label, rows = self.cells(groups)
        gap = self.error[target[owner], label] - self.error[source[owner], label]
        excess = self.rows - self.wanted_rows
        change = sum_by(owner, rows * gap, len(groups)) + self.squares[groups]
        change += self.size_weight * self.packing.sizes[groups] * (excess[target] - excess[source])
        # A group never goes where the plan has none of its main class, so k classes a device stay k.
        scores = np.full((len(giver), int(sampled.max())), np.inf)
        scores[pair, rank] = np.where(self.allowed[target, self.packing.dominant[groups]], change, np.inf)
        best = np.argsort(scores, axis=1, kind="stable")[:, :batch]
        pair, column = np.nonzero(np.isfinite(np.take_along_axis(scores, best, axis=1)))
        return groups[run_starts(sampled)[pair] + best[pair, column]], pair

    def move(self, groups: Ints, target: Ints) -> None:
        owner, label, rows = self.cells(groups)
        for bins, sign in ((self.bins[groups], -1), (target, 1)):
            np.add.at(self.error.ravel(), bins[owner] * self.error.shape[1] + label, sign * rows.astype(np.int32))
            np.add.at(self.rows, bins, sign * self.packing.sizes[groups])
        self.bins[groups] = target

    def cells(self, groups: Ints) -> tuple[Ints, Ints, Ints]:
        """For every cell of these groups: which of them it belongs to, its class and its rows."""
        members = self.packing.members
        widths = members.widths[groups]
        cells = np.repeat(members.starts[groups], widths) + run_offsets(widths)
        return np.repeat(np.arange(len(groups)), widths), members.label[cells], members.value[cells]
