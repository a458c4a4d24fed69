"""An S3 server on loopback: moto, behind a proxy that checks keys and injects faults.

Import the `s3` fixture into a conftest. It points the AWS_* variables at the proxy, and makes a bucket.
"""

import http.client
import logging
import os
import random
import socket
import struct
import time
from collections import Counter
from contextlib import closing, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from noniid_lib.storage.location import Location

KEY, READ_ONLY_KEY, SECRET = "AKIAWRITER", "AKIAREADER", "a/very+secret"
FAULTS = ("503", "reset", "lost answer", "cut answer", "delay")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port_behind):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.port_behind = port_behind
        self.calm()

    def calm(self):
        self.choose = lambda method, path: None
        """Called for each request. It returns one of FAULTS, or None."""
        self.refusal = lambda request: None
        """Called for each request, whose headers it may change. It returns a status, a code and headers, or None."""
        self.public, self.fine_times = False, False
        self.requests, self.faults = [], Counter()

    def fail(self, share, seed=0):
        rng = random.Random(seed)
        self.choose = lambda method, path: rng.choice(FAULTS) if rng.random() < share else None

    def fail_once(self, fault, method, path_end):
        left = [fault]
        self.choose = lambda m, path: left.pop() if left and m == method and path.endswith(path_end) else None

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    def new_bucket(self, name=None):
        name = name or f"bucket-{os.urandom(4).hex()}"
        self.ask("PUT", f"/{name}", b"", {})
        return Location(f"s3://{name}")

    def ask(self, method, path, body, headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port_behind)) as connection:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer.status, answer.getheaders(), answer.read()


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # clients get killed
            super().handle()

    def forward(self):
        proxy, size = self.server, int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return self.reset()
        proxy.requests.append((self.command, self.path))
        keys = (KEY, READ_ONLY_KEY) if self.command in ("GET", "HEAD") else (KEY,)
        public = proxy.public and self.command in ("GET", "HEAD") and "Authorization" not in self.headers
        if not public and not any(f"Credential={key}/" in self.headers.get("Authorization", "") for key in keys):
            return self.refuse(403, "AccessDenied")
        if refusal := proxy.refusal(self):
            return self.refuse(*refusal)
        if fault := proxy.choose(self.command, self.path):
            proxy.faults[fault] += 1
        if fault == "503":
            return self.refuse(503, "SlowDown")
        if fault == "reset":
            return self.reset()
        if fault == "delay":
            time.sleep(0.1)
        del self.headers["Expect"]
        # moto would apply its own access rules to a request without a key.
        signed = {"Authorization": f"AWS4-HMAC-SHA256 Credential={KEY}/0/us-east-1/s3/aws4_request"} if public else {}
        status, headers, body = proxy.ask(self.command, self.path, body, dict(self.headers) | signed)
        if proxy.fine_times and "list-type" in self.path:
            body = body.replace(b".000Z<", b".123Z<")
        if fault != "lost answer":
            self.answer(status, headers, body[: len(body) // 2] if fault == "cut answer" else body)
        return self.reset() if fault in ("lost answer", "cut answer") else None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def refuse(self, status, code, *headers):
        # As real stores do, it repeats the caller's key.
        body = f"<Error><Code>{code}</Code><Message>{self.headers['Authorization']}</Message></Error>"
        # S3 answers a batch of deletions with 200, whatever became of each.
        body = (
            f"<DeleteResult>{body.replace('<Code>', '<Key>key</Key><Code>')}</DeleteResult>" if status == 200 else body
        )
        body = body.encode()
        self.answer(status, [("Content-Length", str(len(body))), *headers], b"" if self.command == "HEAD" else body)

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "server"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def reset(self):
        self.connection.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("hh" if os.name == "nt" else "ii", 1, 0)
        )
        self.connection.close()
        self.close_connection = True


@cache
def server():
    """The one proxy of this process, with moto behind it."""
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # On one thread, moto's conditional writes and listings are atomic, as S3's are.
    moto = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=False)
    proxy = Proxy(moto.server_port)
    for each in (moto, proxy):
        Thread(target=each.serve_forever, daemon=True).start()
    return proxy


def use_settings(monkeypatch, settings):
    """These in place of any that the developer has."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_"))]:
        monkeypatch.delenv(name)
    for name, value in {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1", **settings}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def s3(monkeypatch):
    """The proxy, with a new bucket's Location as `s3.bucket`."""
    proxy = server()
    use_settings(monkeypatch, proxy.environment)
    proxy.bucket = proxy.new_bucket()
    yield proxy
    proxy.calm()


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, tmp_path):
    """A folder that isn't there yet, once on local disk and once on S3."""
    root = Location(str(tmp_path)) if request.param == "disk" else request.getfixturevalue("s3").bucket
    return root / "some where/é+%20"
