"""Catalog entries as MCP describes them to clients."""

from collections.abc import Collection
from typing import Any, NamedTuple

from toolbox_mcp.catalog.entries import PromptEntry, ResourceEntry, ToolEntry
from toolbox_mcp.plugin import ResourceConfig
from toolbox_mcp.plugin.resources import ResourceAnnotations
from toolbox_mcp.protocol.params import JsonObject
from toolbox_mcp.protocol.results import ROWS_SCHEMA
from toolbox_mcp.protocol.versions import Version


class Audience(NamedTuple):
    """All that a description depends on, besides the entry."""

    version: Version
    apps: bool


def describe_tool(entry: ToolEntry, audience: Audience, bound_in_url: Collection[str] = ()) -> JsonObject:
    config, version = entry.config, audience.version
    meta = {
        f"{version.auth_key_prefix}authParam": entry.signature.auth_parameters,
        f"{version.auth_key_prefix}authInvoke": config.auth_required,
    }
    if audience.apps and config.ui:
        meta["ui"] = {"resourceUri": entry.app_uri, "visibility": config.ui.visibility}
    output_schema = entry.tool.output_schema or (ROWS_SCHEMA if config.structured_content else None)
    return {"name": entry.name, "description": entry.description} | present(
        title=config.title,
        inputSchema=entry.signature.input_schema(bound_in_url),
        secureInputSchema=entry.signature.secure_schema(),
        outputSchema=output_schema if version.structured_content else None,
        annotations=entry.annotations,
        _meta=present(**meta),
    )


def describe_prompt(entry: PromptEntry, _audience: Audience) -> JsonObject:
    schema = entry.signature.input_schema()
    arguments = [
        {"name": name, "description": argument["description"], "required": name in schema["required"]}
        for name, argument in schema["properties"].items()
    ]
    config = entry.config
    return present(name=entry.name, title=config.title, description=config.description, arguments=arguments)


def describe_resource(entry: ResourceEntry, _audience: Audience) -> JsonObject:
    config = entry.config
    annotations = config.annotations or ResourceAnnotations()
    return present(
        name=entry.name,
        **{"uriTemplate" if config.uri_template else "uri": entry.uri},
        title=config.title,
        description=config.description,
        mimeType=entry.mime_type,
        annotations=present(**annotations.model_dump(by_alias=True)),
        size=entry.resource.size,
    )


def describe_app(config: ResourceConfig) -> JsonObject:
    """What a host needs to know to frame an MCP App."""
    return present(
        csp=config.csp and present(**config.csp.model_dump(by_alias=True)),
        permissions={permission: {} for permission in config.permissions},
        domain=config.domain,
        prefersBorder=config.prefers_border,
    )


def present(**fields: Any) -> JsonObject:
    """The fields that are not empty. False and zero are values."""
    return {key: value for key, value in fields.items() if value or isinstance(value, int | float)}
