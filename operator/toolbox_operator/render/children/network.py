"""The ways in to a Toolbox: its Service, Ingress or HTTPRoute, their addresses, and its NetworkPolicy."""

import contextlib
import ipaddress
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from toolbox_mcp.facade.catalog import Catalog
from toolbox_mcp.plugin import Limits
from toolbox_operator.api.kinds import HTTP_ROUTE, INGRESS, NETWORK_POLICY, SERVICE
from toolbox_operator.api.names import ADMIN_PORT, MCP_PORT, NAME_LABEL, OPERATOR, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import PENDING, ROUTE_REFUSED, Readiness
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.children.metadata import Manifest, child, pod_selector, without_empty
from toolbox_operator.render.entries import CatalogEntry

CONFIRMATION_SECONDS = 600
"""How long the server waits for a person, which for an older client is within the request."""
_MARGIN_SECONDS = 30
"""For what a request does around its call, such as checking a token and screening."""
_LONGEST_ROUTE_SECONDS = 99_999
"""A Gateway API duration has five digits."""


def service(toolbox: Object, spec: WorkloadSpec) -> Manifest:
    options = spec.service
    protocol = "https" if spec.tls else "http"
    ports = [{"name": "mcp", "port": MCP_PORT, "targetPort": "mcp", "appProtocol": protocol}]
    # The admin port asks for no token, so it stays off a Service that outsiders reach.
    if options.type == "ClusterIP":
        ports.append({"name": "admin", "port": ADMIN_PORT, "targetPort": "admin"})
    # Otherwise a node puts its own address in the client's place, and the policy's ranges match nothing.
    policy = spec.network_policy
    keeps_address = policy.enabled and _source_ranges(spec) and not policy.allow_from
    fields = without_empty(
        type=options.type,
        externalTrafficPolicy="Local" if keeps_address else None,
        selector=pod_selector(toolbox),
        ports=ports,
        sessionAffinity=options.session_affinity,
        loadBalancerSourceRanges=list(options.load_balancer_source_ranges),
    )
    return child(SERVICE, toolbox, options.annotations, spec=fields)


def ingress(toolbox: Object, spec: WorkloadSpec) -> Manifest | None:
    if (options := spec.ingress) is None:
        return None
    backend = {"service": {"name": child_name(toolbox.name), "port": {"name": "mcp"}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    fields = without_empty(
        ingressClassName=options.class_name,
        tls=options.tls_secret_name and [{"hosts": [options.host], "secretName": options.tls_secret_name}],
        rules=[{"host": options.host, "http": {"paths": paths}}],
    )
    return child(INGRESS, toolbox, options.annotations, spec=fields)


def http_route(toolbox: Object, spec: WorkloadSpec, checked: Catalog) -> Manifest | None:
    if (options := spec.http_route) is None:
        return None
    rule = without_empty(
        backendRefs=[{"name": child_name(toolbox.name), "port": MCP_PORT}],
        timeouts={"request": f"{_longest_request(checked)}s"} if options.timeouts else None,
    )
    fields = {"parentRefs": list(options.parent_refs), "hostnames": [options.host], "rules": [rule]}
    return child(HTTP_ROUTE, toolbox, options.annotations, spec=fields)


def route_obstacle(route: Object) -> Readiness | None:
    """Why a live HTTPRoute carries no calls, by what its Gateways have written in its status."""

    def identity(parent: Mapping[str, Any]) -> tuple[object, ...]:
        namespace = parent.get("namespace", route.metadata.namespace)
        return namespace, parent.get("name"), parent.get("sectionName"), parent.get("port")

    answers = {identity(each["parentRef"]): each["conditions"] for each in route.status.get("parents", ())}
    waiting = None
    for parent in route.spec["parentRefs"]:
        namespace, name, *_ = identity(parent)
        conditions = {each["type"]: each for each in answers.get(identity(parent), ())}
        for condition in (conditions.get("Accepted"), conditions.get("ResolvedRefs")):
            if condition and condition["status"] == "False" and condition["reason"] != "Pending":
                return Readiness(
                    ROUTE_REFUSED,
                    f"Gateway {namespace}/{name} refuses the HTTPRoute ({condition['reason']}): "
                    f"{condition['message']}{_route_advice(route, condition['reason'])}",
                )
        if conditions.get("Accepted", {}).get("status") != "True":
            advice = "if this lasts, check httpRoute.parentRefs and the Gateway's controller"
            waiting = Readiness(
                PENDING, f"Gateway {namespace}/{name} has not accepted the HTTPRoute; {advice}"
            )
    return waiting


def _route_advice(route: Object, reason: str) -> str:
    if reason.startswith("Unsupported") and any("timeouts" in rule for rule in route.spec["rules"]):
        return "; if this gateway supports no timeouts, set httpRoute.timeouts: false"
    return ""


def _longest_request(checked: Catalog) -> int:
    """A gateway's own default, such as Envoy's 15 s, would cut off calls that the limits allow."""
    calls = (
        tool.limits.timeout + (CONFIRMATION_SECONDS if tool.confirmation else 0)
        for tool in checked.tools.values()
    )
    return math.ceil(min(max([Limits().timeout, *calls]) + _MARGIN_SECONDS, _LONGEST_ROUTE_SECONDS))


def network_policy(toolbox: Object, spec: WorkloadSpec, operator_namespace: str) -> Manifest | None:
    options = spec.network_policy
    if not options.enabled:
        return None
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {NAME_LABEL: OPERATOR}},
    }
    peers = {
        MCP_PORT: [{"podSelector": {}}, *outside_peers(spec)],
        ADMIN_PORT: [operator, *options.metrics_from],
    }
    policy = {
        "podSelector": {"matchLabels": pod_selector(toolbox)},
        "policyTypes": ["Ingress"],
        "ingress": [
            {"from": each, "ports": [{"protocol": "TCP", "port": port}]} for port, each in peers.items()
        ],
    }
    return child(NETWORK_POLICY, toolbox, spec=policy)


