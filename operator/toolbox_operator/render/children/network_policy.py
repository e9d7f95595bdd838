"""The NetworkPolicy round a Toolbox's pods."""

import msgspec

from toolbox_operator.api.kinds import NETWORK_POLICY
from toolbox_operator.api.names import ADMIN_PORT, MCP_PORT, NAME_LABEL, OPERATOR
from toolbox_operator.api.objects import Object
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.children.metadata import Manifest, child, pod_selector


def network_policy(toolbox: Object, spec: WorkloadSpec, operator_namespace: str) -> Manifest | None:
    options = spec.network_policy
    if not options.enabled:
        return None
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {NAME_LABEL: OPERATOR}},
    }
    peers = {
        MCP_PORT: [{"podSelector": {}}, *options.allow_from],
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


def admitted(toolbox: Object, spec: WorkloadSpec) -> list[str]:
    """Who may connect, for the Toolbox's status."""
    if not spec.network_policy.enabled:
        return ["anyone who can reach the Service"]
    peers = (msgspec.json.encode(peer).decode() for peer in spec.network_policy.allow_from)
    return [f"pods in namespace {toolbox.metadata.namespace}", *peers]
