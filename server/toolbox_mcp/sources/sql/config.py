"""The fields that SQL sources and their tools have in common, and the TLS context that they give."""

import ssl
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from toolbox_mcp.plugin import (
    ConfigError,
    Duration,
    Model,
    Parameter,
    Secret,
    SourceConfig,
    SourceContext,
    Text,
    ToolConfig,
)
from toolbox_mcp.plugin.model import DURATION_PATTERN, Restriction, parse_duration
from toolbox_mcp.plugin.tools import Confirmation, ShowConfig

TlsMode = Literal["disable", "prefer", "require", "verify-ca", "verify-full"]


def _parse_interval(value: object) -> object:
    if value == "never":
        return value
    with suppress(ValueError):
        if (seconds := parse_duration(value)) >= 1:
            return seconds
    raise ValueError("must be never, or a duration of at least 1s, such as 30s or 5m")


Interval = Annotated[
    float | Literal["never"],
    BeforeValidator(_parse_interval),
    WithJsonSchema({"type": "string", "pattern": f"^(never|{DURATION_PATTERN})$"}),
]


class PoolConfig(Model):
    """The connections that each server process keeps to the database."""

    max_connections: int = Field(10, ge=1, le=1000, description="Most connections in each server process.")
    acquire_timeout: Duration = Field(
        5.0, description="How long a call waits for a connection before it is told that the source is busy."
    )
    idle_timeout: Duration = Field(300.0, description="Close a connection that is unused for this long.")
    max_lifetime: Duration = Field(
        1800.0, description="Reconnect at this age, between calls, in case the host's address has changed."
    )


class TlsConfig(Model):
    """Encryption of the connection. Certificates are PEM text, so that they can come from a Secret."""

    mode: TlsMode | None = Field(
        None, description="How strict to be. Default verify-full with a ca, otherwise prefer."
    )
    ca: str | None = Field(None, description="The authorities to trust, as PEM. Default the system's.")
    cert: str | None = Field(None, description="The client certificate, as PEM.")
    key: Secret | None = Field(None, description="The client certificate's private key, as PEM.")

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("cert and key go together; set both or neither")
        return self

    @property
    def effective_mode(self) -> TlsMode:
        return self.mode or ("verify-full" if self.ca else "prefer")


class JournalConfig(Model):
    """A table in the database that records guarded writes, for `once` and `approval`."""

    table: str = Field(
        "toolbox_journal",
        pattern=r"^([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,62}$",
        description="Its name, in lower case, with a schema or without.",
    )
    keep: Duration = Field(30 * 86400.0, description="Delete an entry at this age.")

    @property
    def table_name(self) -> str:
        return self.table.rpartition(".")[2]


class SqlSourceConfig(SourceConfig):
    """The fields of every SQL source."""

    check_interval: Interval = Field(
        10.0, description="How often to look for drift. With never, only after a call has failed."
    )
    sql_commenter: bool | None = Field(
        None, description="Begin statements with a comment that names the caller, tool and trace."
    )
    pool: PoolConfig = Field(default_factory=PoolConfig, description="The connection pool.")
    journal: JournalConfig | None = Field(None, description="Records writes, for once and approval.")

    @model_validator(mode="after")
    def _check_journal(self) -> Self:
        if self.journal and self.read_only:
            raise ValueError("a read-only source cannot write a journal; remove journal, or readOnly")
        return self

    @property
    def claim_names(self) -> Sequence[str]:
        """The claims that the source passes to its database."""
        return ()

    @property
    def claim_services(self) -> set[str | None]:
        """Whose claims the source passes to its database. None stands for a setting that does not say."""
        return set()

    @property
    def carries_identity(self) -> bool:
        """Whether the session holds the caller's claims."""
        return bool(self.claim_services)

    @property
    def identity_is_forgeable(self) -> bool:
        """Whether they are not signed, so that SQL of the caller's own could set others."""
        return False

    def comments_statements(self, context: SourceContext) -> bool:
        return context.sql_commenter if self.sql_commenter is None else self.sql_commenter


class DescribedToolConfig(ToolConfig):
    """A tool that only its author can describe."""

    description: Text = Field(description="What the tool does; the model reads this.")


class SqlToolConfig(DescribedToolConfig):
    """A tool that runs one statement of its author's."""

    statement: str = Field(min_length=1, description="One SQL statement, with placeholders for parameters.")
    parameters: tuple[Parameter, ...] = Field(
        (), description="Values bound to the statement's placeholders, in order. They never become SQL text."
    )
    template_parameters: tuple[Parameter, ...] = Field(
        (), description="Values written into the statement at {{.name}}. Restrict each one."
    )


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


def tls_context(tls: TlsConfig) -> ssl.SSLContext | None:
    """The context for `tls`, or None when it is disabled. Raises ConfigError for PEM that cannot be used."""
    mode = tls.effective_mode
    if mode == "disable":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    # As in libpq, naming an authority makes `require` check it.
    if mode == "prefer" or (mode == "require" and not tls.ca):
        context.verify_mode = ssl.CERT_NONE
    elif tls.ca:
        try:
            context.load_verify_locations(cadata=tls.ca)
        except (ssl.SSLError, TypeError, ValueError):
            raise ConfigError("holds no certificate; give PEM text, not a file name", "tls", "ca") from None
    else:
        context.load_default_certs()
    if tls.cert and tls.key:
        _present(context, f"{tls.cert}\n{tls.key.get_secret_value()}")
    return context


def _present(context: ssl.SSLContext, pem: str) -> None:
    # The ssl module reads keys only from a path. Only our user can read this file, and it is gone at once.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise ConfigError(
                "cert and key must be PEM text that belongs together, with no passphrase", "tls", "cert"
            ) from None
