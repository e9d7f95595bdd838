"""One Toolbox: its settings and catalog, its child manifests, its addresses, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from toolbox_mcp.facade.catalog import Catalog, Credential, with_credentials
from toolbox_mcp.facade.models import TelemetryConfig
from toolbox_mcp.facade.sources import writes_to_memory
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.kinds import AUTH_SERVICE, TOOLSET
from toolbox_operator.api.names import MCP_PORT, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import CATALOG_TOO_LARGE, INVALID, Readiness, readiness_of
from toolbox_operator.api.references import FieldFromSecret
from toolbox_operator.api.toolbox import SettingsSpec, TelemetrySpec, WorkloadSpec
from toolbox_operator.render import access
from toolbox_operator.render.catalog import PackedCatalog, check_entries, pack, with_last_good
from toolbox_operator.render.children import build_children
from toolbox_operator.render.children.deployment import (
    data_roots,
    most_pods,
    scaling_warnings,
    template_digest,
)
from toolbox_operator.render.children.network import admitted, exposure_warnings, external_url
from toolbox_operator.render.contents import Contents, authors_entries
from toolbox_operator.render.entries import CatalogEntry, blank_restriction, keyed_digest, parse_spec
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.secrets import (
    FOR_ADMINS,
    SecretResolver,
    credential,
    from_secrets,
    with_literals_moved,
)

SETTINGS_KEYS = frozenset(field.alias or name for name, field in SettingsSpec.model_fields.items())
_OTLP_REFERENCES = ("headersSecretRef", "caSecretRef")


@dataclass(frozen=True, slots=True)
class RenderedToolbox:
    target: Object
    url: str
    package: PackedCatalog
    children: Sequence[Mapping[str, Any]] = field(repr=False)
    template: str
    """The digest of the pod template."""
    min_replicas: int
    """The fewest pods that its autoscaler allows, or 0."""
    suspended: bool
    problem: Readiness | None
    details: Mapping[str, Any]
    """Its status fields that do not depend on pods."""
    checked: Catalog = field(repr=False)

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def entries(self) -> Mapping[str, CatalogEntry]:
        return self.package.entries

    @property
    def revision(self) -> str:
        return self.package.catalog.revision

    def url_of(self, entry: CatalogEntry) -> str:
        return f"{self.url}/mcp/{entry.name}" if entry.kind == "group" else f"{self.url}/mcp"


def render_toolbox(
    toolbox: Object,
    contents: Contents,
    rules: access.NamespaceAccess,
    environment: Environment,
    previous: RenderedToolbox | None,
) -> RenderedToolbox:
    fields = _with_defaults(toolbox, environment.toolbox_defaults)
    settings = {key: value for key, value in fields.items() if key in SETTINGS_KEYS}
    spec, invalid = _workload({key: value for key, value in fields.items() if key not in SETTINGS_KEYS})
    seed, audience = environment.seeds.get(toolbox.name, ""), _service_host(toolbox)
    resolver = contents.resolver

    services = [
        access.render_auth_service(e, audience, resolver, environment) for e in contents.of(AUTH_SERVICE)
    ]
    policies, lost_sign_in = rules.policies_of(toolbox), rules.lost_sign_in(toolbox, spec)
    mode = rules.mode_of(toolbox, spec, settings.get("access"))
    shut = [
        *(each.problem for each in lost_sign_in),
        access.nobody_allowed(policies) if mode == "Policy" else None,
    ]
    spec, unexposed = access.permitted_exposure(spec, settings, services)
    if mode == "Policy":
        settings["access"] = mode
    warnings = [*exposure_warnings(spec, settings, services), *scaling_warnings(spec)]
    url = f"{'https' if spec.tls else 'http'}://{_service_host(toolbox)}:{MCP_PORT}"
    outside_url = external_url(spec, settings)
    settings = {"publicUrl": outside_url or url} | settings
    own = rules.with_targets(_settings_entry(toolbox, settings, spec.config_from, seed, resolver))
    if blank := blank_restriction(toolbox):
        own = own.mark_invalid(blank)
    admins = [own, *services, *policies, *lost_sign_in]

    pinned = _pinned_toolsets(admins, contents)
    entries = [*admins, *authors_entries(toolbox.name, spec, contents, pinned)]
    if most_pods(spec) > 1:
        entries = [_for_several_pods(each, toolbox) for each in entries]
    roots = data_roots(spec)
    sandbox = environment.sandbox or Sandbox(Path("/data"), True, tuple(map(Path, roots)))
    moved = (with_literals_moved(each, seed) for each in entries)
    digested = [each if each.digest else each.with_digest(seed) for each in moved]
    judged, checked = check_entries(digested, sandbox, previous.checked if previous else None)
    judged = with_last_good(judged, environment.last_good.get(toolbox.name, {}), sandbox, checked)
    package = pack(judged | _kept_for_policies(judged, pinned), pinned, roots, seed)

    if dropped := sum(e.problem.reason == CATALOG_TOO_LARGE for e in package.entries.values() if e.problem):
        warnings.append(f"the catalog is full, and {dropped} of the newest objects are left out")

    children = build_children(toolbox, spec, package, checked, seed, environment)
    details = {
        "url": f"{url}/mcp",
        "externalUrl": outside_url and f"{outside_url}/mcp",
        "audience": audience,
        "access": mode,
        "admits": admitted(toolbox, spec),
        "revision": package.catalog.revision,
        "tools": sum(each.kind == "tool" for each in package.catalog.documents),
        "warnings": warnings or None,
    }
    problems = [invalid, judged[toolbox.id].problem, _certificate_problem(spec, resolver), unexposed, *shut]
    return RenderedToolbox(
        target=toolbox,
        url=url,
        package=package,
        children=children,
        template=template_digest(children),
        min_replicas=spec.autoscaling.min_replicas if spec.autoscaling else 0,
        suspended=spec.suspend,
        problem=next(filter(None, problems), None),
        details={key: value for key, value in details.items() if value is not None},
        checked=checked,
    )


def _with_defaults(toolbox: Object, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Either way of setting the number of pods replaces a default for the other as well."""
    own = {key: value for key, value in toolbox.spec.items() if value is not None}
    sizes = {"replicas", "autoscaling"}
    replaced = sizes if sizes & own.keys() else set()
    return {key: value for key, value in defaults.items() if key not in replaced} | own


