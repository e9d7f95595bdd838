"""Managed logins that last for one run of `test`, made by the operator's own code in a test database."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import msgspec

from toolbox_mcp.facade.preview import CatalogInput, UnreadableCatalog
from toolbox_operator import logins
from toolbox_operator.api import names
from toolbox_operator.api.kinds import SECRET
from toolbox_operator.api.objects import Metadata, Object, secret_data
from toolbox_operator.manifests.reading import Manifest
from toolbox_operator.manifests.validation import validate
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import DEFAULT_PORTS, LoginRequest, admin_secret_of, has_managed_login
from toolbox_operator.render.secrets import FOR_LOGINS, text_of
from toolbox_operator.workbench.kubectl import WorkbenchError
from toolbox_operator.workbench.preview import Preview, SecretKey

_REQUIRED_KEYS = ("host", "username", "password")
_OPTIONAL_KEYS = ("port", "sslmode", "ca.crt")
_PERMISSIONS = (
    names.NAMESPACES_ANNOTATION,
    names.DATABASES_ANNOTATION,
    names.SCHEMAS_ANNOTATION,
    names.WRITABLE_ANNOTATION,
    names.ROW_SECURITY_ANNOTATION,
)


class _MemoryStore:
    def __init__(self) -> None:
        self.data: Mapping[str, str] = {}

    async def save(self, data: Mapping[str, str]) -> None:
        self.data = dict(data)


def read_with_logins(preview: Preview, variables: Mapping[str, str], cleanup: ExitStack) -> CatalogInput:
    """Makes the logins, and leaves their removal with `cleanup`. Raises UnreadableCatalog."""
    everything = preview.all_manifests()
    manifests = preview.in_namespace(everything)
    managed = _managed_sources(manifests)
    admins: dict[str, Object] = {}
    for manifest in managed:
        if (reference := admin_secret_of(manifest.target)) not in admins:
            admins[reference] = _admin_secret(manifest, everything, variables)
    shared = {reference: each for reference, each in admins.items() if "/" in reference}
    ready = [each for reference, each in admins.items() if reference not in shared]
    ready += (_sent_to(each.target, admins[admin_secret_of(each.target)]) for each in managed)
    # With an id of its own, a run meets neither a cluster's roles nor those of another run.
    environment = Environment(cluster_id=secrets.token_hex(), shared_secrets=shared)
    sources = preview.rendered(manifests, ready, environment)[0].contents.sources
    for manifest in managed:
        # Without a request the Source is at fault, and the report says how.
        if request := sources[manifest.target.id].login:
            ready.append(_make_login(replace(request, deletion_policy="Drop"), manifest, cleanup))
    return preview.catalog_of(manifests, ready, environment)


def _managed_sources(manifests: Sequence[Manifest]) -> list[Manifest]:
    managed = [each for each in manifests if has_managed_login(each.target)]
    if faults := [e for e in validate(managed, Environment(stand_ins=True)) if e.severity == "error"]:
        raise UnreadableCatalog(*faults)
    return managed


def _admin_secret(source: Manifest, manifests: Sequence[Manifest], variables: Mapping[str, str]) -> Object:
    """The address and the login come from variables alone, since those in the files may be production's."""
    spec = source.target.spec
    namespace, _, name = admin_secret_of(source.target).rpartition("/")
    namespace = namespace or source.target.metadata.namespace
    wanted = {key: SecretKey(name, key, FOR_LOGINS).variable for key in (*_REQUIRED_KEYS, *_OPTIONAL_KEYS)}
    if unset := [wanted[key] for key in _REQUIRED_KEYS if wanted[key] not in variables]:
        message = f"--managed-logins needs the admin of a test database; set {', '.join(unset)}"
        raise UnreadableCatalog(source.problem(message, ("spec", "credentials")))
    permissive = Metadata(
        name,
        namespace,
        labels={names.CREDENTIALS_LABEL: FOR_LOGINS},
        annotations=dict.fromkeys(_PERMISSIONS, "*"),
    )
    written = (each.target for each in manifests if each.target.metadata.namespace == namespace)
    secret = next((e for e in written if e.id == f"{SECRET.name}/{name}"), Object(permissive, SECRET.name))
    values = {
        "port": str(spec.get("port", DEFAULT_PORTS[spec["type"]])),
        "dbname": str(spec.get("database", "")),
    }
    values |= {key: variables[variable] for key, variable in wanted.items() if variable in variables}
    data = secret_data(values) | {key: value for key, value in secret.data.items() if key == "dbname"}
    # Replicas and poolers are production's too.
    annotations = {
        key: text for key, text in secret.metadata.annotations.items() if key != names.HOSTS_ANNOTATION
    }
    metadata = msgspec.structs.replace(secret.metadata, annotations=annotations)
    return msgspec.structs.replace(secret, metadata=metadata, data=data)


def _sent_to(source: Object, admin: Object) -> Object:
    """The Source, at the address of the test database."""
    port = text_of(admin, "port").strip()
    address = {"host": text_of(admin, "host").strip(), "port": int(port) if port.isdecimal() else None}
    spec: dict[str, Any] = source.spec | address
    if "configFrom" in spec:
        spec["configFrom"] = [each for each in spec["configFrom"] if each["path"] not in address]
    return msgspec.structs.replace(source, spec=spec)


def _make_login(request: LoginRequest, source: Manifest, cleanup: ExitStack) -> Object:
    """Returns the login's record, as the Secret in which the operator would keep it."""
    store = _MemoryStore()
    cleanup.callback(_remove_login, request, store)
    try:
        asyncio.run(logins.reconcile(request, store, frozenset()))
    except logins.LoginError as error:
        raise UnreadableCatalog(source.problem(str(error), ("spec", "credentials"))) from None
    name = names.LOGIN_SECRET_PREFIX + request.source
    metadata = Metadata(name, request.namespace, labels=names.OWN_LABELS)
    return Object(metadata, SECRET.name, data=secret_data(store.data))


def _remove_login(request: LoginRequest, store: _MemoryStore) -> None:
    try:
        asyncio.run(logins.retire(store.data, request.admin))
    except logins.LoginError as error:
        raise WorkbenchError(
            f"the roles whose names begin with {store.data['group']} could not be removed from "
            f"{request.admin.address}, so drop them by hand: {error}"
        ) from None
