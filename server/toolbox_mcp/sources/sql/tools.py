"""The `-sql` and `-execute-sql` tool types of every engine."""

import asyncio
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from weakref import WeakSet

import msgspec

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Parameter, Rows, Tool, ToolConfig, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.sources.sql.analysis import Analysis, Kind, ListUse, Tables
from toolbox_mcp.sources.sql.config import DescribedToolConfig, SqlSourceConfig, SqlToolConfig
from toolbox_mcp.sources.sql.database import Database, run_own_query
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError, StatementError, WriteRefused
from toolbox_mcp.sources.sql.lexer import tokenize
from toolbox_mcp.sources.sql.lists import EQUALITIES, LIST_AS_TEXT, OPERATORS
from toolbox_mcp.sources.sql.plan import ExecutionPlan, make_plan, own_read
from toolbox_mcp.sources.sql.privacy import refuse_private, run_authors_sql, run_callers_sql
from toolbox_mcp.sources.sql.reach import names_in_text
from toolbox_mcp.sources.sql.templating import SqlTemplate
from toolbox_mcp.sources.sql.variants import MOST_VARIANTS, known_values, verify_variants
from toolbox_mcp.templates import Template, TemplateError

_PLACEHOLDER_AS_NAME = re.compile(r"\b(?:from|join|into|update|table)\s+(?:\$\d|\?)", re.IGNORECASE)
_TEXT_TYPE = re.compile(r"(text|citext|name|unknown|bpchar|varchar|character( varying)?)(\(\d+\))?")
_BRANCH = re.compile(r"\{\{-?\s*(if|range|with)\b")
_FORGES_JOURNAL = "a caller's own SQL could read or forge the journal of this source"
_BEFORE_WHOLE_VALUE = {"=", "<>", "!=", "<", "<=", ">", ">=", "BETWEEN", "AND", "LIMIT", "OFFSET"}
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
_NOT_READ_YET = Tables()


def build_sql(dialect: Dialect, config: SqlToolConfig, context: BuildContext) -> Tool:
    sql = config.statement
    if "{{" in sql:
        try:
            template = Template(sql)
            if not template.is_constant:
                return _templated_tool(dialect, template, config, context)
            sql = template.render({})
        except TemplateError as error:
            raise ConfigError(str(error), "statement") from None
    _check_all_printed(Template(""), config, context)
    return _fixed_tool(dialect, sql, config, context)


def _source_for(config: ToolConfig, context: BuildContext) -> SqlSourceConfig:
    """Clients run a tool with readOnlyHint unasked, so its source is read-only to it."""
    source: SqlSourceConfig = context.source
    is_hinted = config.annotations and config.annotations.read_only_hint
    return source.model_copy(update={"read_only": True}) if is_hinted else source


def _check_hint(analysis: Analysis, config: ToolConfig, context: BuildContext) -> None:
    by_hint_alone = _source_for(config, context).read_only and not context.source.read_only
    if by_hint_alone and analysis.writes and not analysis.error:
        raise ConfigError(
            f"readOnlyHint tells clients that the tool only reads, but {analysis.writes}; remove the hint",
            "annotations",
            "readOnlyHint",
        )


