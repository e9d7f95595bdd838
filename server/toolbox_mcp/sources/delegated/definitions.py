"""Checks delegated definitions at load, without the binary, and finishes a tool once its child runs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Parameter, Rows, Tool, ToolError
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.plugin.tools import Annotations
from toolbox_mcp.secrets import leaves
from toolbox_mcp.sources.delegated.config import (
    DelegatedSourceConfig,
    DelegatedToolConfig,
    check_keys,
    is_altered,
)
from toolbox_mcp.sources.delegated.names import READ_ONLY_TYPES, SOURCE_TYPES
from toolbox_mcp.sources.sql.templating import is_restricted
from toolbox_mcp.templates import Template, TemplateError

if TYPE_CHECKING:
    from toolbox_mcp.sources.delegated.source import DelegatedSource

_LOGIN = ("host", "port", "user", "password", "database", "queryParams", "sqlCommenter")
# A native source is delegated for its tools that need an embedding. These are the fields that Toolbox has.
_NATIVE_FIELDS = {
    "mysql": {*_LOGIN, "queryTimeout"},
    "postgres": {*_LOGIN, "queryExecMode", "connectTimeout"},
    "sqlite": {"database", "sqlCommenter"},
}
# These give a command's failure as a row of a successful result.
_BATCHED_TYPES = ("redis", "valkey")
_PARAMETER_TYPES = {"number": "float", "object": "map"}
_ALTERED = "Toolbox would alter this value, as it drops tabs, carriage returns and outer white space"


def validate_source(config: DelegatedSourceConfig, context: BuildContext) -> None:
    check_keys(config.own_fields)
    if config.type not in SOURCE_TYPES:
        _validate_native(config, context)
    if config.read_only and config.type not in READ_ONLY_TYPES:
        raise ConfigError(
            f"Toolbox cannot enforce readOnly on a {config.type} source; remove it, "
            "and use a login that cannot write",
            "readOnly",
        )
    for key in ("useClientOAuth", "use_client_oauth"):
        if str(config.own_fields.get(key, False)).lower() != "false":
            raise ConfigError("a caller's token is never passed on; give the server an identity", key)
    for path, value in leaves(config.own_fields):
        if isinstance(value, str) and is_altered(value):
            raise ConfigError(f"{_ALTERED}; use one without them", *path)


def _validate_native(config: DelegatedSourceConfig, context: BuildContext) -> None:
    reason = "a tool with embeddedBy runs in Toolbox's binary, which"
    if config.type not in _NATIVE_FIELDS or (config.type == "sqlite" and context.sandbox.confined):
        raise ConfigError(f"{reason} cannot keep a {config.type} source within its bounds", "type")
    if unknown := sorted(config.own_fields.keys() - _NATIVE_FIELDS[config.type]):
        raise ConfigError(f"{reason} would ignore {unknown[0]}; give that tool its own source", unknown[0])


def build_tool(config: DelegatedToolConfig, context: BuildContext) -> Tool:
    check_keys(config.own_fields)
    _check_statement(config, context)
    for path, value in leaves(config.own_fields):
        # Indentation can go. A tab between two words would join them.
        if isinstance(value, str) and re.search(r"\S\t+\S", value):
            raise ConfigError(f"{_ALTERED}; use spaces", *path)
    declared = [parameter for listed in config.parameter_lists.values() for parameter in listed]

    async def run(source: "DelegatedSource", call: Call) -> Rows:
        return await source.call(config.name, call, batched=config.type in _BATCHED_TYPES)

    async def verify(source: "DelegatedSource") -> Tool:
        listing = await source.listing(config.name)
        try:
            return _finished(tool, listing)
        except (KeyError, ValidationError):
            raise ToolError("Toolbox gives the tool a parameter of a type that is not supported") from None

    tool = Tool(run, declared, verify=verify, provisional=_has_fixed_parameters(config), marks_writes=True)
    return tool


def _has_fixed_parameters(config: DelegatedToolConfig) -> bool:
    """A tool that spells out its query declares every parameter, and can be listed before its child is up."""
    return not any(key in ("statement", "commands") or key.endswith("Payload") for key in config.own_fields)


def _check_statement(config: DelegatedToolConfig, context: BuildContext) -> None:
    statement = config.own_fields.get("statement")
    if not isinstance(statement, str):
        return
    try:
        used = Template(statement).fields
    except TemplateError as error:
        context.warn(str(error), "statement")
        return
    templated = config.template_parameters or ()
    for name in sorted(used - {parameter.name for parameter in templated}):
        is_bound = any(parameter.name == name for parameter in config.parameters or ())
        advice = "is a bound parameter; write a placeholder, or move it" if is_bound else "is missing; add it"
        message = f"statement uses {{{{.{name}}}}} but {name} {advice} to templateParameters"
        raise ConfigError(message, "statement")
    for place, parameter in enumerate(templated):
        if not is_restricted(parameter):
            message = f"a caller can write anything as {parameter.name}; give it allowedValues or escape"
            context.warn(message, "templateParameters", place)


def _finished(tool: Tool, listing: Mapping[str, Any]) -> Tool:
    """Adds what only the child knows: its type's own parameters, description and hints."""
    schema = listing["inputSchema"]
    declared = {parameter.name for parameter in tool.parameters}
    fixed = [
        Parameter(
            **_rules(rules),
            name=name,
            required=name in (schema.get("required") or ()),
            default=rules.get("default"),
        )
        for name, rules in (schema.get("properties") or {}).items()
        if name not in declared
    ]
    return replace(
        tool,
        parameters=[*tool.parameters, *fixed],
        description=listing.get("description", ""),
        annotations=Annotations.model_validate(listing.get("annotations") or {}),
        provisional=False,
    )


def _rules(schema: Mapping[str, Any]) -> dict[str, Any]:
    values = schema.get("additionalProperties")
    return {
        "type": _PARAMETER_TYPES.get(schema["type"], schema["type"]),
        "description": schema.get("description", ""),
        "items": Item(**_rules(schema["items"])) if schema.get("items") else None,
        "value_type": _rules(values)["type"] if isinstance(values, dict) else None,
    }
