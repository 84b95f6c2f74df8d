"""A scripted web server on a free loopback port."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Visit(NamedTuple):
    path: str
    time: float
    headers: dict
    body: bytes


class Site(ThreadingHTTPServer):
    """`routes` maps a path to a body, to (status, headers, body), or to a function of the visit
    that gives either. A body is text, bytes, or an iterator of chunks."""

    def __init__(self, routes=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.visits = routes or {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def paths(self):
        return [visit.path for visit in self.visits]


def in_turn(*replies):
    """A route that gives these replies in order, and the last one from then on."""
    waiting = list(replies)
    return lambda visit: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        visit = Visit(self.path, time.monotonic(), dict(self.headers), sent)
        self.server.visits.append(visit)
        reply = self.server.routes.get(self.path.partition("?")[0], (404, {}, b""))
        reply = reply(visit) if callable(reply) else reply
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        body = body.encode() if isinstance(body, str) else body
        try:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)
        except ConnectionError:
            pass

    do_POST = do_GET

    def log_message(self, *_):
        pass
