"""What every scheme has in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from noniid_lib.arrays import Floats
from noniid_lib.counts.plan import Demand, Plan
from noniid_lib.settings import Settings, loose_name


class Programme(Protocol):
    """A problem whose solving is slow enough to cache."""

    def key(self) -> str:
        """A digest of the problem's content, its solver and the algorithm's version."""

    def solve(self) -> Floats:
        """The solution, checked."""

    def accepts(self, solution: Floats) -> bool:
        """Whether an array from anywhere, of any shape, is a feasible and optimal solution."""

    def plan(self, solution: Floats) -> Plan: ...


class BaseScheme(Settings):
    """A scheme's settings. Its docstring's first line is its help text."""

    needs_label: ClassVar[bool] = False
    refuses: ClassVar[Mapping[str, str]] = {}
    """The recipe keys that don't go with this scheme, each with its reason."""

    implied: ClassVar[Mapping[str, Any]] = {}
    """For keys that are None unless given, the value that says the same."""
    former_defaults: ClassVar[Mapping[str, Any]] = {}
    """Defaults that stored versions were made with. A recipe that leaves such a key out agrees with them too."""

    kind: str

    def placing(self) -> dict[str, Any]:
        keys = {key: value for key, value in super().placing().items() if value != self.implied.get(key)}
        if isinstance(sizes := keys.get("sizes"), list):
            keys |= {"sizes": in_proportion(sizes), "devices": len(sizes)}
        if isinstance(column := keys.get("column"), str):
            keys["column"] = loose_name(column)
        return keys

    def defaulting_like(self, other: "BaseScheme") -> Self:
        """This scheme, with a former default for each key that it leaves out and the other has at that value."""
        former = {key: value for key, value in self.former_defaults.items() if key not in self.model_fields_set}
        return self.model_copy(update={key: old for key, old in former.items() if getattr(other, key, None) == old})


def in_proportion(weights: Sequence[float]) -> list[str]:
    """Relative weights in a form that doesn't depend on their scale."""
    total = sum(weights) or 1
    return [f"{weight / total:.9g}" for weight in weights]


class LabelScheme(BaseScheme):
    """A scheme that says only what shares it wants. Rounding, floors and rows are the shared steps' work."""

    needs_label: ClassVar[bool] = True

    @abstractmethod
    def build(self, demand: Demand, rng: np.random.Generator) -> Plan | Programme:
        """The plan, or the programme whose solution gives it."""