def _fixed_tool(dialect: Dialect, sql: str, config: SqlToolConfig, context: BuildContext) -> Tool:
    try:
        analysis = dialect.analyze(sql, lists=list_numbers(config.parameters))
        _check_hint(analysis, config, context)
        plan = make_plan(sql, analysis, _source_for(config, context), context.max_affected_rows)
        needs_type_check = check_lists(analysis, dialect, config.parameters)
    except StatementError as error:
        advice = "; a bound value cannot name a table, so use {{.name}} and templateParameters"
        raise ConfigError(
            f"{error}{advice if _PLACEHOLDER_AS_NAME.search(sql) else ''}", "statement"
        ) from None
    except WriteRefused as error:
        raise ConfigError(error.reason, "statement") from None
    if doubt := analysis.syntax_error:
        context.warn(f"{doubt}; the database will judge whether it is valid there", "statement")
    if config.limits and config.limits.max_cost:
        context.warn("maxCost has no effect on a fixed statement; set a timeout", "limits", "maxCost")
    names = bound_names(plan, dialect, config, context)

    verified: WeakSet[Database] = WeakSet()
    # Until it is verified, the tables lack their schemas.
    info = StatementInfo.of(analysis.tables.reads, analysis.tables.writes, partial=True)

    def run(database: Database, call: Call) -> Any:
        call.audit.statement_info = info
        return run_authors_sql(database, plan, [call.arguments[name] for name in names], call)

    async def verify(database: Database) -> StatementInfo:
        nonlocal info
        verified.discard(database)
        info = await verify_plan(database, plan, dialect, config.parameters)
        verified.add(database)
        return info

    async def run_once_verified(database: Database, call: Call) -> Any:
        if database not in verified:
            await verify(database)
        return await run(database, call)

    parameters = (*config.parameters, *config.template_parameters)
    needs_type_check = needs_type_check or bool(_divided_floats(sql, dialect, config.parameters))
    runner = run_once_verified if needs_type_check else run
    return Tool(runner, parameters, plan.read_only, verify=verify, marks_writes=True, rolls_back=True)


async def verify_plan(
    database: Database, plan: ExecutionPlan, dialect: Dialect, parameters: Sequence[Parameter]
) -> StatementInfo:
    """Raises ToolError for whatever would refuse every call of the statement."""
    info = await database.verify(plan)
    for parameter, slot in zip(parameters, info.placeholders, strict=False):
        is_always_sent = parameter.required or parameter.default is not None
        if is_always_sent and slot.json in _NEVER_TAKEN_BY.get(parameter.type, ()):
            message = f"{slot.name} takes {slot.type}, but {parameter.name} has type: {parameter.type}"
            raise QueryError(message, "WrongType")
    for number in _divided_floats(plan.sql, dialect, parameters):
        if any(slot.json == "integer" for slot in info.placeholders[number - 1 : number]):
            raise QueryError(
                f"{parameters[number - 1].name} has type: float, but the database takes ${number} for an "
                f"integer, and would make 0 of 10 / 100; write ${number}::numeric, or declare an integer",
                "WrongType",
            )
    await _check_list_types(database, plan, dialect, parameters, info)
    return replace(info, names=names_in_text(plan.sql))


def _divided_floats(sql: str, dialect: Dialect, parameters: Sequence[Parameter]) -> set[int]:
    """The placeholders of floats that a division may reach: all that are not merely cast or compared."""
    floats = {number for number, each in enumerate(parameters, 1) if each.type == "float"}
    if not (floats and "/" in sql and dialect.infers_types):
        return set()
    tokens = tokenize(sql, dialect.syntax)
    words, found = [*tokens.words, ""], set()
    for at, number in tokens.placeholders.items() if "/" in words else ():
        is_compared = words[at - 1] in _BEFORE_WHOLE_VALUE and words[at + 1] not in ("+", "-", "*", "/")
        if number in floats and not (is_compared or words[at + 1] in ("::", "AS")):
            found.add(number)
    return found


def list_numbers(parameters: Sequence[Parameter]) -> set[int]:
    return {number for number, each in enumerate(parameters, 1) if each.type == "array"}


def check_lists(analysis: Analysis, dialect: Dialect, parameters: Sequence[Parameter]) -> bool:
    """Raises StatementError for a use of a list that is never right. Says whether one needs a type check."""
    support = dialect.lists
    allowed = EQUALITIES if support.json_columns else OPERATORS
    for use in analysis.list_uses:
        # Where the tokens do not tell, a database that gives its placeholders types will.
        may_be_right = use.operator in allowed if use.operator else not support.json_columns
        if not may_be_right or (support.typed and use.cast):
            raise StatementError(_list_as_text(use, dialect, parameters))
    return bool(analysis.list_uses) and not support.typed


