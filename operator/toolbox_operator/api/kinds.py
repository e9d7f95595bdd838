"""Every kind that the operator reads or writes, and where the API server keeps it."""

from dataclasses import dataclass

from toolbox_operator.api.names import API_VERSION, CREDENTIALS_LABEL, TOOLBOX_LABEL


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    plural: str
    api_version: str = API_VERSION
    label: str | None = None
    """The operator sees only the objects that have this label."""
    optional: bool = False
    """The cluster may not have this kind."""

    def path(self, namespace: str, name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        return f"/{root}/{self.api_version}/namespaces/{namespace}/{self.plural}/{name}".removesuffix("/")


SOURCE = Kind("Source", "sources")
TOOL = Kind("Tool", "tools")
TOOLSET = Kind("Toolset", "toolsets")
PROMPT = Kind("Prompt", "prompts")
RESOURCE = Kind("ToolboxResource", "toolboxresources")
AUTH_SERVICE = Kind("AuthService", "authservices")
ACCESS_POLICY = Kind("AccessPolicy", "accesspolicies")
TOOLBOX = Kind("Toolbox", "toolboxes")
OWN_KINDS = (SOURCE, TOOL, TOOLSET, PROMPT, RESOURCE, AUTH_SERVICE, ACCESS_POLICY, TOOLBOX)

SECRET = Kind("Secret", "secrets", "v1", CREDENTIALS_LABEL)
CONFIG_MAP = Kind("ConfigMap", "configmaps", "v1", CREDENTIALS_LABEL)
SERVICE = Kind("Service", "services", "v1", TOOLBOX_LABEL)
DEPLOYMENT = Kind("Deployment", "deployments", "apps/v1", TOOLBOX_LABEL)
NETWORK_POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1", TOOLBOX_LABEL)
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy/v1", TOOLBOX_LABEL)
INGRESS = Kind("Ingress", "ingresses", "networking.k8s.io/v1", TOOLBOX_LABEL)
HTTP_ROUTE = Kind("HTTPRoute", "httproutes", "gateway.networking.k8s.io/v1", TOOLBOX_LABEL, optional=True)
CHILD_KINDS = (
    SECRET,
    CONFIG_MAP,
    SERVICE,
    DEPLOYMENT,
    NETWORK_POLICY,
    DISRUPTION_BUDGET,
    INGRESS,
    HTTP_ROUTE,
)

POD = Kind("Pod", "pods", "v1", TOOLBOX_LABEL)
EVENT = Kind("Event", "events", "v1")
LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1")

WATCHED_KINDS = (*OWN_KINDS, *CHILD_KINDS, POD)
KIND_BY_NAME = {kind.name: kind for kind in WATCHED_KINDS}
