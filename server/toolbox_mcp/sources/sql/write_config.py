"""The fields of a SQL tool that guard its write: `steps`, `once` and `approval`."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from toolbox_mcp.plugin import Duration, Model, Text, ToolConfig
from toolbox_mcp.plugin.model import Restriction
from toolbox_mcp.plugin.tools import Confirmation, ShowConfig
from toolbox_mcp.sources.sql.config import SqlToolConfig


class StepExpectation(Model):
    """What a step must do. Otherwise every step is rolled back."""

    rows_affected: int | None = Field(None, ge=0, description="How many rows it changes.")
    row_count: int | None = Field(None, ge=0, description="How many rows it returns.")

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if self.rows_affected is None and self.row_count is None:
            raise ValueError("it expects nothing; set rowsAffected or rowCount")
        return self


class StepConfig(Model):
    """One statement of a transaction."""

    name: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="Lets later steps take name.column from its one row, as a parameter.",
    )
    statement: str = Field(min_length=1, description="One query, INSERT, UPDATE or DELETE.")
    parameters: tuple[str, ...] = Field((), description="What its placeholders take, in their order.")
    expect: StepExpectation | None = Field(None, description="What it must do, or all is rolled back.")
    otherwise: Text | None = Field(None, description="What the caller is told if it does not.")


class OnceConfig(Model):
    """A repeated call gets the first result again, and writes nothing."""

    within: Duration = Field(600.0, description="For how long the same call counts as a repeat.")


class Approver(Restriction):
    """People who may decide. One token must satisfy every field that is set."""

    auth_service: str | None = Field(None, description="The AuthService that verified the token.")
    claims: Mapping[str, Text] | None = Field(
        None, min_length=1, description="Each claim has this value, or is a list that holds it."
    )
    groups: tuple[Text, ...] | None = Field(None, min_length=1, description="The person is in one of these.")
    all_rows: bool = Field(
        False, description="They decide for every caller, even one whose rows their own claims do not reach."
    )

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if not (self.auth_service or self.claims or self.groups):
            raise ValueError("it names nobody; set authService, groups or claims")
        return self


class ApprovalConfig(Model):
    """A second person must approve the call."""

    condition: Annotated[str, Field(min_length=1, max_length=2048)] | None = Field(
        None, description="CEL over arguments and claims. Approval is needed unless it is false."
    )
    approvers: tuple[Approver, ...] = Field(min_length=1, description="Who may decide.")
    within: Duration = Field(86400.0, description="A proposal lapses this long after it was made.")
    show: ShowConfig | None = Field(None, description="As confirm.show, for a tool without confirm.")


class WriteToolConfig(SqlToolConfig):
    """A tool that runs one statement of its author's, or several in one transaction."""

    statement: str = Field("", description="One SQL statement, with placeholders for parameters.")
    steps: tuple[StepConfig, ...] = Field(
        (), max_length=64, description="In place of statement: several, which run in one transaction."
    )
    once: OnceConfig | None = Field(None, description="Apply a repeated call only once. Needs a journal.")
    approval: ApprovalConfig | None = Field(
        None, description="Wait for a second person to approve. Needs a journal."
    )

    @property
    def show(self) -> ShowConfig | None:
        return (self.confirm and self.confirm.show) or (self.approval.show if self.approval else None)


class ListProposalsConfig(ToolConfig):
    """Lists the proposals that wait for the caller's decision."""


class DecideProposalConfig(ToolConfig):
    """Approves or declines a proposal."""

    confirm: Confirmation = Field(
        Confirmation(message="{{if .approve}}Approve{{else}}Decline{{end}} this proposal?"),
        description="Replaces the question, which is always asked.",
    )
