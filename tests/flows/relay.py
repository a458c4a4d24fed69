"""A proxy before a real server, which fails in the ways that a server and a network do."""

from http.server import BaseHTTPRequestHandler

POST, LOOK = "/api/events", "/api/events/filter"


class Relay(BaseHTTPRequestHandler):
    """A fault is a status to answer with, "lose" (accept, and don't pass on), "cut" (pass on, and don't answer)
    or "hang"."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests[self.path] += 1
        faults = self.server.faults.get(self.path)
        fault = faults.pop(0) if faults else None
        if fault == "hang":
            self.server.closing.wait()
            return
        status, content = (204 if fault == "lose" else fault), b""
        if fault in (None, "cut"):
            headers = {"Content-Type": "application/json"}
            reply = self.server.upstream.request(self.command, self.path, content=body, headers=headers)
            status, content = reply.status_code, reply.content
        if fault != "cut":
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = relay

    def log_message(self, *_):
        pass


def stored(upstream, lake):
    query = {"filter": {"resource": {"id": [lake["prefect.resource.id"]]}, "order": "ASC"}}
    page = upstream.post(LOOK, json=query).json()
    events = page["events"]
    while page["next_page"]:
        events += (page := upstream.get(page["next_page"]).json())["events"]
    return events