async def _check_list_types(
    database: Database,
    plan: ExecutionPlan,
    dialect: Dialect,
    parameters: Sequence[Parameter],
    info: StatementInfo | None = None,
) -> None:
    """Raises QueryError unless the database takes each list as an array or JSON."""
    for use in () if dialect.lists.typed else plan.analysis.list_uses:
        if use.operator:
            is_right = await _compares_lists(database, plan, dialect, use)
        else:
            info = info or await database.verify(plan)
            slots = info.placeholders[use.placeholder - 1 : use.placeholder]
            is_right = not any(_TEXT_TYPE.fullmatch(slot.type) for slot in slots)
        if not is_right:
            raise QueryError(_list_as_text(use, dialect, parameters), LIST_AS_TEXT)


async def _compares_lists(database: Database, plan: ExecutionPlan, dialect: Dialect, use: ListUse) -> bool:
    if lookup := dialect.lists.json_columns:
        rows = await run_own_query(database, own_read(lookup, dialect.analyze(lookup)), [use.other])
        holders = {msgspec.json.decode(row)["name"].upper() for row in rows.items}
        tables = plan.analysis.tables
        return any(table.name.upper() in holders for table in tables.reads | tables.writes)
    try:
        as_text = f"{plan.sql[: use.end]}::text{plan.sql[use.end :]}"
        await database.verify(msgspec.structs.replace(plan, sql=as_text, limits=None))
    except QueryError:
        return True  # A text would not do there.
    return False


def _list_as_text(use: ListUse, dialect: Dialect, parameters: Sequence[Parameter]) -> str:
    parameter = parameters[use.placeholder - 1]
    # An engine may compare a text with an integer as floats, which cannot tell large ids apart.
    element = "DECIMAL(65)" if parameter.items and parameter.items.type == "integer" else "TEXT"
    taker = f"{use.operator} would" if use.operator else "the statement may"
    return (
        f"the list {parameter.name} is bound as one value, which {taker} take as one text; "
        f"to match its elements, write {dialect.lists.membership.format(element=element)}"
    )


def bound_names(
    plan: ExecutionPlan, dialect: Dialect, config: SqlToolConfig, context: BuildContext
) -> list[str]:
    names = [parameter.name for parameter in config.parameters]
    used = plan.analysis.placeholders
    if used is not None and used > len(names):
        uses = "1 placeholder" if used == 1 else f"{used} placeholders"
        if dialect.placeholder == "$1":
            uses = f"${used}"
        declared = {0: "no parameter is", 1: "only 1 parameter is"}.get(
            len(names), f"only {len(names)} parameters are"
        )
        raise ConfigError(
            f"statement uses {uses} but {declared} declared; add it under parameters", "statement"
        )
    if plan.analysis.bound is not None:
        _check_all_bound(plan.analysis.bound, plan.analysis.several, dialect, config, context)
    return names[:used]


def used_elsewhere(config: SqlToolConfig, context: BuildContext) -> set[str]:
    """The parameters that a condition, the question or another parameter reads."""
    parameters = (*config.parameters, *config.template_parameters)
    names = {*context.condition_arguments, *filter(None, (each.value_from_param for each in parameters))}
    with suppress(TemplateError):  # It is reported where the question is checked.
        question = Template(config.confirm.message if config.confirm else "")
        names.update(each.name for each in parameters if question.reads(each.name))
    return names


def _check_all_bound(
    bound: Collection[int], is_script: bool, dialect: Dialect, config: SqlToolConfig, context: BuildContext
) -> None:
    for number, parameter in enumerate(config.parameters, 1):
        if number not in bound and parameter.name not in used_elsewhere(config, context):
            placeholder = dialect.numbered_placeholder.format(number)
            restarts = "; each statement counts its ? from the first parameter again" if is_script else ""
            raise ConfigError(
                f"the statement has no placeholder for {parameter.name}, so its value would be ignored"
                f"{restarts}; write {placeholder} where it belongs, outside any quotes, "
                "or remove the parameter",
                "parameters",
                number - 1,
            )


