"""Requests to the API server, for objects and for the keys that sign its ServiceAccount tokens.

Replies are decoded straight into `Object`s: the client's model classes take seconds for a large list.
"""

import asyncio
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Self

import aiohttp
import msgspec
from kubernetes.aio import client, config

from toolbox_mcp.facade import telemetry
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_operator.api.kinds import WATCHED_KINDS, Kind
from toolbox_operator.api.names import OPERATOR
from toolbox_operator.api.objects import Object
from toolbox_operator.render.environment import Issuer

logger = logging.getLogger(__name__)

MAX_IN_FLIGHT = 32
_SLOTS = MAX_IN_FLIGHT - 1 - len(WATCHED_KINDS)
"""The rest are the Lease's, and those of the lists with which kopf begins its watches."""
_THROTTLED_SECONDS = 30
"""How long one request goes on waiting as 429s tell it to."""
_PAGE_SIZE = 500
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

_FRESH_SECONDS = 20.0


class NoCluster(ToolboxError):
    """Neither a pod's ServiceAccount nor a kubeconfig names an API server."""


class ApiError(ToolboxError):
    """`status` is the HTTP status, or 0 when no reply came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_outage(self) -> bool:
        """A 500 is none: it is how one write is refused while an admission webhook for it is down."""
        return self.status in (0, 429) or self.status > 500


class _ApiStatus(msgspec.Struct):
    message: str


class _ListMetadata(msgspec.Struct):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    items: list[Object] | None
    metadata: _ListMetadata = msgspec.field(default_factory=_ListMetadata)


class Cluster:
    """Requests take turns, first come first served. A request's time runs from its turn."""

    def __init__(self, api: Any, slots: int = _SLOTS, timeout: float = 30) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(slots)
        self._timeout = aiohttp.ClientTimeout(total=timeout, sock_connect=10)

    @classmethod
    async def connect(cls) -> Self:
        """Use the pod's ServiceAccount, or outside a pod the current kubeconfig context."""
        configuration = client.Configuration()
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
            else:
                await config.load_kube_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
        except config.ConfigException as error:
            raise NoCluster(
                f"there is no cluster to talk to; run in a pod, or set KUBECONFIG: {error}"
            ) from None
        # With no cap on connections, a busy namespace cannot make the Lease wait for one.
        configuration.connection_pool_maxsize = 0
        return cls(client.ApiClient(configuration))

    def with_own_slot(self, timeout: float) -> Self:
        """A client whose requests wait behind none of this one's."""
        return type(self)(self._api, 1, timeout)

    async def aclose(self) -> None:
        await self._api.close()

    async def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
    ) -> bytes:
        waited = 0
        while True:
            async with self._slots:
                _, url, headers, _, _ = await self._api.param_serialize(
                    method,
                    path,
                    query_params=list((query or {}).items()),
                    header_params={"Content-Type": content_type, "Accept": accept},
                    auth_settings=["BearerToken"],
                )
                try:
                    response = await self._api.call_api(
                        method, url, headers, body, _request_timeout=self._timeout
                    )
                    content: bytes = await response.read()
                except (aiohttp.ClientError, TimeoutError) as error:
                    raise ApiError(0, f"the API server did not answer {method} {path}: {error!r}") from None
            if response.status != 429 or waited >= _THROTTLED_SECONDS:
                break
            # The API server did nothing with the request, so even a create can be sent again.
            delay = _retry_after(response.headers)
            await asyncio.sleep(delay)
            waited += delay
        if response.status >= 400:
            raise ApiError(
                response.status, _failure_message(content) or f"{method} {path}: {response.reason}"
            )
        return content

    async def list(self, kind: Kind, namespace: str, not_older_than: int | None = None) -> list[Object]:
        """With a version, the API server answers from its cache, which is several times faster."""
        query = {"resourceVersion": str(not_older_than), "resourceVersionMatch": "NotOlderThan"}
        items = (await self._page(kind, namespace, query if not_older_than else {})).items or ()
        return [item if item.kind else msgspec.structs.replace(item, kind=kind.name) for item in items]

    async def versions(self, kind: Kind, namespace: str = "") -> dict[str, dict[str, int]]:
        """Each object's resource version, by namespace and name. With no namespace, in all of them."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        query = {"limit": str(_PAGE_SIZE)}
        while True:
            page = await self._page(kind, namespace, query, accept=_METADATA_ONLY)
            for item in page.items or ():
                found[item.metadata.namespace][item.name] = item.version
            if not page.metadata.next_page:
                return dict(found)
            query["continue"] = page.metadata.next_page

    async def _page(self, kind: Kind, namespace: str, query: Mapping[str, str], **accept: str) -> _Page:
        selector = {"labelSelector": kind.label} if kind.label else {}
        try:
            content = await self.request("GET", kind.path(namespace), {**selector, **query}, **accept)
        except ApiError as error:
            if kind.optional and error.status == 404:
                return _Page([])
            raise
        return msgspec.json.decode(content, type=_Page)

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        try:
            return _object(await self.request("GET", kind.path(namespace, name)))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, kind: Kind, namespace: str, fields: Mapping[str, Any]) -> Object:
        return await self._write(
            kind, "POST", kind.path(namespace), kind.manifest(**fields), "application/json"
        )

    async def apply(
        self, kind: Kind, namespace: str, manifest: Mapping[str, Any], manager: str = OPERATOR
    ) -> Object:
        path, query = kind.path(namespace, manifest["metadata"]["name"]), {"fieldManager": manager}
        return await self._write(
            kind, "PATCH", path, manifest, "application/apply-patch+yaml", force="true", **query
        )

    async def merge(self, kind: Kind, namespace: str, name: str, patch: Mapping[str, Any]) -> Object:
        path = kind.path(namespace, name)
        return await self._write(kind, "PATCH", path, patch, "application/merge-patch+json")

    async def replace_status(self, kind: Kind, target: Object, status: Mapping[str, Any]) -> Object:
        path = f"{kind.path(target.metadata.namespace, target.name)}/status"
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": target.metadata.uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self._write(kind, "PATCH", path, patch, "application/json-patch+json")

    async def delete(self, kind: Kind, target: Object) -> None:
        """Delete the object as it was read. One that has changed since is left, with a 409."""
        metadata = target.metadata
        options = {"preconditions": {"uid": metadata.uid, "resourceVersion": metadata.resource_version}}
        telemetry.OPERATOR_WRITES.add(kind.name)
        try:
            await self.request("DELETE", kind.path(metadata.namespace, metadata.name), body=options)
        except ApiError as error:
            if error.status != 404:
                raise

    async def _write(
        self, kind: Kind, method: str, path: str, body: Any, content_type: str, **query: str
    ) -> Object:
        telemetry.OPERATOR_WRITES.add(kind.name)
        return _object(
            await self.request(method, path, {"fieldManager": OPERATOR} | query, body, content_type)
        )


class _Discovery(msgspec.Struct):
    issuer: str


class IssuerCache:
    """The issuer and keys of ServiceAccount tokens, which server pods cannot ask for themselves."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._issuer: Issuer | None = None
        self._fetched = -math.inf

    async def current(self) -> Issuer | None:
        """The last answer stands while the API server gives none."""
        if time.monotonic() - self._fetched > _FRESH_SECONDS:
            try:
                discovery = await self._cluster.request("GET", "/.well-known/openid-configuration")
                keys = await self._cluster.request("GET", "/openid/v1/jwks")
                self._issuer = Issuer(msgspec.json.decode(discovery, type=_Discovery).issuer, keys.decode())
                self._fetched = time.monotonic()
            except (ApiError, msgspec.DecodeError) as error:
                logger.warning("cannot read the cluster's ServiceAccount keys: %s", error)
        return self._issuer


def _retry_after(headers: Mapping[str, str]) -> int:
    """The API server gives whole seconds. A proxy before it may give a date, or nothing."""
    text = headers.get("Retry-After", "")
    return min(max(int(text), 1), _THROTTLED_SECONDS) if text.isdecimal() else 1


def _object(content: bytes) -> Object:
    return msgspec.json.decode(content, type=Object)


def _failure_message(content: bytes) -> str:
    try:
        return msgspec.json.decode(content, type=_ApiStatus).message
    except msgspec.DecodeError:
        return ""
