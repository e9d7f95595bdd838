"""The fields of delegated sources and tools, and the configuration that a child reads.

Fields that are not modelled here are the child's to check. It is given nothing that our own pipeline does.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from toolbox_mcp.plugin import ConfigError, Parameter, SourceConfig, ToolConfig
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.secrets import leaves

# Toolbox parses its file, writes it out again and parses that. These texts do not come back the same.
_ALTERED_LINE = re.compile(r"[\t\r]|\A\? |\A[-+]?\.(inf|nan)\Z", re.IGNORECASE)
_ALTERED_LINES = re.compile(r"\r|\A\s|[ \t]\Z")


class DelegatedSourceConfig(SourceConfig):
    """A source of a type that Toolbox's binary runs."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_keys(cls, fields: Any) -> Any:
        """To Toolbox, `location: ${LOCATION:}` with nothing set is a key that is absent."""
        if isinstance(fields, dict):
            return {key: value for key, value in fields.items() if value != ""}
        return fields

    @property
    def own_fields(self) -> Mapping[str, Any]:
        return self.model_extra or {}

    def __repr_args__(self) -> Any:
        """Any of the other fields may be a credential."""
        return [("name", self.name), ("type", self.type)]


class DelegatedToolConfig(ToolConfig):
    """A tool on a delegated source."""

    model_config = ConfigDict(extra="allow")

    parameters: tuple[Parameter, ...] | None = Field(None, description="Values bound to the statement.")
    template_parameters: tuple[Parameter, ...] | None = Field(None, description="Values written into it.")
    filter_params: tuple[Parameter, ...] | None = Field(None, description="Values in a MongoDB filter.")
    project_params: tuple[Parameter, ...] | None = Field(None, description="Values in a MongoDB projection.")
    sort_params: tuple[Parameter, ...] | None = Field(None, description="Values in a MongoDB sort.")
    update_params: tuple[Parameter, ...] | None = Field(None, description="Values in a MongoDB update.")
    pipeline_params: tuple[Parameter, ...] | None = Field(None, description="Values in a MongoDB pipeline.")
    nl_config_parameters: tuple[Parameter, ...] | None = Field(
        None, description="Values for AlloyDB's views."
    )

    @property
    def own_fields(self) -> Mapping[str, Any]:
        return self.model_extra or {}

    @property
    def parameter_lists(self) -> Mapping[str, Sequence[Parameter]]:
        """The lists that the definition has, even empty ones, by their names in a file."""
        names = [name for name in type(self).model_fields if name not in ToolConfig.model_fields]
        return {to_camel(name): listed for name in names if (listed := getattr(self, name)) is not None}


def is_altered(text: str) -> bool:
    return bool((_ALTERED_LINES if "\n" in text else _ALTERED_LINE).search(text))


def check_keys(fields: Any) -> None:
    """A merge key, or a key of several lines, could set a field that we have checked, such as `type`."""
    for path, _ in leaves(fields):
        for place, key in enumerate(path):
            if isinstance(key, str) and (key.endswith("<<") or not key.isprintable() or is_altered(key)):
                raise ConfigError("has a key that Toolbox would read as YAML syntax", *path[:place])


def child_config(
    source: DelegatedSourceConfig,
    tools: Sequence[DelegatedToolConfig],
    embedding_models: Sequence[Mapping[str, Any]],
) -> bytes:
    """Raises ConfigError for an embedding model that cannot be passed on."""
    check_keys(list(embedding_models))
    documents = [
        _source_document(source),
        *(_readable({**model, "kind": "embeddingModel"}) for model in embedding_models),
        *(_readable(_tool_document(tool, source.type)) for tool in tools),
    ]
    text = "".join(
        f"---\n{json.dumps(document, ensure_ascii=False, default=str)}\n" for document in documents
    )
    # Toolbox expands ${VAR} in the raw text, before it reads escapes.
    return text.replace("$", r"\x24").encode(errors="replace")


def _source_document(source: DelegatedSourceConfig) -> dict[str, Any]:
    read_only = {"readOnly": True} if source.read_only else {}
    return {**source.own_fields, **read_only, "kind": "source", "name": source.type, "type": source.type}


def _tool_document(tool: DelegatedToolConfig, source: str) -> dict[str, Any]:
    return {
        **tool.own_fields,
        **{key: list(map(_parameter, listed)) for key, listed in tool.parameter_lists.items()},
        # With no description of ours, the child supplies its type's own or says that one is needed.
        **({"description": "unused"} if tool.description else {}),
        "kind": "tool",
        "name": tool.name,
        "type": tool.type,
        "source": source,
    }


def _readable(value: Any) -> Any:
    """Mixed line endings, or white space before the first line, would break the YAML that Toolbox writes."""
    if isinstance(value, Mapping):
        return {key: _readable(element) for key, element in value.items()}
    if isinstance(value, list):
        return list(map(_readable, value))
    if isinstance(value, str) and ("\n" in value or "\r" in value):
        return re.sub(r"\r\n?", "\n", value).lstrip()
    return value


def _parameter(parameter: Parameter) -> dict[str, Any]:
    """Values arrive already checked, escaped and filled from claims, so the child needs only their types."""
    embedding = {"embeddedBy": parameter.embedded_by} if parameter.embedded_by else {}
    return _item(parameter) | embedding | {"name": parameter.name, "required": parameter.required}


def _item(item: Item) -> dict[str, Any]:
    document: dict[str, Any] = {"name": "element", "type": item.type, "description": "unused"}
    if item.items:
        document["items"] = _item(item.items)
    if item.value_type:
        document["valueType"] = item.value_type
    return document
