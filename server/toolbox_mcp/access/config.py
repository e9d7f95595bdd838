"""How auth services, access policies, rate limits and the audit log are declared."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from toolbox_mcp.access.conditions import MAX_CONDITION_LENGTH, compile_condition
from toolbox_mcp.plugin import Duration, Model, Secret, Text
from toolbox_mcp.plugin.model import Restriction


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("must be an http or https URL with no user name or password in it")
    return url


def _check_store_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("must hold no user name, password or options; set username and password beside it")
    found = re.fullmatch(
        r"(?:redis|valkey)s?://(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?(?:/[0-9]{0,5})?", url
    )
    if not found or int(found[1] or 0) > 65535:
        raise ValueError("must be redis://HOST[:PORT][/DATABASE], or rediss:// for TLS")
    return url


def _check_certificates(pem: str) -> str:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, TypeError):
        raise ValueError("must hold one or more certificates in PEM form") from None
    return pem


def _check_name(name: str) -> str:
    if "*" in name and name != "*":
        raise ValueError("must be a whole name, or * alone; select by labels or toolsets for a family")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
Url = Annotated[str, Field(max_length=2048), AfterValidator(_check_url)]
Certificates = Annotated[str, AfterValidator(_check_certificates)]
# RFC 6749's scope-token, which is safe inside a quoted challenge.
Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]


class AuthServiceConfig(Model):
    """The fields of every auth service."""

    name: str = Field(min_length=1, description="Tools refer to this; its header is <name>_token.")
    type: str = Field(description="The kind of provider: generic, google or kubernetes.")
    mcp_enabled: bool = Field(
        False,
        description="Every request needs an Authorization: Bearer token from this or another such service. "
        "Default false, and true for the kubernetes type.",
    )
    scopes_required: tuple[Scope, ...] = Field((), description="Scopes that every token must have.")
    scopes_advertised: tuple[Scope, ...] | None = Field(
        None, description="Scopes that clients should ask the provider for. Default: scopesRequired."
    )
    audiences: tuple[Annotated[Text, Field(min_length=1)], ...] = Field(
        (), description="Further audiences that a token may be for."
    )
    refuse_id_tokens: bool = Field(False, description="Accept a JWT only if it is marked as an access token.")
    groups_claim: str = Field(
        "groups", description="The claim that lists the caller's groups. Dots reach into nested claims."
    )


class GenericConfig(AuthServiceConfig):
    """Any OpenID Connect or OAuth 2 provider."""

    audience: Text = Field(min_length=1, description="A token's aud claim must include this.")
    audience_claim: Literal["aud", "client_id"] = Field(
        "aud", description="The claim that holds the audience. Cognito's access tokens need client_id."
    )
    issuers: tuple[Annotated[str, Field(min_length=1)], ...] = Field(
        (), description="Further iss values that the provider's keys sign for, such as Entra ID's v1 issuer."
    )
    authorization_server: Url = Field(description="The issuer's URL; its metadata leads to its keys.")
    ca: Certificates | None = Field(None, description="PEM certificates that sign the provider's own.")
    introspection_endpoint: Url | None = Field(
        None, description="Where opaque tokens are checked. Default: the one in the provider's metadata."
    )
    introspection_method: Literal["POST", "GET"] = Field("POST", description="How the token is sent there.")
    introspection_param_name: str = Field("token", description="The parameter that carries the token.")
    introspection_client_id: Text | None = Field(None, description="The client that introspects.")
    introspection_client_secret: Secret | None = Field(None, description="That client's secret.")

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        if (self.introspection_client_id is None) != (self.introspection_client_secret is None):
            raise ValueError("set both introspectionClientId and introspectionClientSecret, or neither")
        return self


class GoogleConfig(AuthServiceConfig):
    """Sign in with Google."""

    client_id: Text | None = Field(None, description="The OAuth client that tokens are issued to.")
    audience: Text | None = Field(None, description="A token's aud claim must be this. Default: clientId.")

    @model_validator(mode="after")
    def _check_audience(self) -> Self:
        if not (self.audience or self.client_id):
            raise ValueError("set clientId or audience, or a token for any application would pass")
        return self


class KubernetesConfig(AuthServiceConfig):
    """Projected ServiceAccount tokens. The operator fills in `issuer`, `keys` and `audience`."""

    mcp_enabled: bool = Field(True, description=AuthServiceConfig.model_fields["mcp_enabled"].description)
    audience: Text = Field(min_length=1, description="The audience that pods request their token for.")
    issuer: str = Field(min_length=1, description="The cluster's ServiceAccount issuer.")
    keys: str = Field(description="The JSON text that the API server serves at /openid/v1/jwks.")

    @field_validator("keys")
    @classmethod
    def _check_keys(cls, keys: str) -> str:
        from toolbox_mcp.access.keys import parse_keys

        parse_keys(keys)
        return keys


AUTH_SERVICE_TYPES: Mapping[str, type[AuthServiceConfig]] = {
    "generic": GenericConfig,
    "google": GoogleConfig,
    "kubernetes": KubernetesConfig,
}


class _Selector(Restriction):
    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if all(value is None for value in vars(self).values()):
            raise ValueError("is empty; set a field, or remove the entry")
        return self


OR_UNKNOWN = "orUnknown"
"""The operator marks a deny rule's subject with this. A 0.1 server would let in a caller who lacks the token
or claim, but it refuses the policy's targets when it meets a field that it does not know."""


