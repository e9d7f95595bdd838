"""The one table of kinds: the operator's own, and those of Kubernetes that it reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.plugin import Model
from toolbox_operator.api.access import AccessPolicySpec, AuthServiceSpec
from toolbox_operator.api.catalog import PromptSpec, ResourceSpec, ToolsetSpec, ToolSpec
from toolbox_operator.api.names import API_VERSION, CREDENTIALS_LABEL, TOOLBOX_LABEL
from toolbox_operator.api.source import SourceSpec
from toolbox_operator.api.status import ServedStatus, SourceStatus, ToolboxStatus, ToolsetStatus, ToolStatus
from toolbox_operator.api.toolbox import ToolboxSpec


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    plural: str
    api_version: str = API_VERSION
    label: str | None = None
    """The operator sees only the objects that have this label."""
    optional: bool = False
    """The cluster may not have this kind."""

    @property
    def resource(self) -> str:
        """Its full name, for kubectl and as a CRD."""
        return f"{self.plural}.{self.api_version.rpartition('/')[0]}".removesuffix(".")

    def manifest(self, **fields: Any) -> dict[str, Any]:
        """An object of this kind, or a reference to one."""
        return {"apiVersion": self.api_version, "kind": self.name, **fields}

    def path(self, namespace: str, name: str = "") -> str:
        """An empty namespace is all of them."""
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.plural}/{name}".removesuffix("/")


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class OwnKind(Kind):
    """A kind of toolbox-operator.dev. Its CRD, watch, validation, import and page follow from this."""

    short_name: str
    spec: type[Model]
    status: type[Model] = ServedStatus
    columns: Mapping[str, str] = field(default_factory=dict)
    """What `kubectl get` shows beside Ready and Reason, as JSON paths by heading."""
    documents: tuple[str, ...]
    """The kinds of a tools.yaml that it stands for. It is rendered as the first."""
    listed_as: str | None = None
    """The key under which a rule's target, or a Toolset, lists such objects by name."""
    is_member: bool = False
    """Clients see it, and a Toolset can hold it."""
    is_admins: bool = False
    """Admins write it, and not authors. It reads their Secrets, and rules out a default Toolbox."""


_TYPE = {"Type": ".spec.type"}
_SERVED = {"Tools": ".status.tools", "URL": ".status.url"}

SOURCE = OwnKind(
    "Source",
    "sources",
    short_name="tbsrc",
    spec=SourceSpec,
    status=SourceStatus,
    columns=_TYPE | {"Read-only": ".spec.readOnly"},
    documents=("source",),
)
TOOL = OwnKind(
    "Tool",
    "tools",
    short_name="tbtool",
    spec=ToolSpec,
    status=ToolStatus,
    columns=_TYPE | {"Source": ".spec.source"},
    documents=("tool",),
    listed_as="tools",
    is_member=True,
)
TOOLSET = OwnKind(
    "Toolset",
    "toolsets",
    short_name="tbset",
    spec=ToolsetSpec,
    status=ToolsetStatus,
    columns=_SERVED,
    documents=("group", "toolset"),
    listed_as="toolsets",
)
PROMPT = OwnKind(
    "Prompt",
    "prompts",
    short_name="tbprompt",
    spec=PromptSpec,
    documents=("prompt",),
    listed_as="prompts",
    is_member=True,
)
RESOURCE = OwnKind(
    "ToolboxResource",
    "toolboxresources",
    short_name="tbres",
    spec=ResourceSpec,
    columns=_TYPE | {"URI": ".spec.uri"},
    documents=("resource", "resourceTemplate"),
    listed_as="resources",
    is_member=True,
)
AUTH_SERVICE = OwnKind(
    "AuthService",
    "authservices",
    short_name="tbauth",
    spec=AuthServiceSpec,
    columns=_TYPE,
    documents=("authService",),
    is_admins=True,
)
ACCESS_POLICY = OwnKind(
    "AccessPolicy",
    "accesspolicies",
    short_name="tbpol",
    spec=AccessPolicySpec,
    columns={"Dry-run": ".spec.dryRun"},
    documents=("accessPolicy",),
    is_admins=True,
)
TOOLBOX = OwnKind(
    "Toolbox",
    "toolboxes",
    short_name="tb",
    spec=ToolboxSpec,
    status=ToolboxStatus,
    columns={"Pods": ".status.readyReplicas"} | _SERVED,
    documents=("settings",),
    is_admins=True,
)

OWN_KINDS = (SOURCE, TOOL, TOOLSET, PROMPT, RESOURCE, AUTH_SERVICE, ACCESS_POLICY, TOOLBOX)
OWN_KIND_BY_NAME = {kind.name: kind for kind in OWN_KINDS}
MEMBER_KINDS = {kind.listed_as: kind for kind in OWN_KINDS if kind.is_member and kind.listed_as}
"""By the key under which a Toolset lists them."""
ADMIN_KIND_NAMES = frozenset(kind.name for kind in OWN_KINDS if kind.is_admins)

SECRET = Kind("Secret", "secrets", "v1", CREDENTIALS_LABEL)
CONFIG_MAP = Kind("ConfigMap", "configmaps", "v1", CREDENTIALS_LABEL)
SERVICE = Kind("Service", "services", "v1", TOOLBOX_LABEL)
DEPLOYMENT = Kind("Deployment", "deployments", "apps/v1", TOOLBOX_LABEL)
NETWORK_POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1", TOOLBOX_LABEL)
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy/v1", TOOLBOX_LABEL)
AUTOSCALER = Kind("HorizontalPodAutoscaler", "horizontalpodautoscalers", "autoscaling/v2", TOOLBOX_LABEL)
INGRESS = Kind("Ingress", "ingresses", "networking.k8s.io/v1", TOOLBOX_LABEL)
HTTP_ROUTE = Kind("HTTPRoute", "httproutes", "gateway.networking.k8s.io/v1", TOOLBOX_LABEL, optional=True)
CHILD_KINDS = (
    SECRET,
    CONFIG_MAP,
    SERVICE,
    DEPLOYMENT,
    NETWORK_POLICY,
    DISRUPTION_BUDGET,
    AUTOSCALER,
    INGRESS,
    HTTP_ROUTE,
)

POD = Kind("Pod", "pods", "v1", TOOLBOX_LABEL)
EVENT = Kind("Event", "events", "v1")
LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1")

WATCHED_KINDS = (*OWN_KINDS, *CHILD_KINDS, POD)
KIND_BY_NAME: Mapping[str, Kind] = {kind.name: kind for kind in WATCHED_KINDS}
