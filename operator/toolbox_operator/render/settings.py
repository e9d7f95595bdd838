"""A Toolbox's hot-reloaded fields as the catalog's `settings` entry."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolbox_mcp.facade.catalog import Credential, with_credentials
from toolbox_mcp.facade.models import TelemetryConfig
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import Readiness, readiness_of
from toolbox_operator.api.references import FieldFromSecret
from toolbox_operator.api.toolbox import SettingsSpec, TelemetrySpec
from toolbox_operator.render.entries import CatalogEntry, keyed_digest, parse_spec
from toolbox_operator.render.secrets import FOR_ADMINS, SecretResolver, credential, from_secrets

SETTINGS_KEYS = frozenset(field.alias or name for name, field in SettingsSpec.model_fields.items())
_OTLP_REFERENCES = ("headersSecretRef", "caSecretRef")


def render_settings(
    toolbox: Object,
    fields: Mapping[str, Any],
    config_from: Sequence[FieldFromSecret],
    seed: str,
    resolver: SecretResolver,
) -> CatalogEntry:
    """Faulty telemetry is dropped, so that calls go on. Any other fault ships, and fails closed."""
    body = {"resultFormat": "array"} | {key: value for key, value in fields.items() if key != "telemetry"}
    state_key = keyed_digest(seed, "state") + keyed_digest(seed, "key") if seed else "stand-in"
    values, problem = [Credential(("stateKey",), state_key)], None
    if "telemetry" in fields:
        try:
            body["telemetry"], secret_parts = _telemetry(fields["telemetry"], resolver)
            values += [Credential(("telemetry", *each.path), each.value) for each in secret_parts]
        except Exception as error:
            cause = readiness_of(error)
            problem = Readiness(cause.reason, f"telemetry is off: {cause.message}", ("telemetry",))
    entry = CatalogEntry(toolbox.id, "settings", toolbox, body, tuple(values), problem=problem)
    try:
        referenced = from_secrets(
            config_from, body, resolver, FOR_ADMINS, only_under=["screening", "sharedState"]
        )
        return replace(entry, credentials=(*values, *referenced))
    except Exception as error:
        return entry.mark_invalid(readiness_of(error))


def _telemetry(
    fields: Mapping[str, Any], resolver: SecretResolver
) -> tuple[Mapping[str, Any], list[Credential]]:
    otlp = parse_spec(TelemetrySpec, fields).otlp
    if otlp is None:
        return fields, []
    values = []
    if headers := otlp.headers_secret_ref:
        for name, value in resolver.read_all(headers.name, FOR_ADMINS).items():
            values += credential(("otlp", "headers", name), value)
    if ca := otlp.ca_secret_ref:
        values += credential(("otlp", "ca"), resolver.read(ca.name, ca.key, FOR_ADMINS))
    body = {
        **fields,
        "otlp": {key: each for key, each in fields["otlp"].items() if key not in _OTLP_REFERENCES},
    }
    parse_spec(TelemetryConfig, with_credentials(body, values))
    return body, values