class Subject(_Selector):
    """Callers. One token must satisfy every field that is set."""

    authenticated: bool | None = Field(
        None, description="True matches any verified caller, and false one with no token."
    )
    auth_service: str | None = Field(
        None, description="The AuthService that verified the token. With several, claims and groups need it."
    )
    claims: Mapping[str, Text] | None = Field(
        None, min_length=1, description="Each claim has this value, or is a list that holds it."
    )
    groups: tuple[Text, ...] | None = Field(None, min_length=1, description="The caller is in one of these.")
    service_accounts: tuple[Annotated[str, Field(pattern=r"^[a-z0-9-]+/([a-z0-9.-]+|\*)$")], ...] | None = (
        Field(None, min_length=1, description="The caller is one of these: namespace/name or namespace/*.")
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_mark(cls, fields: Any) -> Any:
        return (
            {key: fields[key] for key in fields if key != OR_UNKNOWN} if isinstance(fields, dict) else fields
        )

    @model_validator(mode="after")
    def _check_anonymous(self) -> Self:
        about_token = self.auth_service or self.claims or self.groups or self.service_accounts
        if self.authenticated is False and about_token:
            raise ValueError("authenticated: false means no token, so it goes with no other field")
        return self

    @property
    def names_service(self) -> bool:
        """Only a kubernetes service vouches for a ServiceAccount."""
        return bool(self.auth_service or self.service_accounts)


class TargetSelector(_Selector):
    """Tools, prompts and resources. Every field that is set must match; the first three count as one."""

    tools: tuple[Name, ...] | None = Field(None, min_length=1, description="Tools by name; * is all.")
    prompts: tuple[Name, ...] | None = Field(None, min_length=1, description="Prompts by name; * is all.")
    resources: tuple[Name, ...] | None = Field(
        None, min_length=1, description="Resources and resource templates by name; * is all."
    )
    toolsets: tuple[Name, ...] | None = Field(
        None, min_length=1, description="Members of these toolsets, on whatever route; * is any."
    )
    sources: tuple[Name, ...] | None = Field(None, min_length=1, description="What runs on these; * is any.")
    labels: Mapping[str, Text] | None = Field(None, min_length=1, description="What has all these labels.")
    read_only: bool | None = Field(
        None, description="Whether the server knows that it cannot write. Annotations do not count."
    )


class Scoped(Restriction):
    """A rule about some callers' use of some targets."""

    subjects: tuple[Subject, ...] | None = Field(
        None, min_length=1, description="Callers that match any entry. Unset is everyone, even anonymous."
    )
    targets: tuple[TargetSelector, ...] | None = Field(
        None, min_length=1, description="Applies to whatever matches any entry. Unset is everything."
    )


class AccessRule(Scoped):
    """Allows or denies a call when its subjects, targets and condition all match."""

    subjects: tuple[Subject, ...] | None = Field(
        None,
        min_length=1,
        description="Callers that match any entry. Allow rules need it; in a deny rule, unset is everyone.",
    )
    name: str | None = Field(None, description="Shown in audit records. Default: its position, from 0.")
    effect: Literal["allow", "deny"] = Field(description="A matching deny beats every allow.")
    condition: str | None = Field(
        None,
        max_length=MAX_CONDITION_LENGTH,
        description=(
            "A CEL expression over claims, arguments and target. "
            "If it cannot be evaluated, a deny rule matches and an allow rule does not."
        ),
    )

    @field_validator("condition")
    @classmethod
    def _check_condition(cls, condition: str) -> str:
        compile_condition(condition)
        return condition


class AccessPolicyConfig(Model):
    """Who may use what."""

    name: str = Field(min_length=1, description="Shown in audit records.")
    description: Text = Field("", description="Why the policy exists.")
    dry_run: bool = Field(False, description="Change no decision; log those that the policy would change.")
    rules: tuple[AccessRule, ...] = Field(min_length=1, description="The rules; their order does not matter.")


class RateLimitConfig(Scoped):
    """How often calls may be made. Without sharedState, each replica counts for itself."""

    name: str | None = Field(None, description="Shown in audit records. Default: its position, from 0.")
    requests: int = Field(ge=1, le=1_000_000_000, description="How many calls fit in one period.")
    period: Duration = Field(60.0, description="The period. Default 1m.")
    per: tuple[Literal["caller", "tool"], ...] = Field(
        ("caller",), description="What gets a count of its own: caller, tool, both, or [] for one count."
    )


class SharedStateConfig(Model):
    """A Valkey or Redis server that the replicas share."""

    url: Annotated[str, AfterValidator(_check_store_url)] = Field(
        description="redis://HOST[:PORT][/DATABASE], or rediss:// for TLS. A password is set apart from it."
    )
    username: Text | None = Field(None, description="The ACL user. Default: the server's default user.")
    password: Secret | None = Field(None, description="That user's password.")
    ca: Certificates | None = Field(None, description="PEM certificates that sign the server's own.")

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme in ("rediss", "valkeys")

    @model_validator(mode="after")
    def _check_ca(self) -> Self:
        if self.ca and not self.uses_tls:
            raise ValueError("ca is for TLS; start the url with rediss://")
        return self


class AuditConfig(Model):
    """The audit log: one record for each call and refusal."""

    enabled: bool = Field(True, description="Write the records.")
    arguments: bool = Field(False, description="Include argument values. Secure ones are never included.")
    statements: bool = Field(False, description="Include SQL that the caller wrote, whole.")
    required: bool = Field(
        False, description="Refuse reads too, and not only writes, while the log cannot be written."
    )

    @model_validator(mode="after")
    def _check_required(self) -> Self:
        if self.required and not self.enabled:
            raise ValueError("the audit log cannot be both required and off; remove one of the two")
        return self
