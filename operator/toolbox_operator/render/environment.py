"""What rendering depends on besides a namespace's objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.facade.catalog import GoodVersion
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.objects import Object
from toolbox_operator.render.access_record import AccessRecord


@dataclass(frozen=True, slots=True)
class Issuer:
    """Who signs the cluster's ServiceAccount tokens. `keys` is the JSON text of a key set."""

    url: str
    keys: str


@dataclass(frozen=True, slots=True)
class Environment:
    server_image: str = "toolbox-operator"
    delegated_image: str | None = None
    operator_namespace: str = "toolbox-system"
    cluster_id: str = ""
    default_toolbox: bool = True
    fixed_user: bool = True
    """Server pods name their user and group ids, which OpenShift refuses."""
    toolbox_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Fields for the Toolboxes that do not set them."""
    issuer: Issuer | None = None
    seeds: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Each Toolbox's random secret, by name. It keys the digests of credentials and gives the state key."""
    shared_secrets: Mapping[str, Object] = field(default_factory=dict, repr=False)
    """Other namespaces' Secrets that Sources name, by `namespace/name`. Only managed logins see them."""
    last_good: Mapping[str, Mapping[str, GoodVersion]] = field(default_factory=dict, repr=False)
    """By the name of each Toolbox with `keepLastGood`, and then by the Tool's id."""
    access_record: AccessRecord = field(default_factory=AccessRecord)
    """As the namespace's last rendering left it."""
    stand_ins: bool = False
    """Check files and not a cluster: assume what they lack, and read no value from a Secret."""
    sandbox: Sandbox | None = None
    """What definitions may reach, when the catalog is not for a pod."""
