import os
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import httpx
import pytest

from tests.flows.relay import Relay
from tests.samples import program


@pytest.fixture(scope="session")
def prefect_env(tmp_path_factory):
    """One real server on loopback for all tests, and the environment that points to it."""
    from noniid_flows.serving import local_server
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import (
        PREFECT_HOME,
        PREFECT_LOCAL_STORAGE_PATH,
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS,
        temporary_settings,
    )

    home = tmp_path_factory.mktemp("prefect-home")
    env = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "1",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    settings = {PREFECT_HOME: home, PREFECT_LOCAL_STORAGE_PATH: home / "storage"}
    settings[PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS] = 120  # the default is too short on a busy machine
    with pytest.MonkeyPatch.context() as patch, temporary_settings(settings):
        for name, value in env.items():
            patch.setenv(name, value)
        with local_server() as url:
            yield {**env, "PREFECT_API_URL": url}
            APILogWorker.drain_all()


@pytest.fixture
def background(prefect_env, tmp_path):
    """Runs an installed command for the length of a `with` block."""

    @contextmanager
    def start(name, *words, cwd=tmp_path, env=prefect_env):
        with open(tmp_path / f"{name}.log", "w") as log:
            options = {"cwd": cwd, "env": {**os.environ, **env}, "stdout": log, "stderr": log}
            process = subprocess.Popen([program(name), *map(str, words)], **options)
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:  # a worker can outlive one SIGTERM
                process.kill()
                process.wait()
            print((tmp_path / f"{name}.log").read_text())

    return start


@pytest.fixture
def upstream(prefect_env):
    with httpx.Client(base_url=prefect_env["PREFECT_API_URL"].removesuffix("/api"), trust_env=False) as client:
        yield client


@pytest.fixture
def proxy(upstream):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.faults, server.requests, server.closing = upstream, {}, Counter(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        with temporary_settings({PREFECT_API_URL: f"http://me:secret@127.0.0.1:{server.server_port}/api"}):
            yield server
        server.closing.set()
        server.shutdown()
