"""A `-sql` tool whose statements run in a transaction that we hold: for `steps`, `show`, `once`, `approval`.

This runs the statements. Whether their effect may be committed is decided in `calls/writes.py`.
"""

import asyncio
import hashlib
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any
from weakref import WeakSet

import msgspec

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Parameter, Rows, Tool, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.sources.sql import tools
from toolbox_mcp.sources.sql.analysis import Analysis, Kind
from toolbox_mcp.sources.sql.config import (
    DecideProposalConfig,
    ListProposalsConfig,
    StepConfig,
    WriteToolConfig,
)
from toolbox_mcp.sources.sql.database import Database, OpenTransaction, run_step
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import QueryError, StatementError, WriteRefused
from toolbox_mcp.sources.sql.journal import Journal
from toolbox_mcp.sources.sql.plan import ExecutionPlan, make_plan
from toolbox_mcp.sources.sql.privacy import masked_in
from toolbox_mcp.sources.sql.reach import names_in_text
from toolbox_mcp.sources.sql.transaction import Transaction, WriteLimits
from toolbox_mcp.templates import Template, TemplateError

UNEXPECTED = "Unexpected"
"""The code of a step that did not do what it expects."""

_MOST_TRIES = 8
_MOST_SHOWN_ROWS = 100
_MOST_SHOWN_BYTES = 16 * 1024
_LOCKING = re.compile(r"\sFOR\s+(UPDATE|SHARE)\s*;?\s*\Z", re.IGNORECASE)
_decode_row = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode

_Path = tuple[str | int, ...]


class Attempt(msgspec.Struct, frozen=True):
    """The steps have run, and their transaction is still open."""

    database: Database
    transaction: OpenTransaction
    result: Rows
    result_sql: str
    changed: int
    shown: tuple[Rows, ...]
    """Before and after, or neither."""
    show_sql: str

    @property
    def effect(self) -> str:
        """A digest of what a person is shown. A query without ORDER BY may give its rows in any order."""
        shown = [[item.decode() for item in sorted(rows.items)] for rows in self.shown]
        return hashlib.sha256(msgspec.json.encode([self.changed, shown])).hexdigest()


class _Step(msgspec.Struct, frozen=True):
    config: StepConfig
    label: str
    plan: ExecutionPlan
    parameters: Sequence[Parameter]
    """One for each value that it binds. That of an earlier step's column has a dot in its name."""


def build_write(dialect: Dialect, config: WriteToolConfig, context: BuildContext) -> Tool:
    if config.steps and config.statement:
        raise ConfigError("set statement or steps, not both", "steps")
    if not (config.steps or config.statement):
        raise ConfigError("statement is required, unless there are steps", "statement")
    used = [name for name in ("steps", "once", "approval", "show") if getattr(config, name)]
    if not used:
        return tools.build_sql(dialect, config, context)
    _check_setting(used[0], config, context)
    steps = _Steps(dialect, config, context)
    return Tool(steps.run, config.parameters, verify=steps.verify, marks_writes=True, rolls_back=True)


def _check_setting(feature: str, config: WriteToolConfig, context: BuildContext) -> None:
    if context.source.read_only:
        raise ConfigError(f"{feature} is for writes, and the source is read-only", "source")
    if config.annotations and config.annotations.read_only_hint:
        raise ConfigError(f"{feature} is for writes; remove readOnlyHint", "annotations", "readOnlyHint")
    if config.template_parameters:
        raise ConfigError(
            f"{feature} needs SQL that can be checked in advance; bind the values as parameters",
            "templateParameters",
        )
    if config.confirm and config.confirm.show and config.approval and config.approval.show:
        raise ConfigError("the approver sees confirm.show; remove approval.show", "approval", "show")
    if config.once or config.approval:
        _require_journal("once" if config.once else "approval", context)


def _require_journal(field: str, context: BuildContext) -> None:
    if not context.source.journal:
        edit = f"add journal: {{table: toolbox_journal}} to the source {context.source.name}"
        raise ConfigError(f"it needs a journal; {edit}", field)


