"""The `-sql` and `-execute-sql` tool types of every engine."""

import asyncio
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakSet

import msgspec

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Parameter, Rows, Tool, ToolError, ToolType
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.sources.sql.analysis import Analysis, ListUse
from toolbox_mcp.sources.sql.config import DescribedToolConfig, SqlSourceConfig, SqlToolConfig
from toolbox_mcp.sources.sql.database import Database, run_own_query, run_query
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError, StatementError, WriteRefused
from toolbox_mcp.sources.sql.lists import EQUALITIES, LIST_AS_TEXT, OPERATORS
from toolbox_mcp.sources.sql.plan import ExecutionPlan, make_plan, own_read
from toolbox_mcp.sources.sql.variants import is_restricted, known_values, verify_variants
from toolbox_mcp.templates import Template, TemplateError

_PLACEHOLDER_AS_NAME = re.compile(r"\b(?:from|join|into|update|table)\s+(?:\$\d|\?)", re.IGNORECASE)
_ACTION = re.compile(r"\{\{[^{}]*\}\}")
_BRANCH = re.compile(r"\{\{-?\s*(if|range|with)\b")
_NEVER_TAKEN_BY = {
    "boolean": ("integer", "number", "array"),
    "array": ("integer", "number", "boolean"),
    "map": ("integer", "number", "boolean"),
}
"""By a parameter's type, the placeholders that refuse every value of it."""

# PostgreSQL's parser overflows the 2 MiB that a thread gets on some systems. Unused stack takes no memory.
threading.stack_size(16 << 20)
# One thread, since each further one would take turns from the event loop. It starts when first used.
_PARSER = ThreadPoolExecutor(1, "sql-parser")
_SLOW_ABOVE = 4096


def sql_tool_types(dialect: Dialect) -> dict[str, ToolType[Any]]:
    return {
        f"{dialect.name}-sql": ToolType(SqlToolConfig, partial(_build_sql, dialect)),
        f"{dialect.name}-execute-sql": ToolType(DescribedToolConfig, partial(_build_execute_sql, dialect)),
    }


def _build_sql(dialect: Dialect, config: SqlToolConfig, context: BuildContext) -> Tool:
    sql = config.statement
    if "{{" in sql:
        try:
            template = Template(sql)
            if not template.is_constant:
                return _templated_tool(dialect, template, config, context)
            sql = template.render({})
        except TemplateError as error:
            raise ConfigError(str(error), "statement") from None
    return _fixed_tool(dialect, sql, config, context)


def _fixed_tool(dialect: Dialect, sql: str, config: SqlToolConfig, context: BuildContext) -> Tool:
    try:
        analysis = dialect.analyze(sql, lists=_list_numbers(config.parameters))
        plan = make_plan(sql, analysis, context.source, context.max_affected_rows)
        needs_type_check = _check_lists(analysis, dialect, config.parameters)
    except StatementError as error:
        advice = "; a bound value cannot name a table, so use {{.name}} and templateParameters"
        raise ConfigError(
            f"{error}{advice if _PLACEHOLDER_AS_NAME.search(sql) else ''}", "statement"
        ) from None
    except WriteRefused as error:
        raise ConfigError(error.reason, "statement") from None
    if doubt := analysis.syntax_error:
        context.warn(f"{doubt}; the database will judge whether it is valid there", "statement")
    names = _bound_names(plan, dialect, config, context)

    verified: WeakSet[Database] = WeakSet()
    info = StatementInfo.of(*analysis.tables)

    def run(database: Database, call: Call) -> Any:
        call.audit.statement_info = info
        return run_query(database, plan, [call.arguments[name] for name in names], call)

    async def verify(database: Database) -> StatementInfo:
        nonlocal info
        verified.discard(database)
        info = await _verify(database, plan, dialect, config.parameters)
        verified.add(database)
        return info

    async def run_once_verified(database: Database, call: Call) -> Any:
        if database not in verified:
            await verify(database)
        return await run(database, call)

    parameters = (*config.parameters, *config.template_parameters)
    runner = run_once_verified if needs_type_check else run
    return Tool(runner, parameters, plan.read_only, verify=verify, marks_writes=True, rolls_back=True)


async def _verify(
    database: Database, plan: ExecutionPlan, dialect: Dialect, parameters: Sequence[Parameter]
) -> StatementInfo:
    """Raises ToolError for whatever would refuse every call of the statement."""
    info = await database.verify(plan)
    for parameter, slot in zip(parameters, info.placeholders, strict=False):
        is_always_sent = parameter.required or parameter.default is not None
        if is_always_sent and slot.json in _NEVER_TAKEN_BY.get(parameter.type, ()):
            message = f"{slot.name} takes {slot.type}, but {parameter.name} has type: {parameter.type}"
            raise QueryError(message, "WrongType")
    await _check_list_types(database, plan, dialect, parameters)
    return info


