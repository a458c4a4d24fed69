"""The server averages the clients' weights, and scores them on the split `server`, which no device holds."""

import time

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from image_app.model import accuracy, network, read
from noniid_lib import RequestError, open_shards

app = ServerApp()


def wait_for_nodes(grid: Grid, devices: int) -> None:
    """With fewer nodes FedAvg would leave devices out in silence, and with more, some would have no shard."""
    before = -1
    while before < (nodes := len(list(grid.get_node_ids()))) < devices:  # as long as more keep joining
        before = nodes
        time.sleep(10)
    if nodes != devices:
        raise RequestError(
            f"The lake has {devices} devices, but Flower has {nodes} SuperNodes. In a simulation, give "
            f"--federation-config num-supernodes={devices}. Otherwise start one for each device first."
        )


@app.main()
def main(grid: Grid, context: Context) -> None:
    settings = context.run_config
    if not settings["lake"]:
        raise RequestError("Name the lake by its absolute path or URL: --run-config 'lake=\"/data/lake\"'.")
    shards = open_shards(settings["lake"], settings["version"] or None)
    if "server" not in shards.splits:
        raise RequestError("This version has no split for the server. Add server_holdout to its recipe.")
    wait_for_nodes(grid, shards.devices)
    held_out = read(shards, None, "server")
    model = network(shards, held_out)

    def evaluate(_: int, weights: ArrayRecord) -> MetricRecord:
        model.load_state_dict(weights.to_torch_state_dict())
        return MetricRecord({"accuracy": accuracy(model, held_out)})

    rounds, config = settings["rounds"], {"version": shards.version.id}
    strategy = FedAvg(settings["fraction-train"], fraction_evaluate=float("test" in shards.splits))
    result = strategy.start(
        grid,
        ArrayRecord(model.state_dict()),
        num_rounds=rounds,
        train_config=ConfigRecord(config),
        evaluate_config=ConfigRecord(config),
        evaluate_fn=evaluate,
    )
    if not result.arrays:
        raise RuntimeError("No client returned weights. Their errors are in the log above.")
    if settings["model-out"]:
        torch.save(result.arrays.to_torch_state_dict(), settings["model-out"])
    print(f"Version {shards.version.id}, after {rounds} rounds")
    print(f"Accuracy at the server: {result.evaluate_metrics_serverapp[rounds]['accuracy']:.1%}")
    if on_devices := result.evaluate_metrics_clientapp.get(rounds):
        print(f"Accuracy on the devices' test rows: {on_devices['accuracy']:.1%}")