class _Steps:
    def __init__(self, dialect: Dialect, config: WriteToolConfig, context: BuildContext) -> None:
        self._dialect = dialect
        self._context = context
        self._declared = {each.name: each for each in config.parameters}
        self._named: set[str] = set()
        self._show = None
        if show := config.show:
            owner = "confirm" if config.confirm and config.confirm.show else "approval"
            query = StepConfig(statement=show.statement, parameters=show.parameters)
            self._show = self._step(query, f"{owner}.show", (owner, "show"))
            unlocked = _LOCKING.sub("", self._show.plan.sql)
            if reason := dialect.analyze(unlocked).writes:
                raise ConfigError(f"{owner}.show must only read, but {reason}", owner, "show", "statement")
        self._steps = [
            self._step(step, f"step {index + 1}", ("steps", index)) for index, step in enumerate(config.steps)
        ] or [self._only_step(config)]
        self._all = [*filter(None, [self._show]), *self._steps]
        if config.steps:
            self._check_all_used(config)
        self._journal = context.source.journal if config.once or config.approval or show else None
        self._is_tried = bool(config.approval or show)
        self._verified: WeakSet[Database] = WeakSet()
        self._info = _together([StatementInfo.of(*step.plan.analysis.tables) for step in self._all])

    def _only_step(self, config: WriteToolConfig) -> _Step:
        plan = self._plan(config.statement, config.parameters, "the statement", ())
        names = tools.bound_names(plan, self._dialect, config, self._context)
        step = StepConfig(statement=config.statement, parameters=tuple(names))
        return _Step(step, "the statement", plan, config.parameters[: len(names)])

    def _step(self, config: StepConfig, label: str, path: _Path) -> _Step:
        parameters = [self._parameter(name, label, path) for name in config.parameters]
        plan = self._plan(config.statement, parameters, label, path)
        analysis, expect = plan.analysis, config.expect
        if analysis.bound != frozenset(range(1, len(parameters) + 1)):
            raise ConfigError(
                f"{label} has {len(analysis.bound or ())} placeholders, and names {len(parameters)} "
                "parameters; name one for each, in their order",
                *path,
                "parameters",
            )
        if expect and expect.rows_affected is not None and analysis.kind is not Kind.ROW_WRITE:
            message = f"{label} is a query, which reports no changed rows; expect a rowCount"
            raise ConfigError(message, *path, "expect")
        if config.otherwise and not (expect or config.name):
            raise ConfigError(f"{label} has otherwise, but expects nothing; add expect", *path, "otherwise")
        if config.name in self._named:
            raise ConfigError(f"two steps are named {config.name}", *path, "name")
        self._named.update(filter(None, [config.name]))
        return _Step(config, label, plan, parameters)

    def _parameter(self, name: str, label: str, path: _Path) -> Parameter:
        if name in self._declared:
            return self._declared[name]
        step, _, column = name.partition(".")
        if not (column and step in self._named):
            message = f"{label} takes {name}, which is neither a parameter nor a column of an earlier step"
            raise ConfigError(message, *path, "parameters")
        return Parameter(name=name, type="string", description="", required=False)  # It is never checked.

    def _plan(self, sql: str, parameters: Sequence[Parameter], label: str, path: _Path) -> ExecutionPlan:
        context = self._context
        try:
            if "{{" in sql:
                if not (template := Template(sql)).is_constant:
                    raise StatementError("it is a template; bind the values as parameters")
                sql = template.render({})
            analysis = self._dialect.analyze(sql, lists=tools.list_numbers(parameters))
            if analysis.uncountable and (lock := _LOCKING.search(sql)):
                # A lock changes no row, and among steps it keeps what was read from changing.
                unlocked = self._dialect.analyze(sql[: lock.start()])
                analysis = msgspec.structs.replace(analysis, uncountable=unlocked.uncountable)
            plan = make_plan(sql, analysis, context.source, context.max_affected_rows)
            if reason := _unfit(analysis):
                raise StatementError(f"it must be one query, INSERT, UPDATE or DELETE, but {reason}")
            tools.check_lists(analysis, self._dialect, parameters)
            return plan
        except (StatementError, TemplateError) as error:
            raise ConfigError(f"{label}: {error}", *path, "statement") from None
        except WriteRefused as error:
            raise ConfigError(f"{label}: {error.reason}", *path, "statement") from None

    def _check_all_used(self, config: WriteToolConfig) -> None:
        used = {name for step in self._all for name in step.config.parameters}
        used |= tools.used_elsewhere(config, self._context)
        for index, name in enumerate(self._declared):
            if name not in used:
                advice = "name it in a step's parameters, or remove it"
                message = f"no step takes {name}, so its value would be ignored; {advice}"
                raise ConfigError(message, "parameters", index)

    async def verify(self, database: Database) -> StatementInfo:
        self._verified.discard(database)
        found: list[StatementInfo] = []
        columns: dict[str | None, set[str]] = {}
        for step in self._all:
            try:
                info = await tools.verify_plan(
                    database, step.plan.as_dry_run(), self._dialect, step.parameters
                )
                _check_columns(step, columns, self._declared)
            except QueryError as error:
                error.args = (f"{step.label}: {error}",)
                raise
            found.append(info)
            columns[step.config.name] = {column.name for column in info.columns}
        if self._journal:
            await Journal(database, self._journal).prepare()
            found.insert(0, StatementInfo(names=names_in_text(self._journal.table)))
        self._info = _together(found)
        self._verified.add(database)
        return self._info

    async def run(self, database: Database, call: Call) -> Rows:
        call.audit.statement_info = self._info
        if call.write.refusal:
            raise call.write.refusal
        if database not in self._verified:
            await self.verify(database)  # Only the database knows whether a table has transactions.
        masks = await self._masks(database, call) if call.privacy.masked else {}
        conflicts, tries = self._dialect.transaction_support.conflicts, 1
        while True:
            try:
                return await self._attempt(database, call, masks)
            except QueryError as error:
                if error.code not in conflicts or call.write.stored or tries == _MOST_TRIES:
                    raise
            await asyncio.sleep(random.uniform(0, 0.005 * 2**tries))
            tries += 1

    async def _masks(self, database: Database, call: Call) -> dict[str, frozenset[str]]:
        """By each step's label, the names under which it gives masked columns."""
        masks: dict[str, frozenset[str]] = {}
        hidden: set[str] = set()
        for step in self._all:
            if not (step.config.name or step is self._show or step is self._steps[-1]):
                continue
            taken = hidden.intersection(name.casefold() for name in step.config.parameters)
            if taken and (step.plan.analysis.kind is Kind.QUERY or "returning" in step.plan.sql.lower()):
                raise ToolError(
                    f"{min(taken)} is masked for you, and {step.label} could return it under another name"
                )
            masks[step.label] = await masked_in(database, step.plan.sql, call)
            names = masks[step.label] | call.privacy.masked
            hidden.update(f"{step.config.name}.{name}".casefold() for name in names)
        return masks

    async def _attempt(self, database: Database, call: Call, masks: Mapping[str, frozenset[str]]) -> Rows:
        values = dict(call.arguments)
        shown: list[Rows] = []

        async def run(step: _Step, within: Call) -> Rows:
            bound = [values[name] for name in step.config.parameters]
            own = [values[name] for name in step.config.parameters if name in self._declared]
            # Under limits an engine checks again that a write can be undone, which a trial relies on.
            plan = step.plan.as_dry_run() if self._is_tried or call.write.trial else step.plan
            rows = await run_step(database, transaction, plan, bound, own, within)
            rows.masked = masks.get(step.label, frozenset())
            return rows

        # What is shown must not change between the query and the write, or another effect could pass for it.
        async with database.transaction(call, is_isolated=bool(self._show)) as transaction:
            if self._show:
                shown.append(_whole(await run(self._show, _for_show(call))))
            warnings: list[str] = []
            for step in self._steps:
                before = transaction.changed
                result = await run(step, call)
                self._check_limit(transaction.with_cascades)
                _check_expectation(step, result, transaction.changed - before)
                warnings += result.warnings
                if step.config.name:
                    values |= _columns_of(step, result, self._steps)
            result.warnings = warnings
            result.changed_nothing = result.changed_nothing and not transaction.changed
            write = call.write
            if self._show or self._context.max_affected_rows or write.trial:
                await transaction.run_deferred()
                self._check_limit(transaction.with_cascades)
            if self._show:
                shown.append(_whole(await run(self._show, _for_show(call))))
            show_sql = self._show.plan.sql if self._show else ""
            attempt = Attempt(
                database, transaction, result, step.plan.sql, transaction.changed, tuple(shown), show_sql
            )
            if (write.before_commit is None or await write.before_commit(attempt)) and not write.trial:
                await transaction.commit()
                return result
        if write.stored:
            raise ToolError("a table without transactions has kept its part of a write that was only tried")
        return result

    def _check_limit(self, changed: int) -> None:
        counted = Transaction(WriteLimits(self._context.max_affected_rows))
        counted.changed = changed
        if counted.refusal:
            raise WriteRefused(counted.refusal)