def _list_numbers(parameters: Sequence[Parameter]) -> set[int]:
    return {number for number, each in enumerate(parameters, 1) if each.type == "array"}


def _check_lists(analysis: Analysis, dialect: Dialect, parameters: Sequence[Parameter]) -> bool:
    """Raises StatementError for a use of a list that is never right. Says whether one needs a type check."""
    support = dialect.lists
    allowed = EQUALITIES if support.json_columns else OPERATORS
    for use in analysis.list_uses:
        if use.operator not in allowed or (support.typed and use.cast):
            raise StatementError(_list_as_text(use, dialect, parameters))
    return bool(analysis.list_uses) and not support.typed


async def _check_list_types(
    database: Database, plan: ExecutionPlan, dialect: Dialect, parameters: Sequence[Parameter]
) -> None:
    """Raises QueryError unless the database has an array or JSON on the other side of each comparison."""
    for use in () if dialect.lists.typed else plan.analysis.list_uses:
        if not await _compares_lists(database, plan, dialect, use):
            raise QueryError(_list_as_text(use, dialect, parameters), LIST_AS_TEXT)


async def _compares_lists(database: Database, plan: ExecutionPlan, dialect: Dialect, use: ListUse) -> bool:
    if lookup := dialect.lists.json_columns:
        rows = await run_own_query(database, own_read(lookup, dialect.analyze(lookup)), [use.other])
        holders = {msgspec.json.decode(row)["name"].upper() for row in rows.items}
        tables = plan.analysis.tables
        return any(table.name.upper() in holders for table in tables.reads | tables.writes)
    try:
        as_text = f"{plan.sql[: use.end]}::text{plan.sql[use.end :]}"
        await database.verify(replace(plan, sql=as_text, limits=None))
    except QueryError:
        return True  # A text would not do there.
    return False


def _list_as_text(use: ListUse, dialect: Dialect, parameters: Sequence[Parameter]) -> str:
    parameter = parameters[use.placeholder - 1]
    # An engine may compare a text with an integer as floats, which cannot tell large ids apart.
    element = "DECIMAL(65)" if parameter.items and parameter.items.type == "integer" else "TEXT"
    return (
        f"the list {parameter.name} is bound as one value, which {use.operator} would take as one text; "
        f"to match its elements, write {dialect.lists.membership.format(element=element)}"
    )


def _bound_names(
    plan: ExecutionPlan, dialect: Dialect, config: SqlToolConfig, context: BuildContext
) -> list[str]:
    names = [parameter.name for parameter in config.parameters]
    used = plan.analysis.placeholders
    if used is None or used == len(names):
        return names
    if used > len(names):
        uses = f"${used}" if dialect.placeholder == "$1" else f"{used} placeholder{'s' * (used > 1)}"
        declared = {0: "no parameter is", 1: "only 1 parameter is"}.get(
            len(names), f"only {len(names)} parameters are"
        )
        raise ConfigError(
            f"statement uses {uses} but {declared} declared; add it under parameters", "statement"
        )
    context.warn(
        f"the statement has no placeholder for {', '.join(names[used:])}, so the value has no effect; "
        f"add one, written like {dialect.placeholder}, or remove the parameter",
        "parameters",
        used,
    )
    return names[:used]


