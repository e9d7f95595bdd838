"""The spec of a Toolbox: how its pods run, and the settings that they reload."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from toolbox_mcp.facade.models import (
    ModelArmorConfig,
    OtlpConfig,
    ScreeningRule,
    Settings,
    SharedStateConfig,
    TelemetryConfig,
)
from toolbox_mcp.plugin import Model
from toolbox_operator.api.fields import Spec, at_most_one, borrowed, description_of, exactly_one
from toolbox_operator.api.references import CaRef, ConfigFrom, FreeForm, SecretRef, Selector

_Hostname = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
_Annotations = Annotated[
    Mapping[str, str], Field(default_factory=dict, description="Annotations to put on it.")
]


class DataVolume(Spec):
    rules_in_cel = exactly_one("persistentVolumeClaim", "configMap", "emptyDir", "image", "csi", "nfs")

    name: str = Field(
        max_length=58,
        pattern=r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$",
        description="It is mounted at /data/<name>.",
    )
    read_only: bool = Field(True, description="Mount it read-only.")
    persistent_volume_claim: FreeForm | None = Field(None, description="As in a Pod's volume.")
    config_map: FreeForm | None = Field(None, description="As in a Pod's volume.")
    empty_dir: FreeForm | None = Field(None, description="As in a Pod's volume. Each pod has its own.")
    image: FreeForm | None = Field(None, description="As in a Pod's volume.")
    csi: FreeForm | None = Field(None, description="As in a Pod's volume.")
    nfs: FreeForm | None = Field(None, description="As in a Pod's volume.")


class ServiceOptions(Model):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = Field(
        "ClusterIP", description="Any other than ClusterIP exposes the Toolbox outside the cluster."
    )
    annotations: _Annotations
    session_affinity: Literal["None", "ClientIP"] = Field(
        "None",
        description="ClientIP keeps a client on one pod, which the SSE transport needs.",
    )
    load_balancer_source_ranges: tuple[str, ...] = Field(
        (), description="CIDR ranges that a LoadBalancer admits. The NetworkPolicy admits them too."
    )


class NetworkPolicyOptions(Model):
    enabled: bool = Field(True, description="Admit only the Toolbox's namespace and the peers below.")
    allow_from: tuple[FreeForm, ...] = Field((), description="More NetworkPolicy peers that may call it.")
    metrics_from: tuple[FreeForm, ...] = Field(
        (), description="NetworkPolicy peers, such as Prometheus, that may reach the admin port."
    )


class ServerTls(Model):
    secret_ref: SecretRef = Field(description="tls.crt and tls.key, in a Secret labelled toolbox.")


class IngressOptions(Model):
    host: _Hostname = Field(description="The public host name.")
    class_name: str | None = Field(None, description="The IngressClass. Default the cluster's.")
    tls_secret_name: str | None = Field(None, description="The Secret with the host's certificate.")
    annotations: _Annotations


class RouteOptions(Model):
    host: _Hostname = Field(description="The public host name.")
    parent_refs: tuple[FreeForm, ...] = Field(min_length=1, description="The Gateways, as in an HTTPRoute.")
    timeouts: bool = Field(
        True, description="Give the route a timeout that fits the longest call. Needs Gateway API 1.2."
    )
    annotations: _Annotations


class Autoscaling(Spec):
    rules_in_cel: ClassVar[Mapping[str, str]] = {
        "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas": (
            "minReplicas must not be above maxReplicas"
        )
    }

    min_replicas: int = Field(1, ge=1, le=1000, description="The fewest pods.")
    max_replicas: int = Field(ge=1, le=1000, description="The most pods.")
    target_cpu_utilization: int = Field(
        80,
        ge=1,
        le=10_000,
        alias="targetCPUUtilization",
        description="The server's average use of CPU to aim for, in percent of its request.",
    )


class WorkloadSpec(Spec):
    """The fields that the operator itself acts on."""

    rules_in_cel = at_most_one("replicas", "autoscaling")

    replicas: int | None = Field(
        None,
        ge=0,
        le=1000,
        description="How many pods. Unset leaves it to the Deployment, which starts with 1.",
    )
    autoscaling: Autoscaling | None = Field(None, description="Scale by CPU, instead of setting replicas.")
    selector: Selector = Field(
        Selector(), description="The Tools, Toolsets, Prompts, resources and Sources to serve. Default all."
    )
    suspend: bool = Field(
        False, description="Leave the pods and their catalog as they are, policies included."
    )
    image: str | None = Field(None, description="The server's image. Default the operator's.")
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = Field(
        "IfNotPresent", description="As in a container."
    )
    image_pull_secrets: tuple[FreeForm, ...] = Field((), description="As in a Pod.")
    resources: FreeForm = Field({}, description="The server container's requests and limits.")
    pod_template: FreeForm = Field(
        {}, description="Merged into the pod template; lists merge by name. The container is named server."
    )
    data_volumes: tuple[DataVolume, ...] = Field(
        (), max_length=32, description="The only files that Sources and resources can reach."
    )
    delegated_types: tuple[str, ...] = Field(
        (), description="The delegated source types that authors may use."
    )
    service: ServiceOptions = Field(ServiceOptions(), description="The Service.")
    network_policy: NetworkPolicyOptions = Field(NetworkPolicyOptions(), description="Who can connect.")
    tls: ServerTls | None = Field(None, description="Serve HTTPS. A renewed certificate needs no restart.")
    ingress: IngressOptions | None = Field(None, description="Expose the Toolbox through an Ingress.")
    http_route: RouteOptions | None = Field(None, description="Expose the Toolbox through the Gateway API.")
    allow_unauthenticated: bool = Field(
        False,
        description="Go on without asking for a token, though the Toolbox is exposed or used to ask for one.",
    )
    config_from: ConfigFrom = ()


class OtlpSpec(borrowed(OtlpConfig, without=("headers", "ca"))):  # type: ignore[misc]
    headers_secret_ref: SecretRef | None = Field(
        None, description="A Secret labelled toolbox, each of whose keys is a header to send."
    )
    ca_secret_ref: CaRef | None = Field(
        None, description="The authorities to trust, in a Secret labelled ca or toolbox."
    )


class TelemetrySpec(borrowed(TelemetryConfig)):  # type: ignore[misc]
    otlp: OtlpSpec | None = Field(None, description=description_of(TelemetryConfig, "otlp"))


class ModelArmorSpec(borrowed(ModelArmorConfig, without=["service_account_key"])):  # type: ignore[misc]
    pass


class ScreeningSpec(ScreeningRule):
    model_armor: ModelArmorSpec | None = Field(None, description=description_of(ScreeningRule, "model_armor"))


class SharedStateSpec(borrowed(SharedStateConfig, without=["password"])):  # type: ignore[misc]
    # So that the API server stores no password.
    url: str = Field(
        max_length=2048, pattern=r"^[^@?]+$", description=description_of(SharedStateConfig, "url")
    )


class SettingsSpec(borrowed(Settings, without=["state_key"])):  # type: ignore[misc]
    """The fields that travel in the catalog, and so restart no pod."""

    result_format: Literal["blocks", "array", "table"] = Field(
        "array", description=description_of(Settings, "result_format")
    )
    access: Literal["Open", "Policy"] | None = Field(
        None,
        description=f"{description_of(Settings, 'access')} Default: Open until the Toolbox is exposed or its "
        "namespace has an AuthService or AccessPolicy, and Policy from then on.",
    )
    screening: tuple[ScreeningSpec, ...] = Field((), description=description_of(Settings, "screening"))
    shared_state: SharedStateSpec | None = Field(None, description=description_of(Settings, "shared_state"))
    telemetry: TelemetrySpec | None = Field(None, description=description_of(Settings, "telemetry"))


class ToolboxSpec(SettingsSpec, WorkloadSpec):
    """One deployment of the MCP server."""
