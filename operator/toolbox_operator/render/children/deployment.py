"""A Toolbox's server pods: their Deployment, its autoscaler, and the budget that keeps some of them up."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolbox_mcp.facade.catalog import CREDENTIALS_KEY
from toolbox_operator.api.kinds import AUTOSCALER, DEPLOYMENT, DISRUPTION_BUDGET
from toolbox_operator.api.names import ADMIN_PORT, MCP_PORT, TEMPLATE_ANNOTATION, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.render.children.metadata import Manifest, child, labels, pod_selector, without_empty
from toolbox_operator.render.entries import keyed_digest
from toolbox_operator.render.environment import Environment

_CATALOG_FOLDER = "/etc/toolbox"
_TLS_FOLDER = "/etc/toolbox-tls"
_USER = 65532
_DRAIN_DELAY_SECONDS = 5
_DRAIN_TIMEOUT_SECONDS = 35

_MERGE_KEYS = ("mountPath", "topologyKey", "name")


def data_roots(spec: WorkloadSpec) -> list[str]:
    return [f"/data/{volume.name}" for volume in spec.data_volumes]


def deployment(toolbox: Object, spec: WorkloadSpec, environment: Environment) -> Manifest:
    base = {"metadata": {}, "spec": _pod(toolbox, spec, environment)}
    template = overlaid(overlaid(base, spec.pod_template), {"metadata": {"labels": labels(toolbox)}})
    marked = overlaid(
        template, {"metadata": {"annotations": {TEMPLATE_ANNOTATION: keyed_digest("", template)}}}
    )
    fields = without_empty(
        replicas=spec.replicas,
        revisionHistoryLimit=2,
        selector={"matchLabels": pod_selector(toolbox)},
        strategy={"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
        template=marked,
    )
    return child(DEPLOYMENT, toolbox, spec=fields)


def template_digest(children: Sequence[Mapping[str, Any]]) -> str:
    template = next(each["spec"]["template"] for each in children if each["kind"] == DEPLOYMENT.name)
    return str(template["metadata"]["annotations"][TEMPLATE_ANNOTATION])


def _pod(toolbox: Object, spec: WorkloadSpec, environment: Environment) -> Manifest:
    volumes = _volumes(toolbox, spec)
    # Present for one replica too, so that scaling changes no template and restarts no pod.
    spread = {
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": pod_selector(toolbox)},
    }
    return without_empty(
        automountServiceAccountToken=False,
        enableServiceLinks=False,
        imagePullSecrets=list(spec.image_pull_secrets),
        terminationGracePeriodSeconds=_DRAIN_DELAY_SECONDS + _DRAIN_TIMEOUT_SECONDS + 5,
        securityContext={
            "runAsNonRoot": True,
            **(
                dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), _USER) if environment.fixed_user else {}
            ),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        topologySpreadConstraints=[
            {"topologyKey": key, **spread}
            for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
        ],
        containers=[_container(toolbox, spec, environment, [mount for _, mount in volumes])],
        volumes=[volume for volume, _ in volumes],
    )


def _container(
    toolbox: Object, spec: WorkloadSpec, environment: Environment, mounts: list[Manifest]
) -> Manifest:
    flags = {
        "catalog-dir": _CATALOG_FOLDER,
        # Every address of both IP families. "::" would stop the server on a node with no IPv6.
        "address": "",
        "port": MCP_PORT,
        "admin-port": ADMIN_PORT,
        "logging-format": "json",
        "drain-delay": _DRAIN_DELAY_SECONDS,
        "drain-timeout": _DRAIN_TIMEOUT_SECONDS,
    }
    if spec.tls:
        flags |= {"tls-cert": f"{_TLS_FOLDER}/tls.crt", "tls-key": f"{_TLS_FOLDER}/tls.key"}
    origin = f"k8s.namespace.name={toolbox.metadata.namespace},k8s.deployment.name={child_name(toolbox.name)}"
    variant = environment.delegated_image if spec.delegated_types else None
    return without_empty(
        name="server",
        image=spec.image or variant or environment.server_image,
        imagePullPolicy=spec.image_pull_policy,
        command=["toolbox-mcp", *(f"--{flag}={value}" for flag, value in flags.items())],
        env=[{"name": "OTEL_RESOURCE_ATTRIBUTES", "value": origin}],
        ports=[{"name": "mcp", "containerPort": MCP_PORT}, {"name": "admin", "containerPort": ADMIN_PORT}],
        startupProbe=_probe("/healthz", period=1, failures=120),
        readinessProbe=_probe("/readyz", period=2, failures=3),
        livenessProbe=_probe("/healthz", period=10, failures=6),
        resources=dict(spec.resources),
        securityContext={
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        volumeMounts=mounts,
    )


def _probe(path: str, period: int, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": "admin"},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def _volumes(toolbox: Object, spec: WorkloadSpec) -> list[tuple[Manifest, Manifest]]:
    """Each volume with its mount. Catalog and credentials share one, so the kubelet swaps them together."""
    name = child_name(toolbox.name)
    credentials = {"name": name, "items": [{"key": CREDENTIALS_KEY, "path": CREDENTIALS_KEY}]}
    projected = {"sources": [{"configMap": {"name": name}}, {"secret": credentials}]}
    volumes = [
        _volume("catalog", _CATALOG_FOLDER, {"projected": projected}),
        _volume("tmp", "/tmp", {"emptyDir": {"sizeLimit": "1Gi"}}, read_only=False),
    ]
    if spec.tls:
        volumes.append(_volume("tls", _TLS_FOLDER, {"secret": {"secretName": spec.tls.secret_ref.name}}))
    for data, root in zip(spec.data_volumes, data_roots(spec), strict=True):
        origin = data.model_dump(by_alias=True, exclude_none=True, exclude={"name", "read_only"})
        volumes.append(_volume(f"data-{data.name}", root, origin, data.read_only))
    return volumes


def _volume(name: str, path: str, origin: Manifest, read_only: bool = True) -> tuple[Manifest, Manifest]:
    return {"name": name, **origin}, {"name": name, "mountPath": path, "readOnly": read_only}


def overlaid(base: Any, overlay: Any) -> Any:
    """Maps merge by key, and null removes one. Lists of named items merge by name; other values replace."""
    if isinstance(base, Mapping) and isinstance(overlay, Mapping):
        merged = {**base, **{key: overlaid(base.get(key), value) for key, value in overlay.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(base, list) and isinstance(overlay, list) and (key := _merge_key([*base, *overlay])):
        items = {item[key]: item for item in base}
        for item in overlay:
            items[item[key]] = overlaid(items.get(item[key]), item)
        return list(items.values())
    return overlay


def _merge_key(items: list[Any]) -> str | None:
    for key in _MERGE_KEYS:
        if all(isinstance(item, Mapping) and isinstance(item.get(key), str) for item in items):
            return key
    return None


def autoscaler(toolbox: Object, spec: WorkloadSpec) -> Manifest | None:
    if (options := spec.autoscaling) is None:
        return None
    # Of the server alone: a sidecar with no CPU request would leave the whole pod's utilization undefined.
    target = {"type": "Utilization", "averageUtilization": options.target_cpu_utilization}
    cpu = {"name": "cpu", "container": "server", "target": target}
    fields = {
        "scaleTargetRef": DEPLOYMENT.manifest(name=child_name(toolbox.name)),
        "minReplicas": options.min_replicas,
        "maxReplicas": options.max_replicas,
        "metrics": [{"type": "ContainerResource", "containerResource": cpu}],
    }
    return child(AUTOSCALER, toolbox, spec=fields)


def most_pods(spec: WorkloadSpec) -> int:
    return spec.autoscaling.max_replicas if spec.autoscaling else spec.replicas or 1


def disruption_budget(toolbox: Object, spec: WorkloadSpec) -> Manifest | None:
    if most_pods(spec) == 1:
        return None
    budget = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": pod_selector(toolbox)},
    }
    return child(DISRUPTION_BUDGET, toolbox, spec=budget)


def scaling_warnings(spec: WorkloadSpec) -> list[str]:
    """A container's request defaults to its limit."""
    amounts = (spec.resources.get(key) for key in ("requests", "limits"))
    if spec.autoscaling and not any(isinstance(each, dict) and each.get("cpu") for each in amounts):
        return ["autoscaling measures CPU against the server's request; set resources.requests.cpu"]
    return []
