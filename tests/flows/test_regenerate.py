"""The flow, called in this process against a real server."""

import base64
import json
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from noniid_flows.regenerate import regenerate

from noniid_lib import Recipe, RequestError, run
from noniid_lib.lake.staging import Staging
from noniid_lib.schemes.qp import Qp
from noniid_lib.source.keys import loading
from tests.flows.waiting import eventually
from tests.samples import EXAMPLES, HORIZONTAL_SCHEMES, recipe, sample

IRIS = str(EXAMPLES / "iris.yaml")


@pytest.fixture
def api(prefect_env):
    with httpx.Client(base_url=prefect_env["PREFECT_API_URL"], trust_env=False) as client:
        yield lambda path, **body: client.post(path, json=body).raise_for_status().json()


@pytest.fixture
def flow(api):
    """Runs the flow, and returns its result with the text of its summary."""

    def call(*args, **kwargs):
        state = regenerate(*args, **kwargs, return_state=True)
        result, of_run = state.result(), {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}
        artifacts = api("/artifacts/filter", artifacts=of_run, sort="CREATED_DESC")
        return result, next(found["data"] for found in artifacts if found["type"] == "markdown")

    return call


@pytest.mark.parametrize(
    "name", ["qp", *(pytest.param(name, marks=pytest.mark.extra) for name in ("dirichlet", "owner", "feature"))]
)
def test_the_flow_publishes_the_version_that_the_library_does(flow, tmp_path, name):
    keys = recipe(tmp_path, sample(), scheme=HORIZONTAL_SCHEMES[name], holdout=0.2, id_column="id")
    version, summary = flow(Recipe(**keys))
    assert version.id == run(keys, dest=tmp_path / "library").id
    assert version.location.url in summary and f"{version.manifest.splits['train'].hellinger:.3f}" in summary


def test_a_second_dest_takes_the_solution_from_the_cache(flow, tmp_path):
    first, summary = flow(IRIS, dest=str(tmp_path / "a"), seed=11)
    assert "cache: miss" in summary
    second, summary = flow(IRIS, dest=str(tmp_path / "b"), seed=11)
    assert "cache: hit" in summary and second.id == first.id
    assert "cache: miss" in flow(IRIS, dest=str(tmp_path / "c"), seed=11, scheme={"solver": "auto"})[1]


def reversed_solution(text):
    record = json.loads(text)
    solution = np.frombuffer(base64.b64decode(json.loads(record["result"])))
    return json.dumps({**record, "result": json.dumps(base64.b64encode(solution[::-1].tobytes()).decode())})


DAMAGE = {
    "truncated": lambda text: text[: len(text) // 2],
    "wrong numbers": reversed_solution,
    "not json": lambda text: json.dumps({**json.loads(text), "result": "{"}),
}


@pytest.mark.parametrize("seed,damage", list(enumerate(DAMAGE.values(), 20)), ids=DAMAGE)
@pytest.mark.extra
def test_a_damaged_cache_entry_is_computed_again(flow, prefect_env, tmp_path, seed, damage):
    storage = Path(prefect_env["PREFECT_HOME"]) / "storage"
    before = set(storage.glob("*"))
    first, _ = flow(IRIS, dest=str(tmp_path / "a"), seed=seed)
    [entry] = set(storage.glob("*")) - before
    assert json.loads(entry.read_text())["metadata"]["serializer"]["type"] == "json"
    entry.write_text(damage(entry.read_text()))
    second, summary = flow(IRIS, dest=str(tmp_path / "b"), seed=seed)
    assert second.id == first.id and "cache: hit" not in summary
    assert "cache: hit" in flow(IRIS, dest=str(tmp_path / "c"), seed=seed)[1]


def test_a_write_that_fails_once_is_retried(flow, tmp_path, monkeypatch):
    put, failures = Staging.put, []

    def flaky(self, path, *args):
        if "device=3" in path and not failures:
            failures.append(path)
            raise ConnectionResetError
        return put(self, path, *args)

    monkeypatch.setattr(Staging, "put", flaky)
    version, _ = flow(IRIS, dest=str(tmp_path))
    assert failures and pl.read_parquet(version.split_locations["train"]).height == 150


@pytest.mark.parametrize(
    ("keys", "owner", "name"),
    [
        ({"where": "nonsense("}, loading, "load_keys"),
        ({"scheme": {"kind": "qp", "devices": 2, "classes_per_device": 2}}, Qp, "build"),
    ],
)
def test_bad_input_and_infeasible_requests_are_not_retried(prefect_env, tmp_path, monkeypatch, keys, owner, name):
    original, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(1) or original(*args, **kwargs))
    with pytest.raises(RequestError):
        regenerate(Recipe(**recipe(tmp_path, sample(), **keys)))
    assert len(calls) == 1 and not (tmp_path / "lake").exists()


def test_only_a_new_version_emits_an_event(flow, api, tmp_path):
    first, _ = flow(IRIS, dest=str(tmp_path))
    again, summary = flow(IRIS, dest=str(tmp_path))
    assert again.status == "unchanged" and "Status: unchanged" in summary
    second, _ = flow(IRIS, dest=str(tmp_path), seed=1)

    def payloads():
        found = api("/events/filter", filter={"resource": {"id": [f"noniid.lake.{tmp_path}"]}, "order": "ASC"})[
            "events"
        ]
        return any(event["payload"]["version"] == second.id for event in found) and [e["payload"] for e in found]

    assert [payload["splits"] for payload in eventually(payloads)] == [first.split_locations, second.split_locations]


def test_progress_reaches_its_end(api, tmp_path):
    state = regenerate(IRIS, dest=str(tmp_path), return_state=True)
    of_run = {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}, "type": {"any_": ["progress"]}}
    assert [found["data"] for found in api("/artifacts/filter", artifacts=of_run)] == [100, 100]


def test_a_sweep_leaves_one_table(flow, tmp_path):
    versions, table = flow(str(EXAMPLES / "iris-sweep.yaml"), dest=str(tmp_path))
    assert len(versions) == 6 and all(version.id in table for version in versions.values())


def test_class_names_stay_text_in_the_summary(flow, tmp_path):
    frame = sample().with_columns(y=pl.format("\n# <b>{}", "y"))
    _, summary = flow(Recipe(**recipe(tmp_path, frame)))
    assert "<b>" in summary and all(line.startswith("    ") for line in summary.splitlines() if line)


@pytest.mark.extra
def test_the_writer_uses_the_cluster_of_a_dask_task_runner(prefect_env, tmp_path, monkeypatch):
    from prefect_dask import DaskTaskRunner

    from noniid_lib.write import cluster

    monkeypatch.delattr(cluster, "SubprocessCluster")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    on_dask = regenerate.with_options(task_runner=DaskTaskRunner(cluster_kwargs={"n_workers": 2, **loopback}))
    keys = recipe(tmp_path, sample())
    assert on_dask(Recipe(**keys, executor="dask")).manifest.files == run(keys, dest=tmp_path / "local").manifest.files
