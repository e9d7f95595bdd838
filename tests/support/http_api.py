"""A loopback API for HTTP tools to call, and short ways to define those tools."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.definitions import parameter


class _Handler(BaseHTTPRequestHandler):
    """Describes the request, unless its path ends in /reply, /hang or /drop."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client that has read enough hangs up.
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"method": self.command, "target": self.path, "headers": headers, "body": body}
        self.server.requests.append(seen)
        address = urlsplit(self.path)
        if address.path.endswith("/hang"):
            self.rfile.read(1)
            self.server.hung_up.set()
            self.close_connection = True
        elif address.path.endswith("/drop"):
            self.close_connection = True
        elif address.path.endswith("/reply"):
            self.reply(**dict(parse_qsl(address.query, keep_blank_values=True)))
        else:
            self.reply(text=json.dumps(seen))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_HEAD = answer

    def reply(self, text="", status=200, times=1, location=None, encoding="utf-8", header=None, **_):
        body = gzip.compress(text.encode(encoding) * int(times), 1)
        self.send_response(int(status))
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Set-Cookie", "session=first-caller")
        if header:
            self.send_header(*header.split(": ", 1))
        if location is not None:
            self.send_header("Location", location or self.path)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def http_api(host="127.0.0.1", tls=None):
    """The server has `url`, `requests`, and the event `hung_up`."""
    with ThreadingHTTPServer((host, 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://{host}:{server.server_port}"
        server.requests, server.hung_up = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def api_source(url, name="api", **fields):
    guard = {"allowedIpRanges": ["127.0.0.1"]}
    return {"kind": "source", "name": name, "type": "http", "baseUrl": url, **guard, **fields}


def api_tool(name, path, method="GET", source="api", **fields):
    identity = {"kind": "tool", "name": name, "type": "http", "source": source, "description": "A request."}
    return {**identity, "method": method, "path": path, **fields}


def reply_tool(name="reply", **fields):
    """Its arguments say what the API answers."""
    keys = ("text", "status", "times", "location", "encoding", "header")
    query = [parameter(key, required=False) for key in keys]
    return api_tool(name, "reply", queryParams=query, **fields)
