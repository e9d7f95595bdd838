"""Loopback proxies that drop a database connection: at a step that an argument chooses, or at a commit."""

import asyncio
import contextlib
import re
from collections import Counter

_MARK = re.compile(rb"drop (\d+) at (-?\d);")
_COMMIT = re.compile(rb"COMMIT(?!T)")
NEVER = -1


def mark(id, step):
    """Text for an argument. Step 0 loses the message that holds it, 1 the reply, 2 the next message, ..."""
    return f"drop {id} at {step};"


class DroppingProxy:
    """It knows no protocol, so it drops before and after the commit however an engine sends that."""

    def __init__(self, host, port):
        self._target = host, port
        self._links = set()
        self.dropped = set()
        """The ids whose marks led to a drop."""

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await asyncio.gather(*self._links)

    async def _link(self, from_client, to_client):
        self._links.add(task := asyncio.current_task())
        task.add_done_callback(self._links.discard)
        from_database, to_database = await asyncio.open_connection(*self._target)
        id, steps_left, last_sender = None, NEVER, None

        async def forward(reader, writer):
            nonlocal id, steps_left, last_sender
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    if reader is from_client and (found := _MARK.search(data)):
                        id, steps_left = map(int, found.groups())
                    elif steps_left > 0 and reader is not last_sender:
                        steps_left -= 1
                    if steps_left == 0:
                        self.dropped.add(id)
                        break
                    last_sender = reader
                    writer.write(data)
                    await writer.drain()
            to_client.close()
            to_database.close()

        await asyncio.gather(forward(from_client, to_database), forward(from_database, to_client))


class CommitCutter(DroppingProxy):
    """Loses a share of the commits, and as many of the answers to one."""

    def __init__(self, host, port, random, share):
        super().__init__(host, port)
        self._random, self._share = random, share
        self.cuts = Counter()

    async def _link(self, from_client, to_client):
        self._links.add(task := asyncio.current_task())
        task.add_done_callback(self._links.discard)
        from_database, to_database = await asyncio.open_connection(*self._target)
        loses_answer = False

        async def forward(reader, writer):
            nonlocal loses_answer
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    if reader is from_database and loses_answer:
                        self.cuts["cut after a commit"] += 1
                        break
                    if reader is from_client and _COMMIT.search(data):
                        if self._random.random() < self._share:
                            self.cuts["cut before a commit"] += 1
                            break
                        loses_answer = self._random.random() < self._share
                    writer.write(data)
            to_client.close()
            to_database.close()

        await asyncio.gather(forward(from_client, to_database), forward(from_database, to_client))
