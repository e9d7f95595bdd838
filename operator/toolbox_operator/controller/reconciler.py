"""One pass over a namespace: read its objects, render all of them, and apply the difference."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from toolbox_operator.api.kinds import AUTH_SERVICE, CONFIG_MAP, OWN_KINDS, SECRET, SOURCE, TOOLBOX
from toolbox_operator.api.names import child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import APPLY_FAILED, PENDING, Readiness
from toolbox_operator.controller.children import Children
from toolbox_operator.controller.client import ApiError, Cluster, IssuerCache
from toolbox_operator.controller.inventory import Inventory
from toolbox_operator.controller.last_good import GoodVersions
from toolbox_operator.controller.logins import shared_secrets
from toolbox_operator.controller.pacing import next_beat
from toolbox_operator.render import default_toolbox
from toolbox_operator.render.access_record import (
    ACCESS_RECORD_NAME,
    AccessRecord,
    record_manifest,
    storable,
    stored_record,
)
from toolbox_operator.render.children.catalog import stored_seed
from toolbox_operator.render.default_toolbox import DEFAULT_TOOLBOX, NO_DEFAULT
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import admin_secret_of
from toolbox_operator.render.namespace import RenderedNamespace, render_namespace

logger = logging.getLogger(__name__)

_DEFAULT_GRACE_SECONDS = 3.0
"""Long enough for the rest of a `kubectl apply` to arrive, with its own Toolbox or policy."""

_RETRY_DEFAULT_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class ControllerConfig:
    """How the operator was started."""

    environment: Environment
    namespaces: tuple[str, ...]
    """Empty is the whole cluster."""
    resync_seconds: float
    address: str
    admin_port: int


@dataclass(frozen=True, slots=True, eq=False)
class ReconcileResult:
    """The outcome of a pass. `failures` are by the id of the Toolbox, or of what waits for a default one."""

    rendered: RenderedNamespace
    failures: dict[str, Readiness]


class Reconciler:
    def __init__(
        self, cluster: Cluster, inventory: Inventory, issuer: IssuerCache, config: ControllerConfig
    ) -> None:
        self._cluster = cluster
        self._inventory = inventory
        self._issuer = issuer
        self._config = config
        self._children = Children(cluster, inventory)
        self.good_versions = GoodVersions()
        self._rendered: RenderedNamespace | None = None
        self._seeds: dict[str, str] = {}
        self._is_trusted = False
        self._create_default_at = math.inf
        self._default_failure: Readiness | None = None
        self._must_forbid_default = False

    @property
    def seconds_until_due(self) -> float:
        """A pass is due once in each resync, for what it reads that no watch tells of."""
        now = time.monotonic()
        beat = next_beat(self._inventory.namespace, self._config.resync_seconds, now)
        return max(0.0, min(beat, self._create_default_at) - now)

    async def reconcile(self) -> ReconcileResult:
        started = time.monotonic()
        # No default Toolbox is created on a watch's word that there is no policy.
        reload = not self._is_trusted or started >= self._create_default_at
        # Until this pass succeeds, the next one trusts nothing that is held.
        self._is_trusted = False
        await (self._inventory.reload() if reload else self._inventory.refresh())
        await self._settle_default_toolbox(started)
        rendered = self._rendered = await self._render()
        await self._store_access_record(storable(rendered.access_record))
        failures = await self._apply(rendered)
        self._is_trusted = True
        return ReconcileResult(rendered, failures)

    def _stored_access_record(self) -> AccessRecord:
        return stored_record(self._inventory[CONFIG_MAP].get(ACCESS_RECORD_NAME))

    async def _store_access_record(self, record: AccessRecord) -> None:
        # A namespace that is being deleted takes no new ConfigMap.
        if record != self._stored_access_record() and any(self._inventory.of(*OWN_KINDS)):
            await self._record("its access rules", record_manifest(record))

    async def _record(self, what: str, config_map: Mapping[str, Any]) -> bool:
        """A refusal, as by a quota, must hold back no policy. The next pass tries again."""
        namespace = self._inventory.namespace
        try:
            self._inventory.record(await self._cluster.apply(CONFIG_MAP, namespace, config_map))
        except ApiError as error:
            if error.is_outage:
                raise
            logger.warning("%s: cannot record %s: %s", namespace, what, error)
            return False
        return True

    async def _apply(self, rendered: RenderedNamespace) -> dict[str, Readiness]:
        await self._children.prune(rendered.toolboxes)
        active = [toolbox for toolbox in rendered.toolboxes if not toolbox.suspended]
        outcomes = await asyncio.gather(*map(self._children.apply, active))
        failures = {
            each.target.id: failure for each, failure in zip(active, outcomes, strict=True) if failure
        }
        if no_default := self._default_failure:
            failures |= {id: no_default for id, why in rendered.unserved.items() if why.reason == PENDING}
        return failures

    async def _settle_default_toolbox(self, now: float) -> None:
        inventory = self._inventory
        await self._forbid_default_toolbox()
        objects = list(inventory.of(*OWN_KINDS, CONFIG_MAP))
        enabled = self._config.environment.default_toolbox and not self._must_forbid_default
        step = default_toolbox.next_step(objects, enabled)
        due_at, self._create_default_at = self._create_default_at, math.inf
        if step != "create":
            self._default_failure = None
        if step == "remove" and (default := default_toolbox.unadopted_default(objects)):
            logger.info("%s: removing the default Toolbox", inventory.namespace)
            await self._cluster.delete(TOOLBOX, default)
            inventory.forget(default)
        elif step == "create" and now < due_at:
            self._create_default_at = now + _DEFAULT_GRACE_SECONDS if due_at == math.inf else due_at
        elif step == "create":
            await self._create_default_toolbox(now)

    async def _forbid_default_toolbox(self) -> None:
        """Record that an admin has had a Toolbox."""
        objects = list(self._inventory.of(TOOLBOX, CONFIG_MAP))
        is_due = self._must_forbid_default or default_toolbox.has_admins_toolbox(objects)
        self._must_forbid_default = is_due and not default_toolbox.forbids_default(objects)
        if self._must_forbid_default and await self._record("that it has a Toolbox", NO_DEFAULT):
            self._must_forbid_default = False

    async def _create_default_toolbox(self, now: float) -> None:
        namespace = self._inventory.namespace
        logger.info("%s: creating the default Toolbox", namespace)
        try:
            self._inventory.record(await self._cluster.create(TOOLBOX, namespace, DEFAULT_TOOLBOX))
        except ApiError as error:
            if error.is_outage or error.status == 409:
                raise
            message = f"create a Toolbox, since the API server refused the default one: {error}"
            self._default_failure = Readiness(APPLY_FAILED, message)
            self._create_default_at = now + _RETRY_DEFAULT_SECONDS

    async def _render(self) -> RenderedNamespace:
        inventory = self._inventory
        self._seeds = {each.metadata.uid: self._seed(each) for each in inventory.of(TOOLBOX)}
        needs_issuer = any(each.spec.get("type") == "kubernetes" for each in inventory.of(AUTH_SERVICE))
        environment = replace(
            self._config.environment,
            issuer=await self._issuer.current() if needs_issuer else None,
            access_record=self._rendered.access_record if self._rendered else self._stored_access_record(),
            seeds={each.name: self._seeds[each.metadata.uid] for each in inventory.of(TOOLBOX)},
            shared_secrets=await shared_secrets(self._cluster, map(admin_secret_of, inventory.of(SOURCE))),
        )
        objects = list(inventory.of(*OWN_KINDS, SECRET, CONFIG_MAP))
        environment = replace(environment, last_good=self.good_versions.for_rendering(objects, environment))
        # In a thread, so that a large namespace stops neither the others nor the Lease.
        return await asyncio.to_thread(render_namespace, objects, environment, self._rendered)

    def _seed(self, toolbox: Object) -> str:
        """Remembered as well as stored, so that repairing the Secret does not change the catalog."""
        stored = stored_seed(self._inventory[SECRET].get(child_name(toolbox.name)), toolbox)
        return self._seeds.get(toolbox.metadata.uid) or stored or secrets.token_hex(32)
