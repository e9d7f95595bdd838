"""Judges what status says of tools by calling them, in a runtime of this process."""

from contextlib import asynccontextmanager
from pathlib import Path

from toolbox_mcp import calls
from toolbox_mcp.access import ANONYMOUS
from toolbox_mcp.catalog.model import CatalogInput, Document
from toolbox_mcp.plugin import Sandbox, ToolError
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.runtime.status import status_of


class Watched:
    def __init__(self, runtime):
        self.runtime = runtime

    async def statuses(self, source="db"):
        """Each tool's status after the source's next check, which verifies only what it would anyway."""
        await self.runtime.snapshot.sources[source].refresh()
        objects = status_of(self.runtime.snapshot).objects
        assert objects[f"source/{source}"].state == "ready", objects[f"source/{source}"]
        return {key.removeprefix("tool/"): each for key, each in objects.items() if key.startswith("tool/")}

    async def call(self, tool, /, **arguments):
        with self.runtime.snapshot as snapshot:
            group = snapshot.catalog.groups[""]
            invocation = calls.Invocation(snapshot, ANONYMOUS, group)
            return await calls.call_tool(invocation, tool, arguments, {})

    async def failure(self, tool, argument_sets):
        """The first error of these calls, or None."""
        try:
            for arguments in argument_sets:
                await self.call(tool, **arguments)
        except ToolError as error:
            return error
        return None

    async def judge(self, samples):
        """The tools that status flags, and then those that fail when called, each with the reason."""
        statuses = await self.statuses()
        flagged = {name: statuses[name].message for name in samples if statuses[name].state != "ready"}
        failures = {name: await self.failure(name, each) for name, each in samples.items()}
        return flagged, {name: error for name, error in failures.items() if error}


@asynccontextmanager
async def watching(*documents):
    bodies = [{key: value for key, value in each.items() if key != "kind"} for each in documents]
    parsed = [
        Document(each["kind"], each.get("name", ""), body)
        for each, body in zip(documents, bodies, strict=True)
    ]
    runtime = Runtime(RuntimeOptions())
    try:
        await runtime.load(CatalogInput(parsed, Sandbox(Path.cwd())))
        assert not [each for each in runtime.snapshot.catalog.problems if each.severity == "error"]
        yield Watched(runtime)
    finally:
        await runtime.aclose()
