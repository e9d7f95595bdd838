"""An MCP client that never retries, and steady traffic made with it, so that no failed call goes unseen."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tests.support.waiting import eventually

HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-11-25",
}
LONGEST_TRAFFIC = 900


class CallFailed(Exception):
    pass


class Connection:
    """One kept-alive connection. It is opened again only after the server has said that it will close."""

    def __init__(self, url, headers=None, timeout=20):
        address = urlsplit(url)
        self.path = address.path
        self.headers = HEADERS | (headers or {})
        self.http = http.client.HTTPConnection(address.netloc, timeout=timeout)

    def close(self):
        self.http.close()

    def rpc(self, method, params=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        self.http.request("POST", self.path, json.dumps(message), self.headers)
        response = self.http.getresponse()
        body = response.read().decode()
        if response.status != 200 or "result" not in (reply := json.loads(body)):
            raise CallFailed(f"HTTP {response.status}: {body}")
        return reply["result"]

    def rows(self, tool, /, **arguments):
        result = self.rpc("tools/call", {"name": tool, "arguments": arguments})
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise CallFailed(text)
        return json.loads(text)


def accepts_connections(url):
    with closing(Connection(url)) as connection:
        try:
            connection.http.connect()
        except OSError:
            return False
    return True


def rpc(url, method, params=None, headers=None):
    with closing(Connection(url, headers)) as connection:
        return connection.rpc(method, params)


def rows(url, tool, /, headers=None, **arguments):
    with closing(Connection(url, headers)) as connection:
        return connection.rows(tool, **arguments)


def tool_names(url):
    return {tool["name"] for tool in rpc(url, "tools/list")["tools"]}


def serves(urls, tool, value):
    """Whether each of these endpoints answers with this version of a `constant_tool`."""
    try:
        return all(rows(url, tool) == [{"value": value}] for url in urls)
    except CallFailed:
        return False


@dataclass
class Traffic:
    answers: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    def wait_for_more(self, calls=10):
        target = len(self.answers) + calls
        eventually(lambda: self.failures or len(self.answers) >= target, timeout=60)


@contextmanager
def steady_traffic(url, tool, /, pause=0.05, **arguments):
    """Calls a tool from before the block until after it, and fails if any call did.

    One caller keeps its connection and one connects for each call, since a pod can fail either kind.
    """
    traffic = Traffic()
    stopped = threading.Event()
    deadline = time.monotonic() + LONGEST_TRAFFIC

    def keep_calling(keep_alive):
        with closing(Connection(url)) as connection:
            while not stopped.wait(pause) and time.monotonic() < deadline:
                try:
                    traffic.answers.append(connection.rows(tool, **arguments))
                except Exception as error:
                    traffic.failures.append(f"{time.strftime('%X')} {keep_alive=} {error!r}")
                    connection.close()
                if not keep_alive:
                    connection.close()

    callers = [threading.Thread(target=keep_calling, args=[keep_alive]) for keep_alive in (True, False)]
    for caller in callers:
        caller.start()
    try:
        traffic.wait_for_more()
        yield traffic
        traffic.wait_for_more()
    finally:
        stopped.set()
        for caller in callers:
            caller.join()
    assert not traffic.failures, f"{len(traffic.failures)} calls failed, first: {traffic.failures[:5]}"
