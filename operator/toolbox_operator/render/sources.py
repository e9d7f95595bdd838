"""A Source as catalog entries, with its values from Secrets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from toolbox_mcp.catalog.rendered import Credential, with_credentials
from toolbox_operator.api.names import LOGIN_SECRET_PREFIX
from toolbox_operator.api.objects import Object
from toolbox_operator.api.source import LoginRef, SourceSpec, SourceTls
from toolbox_operator.render.credentials import credential, from_secrets, scrubbed
from toolbox_operator.render.entries import Entry, body_of, parse_spec
from toolbox_operator.render.grants import login_request
from toolbox_operator.render.managed import LoginRequest
from toolbox_operator.render.secrets import FOR_AUTHORS, FOR_LOGINS, Vault, text_of
from toolbox_operator.render.verdicts import PENDING, Refusal, Verdict, verdict_of

_MODELS = "embeddingModels"
_LOGIN_KEYS = ("username", "password")


@dataclass(frozen=True, slots=True)
class RenderedSource:
    entry: Entry
    embedding_models: list[Entry] = field(default_factory=list)
    login: LoginRequest | None = None


def render_source(
    source: Object, vault: Vault, records: Mapping[str, Object], cluster: str
) -> RenderedSource:
    """`records` are the Secrets of managed logins, by name."""
    try:
        return _render(source, vault, records.get(LOGIN_SECRET_PREFIX + source.name), cluster)
    except Exception as error:
        return RenderedSource(Entry(source.id, "source", source).left_out(verdict_of(error)))


def _render(source: Object, vault: Vault, record: Object | None, cluster: str) -> RenderedSource:
    spec = parse_spec(SourceSpec, source.spec)
    body = body_of(source, without=("credentials", "configFrom", "tls", _MODELS))
    if spec.tls and spec.tls.mode:
        body["tls"] = {"mode": spec.tls.mode}
    values = [*_tls(spec.tls, vault)] if spec.tls else []
    if spec.credentials and spec.credentials.secret_ref:
        values += _login(spec.credentials.secret_ref, vault, has_user="user" in body)
    whole = with_credentials(body | {_MODELS: dict(spec.embedding_models)}, values)
    values += from_secrets(spec.config_from, whole, vault, FOR_AUTHORS)
    models = [
        _embedding_model(source, name, fields, values) for name, fields in spec.embedding_models.items()
    ]
    values = [each for each in values if each.path[0] != _MODELS]
    request, login = None, {}
    if managed := spec.credentials and spec.credentials.managed:
        if vault.stand_ins:
            vault.find(managed.admin_secret_ref.name, FOR_LOGINS)
            login = dict.fromkeys(_LOGIN_KEYS)
        else:
            try:
                request = login_request(source, managed, with_credentials(body, values), vault, cluster)
            except Refusal as refusal:
                raise Refusal(refusal.verdict.reason, scrubbed(str(refusal), values), "credentials") from None
            login = {key: text_of(record, key) for key in _LOGIN_KEYS if key in record.data} if record else {}
        if len(login) < len(_LOGIN_KEYS):
            waiting = Verdict(PENDING, "the operator is creating the managed login")
            return RenderedSource(Entry(source.id, "source", source).left_out(waiting), [], request)
        values += credential(("user",), login["username"]) + credential(("password",), login["password"])
    return RenderedSource(Entry(source.id, "source", source, body, tuple(values)), models, request)


def _login(reference: LoginRef, vault: Vault, has_user: bool) -> Iterator[Credential]:
    yield from credential(("password",), vault.read(reference.name, reference.password_key, FOR_AUTHORS))
    if not has_user:
        yield from credential(("user",), vault.read(reference.name, reference.username_key, FOR_AUTHORS))


def _tls(tls: SourceTls, vault: Vault) -> Iterator[Credential]:
    if ca := tls.ca_secret_ref:
        yield from credential(("tls", "ca"), vault.read(ca.name, ca.key, FOR_AUTHORS))
    if pair := tls.cert_secret_ref:
        yield from credential(("tls", "cert"), vault.read(pair.name, "tls.crt", FOR_AUTHORS))
        yield from credential(("tls", "key"), vault.read(pair.name, "tls.key", FOR_AUTHORS))


def _embedding_model(
    source: Object, name: str, fields: Mapping[str, object], values: list[Credential]
) -> Entry:
    own = tuple(Credential(e.path[2:], e.value) for e in values if tuple(e.path[:2]) == (_MODELS, name))
    keys = {*fields, *(each.path[0] if each.path else "name" for each in own)}
    if keys & {"kind", "name"}:
        raise Refusal("Invalid", f"embedding model {name} takes neither kind nor name", _MODELS, name)
    return Entry(
        f"{source.id}#model:{name}", "embeddingModel", source, {**fields, "name": name}, own, source.id
    )