def _check_all_printed(template: Template, config: SqlToolConfig, context: BuildContext) -> None:
    for index, parameter in enumerate(config.template_parameters):
        if not template.reads(parameter.name) and parameter.name not in used_elsewhere(config, context):
            raise ConfigError(
                f"the statement does not use {parameter.name}, so its value would be ignored; "
                f"write {{{{.{parameter.name}}}}} where it belongs, or remove the parameter",
                "templateParameters",
                index,
            )


def _templated_tool(
    dialect: Dialect, template: Template, config: SqlToolConfig, context: BuildContext
) -> Tool:
    source = _source_for(config, context)
    names = [parameter.name for parameter in config.parameters]
    written = [parameter.name for parameter in config.template_parameters]
    _check_fields(sorted(set(template.fields) - set(written)), names, dialect)
    _check_all_printed(template, config, context)
    statement = SqlTemplate(template, config.template_parameters, dialect)
    _check_identity(statement, config.template_parameters, source)
    lists = list_numbers(config.parameters)
    tokens = statement.tokens
    if not statement.callers_sql:
        bound = set(filter(None, tokens.placeholders.values()))
        _check_all_bound(bound, False, dialect, config, context)
    if not _BRANCH.search(config.statement):
        sketched = dialect.analyze(statement.sketch, lists=lists)
        if sketched.kind is Kind.ROW_WRITE:
            _check_hint(sketched, config, context)
        try:
            check_lists(sketched, dialect, config.parameters)
        except StatementError as error:
            raise ConfigError(str(error), "statement") from None
    binds_in_order = "?" in tokens.texts
    elsewhere = used_elsewhere(config, context)

    def check_rendered(analysis: Analysis) -> None:
        check_lists(analysis, dialect, config.parameters)
        unbound = [name for name in names[analysis.placeholders :] if name not in elsewhere]
        if binds_in_order and unbound and analysis.placeholders is not None:
            raise StatementError(
                f"with these values the statement has no ? for {unbound[0]}, and the others may have moved; "
                "every branch of the template must keep each ?"
            )

    # What the audit log never gets as an argument, it must not get within the SQL.
    hides = any(it.secure or it.auth_services or it.value_from_param for it in config.template_parameters)
    most_rows = context.max_affected_rows
    authored = (
        f"{config.statement} {[(it.allowed_values, it.default) for it in config.template_parameters]}".lower()
    )
    choices = [known_values(each, config.statement) for each in config.template_parameters]

    # Then the author has written every text that it can give, and each is treated as a fixed statement.
    is_listed = all(each and each.complete for each in choices) and not (hides or statement.callers_sql)

    def plan_rendered(sql: str, analysis: Analysis) -> ExecutionPlan:
        plan = plan_for_caller(sql, analysis, source, most_rows)
        try:
            check_rendered(analysis)
        except StatementError as error:
            raise ToolError(str(error)) from None
        return plan

    def render(values: Sequence[Any]) -> str:
        try:
            return statement.render(dict(zip(written, values, strict=True)))
        except TemplateError as error:
            raise ToolError(f"unable to build the statement: {error}") from None

    @lru_cache(maxsize=MOST_VARIANTS, typed=True)
    def plan_listed(*values: Any) -> ExecutionPlan:
        sql = render(values)
        return msgspec.structs.replace(
            plan_rendered(sql, dialect.analyze(sql, lists=lists)), caller_written=False
        )

    async def verify(database: Database) -> StatementInfo:
        async def check(values: Mapping[str, Any]) -> StatementInfo:
            sql = statement.render(values)
            analysis = dialect.analyze(sql, lists=lists)
            plan = make_plan(sql, analysis, source, most_rows, caller_written=True)
            check_rendered(analysis)
            return await verify_plan(database, plan, dialect, config.parameters)

        return await verify_variants(list(filter(None, choices)), check)

    async def run(database: Database, call: Call) -> Rows:
        chosen = [call.arguments[name] for name in written]
        if is_listed:
            plan = plan_listed(*chosen)
            call.audit.statement = plan.sql
            tables = partial(database.tables_of, plan)
            call.audit.statement_info = await database.remembered(("tables", plan.sql), tables)
        else:
            sql = render(chosen)
            plan = plan_rendered(sql, await analyze_for_call(sql, dialect, call, lists=lists, secret=hides))
        if lists:
            await _check_list_types(database, plan, dialect, config.parameters)
        values = [call.arguments[name] for name in names[: plan.analysis.placeholders]]
        if statement.callers_sql:
            return await run_callers_sql(database, plan, values, call)
        refuse_private(database, plan, call, authored=authored)
        return await run_authors_sql(database, plan, values, call)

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


