"""The qp scheme's programme: Eq. 7 with floors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash

from noniid_lib.arrays import Bools, Floats, Ints
from noniid_lib.counts.plan import Plan
from noniid_lib.counts.table import Table
from noniid_lib.schemes.base import Programme
from noniid_lib.schemes.sizes import DeviceSizes
from noniid_lib.solver.problem import Problem
from noniid_lib.solver.solve import Solver, is_optimal, solve

_ALGORITHM = 1
"""Raise this when the meaning or layout of a solution changes, so that cached ones are passed over."""


@dataclass(frozen=True, eq=False)
class QpProgramme(Programme):
    """Floors are handed out first, and the solver shares out the rest. That shift leaves Eq. 7 as it was."""

    floors: Table
    """The least rows of each allowed cell."""
    targets: Floats
    sizes: DeviceSizes
    counts: Ints
    min_per_class: int
    solver: Solver

    def key(self) -> str:
        problem, digest = self._problem, xxhash.xxh3_128(f"qp:{_ALGORITHM}:{self.solver}".encode())
        cells = problem.targets
        for part in (cells.widths, cells.label, cells.value, problem.sizes, problem.totals, problem.counts):
            digest.update(f":{len(part)}:".encode())
            digest.update(np.ascontiguousarray(part, np.float64).data)
        return digest.hexdigest()

    def solve(self) -> Floats:
        return solve(self._problem, self.solver)

    def accepts(self, solution: Floats) -> bool:
        return is_optimal(self._problem, solution)

    def plan(self, solution: Floats) -> Plan:
        problem = self._problem
        rows = problem.sizes[problem.targets.device]
        rows *= problem.shares(solution)
        if not self._open.all():
            rows, above = np.zeros(len(self._open)), rows
            rows[self._open] = above
        rows += self.floors.value
        sizes = self.sizes
        return Plan(self.floors.with_values(rows), sizes.rows, sizes.weights, self.min_per_class, sizes.notes)

    @cached_property
    def _left(self) -> tuple[Ints, Ints]:
        """The room of each device and the rows of each class that the floors leave."""
        return self.sizes.rows - self.floors.device_totals(), self.counts - self.floors.class_totals()

    @cached_property
    def _open(self) -> Bools:
        """The cells that can take more than their floor."""
        room, rows = self._left
        return (room > 0)[self.floors.device] & (rows > 0)[self.floors.label]

    @cached_property
    def _problem(self) -> Problem:
        (room, rows), floors, sizes = self._left, self.floors, np.maximum(self.sizes.rows, 1.0)
        shifted = (-1 / sizes)[floors.device]
        shifted *= floors.value
        shifted += self.targets
        cells = floors.with_values(shifted)
        cells = cells if self._open.all() else cells.where(self._open)
        return Problem(cells, sizes, room / sizes, rows.astype(np.float64))