def _unfit(analysis: Analysis) -> str | None:
    """Why a statement cannot run among others, in a transaction that may be rolled back."""
    if analysis.several:
        return "it is several; make each a step"
    if reason := analysis.syntax_error or analysis.irreversible:
        return reason
    if analysis.kind not in (Kind.QUERY, Kind.ROW_WRITE):
        return "it is of another kind"
    return "it may change the session" if analysis.changes_session else None


def _together(infos: Sequence[StatementInfo]) -> StatementInfo:
    """The columns are those of the last."""
    reads = (table for info in infos for table in info.reads)
    writes = (table for info in infos for table in info.writes)
    whole = StatementInfo.of(reads, writes, any(info.partial for info in infos))
    names = tuple(sorted({name for info in infos for name in info.names}))
    return replace(whole, columns=infos[-1].columns, names=names)


def _check_columns(step: _Step, earlier: Mapping[str | None, set[str]], declared: Mapping[str, Any]) -> None:
    for name in step.config.parameters:
        source, _, column = name.partition(".")
        # MariaDB does not tell the columns of RETURNING before it runs.
        if name not in declared and earlier[source] and column not in earlier[source]:
            raise QueryError(f"the step {source} returns no column {column}", "NoColumn")


def _for_show(call: Call) -> Call:
    return call.with_limits(replace(call.limits, max_rows=_MOST_SHOWN_ROWS, max_bytes=_MOST_SHOWN_BYTES))


