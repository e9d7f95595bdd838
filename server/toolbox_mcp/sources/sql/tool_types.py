"""The tool types of a SQL engine, which follow from its dialect."""

from dataclasses import replace
from functools import partial
from typing import Any

from toolbox_mcp.plugin import BuildContext, ConfigError, SourceConfig, Tool, ToolConfig, ToolType
from toolbox_mcp.sources.sql import config, explore, steps, tools
from toolbox_mcp.sources.sql.dialect import Dialect


def sql_tool_types(dialect: Dialect) -> dict[str, ToolType[Any]]:
    name = dialect.name
    kinds: dict[str, ToolType[Any]] = {
        f"{name}-sql": ToolType(config.SqlToolConfig, partial(tools.build_sql, dialect)),
        f"{name}-execute-sql": ToolType(config.DescribedToolConfig, partial(tools.build_free_sql, dialect)),
        f"{name}-search-schema": ToolType(ToolConfig, explore.build_search),
        f"{name}-query": ToolType(ToolConfig, partial(explore.build_query, dialect)),
    }
    if dialect.transaction_support.now:  # It can hold a transaction.
        kinds[f"{name}-sql"] = ToolType(config.WriteToolConfig, partial(steps.build_write, dialect))
        kinds["list-proposals"] = ToolType(config.ListProposalsConfig, steps.build_list)
        kinds["decide-proposal"] = ToolType(config.DecideProposalConfig, steps.build_decide)
    if dialect.planner:
        return kinds
    return {key: replace(kind, build=partial(_without_cost, dialect, kind)) for key, kind in kinds.items()}


def _without_cost(dialect: Dialect, kind: ToolType[Any], tool: ToolConfig, context: BuildContext) -> Tool:
    refuse_max_cost(tool, dialect)
    return kind.build(tool, context)


def refuse_max_cost(definition: SourceConfig | ToolConfig, dialect: Dialect) -> None:
    """One that is set for the whole server is meant for its other sources, and so is not refused."""
    if definition.limits and definition.limits.max_cost:
        raise ConfigError(
            f"{dialect.title} gives no estimate of a query's cost, so maxCost would stop nothing; "
            "remove it, and bound a query with limits.timeout",
            "limits",
            "maxCost",
        )
