"""What the operator reports about each kind."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from toolbox_mcp.plugin import Model


class StatusCondition(Model):
    type: str = Field(description="Ready; and beside Ready=False, either Stalled or Reconciling.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition holds.")
    reason: str = Field(description="Why, as one word.")
    message: str = Field(description="What is wrong, and what to do about it.")
    observed_generation: int = Field(description="The generation that this is about.")
    last_transition_time: str = Field(description="When the condition's status last changed.")


class CommonStatus(Model):
    """What the operator last found."""

    observed_generation: int = Field(-1, description="The generation that the status is about.")
    conditions: tuple[StatusCondition, ...] = Field((), description="Whether it is ready, and if not, why.")
    warnings: tuple[str, ...] = Field((), description="What works but deserves a look.")


class ServedBy(Model):
    toolbox: str = Field(description="The Toolbox's name.")
    url: str = Field(description="The MCP endpoint in that Toolbox.")


class ServedStatus(CommonStatus):
    served_by: tuple[ServedBy, ...] = Field((), description="The Toolboxes whose catalog holds it.")


class Withheld(Model):
    name: str = Field(description="A table, view or column.")
    reason: str = Field(description="How it could reveal an excluded column, or other callers' rows.")


class SourceStatus(ServedStatus):
    login: str | None = Field(None, description="The managed login that pods use; two during a rotation.")
    rotated_at: str | None = Field(None, description="When the managed login last got a new password.")
    withheld: tuple[Withheld, ...] = Field((), description="What the managed login may not read, and why.")


class ResultColumn(Model):
    name: str = Field(description="The column's name.")
    type: str = Field(description="Its type, in the database's words.")


class ToolStatus(ServedStatus):
    reads: tuple[str, ...] = Field((), description="The tables and views that its statement reads.")
    writes: tuple[str, ...] = Field((), description="The tables and views that its statement writes.")
    columns: tuple[ResultColumn, ...] = Field((), description="The columns of its result.")


class ToolsetStatus(ServedStatus):
    url: str | None = Field(None, description="The MCP endpoint to give an agent.")
    tools: int | None = Field(None, description="How many tools it serves.")
    tokens: int | None = Field(None, description="About how much of a model's context its tool list takes.")


class ToolboxStatus(CommonStatus):
    url: str | None = Field(None, description="The MCP endpoint with every tool, inside the cluster.")
    external_url: str | None = Field(None, description="The same from outside, where the operator knows it.")
    audience: str | None = Field(None, description="The audience of ServiceAccount tokens for this Toolbox.")
    access: Literal["Open", "Policy"] | None = Field(None, description="The access mode in force.")
    admits: tuple[str, ...] = Field((), description="Who the NetworkPolicy lets connect.")
    revision: str | None = Field(None, description="The revision of the rendered catalog.")
    tools: int | None = Field(None, description="How many tools the catalog holds.")
    replicas: int | None = Field(None, description="How many pods there are.")
    ready_replicas: int | None = Field(None, description="How many of them are ready.")
    selector: str | None = Field(None, description="The label selector of the pods, for autoscalers.")


def ready_condition(status: Mapping[str, Any]) -> Mapping[str, Any]:
    """Empty until the operator has written one."""
    return next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), {})
