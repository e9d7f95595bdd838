"""Reads manifests as the operator would render them, for a server on this machine."""

import json
import logging
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.facade.catalog import DATA_FOLDER, KINDS, Document, Finding, Problem
from toolbox_mcp.facade.files import file_problem
from toolbox_mcp.facade.preview import CatalogInput, UnreadableCatalog, input_of
from toolbox_mcp.facade.sources import file_field
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.kinds import ADMIN_KIND_NAMES, OWN_KIND_BY_NAME, RESOURCE, SECRET, SOURCE, TOOLBOX
from toolbox_operator.api.names import CREDENTIALS_LABEL
from toolbox_operator.api.objects import Metadata, Object, secret_data
from toolbox_operator.manifests.reading import Manifest, files_under, read_manifests
from toolbox_operator.manifests.validation import validate
from toolbox_operator.render.entries import CatalogEntry
from toolbox_operator.render.environment import Environment, Issuer
from toolbox_operator.render.managed import has_managed_login
from toolbox_operator.render.namespace import RenderedNamespace, render_standalone
from toolbox_operator.render.secrets import FOR_ADMINS, FOR_AUTHORS
from toolbox_operator.render.toolbox import RenderedToolbox

logger = logging.getLogger(__name__)

# What a Source may reach from a pod, and this machine, where the author's own API is likely to run.
_NEARBY = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8", "::1/128")
_NEEDS_A_CLUSTER = ("tls", "ingress", "httpRoute", "service", "telemetry", "sharedState")


def _stand_in_issuer() -> Issuer:
    """Makes a `kubernetes` AuthService valid. Nobody has the private key, so callers are described."""
    key = {"kty": "OKP", "crv": "Ed25519", "kid": "preview", "x": secrets.token_urlsafe(32)}
    return Issuer("https://preview.invalid", json.dumps({"keys": [key]}))


@dataclass(frozen=True, slots=True)
class Preview:
    paths: Sequence[str]
    namespace: str
    toolbox: str | None
    data_folder: Path
    _seed: str = field(default_factory=secrets.token_hex, repr=False)
    _issuer: Issuer = field(default_factory=_stand_in_issuer, repr=False)

    def watched(self) -> list[Path]:
        return [Path(path) for path in dict.fromkeys([*self.paths, *files_under(self.paths)])]

    def read(self) -> CatalogInput:
        """Raises UnreadableCatalog."""
        return self.catalog_of(self.manifests())

    def rendered(
        self, manifests: Sequence[Manifest], ready: Sequence[Object], environment: Environment
    ) -> tuple[RenderedNamespace, list["SecretKey"]]:
        """With the values that nothing supplies. The `ready` objects replace or join the manifests'."""
        by_id = {each.target.id: localized(each.target, self.data_folder) for each in manifests}
        by_id |= {each.id: each for each in ready}
        objects, lacking = with_secrets(list(by_id.values()), os.environ)
        seeds = dict.fromkeys(["default", *(each.name for each in objects)], self._seed)
        local = replace(environment, sandbox=Sandbox(self.data_folder), seeds=seeds, issuer=self._issuer)
        return render_standalone(objects, local), lacking

    def catalog_of(
        self,
        manifests: Sequence[Manifest],
        ready: Sequence[Object] = (),
        environment: Environment | None = None,
    ) -> CatalogInput:
        rendered, lacking = self.rendered(manifests, ready, environment or Environment())
        problems = validate(manifests, Environment(stand_ins=True))
        managed = {each.target.name for each in manifests if has_managed_login(each.target)}
        for need in lacking:
            message = f"no file has the key {need.key} of the Secret {need.secret}; set {need.variable}"
            if need.secret in managed:
                message = (
                    f"Source {need.secret} has a managed login, which only `test --managed-logins` makes; "
                    f"set {need.variable} to use a login of your own"
                )
            logger.error("%s", message)
            problems.append(Problem("error", "Secret", need.secret, message))
        toolbox = self._chosen(rendered)
        if toolbox.problem:
            logger.error("Toolbox/%s: %s", toolbox.name, toolbox.problem.message)
        in_pod = input_of(toolbox.package.catalog, toolbox.package.credentials)
        refused = [*_left_out(toolbox, manifests), *_lost_members(toolbox)]
        documents = list(_with_tests([*in_pod.documents, *refused], manifests))
        return replace(in_pod, documents=documents, sandbox=Sandbox(self.data_folder), problems=problems)

    def manifests(self) -> list[Manifest]:
        return self.in_namespace(self.all_manifests())

    def all_manifests(self) -> list[Manifest]:
        manifests, problems = read_manifests(self.paths, self.namespace)
        if problems:
            raise UnreadableCatalog(*problems)
        return manifests

    def in_namespace(self, manifests: list[Manifest]) -> list[Manifest]:
        namespaces = sorted({each.target.metadata.namespace for each in manifests})
        if namespaces[1:]:
            manifests = [each for each in manifests if each.target.metadata.namespace == self.namespace]
        if not {each.target.kind for each in manifests} & OWN_KIND_BY_NAME.keys():
            advice = (
                f"choose one of {', '.join(namespaces)} with -n"
                if namespaces[1:]
                else "serve a tools.yaml with toolbox-mcp"
            )
            raise self._unreadable(f"holds no object of toolbox-operator.dev in this namespace; {advice}")
        return manifests

    def _chosen(self, rendered: RenderedNamespace) -> RenderedToolbox:
        candidates = [each for each in rendered.toolboxes if self.toolbox in (None, each.name)]
        if len(candidates) != 1:
            names = ", ".join(each.name for each in rendered.toolboxes)
            raise self._unreadable(f"choose one of its Toolboxes with --toolbox: {names}")
        for id, readiness in rendered.unserved.items():
            logger.warning("%s: %s", id, readiness.message)
        return candidates[0]

    def _unreadable(self, message: str) -> UnreadableCatalog:
        return UnreadableCatalog(file_problem(", ".join(self.paths), message))


