"""Exports in the flow, against a real server."""

import pytest
from noniid_flows.regenerate import regenerate

from noniid_lib import Recipe, RequestError
from noniid_lib.exports import installing
from tests.exports.exported import keys, marker

pytestmark = pytest.mark.extra


def test_the_flow_retries_an_export_and_mends_one_of_an_unchanged_version(prefect_env, tmp_path, monkeypatch):
    out, put, failures = tmp_path / "out", installing._put, [ConnectionResetError()]

    def flaky(file, to):
        if to.name == "0.jsonl" and failures:
            raise failures.pop()
        put(file, to)

    monkeypatch.setattr(installing, "_put", flaky)
    recipe = Recipe(**keys(tmp_path, export={"jsonl": out}))
    version = regenerate(recipe)
    assert not failures and version.status == "published"
    assert marker(out)["finished"] and marker(out)["version"] == version.id
    (out / "train/1.jsonl").unlink()
    again = regenerate(recipe)
    assert (again.status, again.exports[0].status) == ("unchanged", "written") and (out / "train/1.jsonl").exists()


def test_the_flow_publishes_nothing_if_an_export_cannot_work(prefect_env, tmp_path):
    with pytest.raises(RequestError, match='no column "z"'):
        regenerate(Recipe(**keys(tmp_path, export={"jsonl": {"out": tmp_path / "out", "features": "z"}})))
    assert not (tmp_path / "out").exists() and not list(tmp_path.glob("lake/versions/*/manifest.json"))
