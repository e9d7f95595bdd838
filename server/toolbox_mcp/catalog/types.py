"""Finds a type by name: built in, from a plugin, or delegated. Modules are imported on first use."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from toolbox_mcp.catalog.problems import FieldPath, models_in, suggestion
from toolbox_mcp.plugin import (
    ConfigError,
    Model,
    Parameter,
    Plugin,
    PromptType,
    ResourceType,
    SourceType,
    ToolType,
)
from toolbox_mcp.plugin.package import installed_plugins
from toolbox_mcp.sources.registry import NATIVE_SOURCES


def _plugins() -> list[Plugin]:
    return installed_plugins().loaded


def _not_found(message: str, field: str = "type") -> ConfigError:
    return ConfigError("; ".join([message, *installed_plugins().faults]), field)


def _unknown(what: str, name: str, known: Iterable[str]) -> ConfigError:
    return _not_found(f'unknown {what} type "{name}"{suggestion(name, known)}')


def delegated_type() -> SourceType[Any]:
    from toolbox_mcp.sources.delegated import SOURCE

    return SOURCE


def plugin_sources() -> dict[str, SourceType[Any]]:
    return {name: each for plugin in _plugins() for name, each in plugin.sources.items()}


def source_origin(name: str) -> Literal["native", "plugin", "delegated"] | None:
    """Who serves a type here; None if nobody does. A plugin may take over a delegated name."""
    if name in NATIVE_SOURCES:
        return "native"
    if name in plugin_sources():
        return "plugin"
    from toolbox_mcp.sources.delegated.names import SOURCE_TYPES

    return "delegated" if name in SOURCE_TYPES else None


def source_type(name: str) -> SourceType[Any]:
    match source_origin(name):
        case "native":
            return NATIVE_SOURCES[name].load()
        case "plugin":
            return plugin_sources()[name]
        case "delegated":
            return delegated_type()
    from toolbox_mcp.sources.delegated.names import SOURCE_TYPES

    raise _unknown("source", name, [*NATIVE_SOURCES, *plugin_sources(), *SOURCE_TYPES])


def _free_tool_types() -> dict[str, ToolType[Any]]:
    from toolbox_mcp.sources.wait import TOOL

    return {key: found for plugin in _plugins() for key, found in plugin.tools.items()} | {"wait": TOOL}


def tool_type(name: str, source: SourceType[Any], source_type_name: str) -> ToolType[Any]:
    """The source decides: the same name is another type on a delegated source."""
    if (found := source.tools.get(name)) is not None:
        return found
    added = {key: each for key, each in _free_tool_types().items() if source_type_name in each.sources}
    if name in added:
        return added[name]
    hint = suggestion(name, [*source.tools, *added])
    raise _not_found(f'a {source_type_name} source has no tool type "{name}"{hint}')


def sourceless_tool_type(name: str) -> ToolType[Any]:
    known = {key: each for key, each in _free_tool_types().items() if not each.sources}
    if name not in known:
        raise _not_found(f"source is required, unless the type is {' or '.join(known)}", "source")
    return known[name]


def native_tool_type(name: str) -> ToolType[Any] | None:
    """The type that a tool most likely has, for checking its fields when its source is unusable."""
    prefix = name.partition("-")[0]
    return source_type(prefix).tools.get(name) if prefix in NATIVE_SOURCES else None


def prompt_type(name: str) -> PromptType[Any]:
    from toolbox_mcp.prompts import TYPES

    known = TYPES if name in TYPES else {key: each for p in _plugins() for key, each in p.prompts.items()}
    if name not in known:
        raise _unknown("prompt", name, [*TYPES, *known])
    return known[name]


def resource_type(name: str) -> ResourceType[Any]:
    from toolbox_mcp.resources import TYPES

    known = TYPES if name in TYPES else {key: each for p in _plugins() for key, each in p.resources.items()}
    if name not in known:
        raise _unknown("resource", name, [*TYPES, *known])
    return known[name]


def declared_parameters(
    body: Mapping[str, Any], config: type[Model] | None = None
) -> Iterator[tuple[FieldPath, Mapping[str, Any]]]:
    """Each parameter as written, in the fields that `config` declares as lists of parameters.

    Without `config` the body is a tool's whose source is not yet known, so it may be native or delegated.
    """
    keys = parameter_keys(config) if config else _likely_parameter_keys(str(body.get("type")))
    for key, value in body.items():
        if key in keys and isinstance(value, list):
            yield from (((key, index), each) for index, each in enumerate(value) if isinstance(each, dict))


def _likely_parameter_keys(name: str) -> frozenset[str]:
    from toolbox_mcp.sources.delegated.config import DelegatedToolConfig

    native = native_tool_type(name)
    config: type[Model] = native.config if native else DelegatedToolConfig
    return parameter_keys(DelegatedToolConfig) | parameter_keys(config)


@functools.cache
def parameter_keys(config: type[Model]) -> frozenset[str]:
    """The keys of the fields that the model declares as lists of parameters."""
    return frozenset(
        field.alias or name
        for name, field in config.model_fields.items()
        if any(issubclass(model, Parameter) for model in models_in(field.annotation))
    )
