"""Whether a Toolbox may be reached from outside the cluster, and at what addresses."""

from collections.abc import Iterable, Mapping
from typing import Any

from toolbox_operator.api.names import MCP_PORT, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.verdicts import Verdict


def service_host(toolbox: Object) -> str:
    """Also the audience of the Toolbox's ServiceAccount tokens."""
    return f"{child_name(toolbox.name)}.{toolbox.metadata.namespace}.svc"


def internal_url(toolbox: Object, spec: WorkloadSpec) -> str:
    return f"{'https' if spec.tls else 'http'}://{service_host(toolbox)}:{MCP_PORT}"


def external_url(spec: WorkloadSpec) -> str | None:
    if spec.ingress:
        return f"{'https' if spec.ingress.tls_secret_name else 'http'}://{spec.ingress.host}"
    return f"https://{spec.http_route.host}" if spec.http_route else None


def permitted_exposure(
    spec: WorkloadSpec, settings: Mapping[str, Any], auth_services: Iterable[Entry]
) -> tuple[WorkloadSpec, Verdict | None]:
    """The spec, less its ways in from outside if nothing would ask an outsider who they are."""
    is_exposed = spec.ingress or spec.http_route or spec.service.type != "ClusterIP"
    asks_for_token = any(
        each.body.get("mcpEnabled", each.body.get("type") == "kubernetes") for each in auth_services
    )
    if not is_exposed or asks_for_token or settings.get("access") == "Policy" or spec.allow_unauthenticated:
        return spec, None
    service = spec.service.model_copy(update={"type": "ClusterIP", "load_balancer_source_ranges": ()})
    message = (
        "it is not exposed outside the cluster, because anyone could call it; add an AuthService with "
        "mcpEnabled, set access: Policy, or set allowUnauthenticated: true"
    )
    closed = spec.model_copy(update={"ingress": None, "http_route": None, "service": service})
    return closed, Verdict("Unauthenticated", message)