def _workload(fields: Mapping[str, Any]) -> tuple[WorkloadSpec, Readiness | None]:
    """The CRD has the same rules, so only a file can break them. Nothing is applied for such a Toolbox."""
    try:
        return parse_spec(WorkloadSpec, fields), None
    except Exception as error:
        return WorkloadSpec(suspend=True), readiness_of(error)


def _for_several_pods(entry: CatalogEntry, toolbox: Object) -> CatalogEntry:
    if entry.kind != "source" or entry.problem or not writes_to_memory(entry.body):
        return entry
    message = (
        f"each pod of the Toolbox {toolbox.name} would have a database of its own in memory, and miss the "
        "others' writes; set readOnly: true, or give the Toolbox replicas: 1 and no autoscaling"
    )
    return entry.left_out(Readiness(INVALID, message))


def _pinned_toolsets(admins: Sequence[CatalogEntry], contents: Contents) -> set[str]:
    """A rule about a Toolset means its members, so the server must know them whatever the selector says."""
    targeted = access.targeted_toolsets(admins)
    served = contents.names.by_kind.get(TOOLSET.name, {})
    return {f"{TOOLSET.name}/{name}" for name, served_name in served.items() if served_name in targeted}


def _kept_for_policies(entries: Mapping[str, CatalogEntry], pinned: set[str]) -> dict[str, CatalogEntry]:
    """The server serves no invalid Toolset, but still applies the rules about it to its members."""
    left_out = (entries[id] for id in pinned if not entries[id].shipped and entries[id].body)
    return {e.id: replace(e, shipped=True) for e in left_out if e.problem and e.problem.reason == INVALID}


def _certificate_problem(spec: WorkloadSpec, resolver: SecretResolver) -> Readiness | None:
    if spec.tls is None:
        return None
    try:
        for key in ("tls.crt", "tls.key"):
            resolver.read(spec.tls.secret_ref.name, key, FOR_ADMINS)
    except Exception as error:
        return replace(readiness_of(error), path=("tls", "secretRef"))
    return None


def _service_host(toolbox: Object) -> str:
    """Also the audience of the Toolbox's ServiceAccount tokens."""
    return f"{child_name(toolbox.name)}.{toolbox.metadata.namespace}.svc"


def _settings_entry(
    toolbox: Object,
    fields: Mapping[str, Any],
    config_from: Sequence[FieldFromSecret],
    seed: str,
    resolver: SecretResolver,
) -> CatalogEntry:
    """The hot-reloaded fields. Faulty telemetry is dropped, so that calls go on. Other faults fail closed."""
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
