"""Each class is shared among the devices by a Dirichlet draw."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from noniid_lib.arrays import Floats
from noniid_lib.counts.plan import Demand, Plan
from noniid_lib.counts.table import Table
from noniid_lib.schemes.sized import AlphaScheme


class Dirichlet(AlphaScheme):
    """Share each class among the devices in proportions drawn from Dir(alpha)."""

    kind: Literal["dirichlet"] = "dirichlet"
    cap: bool = Field(False, description="Give no more classes to a device once it has the mean size.")

    @model_validator(mode="after")
    def _check_cap(self) -> Self:
        if self.cap and self.sizes is not None:
            raise ValueError("give only one of cap and sizes: cap evens out sizes that are left free")
        return self

    def describe(self) -> str:
        cap = " A device that had reached the mean size received no further classes." if self.cap else ""
        scaled = " The draw was then scaled to the device sizes." if self.sizes else ""
        return (
            "Each class was shared among the devices in proportions drawn from a symmetric Dirichlet distribution "
            f"with {self.alpha_text}.{cap}{scaled}"
        )

    def build(self, demand: Demand, rng: np.random.Generator) -> Plan:
        logs = self.draw(self.every_cell(demand), rng)
        if self.cap:
            _pass_over_full_devices(logs, demand)
        return self.plan_weights(Table.from_dense(logs), demand, rng)


def _pass_over_full_devices(logs: Floats, demand: Demand) -> None:
    """NIID-Bench's rule. Each class depends on those before it, so they go one at a time."""
    room = np.full(len(logs), demand.rows / len(logs))
    for column, count in zip(logs.T, demand.counts, strict=True):
        column[room < 1e-9] = -np.inf
        weights = np.exp(column - column.max())
        room -= weights * (count / weights.sum())
