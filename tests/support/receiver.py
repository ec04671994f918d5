"""A server on loopback that takes webhooks, and remembers them."""

import threading
from collections import defaultdict
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.received[self.path].append((self.headers, body))
        planned = self.server.statuses[self.path]
        self.send_response(planned.pop(0) if planned else 204)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


@cache
def receiver():
    """By path: `received` holds headers and bodies, and `statuses` the next answers, else 204."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.url = f"http://127.0.0.1:{server.server_port}/"
    server.received, server.statuses = defaultdict(list), defaultdict(list)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
