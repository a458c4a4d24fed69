"""The network, its data, and how to train and score it."""

from numbers import Number

import numpy as np
import torch
from torch import nn

from noniid_lib import Shards

Data = tuple[torch.Tensor, torch.Tensor]


def class_values(shards: Shards) -> np.ndarray:
    """Every value that y takes, sorted. Numbers keep their own values, which may have gaps or start anywhere."""
    labels = shards.counts["label"].drop_null().to_pylist()
    if isinstance(labels[0], Number):
        return np.unique(labels)
    return np.arange(len(shards.version.manifest.classes))


def read(shards: Shards, device: int | None, split: str) -> Data:
    """The labelled images of one shard, with classes numbered from 0."""
    x, y = shards.rows(device, split).to_numpy()
    classes = class_values(shards)
    labelled = np.isin(y, classes)
    return torch.from_numpy(x[labelled] - 0.5), torch.from_numpy(np.searchsorted(classes, y[labelled]))


def network(shards: Shards, data: Data) -> nn.Module:
    """Sized for the lake's images and classes."""
    _, channels, height, width = data[0].shape
    return nn.Sequential(
        nn.Conv2d(channels, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * ((height + 1) // 2) * ((width + 1) // 2), 64),
        nn.ReLU(),
        nn.Linear(64, len(class_values(shards))),
    )


def train_one_epoch(model: nn.Module, data: Data, learning_rate: float, batch_size: int) -> None:
    x, y = data
    optimiser = torch.optim.SGD(model.parameters(), learning_rate)
    for batch in torch.randperm(len(y)).split(batch_size):
        optimiser.zero_grad()
        # Divided by the full batch size, so that a last batch of a few rows takes a small step.
        (nn.functional.cross_entropy(model(x[batch]), y[batch], reduction="sum") / batch_size).backward()
        optimiser.step()


@torch.no_grad()
def accuracy(model: nn.Module, data: Data) -> float:
    x, y = data
    predicted = torch.cat([model(batch).argmax(1) for batch in x.split(1000)])
    return int((predicted == y).sum()) / max(len(y), 1)
