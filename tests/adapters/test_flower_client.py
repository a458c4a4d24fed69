"""The example app on a real SuperLink and SuperNodes, all on loopback."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import noniid_lib
from tests.samples import CHECKOUT, EXAMPLES, command, program

pytestmark = pytest.mark.extra


def free_addresses(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def wait_for(address):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"nothing listens on {address}")


@contextmanager
def running(name, *words, env):
    process = subprocess.Popen([program(name), "--insecure", *words], env=os.environ | env, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # with the processes that it started
        process.wait()


def test_clients_learn_together_what_none_could_alone(tmp_path):
    labels = np.arange(300) % 3
    frame = pl.DataFrame(np.random.default_rng(0).normal(5 * np.eye(3)[labels])).with_columns(
        y=np.array([-4, 1, 30])[labels]
    )
    lake, app = tmp_path / "lake", tmp_path / "app"
    scheme = {"kind": "qp", "devices": 2, "classes_per_device": 2}
    noniid_lib.partition(frame, "y", scheme=scheme, holdout=0.3).publish(lake)
    app.mkdir()
    shutil.copy(EXAMPLES / "flower_client.py", app)
    (app / "pyproject.toml").write_text(
        re.search(r"```toml(.*?)```", (CHECKOUT / "docs/training.md").read_text(), re.S)[1]
    )
    fleet, control, server, *clients = free_addresses(5)
    (tmp_path / "config.toml").write_text(f'[superlink.here]\naddress = "{control}"\ninsecure = true\n')
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(tmp_path),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "no_proxy": "127.0.0.1",
    }
    with ExitStack() as stack:
        link = ["--fleet-api-address", fleet, "--control-api-address", control, "--serverappio-api-address", server]
        stack.enter_context(running("flower-superlink", *link, env=env))
        wait_for(control)
        for device, client in enumerate(clients):
            node = [
                "--superlink",
                fleet,
                "--clientappio-api-address",
                client,
                "--node-config",
                f"partition-id={device}",
            ]
            stack.enter_context(running("flower-supernode", *node, env=env | {"FLWR_HOME": f"{tmp_path}/{device}"}))
        run = command("flwr", "run", app, "here", "--stream", "--run-config", f'lake="{lake}"', **env)
    found = re.search(r"Test accuracy: ([\d.]+)%", run.stdout)
    assert found, run.stdout + run.stderr
    # Each device has two of the three classes, so a model of one alone scores at most about 67%.
    assert float(found[1]) > 90
