"""Both commands, installed away from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.samples import CHECKOUT, EXAMPLES

pytestmark = pytest.mark.extra


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_both_commands_run_from_an_installed_package(tmp_path, monkeypatch, origin):
    def call(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "home"))
    package = f"git+file://{CHECKOUT}"
    if origin == "wheel":
        call("uv", "build", "--out-dir", "dist", CHECKOUT)
        package = next(tmp_path.glob("dist/*.whl"))
    call("uv", "venv", "--python", sys.executable, "venv")
    call("uv", "pip", "install", "--python", "venv", "--compile-bytecode", package)
    for name in ("iris.yaml", "iris.parquet"):
        shutil.copy(EXAMPLES / name, tmp_path)

    by_command = json.loads(call("venv/bin/noniid", "run", "iris.yaml", "--dest", "a", "--json"))
    by_flow = json.loads(call("venv/bin/noniid-flow", "iris.yaml", "--dest", "b", "--json"))
    assert by_command["version"] == by_flow["version"] and by_flow["status"] == "published"
    installed = {path.name for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert "noniid_flows" in installed and not installed & {"flows", "tasks", "tests"}
    assert list(tmp_path.glob("venv/lib/*/site-packages/noniid_lib/report/templates/*"))
