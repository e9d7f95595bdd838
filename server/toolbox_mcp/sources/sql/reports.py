"""Tool types that report on the database itself. Each is one YAML file in its engine's `reports` folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field

from toolbox_mcp.plugin import (
    BuildContext,
    Call,
    Model,
    Parameter,
    Rows,
    Tool,
    ToolConfig,
    ToolError,
    ToolType,
)
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.sources.sql.database import Database, run_own_query, run_query
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.plan import own_read


class Requirement(Model):
    """A setting of the server, without which the statement is accepted and then fails or finds nothing."""

    statement: str = Field(description="A query that returns a row if the server has the setting.")
    otherwise: str = Field(description="The error if it does not.")


class Report(Model):
    """One such tool type."""

    description: str = Field(description="Used when the tool gives none.")
    parameters: tuple[Parameter, ...] = Field((), description="The tool's arguments.")
    bind: tuple[str, ...] = Field((), description="The parameter of each placeholder. Default all, in order.")
    columns: tuple[str, ...] = Field(description="The columns of the result.")
    shape: Literal["rows", "array"] = Field("rows", description="With array, all rows make one item.")
    statement: str = Field(description="One statement that only reads.")
    requires: Requirement | None = Field(None, description="What the server must have turned on.")

    def values(self, arguments: Mapping[str, Any]) -> Sequence[Any]:
        return [arguments[name] for name in self.bind or (each.name for each in self.parameters)]


@cache
def read_report(path: Path) -> Report:
    return Report.model_validate(yaml.load(path.read_text("utf-8"), yaml.CSafeLoader))


def report_tool_types(dialect: Dialect, folder: Path) -> dict[str, ToolType[Any]]:
    """`list_views.yaml` becomes the type `<engine>-list-views`. A file is read when a tool first uses it."""
    return {
        f"{dialect.name}-{path.stem.replace('_', '-')}": ToolType(ToolConfig, partial(_build, dialect, path))
        for path in sorted(folder.glob("*.yaml"))
    }


def _build(dialect: Dialect, path: Path, _config: ToolConfig, _context: BuildContext) -> Tool:
    report = read_report(path)
    plan = own_read(report.statement, dialect.analyze(report.statement))
    info: StatementInfo | None = None
    default_limit = next((each.default for each in report.parameters if each.name == "limit"), None)

    async def check_requirement(database: Database) -> None:
        if required := report.requires:
            query = own_read(required.statement, dialect.analyze(required.statement))
            if not (await run_own_query(database, query)).items:
                raise ToolError(required.otherwise)

    async def run(database: Database, call: Call) -> Rows:
        await check_requirement(database)
        call.audit.statement_info = info
        # Whoever chose another limit knows of it. Under the default, one row more shows that there is more.
        limit = default_limit if call.arguments.get("limit") == default_limit else None
        arguments = {**call.arguments, "limit": limit + 1} if limit else call.arguments
        rows = await run_query(database, plan, report.values(arguments), call)
        if limit and len(rows.items) > limit:
            del rows.items[limit:]
            rows.truncated = f"the default limit of {limit}"
            rows.advice = "Pass a higher limit to see the rest."
        if report.shape == "array":
            rows.items = [b"[%b]" % b",".join(rows.items)]
        return rows

    async def verify(database: Database) -> StatementInfo:
        nonlocal info
        info = await database.verify(plan)
        await check_requirement(database)
        return replace(info, columns=()) if report.shape == "array" else info

    return Tool(run, report.parameters, read_only=True, description=report.description, verify=verify)
