"""The spec of a Source."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from toolbox_mcp.facade.models import SOURCE_TYPES, TlsConfig
from toolbox_mcp.facade.sources import MANAGED_LOGIN_TYPES, TLS_TYPES
from toolbox_mcp.plugin import Duration, Model, SourceConfig
from toolbox_operator.api.fields import Spec, alternatives, at_most_one, borrowed, exactly_one
from toolbox_operator.api.references import CaRef, ConfigFrom, FreeForm, SecretRef

_Identifier = Annotated[str, Field(min_length=1, max_length=128)]
_ColumnName = Annotated[str, Field(max_length=256, pattern=r"^[^.]+(\.[^.]+){1,2}$")]
_HAS_ROWS = "has(self.credentials) && has(self.credentials.managed) && has(self.credentials.managed.rows)"
_NOT_IN_SPEC = ("name", "password", "tls", "row_identity")


class LoginRef(SecretRef):
    username_key: str = Field(
        "username", description="The key of the user name. Not read if spec.user is set."
    )
    password_key: str = Field("password", description="The key of the password.")


class AdminSecretRef(SecretRef):
    namespace: str | None = Field(
        None,
        pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        description="Another namespace than the Source's, which the Secret must then list.",
    )


class TableWrite(Model):
    table: _Identifier = Field(description="As table or schema.table. The admin Secret must list it.")
    privileges: tuple[Literal["INSERT", "UPDATE", "DELETE"], ...] = Field(
        min_length=1, max_length=3, description="What the login may do to it."
    )
    columns: tuple[_Identifier, ...] = Field(
        (), min_length=1, max_length=200, description="The only columns to INSERT or UPDATE. Default: all."
    )


class RowFilter(Spec):
    rules_in_cel = exactly_one("column", "through") | {
        "has(self.column) == has(self.claim)": "column and claim go together; set both or neither"
    }

    table: _Identifier = Field(description="As table or schema.table. The admin Secret must list it.")
    column: _Identifier | None = Field(None, description="The column that must equal the claim.")
    claim: _Identifier | None = Field(
        None, description="A claim of the caller's token. A list in it means any of them."
    )
    through: _Identifier | None = Field(
        None, description="A foreign key to a filtered table. A row belongs to whoever has the row it names."
    )


class RowRules(Model):
    auth_service: str | None = Field(
        None, description="The auth service whose tokens supply the claims. Needed when there are several."
    )
    filters: tuple[RowFilter, ...] = Field(
        min_length=1, max_length=200, description="A row must pass every filter on its table."
    )
    shared: tuple[_Identifier, ...] = Field(
        (), max_length=1000, description="Tables of which every caller sees all rows. Others are withheld."
    )


class ManagedLogin(Spec):
    rules_in_cel = at_most_one("schemas", "tables")

    admin_secret_ref: AdminSecretRef = Field(description="A login that may create users, labelled admin.")
    schemas: tuple[_Identifier, ...] = Field(
        (),
        min_length=1,
        max_length=100,
        description="Schemas to grant whole, with tables created later. Default: the default schema.",
    )
    tables: tuple[_Identifier, ...] = Field(
        (), min_length=1, max_length=1000, description="Grant only these, each as table or schema.table."
    )
    exclude: tuple[_ColumnName, ...] = Field(
        (), max_length=1000, description="Columns to withhold, each as table.column or schema.table.column."
    )
    write: tuple[TableWrite, ...] = Field((), max_length=100, description="What the login may change.")
    rows: RowRules | None = Field(None, description="(postgres) Show each caller only their own rows.")
    rotate_every: Duration | None = Field(
        None, description="How often to change the login, such as 720h. Default: only when asked."
    )
    deletion_policy: Literal["Retain", "Drop"] = Field(
        "Retain", description="When the Source is deleted, Retain disables the users and Drop removes them."
    )


class Credentials(Spec):
    rules_in_cel = exactly_one("secretRef", "managed")

    secret_ref: LoginRef | None = Field(None, description="A login of your own, in a Secret labelled source.")
    managed: ManagedLogin | None = Field(
        None, description="A login with few rights that the operator creates and rotates."
    )


class SourceTls(borrowed(TlsConfig, without=("ca", "cert", "key"))):  # type: ignore[misc]
    ca_secret_ref: CaRef | None = Field(
        None, description="The authorities to trust, in a Secret labelled ca or source. Default the system's."
    )
    cert_secret_ref: SecretRef | None = Field(
        None, description="The client certificate, as tls.crt and tls.key in a Secret labelled source."
    )


class SourceSpec(borrowed(SourceConfig, SOURCE_TYPES, without=_NOT_IN_SPEC)):  # type: ignore[misc]
    """A database or API that Tools run on."""

    rules_in_cel = {  # noqa: RUF012
        "!has(self.credentials) || !has(self.credentials.managed)"
        f" || self.type in {list(MANAGED_LOGIN_TYPES)}": (
            f"credentials.managed needs the type {alternatives(MANAGED_LOGIN_TYPES)}"
        ),
        "!(has(self.readOnly) && self.readOnly && has(self.credentials) && has(self.credentials.managed)"
        " && has(self.credentials.managed.write) && size(self.credentials.managed.write) > 0)": (
            "set readOnly or credentials.managed.write, not both"
        ),
        f"!({_HAS_ROWS}) || self.type == 'postgres'": (
            "credentials.managed.rows needs the type postgres, since MySQL has no row security"
        ),
        f"!({_HAS_ROWS} && has(self.claimSettings) && size(self.claimSettings) > 0)": (
            "set claimSettings or credentials.managed.rows, not both"
        ),
    }

    read_only: bool | None = Field(
        None,
        description="Refuse every write, or with false allow all. "
        "By default, fixed statements may write and SQL that a caller writes may not.",
    )
    credentials: Credentials | None = Field(None, description="The user and password.")
    tls: SourceTls | None = Field(None, description=f"({', '.join(TLS_TYPES)}) Encryption of the connection.")
    config_from: ConfigFrom = ()
    config: FreeForm = Field(
        {}, description="Further fields of a delegated or plugin type, as in a tools.yaml."
    )
    embedding_models: Mapping[str, FreeForm] = Field(
        {}, description="Embedding models by name, as in a tools.yaml, for parameters with embeddedBy."
    )
