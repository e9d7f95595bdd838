"""A small client for each transport, and closed-loop load from several. One failed call fails the run."""

import asyncio
import json
import re
import time
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_LONGEST_LINE = 32 << 20
_STATELESS = "2026-07-28"
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "benchmark", "version": "1"},
    },
}


class HttpClient:
    """`encode` makes a request's bytes ahead of the load. `exchange` sends them, and returns the reply."""

    connections = 16
    flags = ()
    path = "/mcp"

    def __init__(self, server):
        self._server = server

    async def open(self):
        self._reader, self._writer = await self._connect()

    def close(self):
        self._writer.close()

    def encode(self, request):
        return self._post(request, self._server.headers)

    async def exchange(self, data):
        self._writer.write(b"POST %b%b" % (self.path.encode(), data))
        head = await self._reader.readuntil(b"\r\n\r\n")
        if length := _LENGTH.search(head):
            return await self._reader.readexactly(int(length[1]))
        chunks = []
        while chunk := await _read_chunk(self._reader):
            chunks.append(chunk)
        return b"".join(chunks)

    def answer(self, reply):
        """What a client would take from the reply. Toolbox gives an API's array one block for each item."""
        result = json.loads(reply)["result"]
        if "tools" in result:
            return result["tools"]
        if "messages" in result:
            return [message["content"]["text"] for message in result["messages"]]
        values = [json.loads(block["text"]) for block in result["content"]]
        return values[0] if len(values) == 1 and isinstance(values[0], list) else values

    def _connect(self):
        return asyncio.open_connection("127.0.0.1", self._server.port, limit=_LONGEST_LINE)

    def _post(self, message, headers):
        body = json.dumps(message)
        headers = {"Host": "127.0.0.1", "Content-Type": "application/json", **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f" HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n{body}".encode()


class StatelessClient(HttpClient):
    def encode(self, request):
        greeting, params = INITIALIZE["params"], request["params"]
        meta = {
            "io.modelcontextprotocol/protocolVersion": _STATELESS,
            "io.modelcontextprotocol/clientCapabilities": greeting["capabilities"],
            "io.modelcontextprotocol/clientInfo": greeting["clientInfo"],
        }
        headers = {"MCP-Protocol-Version": _STATELESS, "Mcp-Method": "tools/call", "Mcp-Name": params["name"]}
        return self._post(request | {"params": params | {"_meta": meta}}, headers)


class RestClient(HttpClient):
    flags = ("--enable-api",)
    path = "/api/tool/work/invoke"

    def encode(self, request):
        return self._post(request["params"]["arguments"], {})

    def answer(self, reply):
        return json.loads(json.loads(reply)["result"])


class SseClient(HttpClient):
    async def open(self):
        await super().open()
        self._events, self._stream = await self._connect()
        self._stream.write(b"GET /mcp/sse HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        await self._events.readuntil(b"\r\n\r\n")
        endpoint = urlsplit((await self._event()).decode())
        self.path = f"{endpoint.path}?{endpoint.query}"

    def close(self):
        super().close()
        self._stream.close()

    async def exchange(self, data):
        await super().exchange(data)
        return await self._event()

    async def _event(self):
        while b"data: " not in (chunk := await _read_chunk(self._events)):
            pass
        return chunk.partition(b"data: ")[2].strip()


class StdioClient(HttpClient):
    connections = 1
    flags = ("--stdio",)

    async def open(self):
        await self.exchange(self.encode(INITIALIZE))

    def close(self):
        pass

    def encode(self, request):
        return json.dumps(request).encode() + b"\n"

    async def exchange(self, data):
        process = self._server.process
        process.stdin.write(data)
        process.stdin.flush()
        return process.stdout.readline()


CLIENTS = {
    "http": HttpClient,
    "stateless": StatelessClient,
    "rest": RestClient,
    "sse": SseClient,
    "stdio": StdioClient,
}


async def _read_chunk(reader):
    size = int(await reader.readline(), 16)
    return (await reader.readexactly(size + 2))[:-2]


def checked(reply):
    if b'"result"' not in reply[:60] or b'\\"error\\"' in reply[:60] or b'"isError":true' in reply[-200:]:
        raise RuntimeError(f"a call failed: {reply[:1000]}")
    return reply


async def keep_busy(clients, requests, seconds):
    """Each client sends the next of `requests` when it has its reply. Returns how long each call took."""
    latencies, end = [], time.perf_counter() + seconds

    async def send_all(client):
        while (began := time.perf_counter()) < end:
            checked(await client.exchange(next(requests)))
            latencies.append(time.perf_counter() - began)

    await asyncio.gather(*map(send_all, clients))
    return latencies
