"""Checking a templated tool: what its parameters allow, as far as that can be listed."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

from toolbox_mcp.plugin import Parameter, ToolError
from toolbox_mcp.plugin.call import StatementInfo
from toolbox_mcp.plugin.values import choices_of, escaped
from toolbox_mcp.sources.sql.errors import QueryError, StatementError
from toolbox_mcp.sources.sql.lists import LIST_AS_TEXT
from toolbox_mcp.sources.sql.transaction import UNCOUNTABLE
from toolbox_mcp.templates import TemplateError

MOST_VARIANTS = 64

Check = Callable[[Mapping[str, Any]], Awaitable[StatementInfo]]
_Variant = tuple[int, ...]
"""An index into each parameter's values."""


class Choices(NamedTuple):
    """Values of one parameter, as the template gets them."""

    name: str
    values: Sequence[Any]
    complete: bool = False
    """A caller can give no other."""
    guessed: bool = False


def known_values(parameter: Parameter, statement: str) -> Choices | None:
    """None when no value can be known."""
    name = parameter.name
    if listed := choices_of(parameter) or ([False, True] if parameter.type == "boolean" else None):
        array = parameter.type == "array"
        values = [escaped(parameter, [value] if array else value) for value in listed[:MOST_VARIANTS]]
        given = parameter.required or parameter.default is not None
        return Choices(name, values, complete=given and not array and len(listed) <= MOST_VARIANTS)
    if parameter.default is not None:
        return Choices(name, [escaped(parameter, parameter.default)])
    # A value that stands alone is a literal. In sales_{{.year}} it is part of a name.
    field = rf"\{{\{{\s*\.{re.escape(name)}\s*\}}\}}"
    alone = len(re.findall(rf"(?<![^\s(,=<>]){field}(?![^\s),;])", statement))
    if alone != len(re.findall(rf"\.{re.escape(name)}\b[^{{}}]*\}}\}}", statement)):
        return None
    if parameter.type in ("integer", "float"):
        return Choices(name, [1], guessed=True)
    if parameter.escape == "single-quotes" and not re.search(rf"(?i)\b(from|join)\s+{field}", statement):
        return Choices(name, ["NULL"], guessed=True)
    return None


async def verify_variants(choices: Sequence[Choices], check: Check) -> StatementInfo:
    """Raises ToolError for a value that works with no values of the other parameters.

    One failing pair is no fault: a list of tables beside a list of columns is bound to have some.
    """
    outcomes: dict[_Variant, StatementInfo | Exception] = {}

    async def outcome(variant: _Variant) -> StatementInfo | Exception:
        if variant not in outcomes:
            values = {each.name: each.values[at] for each, at in zip(choices, variant, strict=True)}
            try:
                outcomes[variant] = await check(values)
            except (QueryError, StatementError, TemplateError) as error:
                outcomes[variant] = (
                    StatementInfo(partial=True) if guessed and _may_be_a_value(error) else error
                )
        return outcomes[variant]

    guessed = any(each.guessed for each in choices)
    ranges = [range(len(each.values)) for each in choices]
    exhaustive = prod(map(len, ranges)) <= MOST_VARIANTS
    if exhaustive:
        for variant in product(*ranges):
            await outcome(variant)
    for place, each in enumerate(choices):
        for at, value in enumerate(each.values):
            for variant in _holding(ranges, place, at):
                if isinstance(found := await outcome(variant), StatementInfo):
                    break
            else:
                raise ToolError(f"with {each.name} = {value}: {found}" if len(outcomes) > 1 else str(found))
    sound = [each for each in outcomes.values() if isinstance(each, StatementInfo)]
    whole = StatementInfo.of(
        (name for each in sound for name in each.reads), (name for each in sound for name in each.writes)
    )
    fixed = exhaustive and all(each.complete for each in choices) and len({it.columns for it in sound}) == 1
    reads_files = any(each.reads_files for each in sound)
    # A variant that failed may pass after a change to something that the others do not name.
    is_known = len(sound) == len(outcomes) and all(each.names for each in sound)
    names = tuple(sorted({name for each in sound for name in each.names})) if is_known else ()
    return replace(whole, columns=sound[0].columns if fixed else (), reads_files=reads_files, names=names)


def _may_be_a_value(error: Exception) -> bool:
    """Whether another literal in the statement might have passed."""
    if isinstance(error, QueryError):
        return not (error.suggests_drift or error.code in (UNCOUNTABLE, LIST_AS_TEXT))
    return True


def _holding(ranges: Sequence[Sequence[int]], place: int, at: int) -> Iterator[_Variant]:
    return islice(product(*ranges[:place], [at], *ranges[place + 1 :]), MOST_VARIANTS)
