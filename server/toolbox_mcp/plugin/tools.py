"""Tool types: the fields that every tool has, and what a type makes of them."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec
from pydantic import Field, model_validator

from toolbox_mcp.plugin.call import Call, LimitsConfig, StatementInfo
from toolbox_mcp.plugin.errors import ConfigError
from toolbox_mcp.plugin.model import Model, Text
from toolbox_mcp.plugin.parameters import Parameter
from toolbox_mcp.plugin.results import Result, ResultFormat


class Annotations(Model):
    """Hints to clients. A SQL tool is held to `readOnlyHint`; the others enforce nothing."""

    read_only_hint: bool | None = Field(None, description="The tool changes nothing.")
    destructive_hint: bool | None = Field(None, description="The tool may delete or overwrite.")
    idempotent_hint: bool | None = Field(None, description="A repeated call has no further effect.")
    open_world_hint: bool | None = Field(None, description="The tool reaches outside systems.")


class AppBinding(Model):
    """The MCP App that shows a tool's results."""

    resource: str = Field(description="A resource with ui: true, or builtin:table.")
    visibility: tuple[Literal["model", "app"], ...] = Field(
        ("model", "app"), description="Who may call the tool."
    )


class ShowConfig(Model):
    """A query whose rows a person sees, as they are before the write and as they would be after it."""

    statement: str = Field(min_length=1, description="One query.")
    parameters: tuple[str, ...] = Field((), description="What its placeholders take, in their order.")


class Confirmation(Model):
    """A question that a person must accept before the tool runs."""

    message: str = Field(min_length=1, description="The question. {{.name}} shows an argument.")
    show: ShowConfig | None = Field(
        None, description="Also show rows before and after, and commit only that effect. For SQL tools."
    )


class Expectation(Model):
    """What a call must answer. All that is set must hold."""

    rows: tuple[Any, ...] | None = Field(None, description="Every row, in order, with all its columns.")
    contains: tuple[Any, ...] | None = Field(
        None, min_length=1, description="Some of the rows, in any order, each with some of its columns."
    )
    row_count: int | None = Field(None, ge=0, description="How many rows it returns.")
    rows_affected: int | None = Field(None, ge=0, description="How many rows a write says that it changed.")
    error: Text | None = Field(None, min_length=1, description="Part of the message with which it fails.")

    @model_validator(mode="after")
    def _check_error_alone(self) -> Self:
        if self.error is not None and len(self.model_fields_set) > 1:
            raise ValueError("a call that fails has no rows; set error alone")
        return self


class ToolTest(Model):
    """One call of the tool, and its answer."""

    name: Text = Field(min_length=1, description="What the test shows.")
    arguments: Mapping[str, Any] = Field({}, description="The call's arguments, secure ones included.")
    claims: Mapping[str, Any] | None = Field(
        None, description="Call as if a token with these claims had been verified. Default no token."
    )
    expect: Expectation = Field(default_factory=Expectation, description="Without it, the call must succeed.")


class ToolConfig(Model):
    """The fields of every tool. A type subclasses this to add its own."""

    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$", description="The name that clients see.")
    type: str = Field(description="The tool type, such as postgres-sql.")
    source: str | None = Field(None, description="The source that the tool runs on.")
    title: Text | None = Field(None, description="A name for people to read.")
    description: Text = Field("", description="What the tool does; the model reads this.")
    labels: Mapping[str, Text] = Field({}, description="Labels for access policies to select by.")
    auth_required: tuple[str, ...] = Field((), description="Auth services that must accept the caller.")
    auth_mode: Literal["all", "any"] = Field(
        "all", description="Whether all of authRequired must accept the caller, or any one."
    )
    scopes_required: tuple[str, ...] = Field((), description="Scopes that the caller's token must have.")
    annotations: Annotations | None = Field(None, description="Hints that replace the type's defaults.")
    ui: AppBinding | None = Field(None, description="The MCP App that shows the results.")
    confirm: Confirmation | None = Field(None, description="Ask a person before each call.")
    limits: LimitsConfig | None = Field(None, description="Limits that replace those of the source.")
    structured_content: bool = Field(
        False, description="Also return rows as structuredContent, and publish an outputSchema."
    )
    result_format: ResultFormat | None = Field(None, description="Replaces the server's resultFormat.")
    tests: tuple[ToolTest, ...] = Field(
        (), description="Calls that the test command makes. No pod gets them."
    )


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that is ready to run. `run` and `verify` get the open source, or None if the type has none."""

    run: Callable[[Any, Call], Awaitable[Result]]
    parameters: Sequence[Parameter] = ()
    read_only: bool = False
    """The tool cannot write. Policies rely on this, so it is a fact and not a hint."""
    description: str = ""
    """Used when the definition gives none."""
    annotations: Annotations | None = None
    """Used when the definition gives none. By default they follow from `read_only`."""
    verify: Callable[[Any], Awaitable["Tool | StatementInfo | None"]] | None = None
    """Checks the tool against a source that is up, without running it. Raises ToolError if it would fail.
    It may return a tool to serve in this one's place."""
    provisional: bool = False
    """The parameters are unknown until `verify` returns the final tool."""
    input_schema: Mapping[str, Any] | None = None
    """A JSON Schema to publish in place of `parameters`. Arguments then arrive unchecked."""
    output_schema: Mapping[str, Any] | None = None
    marks_writes: bool = False
    """`run` marks `call.write`. Otherwise any call that is cut short may have written."""
    rolls_back: bool = False
    """`run` enforces `limits.max_affected_rows` and `write.trial`. Otherwise a tool that may write is
    invalid under that limit, and is tested only with --allow-writes."""


class Sandbox(msgspec.Struct, frozen=True):
    """`confined` is true for catalogs rendered from Kubernetes objects, whose authors do not own the pod."""

    folder: Path
    confined: bool = False
    data_roots: tuple[Path, ...] = ()

    def resolve(self, path: str, *field: str | int) -> Path:
        """The real location of `path`, relative to `folder`. Call it again when opening: links may move."""
        if "\0" in path:
            raise ConfigError("a path cannot hold a NUL character", *field)
        real = (self.folder / path).resolve()
        if self.confined and not any(real.is_relative_to(root.resolve()) for root in self.data_roots):
            roots = ", ".join(map(str, self.data_roots)) or "it has none"
            raise ConfigError(
                f"{path} is not under a data volume of the Toolbox ({roots}); "
                "an admin adds one under the Toolbox's spec.dataVolumes",
                *field,
            )
        return real


class BuildContext(msgspec.Struct):
    """What a type may consult while it turns a definition into something to serve."""

    sandbox: Sandbox
    source: Any
    """The configuration of the definition's source, or None."""
    warnings: list[tuple[str, tuple[str | int, ...]]]
    max_affected_rows: int | None = None
    """That limit, if it is in force for the tool."""
    condition_arguments: Collection[str] = ()
    """The arguments that the conditions of access policies read."""

    def warn(self, message: str, *path: str | int) -> None:
        self.warnings.append((message, path))


ToolConfigT = TypeVar("ToolConfigT", bound=ToolConfig)


@dataclass(frozen=True)  # With slots, early Python 3.11 cannot call ToolType[Config].
class ToolType(Generic[ToolConfigT]):
    """`build` connects to nothing, and raises ConfigError for a definition that cannot work."""

    config: type[ToolConfigT]
    build: Callable[[ToolConfigT, BuildContext], Tool]
    sources: Collection[str] = ()
    """For a type listed in `Plugin.tools`: the source types that it runs on. Empty means it needs none."""
