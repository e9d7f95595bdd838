"""The demo's agent: calls a tool with the official MCP client, edits the Tool, and times the change."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mcp import Client

KUBECTL = ["kubectl", "--namespace", "travel"]
EDITED = "SELECT name, city, stars, price FROM hotels WHERE name ILIKE '%' || $1 || '%' ORDER BY price"


@contextmanager
def forwarded_port() -> Iterator[str]:
    command = [*KUBECTL, "port-forward", "service/toolbox-default", ":5000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            yield re.findall(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
        finally:
            forward.terminate()


def edit_tool() -> None:
    patch = json.dumps({"spec": {"statement": EDITED}})
    subprocess.run([*KUBECTL, "patch", "tool/search-hotels", "--type=merge", "--patch", patch], check=True)


async def search(client: Client) -> str:
    result = await client.call_tool("search_hotels", {"name": "harbour"})
    if result.is_error:
        raise SystemExit(f"error: the call failed: {result.content[0].text}")
    return result.content[0].text


async def main(url: str) -> None:
    async with Client(url) as client, asyncio.timeout(60):
        listing = await client.list_tools()
        print("\n==> An MCP client sees:", ", ".join(tool.name for tool in listing.tools))
        before = await search(client)
        print(f'==> search_hotels(name="harbour")\n{before}')

        print(f"\n==> Editing the Tool's statement to\n{EDITED}", flush=True)
        edit_tool()
        edited = time.monotonic()
        after = before
        while after == before:
            await asyncio.sleep(0.02)
            after = await search(client)
        print(f"==> {time.monotonic() - edited:.2f} s later, the same pod answers\n{after}")


if __name__ == "__main__":
    with forwarded_port() as address:
        asyncio.run(main(f"http://{address}/mcp/travel"))
