"""Where the writer's passes run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from noniid_lib.errors import RequestError
from noniid_lib.recipe.model import Recipe
from noniid_lib.threads import Map, in_threads
from noniid_lib.write.budget import default_budget


@dataclass(frozen=True)
class Resources:
    """How a write runs. None of it changes the result."""

    memory: int | None = None
    executor: str = "local"
    scheduler: str | None = None

    @classmethod
    def of(cls, recipe: Recipe) -> Resources:
        return cls(recipe.memory, recipe.executor, recipe.scheduler)

    @cached_property
    def budget(self) -> int:
        return self.memory or default_budget()

    @property
    def source_room(self) -> int:
        """The memory that a source may keep the rows of small files in."""
        return 0 if self.distributed else self.budget // 8

    @property
    def distributed(self) -> bool:
        return self.executor == "dask"


@contextmanager
def executor(resources: Resources, *, start: bool = True) -> Iterator[Map]:
    """Without `start`, threads stand in for a cluster that would have to be started on this machine."""
    if not resources.distributed:
        yield in_threads
        return
    try:
        from noniid_lib.write.cluster import on_cluster
    except ModuleNotFoundError:
        raise RequestError("executor: dask needs Dask. Install noniid with its dask extra.") from None
    with on_cluster(resources.scheduler, start) as run:
        yield run
