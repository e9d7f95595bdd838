"""The fields of delegated sources and tools. Those not modelled here are the child's to check."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from toolbox_mcp.plugin import Parameter, SourceConfig, ToolConfig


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