def _check_identity(statement: SqlTemplate, parameters: Sequence[Parameter], source: SqlSourceConfig) -> None:
    for index, parameter in enumerate(parameters):
        if source.journal and parameter.name in statement.callers_sql:
            edit = f"give {parameter.name} allowedValues that are names or plain values"
            raise ConfigError(f"{_FORGES_JOURNAL}; {edit}", "templateParameters", index)
        if source.identity_is_forgeable and parameter.name in statement.callers_sql:
            raise ConfigError(
                "a caller could forge the identity that this source passes to the database, since "
                f"{parameter.name} admits SQL; give it allowedValues that are names or plain values",
                "templateParameters",
                index,
            )


def refuse_forgeable(source: SqlSourceConfig) -> None:
    if source.journal:
        raise ConfigError(f"{_FORGES_JOURNAL}; use a tool with a fixed statement, or another source", "type")
    if source.identity_is_forgeable:
        raise ConfigError(
            "a caller's own SQL could forge the identity that this source passes to the database; "
            "use a tool with a fixed statement, or another source",
            "type",
        )


def build_free_sql(dialect: Dialect, config: DescribedToolConfig, context: BuildContext) -> Tool:
    source = _source_for(config, context)
    refuse_forgeable(source)

    async def run(database: Database, call: Call) -> Rows:
        sql = call.arguments["sql"]
        analysis = await analyze_for_call(sql, dialect, call)
        plan = plan_for_caller(sql, analysis, source, context.max_affected_rows)
        return await run_callers_sql(database, plan, (), call)

    sql = Parameter(name="sql", type="string", description="The SQL to run.")
    return Tool(run, (sql,), source.read_only, marks_writes=True, rolls_back=True)


async def analyze_for_call(
    sql: str, dialect: Dialect, call: Call, *, lists: Collection[int] = (), secret: bool = False
) -> Analysis:
    """Reads SQL of the caller's, and notes it and its tables for the audit record unless it is `secret`."""
    audit = call.audit
    noted = audit.audited and not secret
    if audit.audited:
        audit.statement = sql if noted else None
        audit.statement_info, audit.tables = None, _NOT_READ_YET
    if len(sql) <= _SLOW_ABOVE:
        analysis = dialect.analyze(sql, lists=lists, tables=noted)
    else:  # It queues for a thread, and leaves the queue when its call is cancelled.
        analysis = await asyncio.wrap_future(_PARSER.submit(dialect.analyze, sql, lists=lists, tables=noted))
    if noted:
        audit.tables = analysis.tables
    return analysis


def plan_for_caller(
    sql: str, analysis: Analysis, source: SqlSourceConfig, max_affected_rows: int | None = None
) -> ExecutionPlan:
    try:
        return make_plan(sql, analysis, source, max_affected_rows, caller_written=True)
    except StatementError as error:
        raise ToolError(f"unable to execute query: {error}") from None
