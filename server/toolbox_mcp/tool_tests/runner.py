"""Runs tests through the pipeline that serves calls. Their writes are rolled back."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Literal

from toolbox_mcp import calls
from toolbox_mcp.access import AccessDenied, Caller
from toolbox_mcp.access.confirmations import Previewer
from toolbox_mcp.access.described import described_caller
from toolbox_mcp.access.errors import BadToken
from toolbox_mcp.catalog.model import Document, ToolEntry
from toolbox_mcp.catalog.problems import Finding, Problem
from toolbox_mcp.catalog.validate.tools import is_http_get
from toolbox_mcp.plugin import ToolError, Write
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.plugin.tools import ToolTest
from toolbox_mcp.runtime import Snapshot
from toolbox_mcp.runtime.status import statuses
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.transaction import IRREVERSIBLE
from toolbox_mcp.templates import Template
from toolbox_mcp.tool_tests.expectations import Answer, compare


@dataclass(frozen=True, slots=True)
class TestResult:
    object: str
    """As `kind/name`, or the operator's id."""
    name: str
    outcome: Literal["passed", "failed", "skipped"] = "passed"
    message: str = ""
    expected: Any = None
    actual: Any = None
    """Numbers with a fraction are Decimals."""
    file: str = ""
    line: int = 0
    seconds: float = 0.0


class _Irreversible(ToolboxError):
    """The call was not made, because its write could not have been rolled back."""


class _AlwaysAccepts:
    is_counted = False

    async def obtain(
        self, question: Template, arguments: Mapping[str, Any], preview: Previewer | None = None
    ) -> None:
        question.parts(arguments)  # A question that cannot be worded fails the test, as it would a call.
        if preview:
            await preview()

    def has_accepted(self, effect: str) -> bool:
        return True


async def check_catalog(snapshot: Snapshot, *, allow_writes: bool = False) -> list[TestResult]:
    """Every invalid definition, each tool's check against its source, and each tool's tests."""
    catalog = snapshot.catalog
    on_sources = {name: snapshot.sources[each.source] for name, each in catalog.tools.items() if each.source}
    await asyncio.gather(*(live.verification_of(name) for name, live in on_sources.items()))
    results = [invalid(each) for each in catalog.problems if each.severity == "error"]
    reported = {(result.object, result.file) for result in results}
    for document, status in list(statuses(snapshot)):
        check = _result(document, "works on its source", "statement")
        if document.kind != "tool" or (check.object, check.file) in reported:
            continue
        if status.omitted:
            results.append(replace(check, outcome="skipped", message=f"it is left out: {status.message}"))
            continue
        results.append(check if status.state == "ready" else _failed(check, status.message))
        if not (document.name in on_sources and on_sources[document.name].failure):
            results += await _run_tests(snapshot, document, allow_writes)
    return results


async def run_tests(snapshot: Snapshot, tool: str) -> list[TestResult]:
    """The tests of one of the catalog's tools, in order. One that cannot be rolled back is skipped."""
    named = (each for each in snapshot.catalog.documents if (each.kind, each.name) == ("tool", tool))
    return await _run_tests(snapshot, next(each for each in named if not each.refused), allow_writes=False)


async def _run_tests(snapshot: Snapshot, document: Document, allow_writes: bool) -> list[TestResult]:
    entry, results = snapshot.catalog.tools[document.name], []
    for index, test in enumerate(entry.config.tests):
        result, began = _result(document, test.name, "tests", index), perf_counter()
        try:
            answer = await _answer(snapshot, entry, test, allow_writes)
        except _Irreversible as reason:
            result = replace(result, outcome="skipped", message=f"{reason}; --allow-writes runs it")
        except ToolboxError as error:
            result = _failed(result, str(error))
        else:
            if found := compare(test.expect, answer):
                result = _result(document, test.name, "tests", index, "expect", found.field)
                result = replace(_failed(result, found.message), expected=found.expected, actual=found.actual)
        results.append(replace(result, seconds=perf_counter() - began))
    return results


async def _answer(snapshot: Snapshot, entry: ToolEntry, test: ToolTest, allow_writes: bool) -> Answer:
    for_parameters = (name for names in entry.signature.auth_parameters.values() for name in names)
    named = {*entry.config.auth_required, *for_parameters}
    services = snapshot.catalog.access.auth_services
    # Every real caller has also passed the services that guard the whole server.
    named |= {each.name for each in services if named and each.mcp_enabled}
    try:
        caller = described_caller(services, test.claims, named)
    except BadToken as error:
        raise ToolError(f"claims: {error}") from None
    try:
        if not (entry.tool.rolls_back or entry.target.read_only or is_http_get(entry.config)):
            raise _Irreversible(f"a tool of type {entry.config.type} may write, and cannot be rolled back")
        return await _call(snapshot, entry, caller, test.arguments, Write(trial=True))
    except _Irreversible:
        if not allow_writes:
            raise
    return await _call(snapshot, entry, caller, test.arguments, Write())


async def _call(
    snapshot: Snapshot, entry: ToolEntry, caller: Caller, arguments: Mapping[str, Any], write: Write
) -> Answer:
    secure = {name: value for name, value in arguments.items() if name in entry.signature.secure_names}
    plain = {name: value for name, value in arguments.items() if name not in secure}
    group = snapshot.catalog.groups[""]
    invocation = calls.Invocation(snapshot, caller, group, confirmer=_AlwaysAccepts(), write=write)
    try:
        answer = Answer.of(await calls.call_tool(invocation, entry.name, plain, secure))
    except (ToolError, AccessDenied, calls.InvalidParams) as error:
        if isinstance(error, QueryError) and error.code == IRREVERSIBLE:
            raise _Irreversible(str(error).removeprefix("unable to execute query: ")) from None
        answer = Answer(error=str(error))
    if write.trial and write.stored and entry.tool.rolls_back:
        raise ToolError(answer.error or "part of the write could not be rolled back, and is stored")
    return answer


def invalid(problem: Problem) -> TestResult:
    name = problem.id or problem.object
    return TestResult(name, "is valid", "failed", problem.message, file=problem.file, line=problem.line)


def _result(document: Document, name: str, *path: str | int) -> TestResult:
    place = document.problem(Finding("", path))
    return TestResult(place.id or place.object, name, file=place.file, line=place.line)


def _failed(result: TestResult, message: str) -> TestResult:
    return replace(result, outcome="failed", message=message)
