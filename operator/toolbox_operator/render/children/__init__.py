"""The objects that the operator keeps for a Toolbox, one builder each."""

from toolbox_mcp.facade.catalog import Catalog
from toolbox_operator.api.objects import Object
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.catalog import PackedCatalog
from toolbox_operator.render.children.catalog import config_map, secret
from toolbox_operator.render.children.deployment import autoscaler, deployment, disruption_budget
from toolbox_operator.render.children.metadata import Manifest
from toolbox_operator.render.children.network import http_route, ingress, network_policy, service
from toolbox_operator.render.environment import Environment


def build_children(
    toolbox: Object,
    spec: WorkloadSpec,
    package: PackedCatalog,
    checked: Catalog,
    seed: str,
    environment: Environment,
) -> list[Manifest]:
    """In the order to apply them: ways in are narrowed before the catalog changes, and opened after."""
    fences = [network_policy(toolbox, spec, environment.operator_namespace)]
    ways_in = [ingress(toolbox, spec), http_route(toolbox, spec, checked)]
    (fences if spec.service.type == "ClusterIP" else ways_in).append(service(toolbox, spec))
    children = [
        *fences,
        secret(toolbox, package, seed),
        config_map(toolbox, package),
        deployment(toolbox, spec, environment),
        disruption_budget(toolbox, spec),
        autoscaler(toolbox, spec),
        *ways_in,
    ]
    return [child for child in children if child]
