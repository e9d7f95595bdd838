"""Tools, Prompts and resources as catalog entries."""

from collections.abc import Mapping
from typing import Any

from toolbox_operator.api.catalog import PromptSpec, ResourceSpec, ToolSpec
from toolbox_operator.api.kinds import PROMPT, RESOURCE, SOURCE, TOOL
from toolbox_operator.api.objects import Object
from toolbox_operator.render.entries import Entry, body_of, parse_spec
from toolbox_operator.render.secrets import FOR_AUTHORS, Vault
from toolbox_operator.render.served_names import ServedNames
from toolbox_operator.render.verdicts import verdict_of

MEMBER_KINDS = {TOOL.name: "tool", PROMPT.name: "prompt", RESOURCE.name: "resource"}


def render_member(target: Object, names: ServedNames, vault: Vault) -> Entry:
    is_template = target.kind == RESOURCE.name and target.spec.get("uriTemplate")
    kind = "resourceTemplate" if is_template else MEMBER_KINDS[target.kind]
    source = f"{SOURCE.name}/{target.spec['source']}" if target.spec.get("source") else None
    try:
        body = _resource(target, vault) if target.kind == RESOURCE.name else _callable(target, names)
    except Exception as error:
        return Entry(target.id, kind, target, source=source).left_out(verdict_of(error))
    if target.labels:
        body["labels"] = target.labels
    return Entry(target.id, kind, target, body, source=source).sealed("")


def is_current(entry: Entry, target: Object) -> bool:
    """Whether the entry would come out the same. A resource's also depends on a ConfigMap."""
    return target.kind != RESOURCE.name and _inputs(entry.owner) == _inputs(target)


def _inputs(target: Object) -> tuple[str, int, Mapping[str, str], Mapping[str, Any]]:
    return target.metadata.uid, target.metadata.generation, target.labels, target.spec


def _callable(target: Object, names: ServedNames) -> dict[str, Any]:
    parse_spec(ToolSpec if target.kind == TOOL.name else PromptSpec, target.spec)
    return names.in_definition(body_of(target))


def _resource(target: Object, vault: Vault) -> dict[str, Any]:
    spec = parse_spec(ResourceSpec, target.spec)
    body = body_of(target, without=["textFrom"]) | {"type": spec.type}
    if spec.text_from:
        reference = spec.text_from.config_map_key_ref
        body["text"] = vault.read(reference.name, reference.key, FOR_AUTHORS, "ConfigMap") or ""
    return body