def _with_tests(documents: Sequence[Document], manifests: Sequence[Manifest]) -> Iterator[Document]:
    """Gives each Tool what no pod gets: its tests, and its place in the files."""
    by_id = {each.target.id: each for each in manifests}
    for document in documents:
        if document.kind != "tool" or not (manifest := by_id.get(document.id)):
            yield document
            continue
        body = {**document.body, "tests": manifest.target.spec.get("tests")}
        yield replace(document, body=body, file=manifest.file, lines=manifest.lines.under("spec"))


def _left_out(toolbox: RenderedToolbox, manifests: Sequence[Manifest]) -> Iterator[Document]:
    """What the operator would refuse, in a form that the server reports but never serves."""
    by_id = {each.target.id: each for each in manifests}
    for entry in toolbox.entries.values():
        if entry.problem is None or entry.owner.id not in by_id:
            continue
        if entry.shipped:
            logger.error("%s: %s", entry.id, entry.problem.message)
            continue
        manifest, name = by_id[entry.owner.id], _served_name(entry)
        finding = Finding(entry.problem.message, entry.problem.path)
        lines = manifest.lines.under("spec")
        yield Document(
            entry.kind, name, {}, manifest.file, id=entry.id, lines=lines, findings=(finding,), refused=True
        )


def _lost_members(toolbox: RenderedToolbox) -> Iterator[Document]:
    """A rendered Toolset lists only what it serves. These add the rest, so that the UI shows them in it."""
    for toolset in toolbox.entries.values():
        lost: dict[str, list[str]] = {}
        for member in map(toolbox.entries.__getitem__, toolset.members):
            if not member.shipped:
                lost.setdefault(str(KINDS[member.kind].section), []).append(_served_name(member))
        if lost and toolset.shipped:
            yield Document(toolset.kind, toolset.name, lost, id=toolset.id, refused=True)


def _served_name(entry: CatalogEntry) -> str:
    return entry.name or str(entry.owner.spec.get("name", entry.owner.name))


def localized(target: Object, data_folder: Path) -> Object:
    """`data_folder` stands for the pods' /data."""
    spec = dict(target.spec)
    if target.kind == TOOLBOX.name:
        spec = {key: value for key, value in spec.items() if key not in _NEEDS_A_CLUSTER}
        if isinstance(references := spec.get("configFrom"), list):
            spec["configFrom"] = [each for each in references if not _is_for_the_store(each)]
    elif target.kind == RESOURCE.name and "path" in spec:
        spec["path"] = _local_path(spec["path"], data_folder)
    elif target.kind == SOURCE.name:
        if (place := file_field(spec)) and spec.get(place, ":memory:") != ":memory:":
            spec[place] = _local_path(spec[place], data_folder)
        if spec.get("type") == "http":
            spec.setdefault("allowedIpRanges", list(_NEARBY))
        if has_managed_login(target):
            # A preview changes no database, so it creates no login.
            spec["credentials"] = {"secretRef": {"name": target.name}}
    return msgspec.structs.replace(target, spec=spec)


def _is_for_the_store(reference: Any) -> bool:
    return isinstance(reference, dict) and str(reference.get("path")).startswith("sharedState.")


def _local_path(path: Any, data_folder: Path) -> str:
    in_pod = PurePosixPath(str(path))
    return str(
        data_folder / (in_pod.relative_to(DATA_FOLDER) if in_pod.is_relative_to(DATA_FOLDER) else in_pod)
    )


class SecretKey(NamedTuple):
    secret: str
    key: str
    label: str

    @property
    def variable(self) -> str:
        return re.sub(r"[^A-Z0-9]", "_", f"{self.secret}_{self.key}".upper())


def with_secrets(
    objects: Sequence[Object], environment: Mapping[str, str]
) -> tuple[list[Object], list[SecretKey]]:
    """The objects, with variables in place of their Secrets' values; and the values that nothing supplies."""
    by_id = {each.id: each for each in objects}
    lacking = []
    for need in dict.fromkeys(need for each in objects for need in _needs(each)):
        secret = by_id.get(f"{SECRET.name}/{need.secret}")
        if need.variable in environment:
            metadata = Metadata(
                need.secret, objects[0].metadata.namespace, labels={CREDENTIALS_LABEL: need.label}
            )
            secret = secret or Object(metadata, SECRET.name)
            data = secret.data | secret_data({need.key: environment[need.variable]})
            by_id[secret.id] = msgspec.structs.replace(secret, data=data)
        elif secret is None or need.key not in secret.data:
            lacking.append(need)
    return list(by_id.values()), lacking


def _needs(target: Object) -> Iterator[SecretKey]:
    label = FOR_ADMINS if target.kind in ADMIN_KIND_NAMES else FOR_AUTHORS
    for name, reference in _maps_in(target.spec):
        keys = {
            "secretKeyRef": [reference.get("key")],
            "caSecretRef": [reference.get("key", "ca.crt")],
            "certSecretRef": ["tls.crt", "tls.key"],
            "secretRef": [
                reference.get("passwordKey", "password"),
                *([] if "user" in target.spec else [reference.get("usernameKey", "username")]),
            ],
        }
        yield from (SecretKey(str(reference.get("name")), str(key), label) for key in keys.get(name, ()))


def _maps_in(value: Any, field: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(value, dict):
        yield field, value
        for key, each in value.items():
            yield from _maps_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _maps_in(each, field)
