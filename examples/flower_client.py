"""A Flower app in which each client reads its own shard with open_shards, and fits a softmax regression.

The run's config gives `lake`, whose recipe holds out a test split, and `rounds`. Each node's config gives
`partition-id`, its device. docs/training.md shows how to start it.
"""

from numbers import Number

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from noniid_lib import Shards, open_shards

STEPS, LEARNING_RATE = 200, 0.05

client = ClientApp()
server = ServerApp()


def class_values(shards: Shards) -> np.ndarray:
    """Every value that y takes, sorted. Numbers keep their own values, which may have gaps or start anywhere."""
    labels = shards.counts["label"].drop_null().to_pylist()
    if isinstance(labels[0], Number):
        return np.unique(labels)
    return np.arange(len(shards.version.manifest.classes))


def read_shard(message: Message, context: Context, split: str) -> tuple[np.ndarray, np.ndarray]:
    # The server names the version, so all clients train on one partition whatever is published meanwhile.
    shards = open_shards(context.run_config["lake"], message.content["config"]["version"])
    x, y = shards.rows(int(context.node_config["partition-id"]), split).to_numpy()
    classes = class_values(shards)
    labelled = np.isin(y, classes)
    return np.column_stack([x, np.ones(len(x))])[labelled], np.searchsorted(classes, y[labelled])


@client.train()
def train(message: Message, context: Context) -> Message:
    x, y = read_shard(message, context, "train")
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    for _ in range(STEPS):
        scores = x @ weights
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(y)), y] -= 1
        weights = weights - LEARNING_RATE * x.T @ errors / len(y)
    reply = RecordDict({"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": len(y)})})
    return Message(reply, reply_to=message)


@client.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    x, y = read_shard(message, context, "test")
    (weights,) = message.content["arrays"].to_numpy_ndarrays()
    accuracy = float(np.mean((x @ weights).argmax(axis=1) == y))
    reply = RecordDict({"metrics": MetricRecord({"accuracy": accuracy, "num-examples": len(y)})})
    return Message(reply, reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    shards, rounds = open_shards(context.run_config["lake"]), int(context.run_config["rounds"])
    features, classes = shards.rows(0).to_numpy()[0].shape[1], len(class_values(shards))
    config = {"version": shards.version.id}
    result = FedAvg(min_available_nodes=shards.devices, min_train_nodes=shards.devices).start(
        grid,
        ArrayRecord([np.zeros((features + 1, classes))]),
        num_rounds=rounds,
        train_config=ConfigRecord(config),
        evaluate_config=ConfigRecord(config),
    )
    print(f"Test accuracy: {result.evaluate_metrics_clientapp[rounds]['accuracy']:.1%}")