def _templated_tool(
    dialect: Dialect, template: Template, config: SqlToolConfig, context: BuildContext
) -> Tool:
    source: SqlSourceConfig = context.source
    names = [parameter.name for parameter in config.parameters]
    written = [parameter.name for parameter in config.template_parameters]
    _check_fields(sorted(set(template.fields) - set(written)), names, dialect)
    _check_restrictions(config.template_parameters, dialect, context)
    lists = _list_numbers(config.parameters)
    if lists and not _BRANCH.search(config.statement):
        try:
            _check_lists(
                dialect.analyze(_ACTION.sub("x", config.statement), lists=lists), dialect, config.parameters
            )
        except StatementError as error:
            raise ConfigError(str(error), "statement") from None

    # What the audit log never gets as an argument, it must not get within the SQL.
    hides = any(it.secure or it.auth_services or it.value_from_param for it in config.template_parameters)
    most_rows = context.max_affected_rows
    choices = [known_values(each, config.statement) for each in config.template_parameters]

    async def verify(database: Database) -> StatementInfo:
        async def check(values: Mapping[str, Any]) -> StatementInfo:
            sql = template.render(values)
            analysis = dialect.analyze(sql, lists=lists)
            plan = make_plan(sql, analysis, source, most_rows, caller_written=True)
            _check_lists(analysis, dialect, config.parameters)
            return await _verify(database, plan, dialect, config.parameters)

        return await verify_variants(list(filter(None, choices)), check)

    async def run(database: Database, call: Call) -> Rows:
        try:
            sql = template.render({name: call.arguments[name] for name in written})
        except TemplateError as error:
            raise ToolError(f"unable to build the statement: {error}") from None
        analysis = await analyze_for_call(sql, dialect, call, lists=lists, secret=hides)
        plan = plan_for_caller(sql, analysis, source, most_rows)
        try:
            _check_lists(analysis, dialect, config.parameters)
        except StatementError as error:
            raise ToolError(str(error)) from None
        await _check_list_types(database, plan, dialect, config.parameters)
        values = [call.arguments[name] for name in names[: plan.analysis.placeholders]]
        return await run_query(database, plan, values, call)

    parameters = (*config.parameters, *config.template_parameters)
    return Tool(
        run,
        parameters,
        source.read_only,
        verify=verify if all(choices) else None,
        marks_writes=True,
        rolls_back=True,
    )


def _check_fields(unknown: Sequence[str], bound: Sequence[str], dialect: Dialect) -> None:
    if not unknown:
        return
    name = unknown[0]
    if name in bound:
        advice = (
            f"{name} is a bound parameter; write a placeholder like {dialect.placeholder} for it, "
            "or move it to templateParameters"
        )
    else:
        advice = f"{name} is not declared; add it under templateParameters"
    raise ConfigError(f"statement uses {{{{.{name}}}}} but {advice}", "statement")


def _check_restrictions(parameters: Sequence[Parameter], dialect: Dialect, context: BuildContext) -> None:
    for index, parameter in enumerate(parameters):
        if is_restricted(parameter, dialect.escapes):
            continue
        problem = (
            f"nothing restricts {parameter.name}, so a caller can write any SQL there; "
            f"give it allowedValues, or escape: {' or '.join(dialect.escapes)}"
        )
        if context.source.carries_identity:
            reason = "a caller could forge the identity that this source passes to the database"
            raise ConfigError(f"{reason}: {problem}", "templateParameters", index)
        context.warn(problem, "templateParameters", index)


def refuse_forgeable(source: SqlSourceConfig) -> None:
    if source.carries_identity:
        raise ConfigError(
            "a caller's own SQL could forge the identity that this source passes to the database; "
            "use a tool with a fixed statement, or another source",
            "type",
        )


def _build_execute_sql(dialect: Dialect, _: DescribedToolConfig, context: BuildContext) -> Tool:
    source: SqlSourceConfig = context.source
    refuse_forgeable(source)

    async def run(database: Database, call: Call) -> Rows:
        sql = call.arguments["sql"]
        analysis = await analyze_for_call(sql, dialect, call)
        plan = plan_for_caller(sql, analysis, source, context.max_affected_rows)
        return await run_query(database, plan, (), call)

    sql = Parameter(name="sql", type="string", description="The SQL to run.")
    return Tool(run, (sql,), source.read_only, marks_writes=True, rolls_back=True)


async def analyze_for_call(
    sql: str, dialect: Dialect, call: Call, *, lists: Collection[int] = (), secret: bool = False
) -> Analysis:
    """Reads SQL of the caller's, and notes it and its tables for the audit record unless it is `secret`."""
    audit = call.audit
    noted = audit.audited and not secret
    if audit.audited:
        audit.statement, audit.statement_info = sql if noted else None, StatementInfo(partial=True)
    analyze = partial(dialect.analyze, sql, lists=lists, tables=noted)
    # Long SQL queues for a thread, and leaves the queue when its call is cancelled.
    analysis = analyze() if len(sql) <= _SLOW_ABOVE else await asyncio.wrap_future(_PARSER.submit(analyze))
    if noted:
        audit.statement_info = StatementInfo.of(*analysis.tables)
    return analysis


def plan_for_caller(
    sql: str, analysis: Analysis, source: SqlSourceConfig, max_affected_rows: int | None = None
) -> ExecutionPlan:
    try:
        return make_plan(sql, analysis, source, max_affected_rows, caller_written=True)
    except StatementError as error:
        raise ToolError(f"unable to execute query: {error}") from None
