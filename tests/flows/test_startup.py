"""noniid-flow with a Prefect that can't start, on loopback ports and stand-in servers of the tests' own."""

import json
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import prefect
import pytest
from noniid_flows.startup import without_credentials

from tests.samples import EXAMPLES, command


@pytest.fixture
def failure(tmp_path):
    def run(*words, **env):
        env = {"PREFECT_HOME": str(tmp_path), "no_proxy": "127.0.0.1", **env}
        done = command("noniid-flow", EXAMPLES / "iris.yaml", "--dest", tmp_path / "lake", *words, cwd=tmp_path, **env)
        assert done.returncode in (1, 2) and done.stderr.startswith("error: "), done.stderr
        assert "Traceback" not in done.stderr and "hunter2" not in done.stderr + done.stdout
        return done.stderr

    return run


@contextmanager
def answering(answer):
    """The URL, with a password, of a server that gives each path the status and JSON of `answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://me:hunter2@127.0.0.1:{server.server_port}/api"
        finally:
            server.shutdown()


def read_only(version):
    def answer(path):
        if path.endswith("/version"):
            return 200, version
        if "csrf-token" in path:
            return 422, {"detail": "CSRF protection is disabled."}
        return (200, []) if path.endswith("/filter") else (403, {})

    return answer


@pytest.mark.parametrize("words", [[], ["--serve"]])
def test_an_unreachable_server_is_named_without_its_password(failure, words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}/api"
        message = failure(*words, PREFECT_API_URL=f"http://me:hunter2@{address}")
    assert f'"http://{address}" can\'t be reached' in message and "PREFECT_API_URL" in message


@pytest.mark.parametrize(
    ("answer", "words", "cause"),
    [
        (lambda path: (401, {}), [], "401 Unauthorized. Check PREFECT_API_KEY"),
        (lambda path: (200, "hello"), [], "doesn't answer as Prefect does"),
        (read_only("2.20.0"), [], "has version 2.20.0"),
        (read_only(prefect.__version__), [], "403 Forbidden"),
        (read_only(prefect.__version__), ["--serve"], "403 Forbidden"),
    ],
)
@pytest.mark.extra
def test_a_server_that_will_not_do_is_one_message(failure, answer, words, cause):
    with answering(answer) as url:
        assert cause in failure(*words, PREFECT_API_URL=url)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("PREFECT_API_REQUEST_TIMEOUT", "hunter2", "PREFECT_API_REQUEST_TIMEOUT: Input should be a valid number"),
        ("PREFECT_API_URL", "http://me:hunter2/@127.0.0.1:port/api", "invalid URL"),
        ("PREFECT_API_URL", "me:hunter2@127.0.0.1/api", "invalid URL"),
        ("PREFECT_SERVER_EPHEMERAL_ENABLED", "false", "forbid a temporary server"),
    ],
)
@pytest.mark.extra
def test_a_bad_setting_is_named_and_its_value_is_not(failure, name, value, cause):
    assert cause in failure(**{name: value})


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss/w rd@host:1/api", "https://host:1/api"),
        ("http://host/api?token=secret", "http://host/api"),
        ("http://host/api?token=sec@ret", "http://"),
        ("http://me:sec?r=et@host/api", "http://"),
    ],
)
def test_no_part_of_a_secret_in_a_url_is_shown(url, shown):
    assert without_credentials(url) == shown


def test_damaged_profiles_are_named(failure, tmp_path):
    (tmp_path / "profiles.toml").write_text("[[[")
    assert "profiles.toml" in failure()


def test_a_home_that_cannot_be_made_is_named(failure, tmp_path):
    (tmp_path / "file").touch()
    assert "Set PREFECT_HOME" in failure(PREFECT_HOME=str(tmp_path / "file/home"))


@pytest.mark.extra
def test_a_running_server_needs_no_home_and_its_links_hold_no_password(prefect_env, tmp_path):
    (tmp_path / "file").touch()
    env = {
        "PREFECT_API_URL": prefect_env["PREFECT_API_URL"].replace("//", "//me:hunter2@"),
        "PREFECT_HOME": str(tmp_path / "file/home"),
    }
    done = command("noniid-flow", EXAMPLES / "iris.yaml", "--dest", tmp_path / "lake", "--seed", 4711, **env)
    assert done.returncode == 0 and "Not a directory" in done.stderr and "View at" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr and "hunter2" not in done.stderr


@pytest.mark.extra
def test_a_damaged_database_is_named(failure, tmp_path):
    (tmp_path / "prefect.db").write_text("not SQLite " * 1000)
    message = failure()
    assert "file is not a database" in message and "prefect.db" in message
