"""Running SQL on an open SQLite or DuckDB source, and finding the process that runs it."""

import asyncio
import importlib
from contextlib import suppress

import psutil
import pytest

from toolbox_mcp.plugin import Call, Limits, ToolError, Write
from toolbox_mcp.sources.sql.plan import ExecutionPlan, Mode


async def run(source, sql, *values, write=None, **limits):
    """The rows, as JSON texts."""
    package = type(source).__module__.rpartition(".")[0]
    analysis = importlib.import_module(f"{package}.dialect").DIALECT.analyze(sql)
    call = Call("test", {}, {}, Limits(**limits), None, {}, write or Write())
    return (await source.execute(ExecutionPlan(sql, analysis, Mode.TRANSACTION), values, call)).items


async def stored_by_failing(source, sql, words, **limits):
    """What the source says that it stored, of SQL that must fail with these words."""
    write = Write()
    with pytest.raises(ToolError, match=words):
        await run(source, sql, write=write, **limits)
    return write.stored


async def stored_by_cancelled(source, sql, patience):
    write = Write()
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            await run(source, sql, write=write)
    return write.stored


def workers(engine, parent=None):
    found = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.Error):
            if f"toolbox_mcp.sources.{engine}.driver" in child.cmdline():
                found.append(child)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def until_working(worker):
    """Returns once the worker has spent a fifth of a second of CPU from now."""
    before = sum(worker.cpu_times()[:2])
    async with asyncio.timeout(60):
        while sum(worker.cpu_times()[:2]) < before + 0.2:
            await asyncio.sleep(0.02)