def outside_peers(spec: WorkloadSpec) -> list[Mapping[str, Any]]:
    """Who may call from outside the namespace."""
    return [*spec.network_policy.allow_from, *({"ipBlock": {"cidr": cidr}} for cidr in _source_ranges(spec))]


def _source_ranges(spec: WorkloadSpec) -> list[str]:
    ranges = []
    for text in spec.service.load_balancer_source_ranges if spec.service.type == "LoadBalancer" else ():
        # The API server refuses the Service for a faulty range. The policy must still be applied.
        with contextlib.suppress(ValueError):
            ranges.append(str(ipaddress.ip_network(text.strip(), strict=False)))
    return ranges


def admitted(toolbox: Object, spec: WorkloadSpec) -> list[str]:
    """Who may connect, for the Toolbox's status."""
    if not spec.network_policy.enabled:
        return ["anyone who can reach the Service"]
    peers = (msgspec.json.encode(peer).decode() for peer in outside_peers(spec))
    return [f"pods in namespace {toolbox.metadata.namespace}", *peers]


def base_of(public_url: str) -> str:
    """It may name an endpoint, such as /mcp/travel. The lookbehind spares a host named mcp."""
    return re.sub(r"(?<!/)/mcp(/[^/]+)?(/sse)?$", "", public_url.rstrip("/"))


def external_url(spec: WorkloadSpec, settings: Mapping[str, Any]) -> str | None:
    if _way_in(spec) and isinstance(public_url := settings.get("publicUrl"), str):
        return base_of(public_url)
    if spec.ingress:
        return f"{'https' if spec.ingress.tls_secret_name else 'http'}://{spec.ingress.host}"
    return f"https://{spec.http_route.host}" if spec.http_route else None


def exposure_warnings(
    spec: WorkloadSpec, settings: Mapping[str, Any], auth_services: Iterable[CatalogEntry]
) -> Iterator[str]:
    """The operator can see none of these faults, so the Toolbox is Ready in spite of them."""
    if (way_in := _way_in(spec)) is None:
        return
    is_proxied = spec.ingress or spec.http_route
    peers = spec.network_policy.allow_from if is_proxied else outside_peers(spec)
    if spec.network_policy.enabled and not peers:
        who = "the proxy's pods" if is_proxied else "the callers' addresses"
        yield (
            f"the NetworkPolicy admits nobody from outside the namespace through the {way_in}; "
            f"add {who} to networkPolicy.allowFrom"
        )
    if spec.tls and spec.http_route:
        yield "the pods speak TLS; see that a BackendTLSPolicy tells the HTTPRoute's gateway so"
    if spec.tls and spec.ingress and not spec.ingress.annotations:
        yield "the pods speak TLS; tell the ingress controller so, in ingress.annotations"
    signs_in = any(e.body.get("mcpEnabled") and e.body.get("type") != "kubernetes" for e in auth_services)
    if signs_in and "publicUrl" not in settings:
        if not is_proxied:
            yield f"clients that sign in are told the in-cluster address; set publicUrl to the {way_in}'s"
        elif spec.ingress and not spec.ingress.tls_secret_name:
            yield "clients that sign in are told an http address; if TLS ends further out, set publicUrl"


def _way_in(spec: WorkloadSpec) -> str | None:
    if spec.ingress or spec.http_route:
        return "Ingress" if spec.ingress else "HTTPRoute"
    return None if spec.service.type == "ClusterIP" else spec.service.type
