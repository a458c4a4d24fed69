"""Each client is one device, and reads only its own shards."""

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch import nn

from image_app.model import Data, accuracy, network, read, train_one_epoch
from noniid_lib import open_shards

app = ClientApp()


def model_and_data(message: Message, context: Context, split: str) -> tuple[nn.Module, Data]:
    # The server names the version, so all clients train on one partition whatever is published meanwhile.
    shards = open_shards(context.run_config["lake"], message.content["config"]["version"])
    data = read(shards, int(context.node_config["partition-id"]), split)
    model = network(shards, data)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model, data


@app.train()
def train(message: Message, context: Context) -> Message:
    model, data = model_and_data(message, context, "train")
    train_one_epoch(model, data, context.run_config["learning-rate"], context.run_config["batch-size"])
    metrics = MetricRecord({"num-examples": len(data[1])})
    return Message(RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    model, data = model_and_data(message, context, "test")
    metrics = MetricRecord({"accuracy": accuracy(model, data), "num-examples": len(data[1])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
