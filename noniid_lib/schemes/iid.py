"""No label skew: the baseline, and pure quantity skew."""

from typing import Any, ClassVar, Literal

import numpy as np

from noniid_lib.counts.plan import Demand, Plan
from noniid_lib.counts.table import Table
from noniid_lib.schemes.sized import SizedScheme


class Iid(SizedScheme):
    """Give every device the same mix of classes, in equal sizes or those of `sizes`."""

    needs_label: ClassVar[bool] = False
    numbered_in_order = True

    kind: Literal["iid"] = "iid"

    def describe(self) -> str:
        sizes = "" if self.sizes else " to devices of equal size"
        return f"Rows were dealt at random{sizes}, with any classes in the same mix on every device, up to rounding."

    def placing(self) -> dict[str, Any]:
        keys = super().placing()
        equal = self.lists_sizes and len(set(keys["sizes"])) == 1
        return {key: value for key, value in keys.items() if not (equal and key == "sizes")}

    def build(self, demand: Demand, rng: np.random.Generator) -> Plan:
        _, classes = self.every_cell(demand)
        sizes = self.draw_sizes(demand, classes, rng)
        rows = Table.from_dense(np.outer(sizes.rows, demand.counts) / demand.rows)
        return self.plan_sized(rows, sizes, demand, rng)
