"""A real worker, or `noniid-flow --serve`, is killed in the middle of a run."""

import os
import shutil
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from noniid_lib import open_shards
from tests.flows.waiting import eventually
from tests.samples import CHECKOUT, EXAMPLES, command

pytestmark = pytest.mark.extra

WORKER = ["prefect", "worker", "start", "--pool", "local", "--type", "process", "--install-policy", "never"]
SERVE = ["noniid-flow", "--serve", "examples/iris.yaml", "--name", "served"]
SILENCE = 45


@pytest.fixture
def client(prefect_env):
    from prefect import get_client

    with get_client(sync_client=True) as client:
        for automation in client.read_automations_by_name("noniid-dead-runs"):
            client.delete_automation(automation.id)
        yield client


def kill_with_its_children(process):
    import psutil

    parent = psutil.Process(process.pid)
    for one in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            one.kill()


@pytest.mark.parametrize(("words", "name"), [(WORKER, "sweep"), (SERVE, "served")], ids=["worker", "serve"])
def test_a_slow_run_is_spared_and_a_dead_one_frees_its_deployment(
    prefect_env, background, client, tmp_path, words, name
):
    from prefect.events.schemas.automations import AutomationCore

    def start(recipe, dest):
        return client.create_flow_run_from_deployment(deployment.id, parameters={"recipe": recipe, "dest": dest}).id

    def state(run):
        return client.read_flow_run(run).state

    (tmp_path / "examples").mkdir()
    for file in ("iris.yaml", "iris.parquet"):
        shutil.copy(EXAMPLES / file, tmp_path / "examples")
    shutil.copy(CHECKOUT / "prefect.yaml", tmp_path)
    os.mkfifo(tmp_path / "endless.yaml")  # a run waits for ever to read it

    # The deployment's own heartbeat has to win over this one.
    with background(*words, env=prefect_env | {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "900"}) as process:
        if words is WORKER:
            eventually(client.read_work_pools)
            deployed = command(
                "prefect", "--no-prompt", "deploy", "--all", cwd=tmp_path, PWD=str(tmp_path), **prefect_env
            )
            assert deployed.returncode == 0, deployed.stdout + deployed.stderr
        (deployment,) = eventually(lambda: [one for one in client.read_deployments() if one.name == name])
        (automation,) = client.read_automations_by_name("noniid-dead-runs")
        assert automation.trigger.within == timedelta(minutes=5)
        automation.trigger.within = timedelta(seconds=SILENCE)
        shorter = AutomationCore(name=automation.name, trigger=automation.trigger, actions=automation.actions)
        client.update_automation(automation.id, shorter)

        finished = start("examples/iris.yaml", "before")
        eventually(lambda: state(finished).is_final())
        slow = start("endless.yaml", "never")
        try:
            eventually(lambda: state(slow).is_running())
            time.sleep(SILENCE + 17)
            assert state(slow).is_running()
        finally:
            kill_with_its_children(process)

    eventually(lambda: state(slow).is_final())
    assert state(slow).is_crashed() and "heartbeats stopped" in state(slow).message
    assert client.read_deployment(deployment.id).global_concurrency_limit.active_slots == 0
    assert state(finished).is_completed()

    with background(*words):
        following = start("examples/iris.yaml", "after")
        eventually(lambda: state(following).is_final())
    assert open_shards(tmp_path / "after").version.id == open_shards(tmp_path / "before").version.id
    (kept,) = client.read_automations_by_name("noniid-dead-runs")
    assert kept.trigger.within == timedelta(seconds=SILENCE)
