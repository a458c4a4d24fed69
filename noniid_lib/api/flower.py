"""Any horizontal scheme as a Flower Datasets partitioner."""

from functools import cached_property
from typing import Any

from noniid_lib.api.in_memory import Partition, partition
from noniid_lib.errors import RequestError, needing
from noniid_lib.places import TRAIN
from noniid_lib.recipe.model import FOLD, Method
from noniid_lib.validation import validate

with needing("flower", "FlowerPartitioner"):
    from datasets import Dataset
    from flwr_datasets.partitioner import Partitioner


class FlowerPartitioner(Partitioner):  # type: ignore[misc]
    """It takes the arguments of `noniid_lib.partition`. What Flower calls a partition is one device's shard."""

    def __init__(self, label: str | None = None, *, scheme: Any, **settings: Any) -> None:
        super().__init__()
        self._settings = {"label": label, "scheme": scheme, **settings}
        # Flower assigns the data later, perhaps after a download, so a mistake is better found now.
        if validate(Method, self._settings).scheme.divides_columns:
            raise RequestError("FlowerPartitioner deals rows, not columns. Read vertical shards with open_shards.")

    @cached_property
    def partition(self) -> Partition:
        """The whole partition, with its counts and skew. It can be published."""
        return partition(self.dataset, **self._settings)

    @property
    def num_partitions(self) -> int:
        return self.partition.devices

    def load_partition(self, partition_id: int | None, split: str = TRAIN) -> Dataset:
        """A device's rows of a split. The server's split has no devices: give None."""
        rows, outcome = self.partition.indices(partition_id, split), self.partition.outcome
        shard = self.dataset.select(rows)
        if outcome.method.columns:
            shard = shard.select_columns(list(outcome.columns.source))
        if (fold := self.partition.fold) is not None and split == TRAIN:
            shard = shard.flatten_indices(keep_in_memory=True).add_column(FOLD, fold[rows])
        return shard
