"""Which tables each tool reads and writes, as far as its definition tells."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from typing import Literal, NamedTuple

from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.catalog.validate.tools import is_http_get
from toolbox_mcp.sources.sql.analysis import TableName
from toolbox_mcp.sources.sql.config import SqlToolConfig, WriteToolConfig
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.origins import names_in
from toolbox_mcp.sources.sql.templating import SqlTemplate
from toolbox_mcp.sources.sql.variants import MOST_VARIANTS, known_values
from toolbox_mcp.templates import Template, TemplateError

Action = Literal["read", "write"]

CALLERS_SQL = "the caller writes the SQL"


class Reach(NamedTuple):
    action: Action
    table: TableName | None = None
    """None is whatever the source's login may reach."""
    why: str = ""
    """Why no table can be named."""


def reach_of(entry: ToolEntry, dialect: Dialect | None) -> list[Reach]:
    """`dialect` is None unless the source is one of the SQL engines that the server itself speaks to."""
    config = entry.config
    if dialect and isinstance(config, SqlToolConfig):
        found = _of_statements(config, dialect)
    elif dialect and config.type in (f"{dialect.name}-execute-sql", f"{dialect.name}-query"):
        found = _anything(CALLERS_SQL)
    else:
        found = _anything(f"a tool of type {config.type} does not say what it reaches")
    only_reads = entry.target.read_only or is_http_get(config)
    return [each for each in dict.fromkeys(found) if each.action == "read" or not only_reads]


def _anything(why: str) -> Iterator[Reach]:
    yield Reach("read", None, why)
    yield Reach("write", None, why)


def _of_statements(config: SqlToolConfig, dialect: Dialect) -> Iterator[Reach]:
    if isinstance(config, WriteToolConfig):
        yield from _named_in((each.statement for each in (*config.steps, config.show) if each), dialect)
    if not config.statement:
        return
    if "{{" not in config.statement:
        yield from _named_in([config.statement], dialect)
        return
    template = SqlTemplate(Template(config.statement), config.template_parameters, dialect)
    if template.callers_sql:
        yield from _anything(CALLERS_SQL)
    elif (texts := _variants(template, config)) is not None:
        yield from _named_in(texts, dialect)
    else:
        why = "the caller chooses a part of the SQL"
        yield Reach("read", None, why)
        if dialect.analyze(template.sketch).writes:
            yield Reach("write", None, why)


def _variants(template: SqlTemplate, config: SqlToolConfig) -> list[str] | None:
    """Every text that the template can give, or None if they cannot be listed."""
    known = [known_values(each, config.statement) for each in config.template_parameters]
    choices = [each for each in known if each and each.complete]
    if len(choices) < len(known) or prod(len(each.values) for each in choices) > MOST_VARIANTS:
        return None
    names = [each.name for each in choices]
    try:
        return [
            template.render(dict(zip(names, values, strict=True)))
            for values in product(*(each.values for each in choices))
        ]
    except TemplateError:
        return None


def _named_in(statements: Iterable[str], dialect: Dialect) -> Iterator[Reach]:
    for sql in statements:
        analysis = dialect.analyze(sql)
        reads, writes, partial = analysis.tables
        if "returning" in names_in(sql, dialect.syntax):
            reads |= writes
        yield from (Reach("read", table) for table in sorted(reads))
        yield from (Reach("write", table) for table in sorted(writes))
        if partial:
            why = "its SQL runs code, or could not be read"
            yield from (each for each in _anything(why) if each.action == "read" or analysis.writes)
