"""Makes a namespace's Deployments, Services, ConfigMaps and the rest match what was rendered."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from toolbox_operator.api.kinds import (
    AUTOSCALER,
    CHILD_KINDS,
    DEPLOYMENT,
    HTTP_ROUTE,
    KIND_BY_NAME,
    TOOLBOX,
    Kind,
)
from toolbox_operator.api.names import MANAGED_BY_LABEL, OPERATOR, TOOLBOX_LABEL, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import APPLY_FAILED, CONFLICT, NotReady, Readiness
from toolbox_operator.controller.client import ApiError, Cluster
from toolbox_operator.controller.inventory import Inventory, significance
from toolbox_operator.render.children.network import route_obstacle
from toolbox_operator.render.toolbox import RenderedToolbox

logger = logging.getLogger(__name__)

_PODS_DEPEND_ON = ("NetworkPolicy", "Secret", "ConfigMap")


def toolbox_of(child: Object) -> str | None:
    """The Toolbox that the operator made this object for, even if its owner or its labels were lost."""
    owners = [owner.name for owner in child.metadata.owner_references if owner.kind == TOOLBOX.name]
    if child.labels.get(MANAGED_BY_LABEL) == OPERATOR:
        owners.append(child.labels.get(TOOLBOX_LABEL, ""))
    return next((owner for owner in owners if child.name == child_name(owner)), None)


class Children:
    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._cluster = cluster
        self._inventory = inventory
        self._applied: dict[str, tuple[bytes, object]] = {}

    async def prune(self, toolboxes: Collection[RenderedToolbox]) -> None:
        """Delete what a Toolbox no longer asks for. Owner references clean up after a deleted one."""
        wanted = {(child["kind"], each.name) for each in toolboxes for child in each.children}
        active = {each.name for each in toolboxes if not each.suspended}
        for child in list(self._inventory.of(*CHILD_KINDS)):
            toolbox = toolbox_of(child)
            if toolbox not in active or (child.kind, toolbox) in wanted or child.metadata.deletion_timestamp:
                continue
            logger.info("%s: deleting %s", self._inventory.namespace, child.id)
            await self._cluster.delete(KIND_BY_NAME[child.kind], child)
            self._inventory.forget(child)

    async def apply(self, toolbox: RenderedToolbox) -> Readiness | None:
        """Apply what differs, and return the first failure, which does not keep the catalog back."""
        failures: dict[str, Readiness] = {}
        for manifest in toolbox.children:
            kind = KIND_BY_NAME[manifest["kind"]]
            if kind is DEPLOYMENT and any(name in failures for name in _PODS_DEPEND_ON):
                continue
            try:
                if kind is DEPLOYMENT:
                    await self._hand_to_autoscaler(toolbox)
                await self._apply(kind, manifest, toolbox.name)
                if kind is HTTP_ROUTE and (
                    obstacle := route_obstacle(self._inventory[kind][manifest["metadata"]["name"]])
                ):
                    failures[kind.name] = obstacle
            except NotReady as fault:
                failures[kind.name] = fault.readiness
            except ApiError as error:
                if error.is_outage:
                    raise
                failures[kind.name] = _rejection(kind, error)
        return next(iter(failures.values()), None)

    async def _hand_to_autoscaler(self, toolbox: RenderedToolbox) -> None:
        """An apply that drops `replicas` resets them to 1, unless another field manager has them too."""
        name = child_name(toolbox.name)
        live = self._inventory[DEPLOYMENT].get(name)
        is_new = toolbox.min_replicas and name not in self._inventory[AUTOSCALER]
        if is_new and live and toolbox_of(live) == toolbox.name:
            # An autoscaler takes 0 to mean that it is switched off.
            spec = {"replicas": max(live.spec.get("replicas", 1), toolbox.min_replicas)}
            manifest = DEPLOYMENT.manifest(metadata={"name": name}, spec=spec)
            await self._cluster.apply(DEPLOYMENT, self._inventory.namespace, manifest, f"{OPERATOR}-handover")

    async def _apply(self, kind: Kind, manifest: Mapping[str, Any], toolbox: str) -> None:
        namespace, name = self._inventory.namespace, manifest["metadata"]["name"]
        wanted = hashlib.sha256(msgspec.json.encode(manifest)).digest()
        live = self._inventory[kind].get(name)
        if live and self._applied.get(live.id) == (wanted, _edition(live)):
            return
        live = live or await self._cluster.get(kind, namespace, name)
        if live and toolbox_of(live) != toolbox:
            advice = "delete it, or give the Toolbox another name"
            raise NotReady(CONFLICT, f"{kind.name} {name} exists and is not the operator's; {advice}")
        written = await self._cluster.apply(kind, namespace, manifest)
        if strays := _stray_keys(written, manifest):
            written = await self._cluster.merge(kind, namespace, name, strays)
        if live is None or written.version != live.version:
            logger.info("%s: applied %s", namespace, written.id)
        self._inventory.record(written)
        self._applied[written.id] = (wanted, _edition(written))


def _edition(child: Object) -> object:
    """Changes whenever someone edits the object. A Deployment's version also changes with its status."""
    if child.kind == AUTOSCALER.name:
        return significance(child)
    metadata = child.metadata
    return metadata.uid, metadata.generation or child.version, metadata.labels, metadata.owner_references


def _stray_keys(written: Object, manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A patch that removes others' keys, which an apply leaves. A stray catalog could shadow the real one."""
    found = {"data": written.data, "binaryData": written.binary_data}
    strays = {field: keys.keys() - manifest.get(field, {}).keys() for field, keys in found.items()}
    return {field: dict.fromkeys(keys) for field, keys in strays.items() if keys}


def _rejection(kind: Kind, error: ApiError) -> Readiness:
    if kind.optional and error.status == 404:
        return Readiness(APPLY_FAILED, f"the cluster has no {kind.name} kind; install {kind.api_version}")
    return Readiness(APPLY_FAILED, f"the API server refused the {kind.name}: {error}")
