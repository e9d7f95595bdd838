"""A Source as catalog entries, with its values from Secrets."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.facade.catalog import Credential, with_credentials
from toolbox_mcp.facade.sources import OpenAIModelConfig, is_native_model
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import INVALID, PENDING, NotReady, Readiness, readiness_of
from toolbox_operator.api.source import LoginRef, RowRules, SourceSpec, SourceTls
from toolbox_operator.render.entries import CatalogEntry, body_of, parse_spec, spec_of
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import (
    LoginRequest,
    RowAccess,
    admin_secret,
    check_offline,
    login_request,
)
from toolbox_operator.render.secrets import (
    FOR_AUTHORS,
    SecretResolver,
    credential,
    from_secrets,
    without_values,
)
from toolbox_operator.render.served_names import ServedNames

_MODELS = "embeddingModels"
_IDENTITY = "rowIdentity"


@dataclass(frozen=True, slots=True)
class RenderedSource:
    entry: CatalogEntry
    embedding_models: list[CatalogEntry] = field(default_factory=list)
    login: LoginRequest | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    """What its status says of the managed login."""


def render_source(
    source: Object, names: ServedNames, resolver: SecretResolver, environment: Environment
) -> RenderedSource:
    try:
        return _render(source, names, resolver, environment)
    except Exception as error:
        return RenderedSource(CatalogEntry(source.id, "source", source).left_out(readiness_of(error)))


def _render(
    source: Object, names: ServedNames, resolver: SecretResolver, environment: Environment
) -> RenderedSource:
    spec = spec_of(SourceSpec, source)
    body = body_of(source, without=("credentials", "configFrom", "tls", _MODELS))
    if spec.tls and spec.tls.mode:
        body["tls"] = {"mode": spec.tls.mode}
    if spec.type == "duckdb":
        # Where this is left out, a pod of the previous release reads every data volume.
        body.setdefault("allowedDirectories", [])
    if spec.claim_settings:
        # A pod of the previous release would serve tables that have no policy. This field stops it.
        body.setdefault("sharedTables", [])
    values = [*_tls(spec.tls, resolver)] if spec.tls else []
    if spec.credentials and spec.credentials.secret_ref:
        values += _login(spec.credentials.secret_ref, resolver, has_user="user" in body)
    whole = with_credentials(body | {_MODELS: dict(spec.embedding_models)}, values)
    values += from_secrets(spec.config_from, whole, resolver, FOR_AUTHORS)
    models = [
        _embedding_model(source, name, fields, values) for name, fields in spec.embedding_models.items()
    ]
    values = [each for each in values if each.path[0] != _MODELS]
    request, kept = None, {}
    if managed := spec.credentials and spec.credentials.managed:
        if resolver.stand_ins:
            check_offline(source, managed, body, admin_secret(source, resolver, environment))
        else:
            try:
                secret, whole = admin_secret(source, resolver, environment), with_credentials(body, values)
                request = login_request(source, managed, whole, secret, environment.cluster_id)
            except NotReady as fault:
                raise NotReady(
                    fault.readiness.reason, without_values(str(fault), values), "credentials"
                ) from None
            kept = resolver.login_record(source)
            if awaited := _awaited(request, kept):
                entry = CatalogEntry(source.id, "source", source).left_out(Readiness(PENDING, awaited))
                return RenderedSource(entry, [], request)
        values += credential(("user",), kept.get("username")) + credential(
            ("password",), kept.get("password")
        )
        if managed.rows:
            body[_IDENTITY] = _row_identity(managed.rows, kept)
            values = [each for each in values if each.path[0] != _IDENTITY]
            values += credential((_IDENTITY, "key"), kept.get("signing_key", "stand-in"))
    entry = CatalogEntry(
        source.id,
        "source",
        source,
        names.in_source(body),
        tuple(values),
        warnings=tuple(_model_faults(models)),
    )
    return RenderedSource(entry, models, request, _login_details(kept))


def _awaited(request: LoginRequest, record: Mapping[str, str]) -> str:
    """Pods get a login only while its grants are known to hold the present exclusions and filters."""
    if not {"username", "password"} <= record.keys():
        return "the operator is creating the managed login"
    is_enforced = request.access.restrictions_digest in ("", record.get("enforced"))
    if request.access.rows and not (is_enforced and "signing_key" in record):
        return "the operator is putting the row filters in place"
    return "" if is_enforced else "the operator is withholding the excluded columns from the managed login"


def _row_identity(rules: RowRules, record: Mapping[str, str]) -> dict[str, Any]:
    """The schema that holds the operator's functions is named after the group."""
    identity = {"functionsIn": record.get("group", "stand_in"), "claims": RowAccess.of(rules).claims}
    return identity | ({"authService": rules.auth_service} if rules.auth_service else {})


def _login_details(record: Mapping[str, str]) -> dict[str, Any]:
    rotated_at = record.get("rotated_at", "")
    return {
        "rotatedAt": rotated_at and f"{rotated_at[:19]}Z",
        "withheld": json.loads(record.get("withheld", "[]")),
    }


def _login(reference: LoginRef, resolver: SecretResolver, has_user: bool) -> Iterator[Credential]:
    yield from credential(("password",), resolver.read(reference.name, reference.password_key, FOR_AUTHORS))
    if not has_user:
        yield from credential(("user",), resolver.read(reference.name, reference.username_key, FOR_AUTHORS))


def _tls(tls: SourceTls, resolver: SecretResolver) -> Iterator[Credential]:
    if ca := tls.ca_secret_ref:
        yield from credential(("tls", "ca"), resolver.read(ca.name, ca.key, FOR_AUTHORS))
    if pair := tls.cert_secret_ref:
        yield from credential(("tls", "cert"), resolver.read(pair.name, "tls.crt", FOR_AUTHORS))
        yield from credential(("tls", "key"), resolver.read(pair.name, "tls.key", FOR_AUTHORS))


def _embedding_model(
    source: Object, name: str, fields: Mapping[str, object], values: list[Credential]
) -> CatalogEntry:
    own = tuple(Credential(e.path[2:], e.value) for e in values if tuple(e.path[:2]) == (_MODELS, name))
    keys = {*fields, *(each.path[0] if each.path else "name" for each in own)}
    if keys & {"kind", "name"}:
        raise NotReady(INVALID, f"embedding model {name} takes neither kind nor name", _MODELS, name)
    return CatalogEntry(
        f"{source.id}#model:{name}", "embeddingModel", source, {**fields, "name": name}, own, source.id
    )


def _model_faults(models: Iterable[CatalogEntry]) -> Iterator[str]:
    """A model has no status of its own, and its Source works without it."""
    for model in models:
        if is_native_model(fields := with_credentials(model.body, model.credentials)):
            try:
                parse_spec(OpenAIModelConfig, fields)
            except Exception as error:
                fault = without_values(readiness_of(error).message, model.credentials)
                yield f"embedding model {model.name}: {fault}"