def _whole(rows: Rows) -> Rows:
    if rows.truncated:
        raise ToolError(f"the rows to show pass {rows.truncated}, so the call was not run; change fewer")
    return rows


def _check_expectation(step: _Step, rows: Rows, changed: int) -> None:
    expect = step.config.expect
    count = 1 if step.config.name else expect and expect.row_count
    if expect and expect.rows_affected not in (None, changed):
        problem = f"{step.label} changed {changed} rows, and expects {expect.rows_affected}"
    elif count is not None and rows.truncated:
        raise QueryError(f"the rows of {step.label} pass {rows.truncated}. Nothing was stored.", UNEXPECTED)
    elif count not in (None, len(rows.items)):
        problem = f"{step.label} returned {len(rows.items)} rows, and expects {count}"
    else:
        return
    message = re.sub(r"(?<![.!?])$", ".", (step.config.otherwise or problem).strip())
    raise QueryError(f"{message} Nothing was stored.", UNEXPECTED)


def _columns_of(step: _Step, rows: Rows, steps: Sequence[_Step]) -> dict[str, Any]:
    prefix = f"{step.config.name}."
    values = {prefix + column: value for column, value in _decode_row(rows.items[0]).items()}
    for name in (name for each in steps for name in each.config.parameters):
        if name.startswith(prefix) and name not in values:
            raise QueryError(f"{step.label} returned no column {name.removeprefix(prefix)}", "NoColumn")
    return values


def build_list(_config: ListProposalsConfig, context: BuildContext) -> Tool:
    description = "List the proposed writes that wait for your decision, with the rows before and after."
    return replace(_about_proposals(context), read_only=True, description=description)


def build_decide(_config: DecideProposalConfig, context: BuildContext) -> Tool:
    parameters = (
        Parameter(name="id", type="string", description="The proposal's id."),
        Parameter(name="approve", type="boolean", description="True approves it, and false declines it."),
        Parameter(name="reason", type="string", required=False, description="Why; its caller reads this."),
    )
    description = "Approve or decline a proposed write. A person is asked first."
    return replace(_about_proposals(context), parameters=parameters, description=description)


def _about_proposals(context: BuildContext) -> Tool:
    _require_journal("source", context)

    async def run(_database: Database, _call: Call) -> Rows:
        raise ToolError("only the pipeline runs this tool, since it needs the catalog")

    async def verify(database: Database) -> None:
        await Journal(database, context.source.journal).prepare()

    return Tool(run, verify=verify, marks_writes=True, rolls_back=True)
