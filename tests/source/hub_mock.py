"""As much of the Hugging Face Hub as its client needs to read a dataset, on loopback."""

import hashlib
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions = {}
        """For each dataset, the sha of each of its branches and commits."""
        self.files = {}
        self.gates = {}
        """The token that a gated dataset wants."""
        self.downloads = []
        self.fault = None
        """A status with which to answer the paths that end in `failing`."""
        self.failing = ""

    def commit(self, repo, files, branch="main"):
        sha = hashlib.sha1(repr((repo, files)).encode()).hexdigest()
        self.files[sha] = files
        self.revisions.setdefault(repo, {}).update({branch: sha, sha: sha})
        return sha


@contextmanager
def serving_hub():
    with MockHub() as hub:
        Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, url = self.server, urlsplit(self.path)
        _, _, org, name, *rest = map(unquote, url.path.removeprefix("/api").split("/"))
        repo, (action, revision, *path) = f"{org}/{name}", [*rest, "main"] if len(rest) < 2 else rest
        if hub.fault and url.path.endswith(hub.failing):
            return self._send(hub.fault)
        if repo not in hub.revisions:
            return self._refuse(401, "RepoNotFound")
        if not (sha := hub.revisions[repo].get(revision)):
            return self._refuse(404, "RevisionNotFound")
        files, path = hub.files[sha], "/".join(path)
        if action == "revision":
            return self._json({"id": repo, "sha": sha, "gated": repo in hub.gates and "auto"})
        if action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self._json([entry for entry in _tree(files) if entry["path"] in asked])
        if action == "tree":
            within = [entry for entry in _tree(files) if entry["path"].startswith(f"{path}/" if path else "")]
            if parse_qs(url.query).get("recursive", [""])[0].lower() != "true":
                within = [entry for entry in within if entry["path"].rpartition("/")[0] == path]
            return self._json(within) if within else self._refuse(404, "EntryNotFound")
        if repo in hub.gates and self.headers["Authorization"] != f"Bearer {hub.gates[repo]}":
            return self._refuse(403 if self.headers["Authorization"] else 401, "GatedRepo")
        if action == "auth-check":
            return self._send(200)
        if path not in files:
            return self._send(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        data, status = files[path], 200
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": sha}
        if self.command == "GET":
            hub.downloads.append(path)
            if span := self.headers["Range"]:
                start, last = span.removeprefix("bytes=").split("-")
                data, status = data[int(start) : int(last) + 1 if last else None], 206
        return self._send(status, data, headers)

    do_HEAD = do_POST = do_GET

    def _json(self, value):
        self._send(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def _refuse(self, status, code):
        self._send(status, headers={"X-Error-Code": code})

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _tree(files):
    folders = {path[:at] for path in files for at, letter in enumerate(path) if letter == "/"}
    return [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)] + [
        {"type": "file", "path": path, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)}
        for path, data in files.items()
    ]
