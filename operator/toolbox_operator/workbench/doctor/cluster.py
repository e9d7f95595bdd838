"""Judges what the cluster's objects say: the installation, conditions, pods and who may connect."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Any

import msgspec

from toolbox_mcp.facade.cli import __version__
from toolbox_operator.api import readiness
from toolbox_operator.api.crds import crd_of
from toolbox_operator.api.kinds import KIND_BY_NAME, OWN_KINDS, TOOLBOX, TOOLSET
from toolbox_operator.api.names import CREDENTIALS_LABEL, MCP_PORT, child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.references import Selector
from toolbox_operator.api.status import ready_condition
from toolbox_operator.workbench.doctor.diagnosis import Diagnosis

Json = Mapping[str, Any]

_MOST_WITHHELD = 30
_MOST_OF_A_REASON = 5
_UNSEEN = "Unseen"
_CAUSED_BY_ANOTHER = "Mend the object that it depends on, which is listed too."
_NAMES_ITS_CAUSE = re.compile(
    r"\b(Source|Toolbox) (\S+) "
    r"(?:is not ready|refuses every call|has no ready pod|is not up to date|is suspended)"
    r"|not Ready: (\w+)/(\S+) \("
)
_NEXT_STEPS = {
    _UNSEEN: "If it lasts, see what is said of the operator, and read its log.",
    readiness.NOBODY_ALLOWED: "Apply an AccessPolicy with an allow rule for the callers that you expect.",
    readiness.SOURCE_NOT_READY: _CAUSED_BY_ANOTHER,
    readiness.TOOLBOX_NOT_READY: _CAUSED_BY_ANOTHER,
    readiness.MEMBERS_NOT_READY: "Mend or remove the members that it names.",
    readiness.PENDING: "If it lasts, see what is said of the Toolbox's pods.",
    readiness.MISSING_REFERENCE: "Create the object that it names. A reference is a metadata.name.",
    readiness.MISSING_SECRET: f"Create the Secret that it names, with the label {CREDENTIALS_LABEL}.",
    readiness.NOT_SELECTED: "Create a Toolbox, or match the selector of one.",
    readiness.SUSPENDED: "Unset the Toolbox's spec.suspend.",
    readiness.SHARED_STATE_DOWN: "Check the Toolbox's sharedState, its store, and egress NetworkPolicies.",
    readiness.ROUTE_REFUSED: "Mend the Toolbox's httpRoute, or the Gateway's listeners.",
    readiness.UNREACHABLE: "Check the Source's address and database, and egress NetworkPolicies.",
    readiness.ROWS_EXPOSED: "Revoke what it names. The operator puts a changed policy back within a minute.",
    readiness.LOGIN_FAILED: "Mend the Secret, or the database's access rules.",
}


def crds(installed: Sequence[Json]) -> Iterator[Diagnosis]:
    by_name = {each["metadata"]["name"]: each for each in installed}
    if missing := [kind.plural for kind in OWN_KINDS if kind.resource not in by_name]:
        step = "Install the chart with crds.install=true, or apply crds/."
        yield Diagnosis("fault", "CRDs", f"the cluster lacks {', '.join(missing)}", step)
    elif lacking := [
        f"{kind.name}.{path}"
        for kind in OWN_KINDS
        for path in sorted(_fields(_schema(crd_of(kind))) - _fields(_schema(by_name[kind.resource])))
    ]:
        message = f"older than {__version__}: they lack {len(lacking)} fields, such as {lacking[0]}"
        yield Diagnosis("warning", "CRDs", message, "Upgrade the chart, or apply this version's crds/.")
    else:
        yield Diagnosis("ok", "CRDs", f"have every field of {__version__}")


def _schema(crd: Json) -> Json:
    schema: Json = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema


def _fields(schema: Json) -> set[str]:
    return {
        path
        for name, inner in schema.get("items", schema).get("properties", {}).items()
        for path in (name, *(f"{name}.{below}" for below in _fields(inner)))
    }


def operator(deployments: Sequence[Json], namespace: str) -> Iterator[Diagnosis]:
    watching = [each for each in deployments if _watches(each, namespace)]
    if not deployments:
        yield Diagnosis("fault", "operator", "none is installed", "Install the chart.")
    elif not watching:
        step = "Add the namespace to the chart's watchNamespaces."
        yield Diagnosis("fault", "operator", f"none watches the namespace {namespace}", step)
    for each in watching:
        name, home = each["metadata"]["name"], each["metadata"]["namespace"]
        version = each["metadata"]["labels"].get("app.kubernetes.io/version", "unknown")
        if not each["status"].get("readyReplicas"):
            message = f"{home}/{name} has no ready pod, so edits are not served and statuses may be stale"
            yield Diagnosis("fault", "operator", message, f"kubectl describe -n {home} deployment/{name}")
        elif version != __version__:
            message = f"{home}/{name} is version {version}, and this command is {__version__}"
            yield Diagnosis("warning", "operator", message, "Upgrade the older of the two.")
        else:
            yield Diagnosis("ok", "operator", f"{home}/{name} runs version {version}")


def _watches(deployment: Json, namespace: str) -> bool:
    arguments = deployment["spec"]["template"]["spec"]["containers"][0].get("args", ())
    named = [each.removeprefix("--namespace=") for each in arguments if each.startswith("--namespace=")]
    return not named or namespace in named


def conditions(objects: Sequence[Object], namespace: str) -> Iterator[Diagnosis]:
    if not any(each.kind in (TOOLBOX.name, TOOLSET.name) for each in objects):
        step = "Apply a Source, a Tool and a Toolset, or name another namespace with -n."
        yield Diagnosis(
            "fault", f"namespace {namespace}", "has no Toolbox or Toolset, or does not exist", step
        )
    in_order = sorted(objects, key=lambda each: each.kind != TOOLBOX.name)
    unready = {each.id: why for each in in_order if (why := _why_not_ready(each))}
    alike: dict[tuple[str, str], list[Diagnosis]] = {}
    for id, victims in _by_first_cause(unready).items():
        reason, message = unready[id].reason, unready[id].message
        if victims:
            message += f" (for this reason, {_counted(victims)} cannot be Ready either)"
        step = _NEXT_STEPS.get(reason, f"Mend what it says: kubectl edit -n {namespace} {id.lower()}")
        fault = Diagnosis("fault", id, f"{reason}: {message}", step)
        alike.setdefault((id.partition("/")[0], reason), []).append(fault)
    for (kind, reason), faults in alike.items():
        yield from faults[:_MOST_OF_A_REASON]
        if more := faults[_MOST_OF_A_REASON:]:
            yield Diagnosis("fault", kind, f"{len(more)} more are {reason}", more[0].next_step)
    if objects and not alike:
        yield Diagnosis("ok", "conditions", f"all {len(objects)} objects are Ready")
    yield from _warnings(in_order, namespace)
    yield from filter(None, map(_not_covered, in_order))


def _why_not_ready(target: Object) -> readiness.Readiness | None:
    if target.status.get("observedGeneration") != target.metadata.generation:
        return readiness.Readiness(_UNSEEN, "the operator has not seen its latest edit")
    ready = ready_condition(target.status)
    return None if ready.get("status") == "True" else readiness.Readiness(ready["reason"], ready["message"])


def _by_first_cause(unready: Mapping[str, readiness.Readiness]) -> dict[str, list[str]]:
    """Each object whose fault is its own, with those that only wait for it."""
    causes: dict[str, list[str]] = {}
    for id in unready:
        chain = [id]
        while (named := _NAMES_ITS_CAUSE.search(unready[chain[-1]].message)) is not None:
            cause = "/".join(filter(None, named.groups()))
            if cause not in unready or cause in chain:
                break
            chain.append(cause)
        victims = causes.setdefault(chain[-1], [])
        if chain[-1] != id:
            victims.append(id)
    return causes


def _counted(ids: Sequence[str]) -> str:
    kinds = Counter(id.partition("/")[0] for id in ids)
    return " and ".join(
        f"{count} {kind if count == 1 else KIND_BY_NAME[kind].plural.capitalize()}"
        for kind, count in kinds.items()
    )


def _warnings(objects: Sequence[Object], namespace: str) -> Iterator[Diagnosis]:
    warned: dict[str, list[str]] = {}
    for each in objects:
        for text in each.status.get("warnings", ()):
            warned.setdefault(text, []).append(each.id)
    for text, (first, *others) in warned.items():
        subject = f"{first} and {len(others)} more" if others else first
        step = f"If that is not what you meant: kubectl edit -n {namespace} {first.lower()}"
        yield Diagnosis("warning", subject, text, step)


def _not_covered(source: Object) -> Diagnosis | None:
    """What a Source's row filters leave out, which agents will not find."""
    managed = source.spec.get("credentials", {}).get("managed") or {}
    withheld = [f"{each['name']} {each['reason']}" for each in source.status.get("withheld", ())]
    if not (managed.get("rows") and withheld):
        return None
    if more := withheld[_MOST_WITHHELD:]:
        withheld[_MOST_WITHHELD:] = [f"status.withheld has {len(more)} more"]
    step = "If callers need one of these tables, add it to the Source's rows.filters or rows.shared."
    return Diagnosis("ok", source.id, f"callers cannot read what is withheld: {'; '.join(withheld)}", step)


def is_ready(pod: Object) -> bool:
    return ready_condition(pod.status).get("status") == "True"


def workload(toolbox: Object, deployments: Sequence[Object], pods: Sequence[Object]) -> Iterator[Diagnosis]:
    subject, namespace = f"{toolbox.id} pods", toolbox.metadata.namespace
    ready = sum(map(is_ready, pods))
    for pod in pods:
        if trouble := _trouble(pod):
            step = f"kubectl describe -n {namespace} pod/{pod.name}"
            yield Diagnosis("warning" if ready else "fault", pod.id, trouble, step)
    if ready:
        yield Diagnosis("ok", subject, f"{ready} of {len(pods)} are ready")
    elif not deployments:
        yield Diagnosis("fault", subject, "there is no Deployment", "See the Toolbox's condition.")
    elif not deployments[0].spec.get("replicas"):
        yield Diagnosis("fault", subject, "it is scaled to 0", "Raise the Toolbox's spec.replicas.")
    elif not pods:
        failures = (c for c in deployments[0].status.get("conditions", ()) if c["type"] == "ReplicaFailure")
        message = next((each["message"] for each in failures), "none has been created")
        yield Diagnosis("fault", subject, message, "Raise the quota, or mend the Toolbox's podTemplate.")


def _trouble(pod: Object) -> str | None:
    for container in pod.status.get("containerStatuses", ()):
        ended = container.get("lastState", {}).get("terminated", {})
        if ended.get("reason") == "OOMKilled":
            return f"{container['name']} ran out of memory, and was restarted"
        if waiting := container["state"].get("waiting"):
            return f"{waiting.get('reason')}: {waiting.get('message', 'it has not started')}"
    unmet = (each for each in pod.status.get("conditions", ()) if each["status"] == "False")
    return None if is_ready(pod) else next((each.get("message") for each in unmet), None) or "it is not ready"


def service(toolbox: Object, slices: Sequence[Json]) -> Iterator[Diagnosis]:
    subject = f"Service/{child_name(toolbox.name)}"
    endpoints = [endpoint for each in slices for endpoint in each.get("endpoints") or ()]
    if ready := sum(each["conditions"].get("ready", True) for each in endpoints):
        yield Diagnosis("ok", subject, f"has {ready} ready endpoint{'s' if ready > 1 else ''}")
    elif not slices:
        yield Diagnosis(
            "fault", subject, "does not exist", "See what is said of the operator and the Toolbox."
        )
    else:
        yield Diagnosis("fault", subject, "has no ready endpoint", "See what is said of the Toolbox's pods.")


@dataclass(frozen=True, slots=True)
class Agent:
    """Where a call would come from."""

    name: str
    namespace: str
    namespace_labels: Mapping[str, str]
    labels: Mapping[str, str] = field(default_factory=dict)
    address: str | None = None


def network(
    toolbox: Object, pod: Object, policies: Sequence[Object], agent: Agent | None
) -> Iterator[Diagnosis]:
    """Policies add up, so the namespace's other ones count as much as the Toolbox's own."""
    subject, namespace = f"{toolbox.id} network", toolbox.metadata.namespace
    isolating = [
        each.spec
        for each in policies
        if "Ingress" in each.spec["policyTypes"] and _selects(each.spec.get("podSelector"), pod.labels)
    ]
    rules = [rule for each in isolating for rule in each.get("ingress", ()) if _opens_mcp_port(rule)]
    if not isolating or not all(rule.get("from") for rule in rules):
        yield Diagnosis("ok", subject, "no NetworkPolicy limits who may connect")
        return
    peers = [peer for rule in rules for peer in rule["from"]]
    outside = [peer for peer in peers if peer.keys() != {"podSelector"}]
    spec = toolbox.spec
    exposed = (
        "ingress" in spec
        or "httpRoute" in spec
        or spec.get("service", {}).get("type", "ClusterIP") != "ClusterIP"
    )
    if not peers:
        step = "Set the Toolbox's networkPolicy.enabled, or admit the agent in a policy of your own."
        yield Diagnosis("fault", subject, f"the NetworkPolicies admit nobody to port {MCP_PORT}", step)
    elif agent and not any(_admits(peer, agent, namespace) for peer in peers):
        peer = f"{{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {agent.namespace}}}}}}}"
        step = f"Add {peer} to the Toolbox's networkPolicy.allowFrom."
        yield Diagnosis("fault", subject, f"no NetworkPolicy admits {agent.name}", step)
    elif exposed and not outside:
        message = "it is exposed, but the NetworkPolicy admits nobody from outside the namespace"
        step = "Add the gateway's namespace, or the clients' ipBlock, to networkPolicy.allowFrom."
        yield Diagnosis("fault", subject, message, step)
    elif agent:
        yield Diagnosis("ok", subject, f"{agent.name} is admitted")
    else:
        admitted = [f"pods in {namespace}"] if len(outside) < len(peers) else []
        admitted += [msgspec.json.encode(peer).decode() for peer in outside]
        yield Diagnosis("ok", subject, f"admits {', '.join(admitted)}; try an agent's place with --from")


def _selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    return Selector.model_validate(selector or {}).matches(labels)


def _opens_mcp_port(rule: Json) -> bool:
    def covers(port: int | str, end: int | None) -> bool:
        return port == "mcp" if isinstance(port, str) else port <= MCP_PORT <= (end or port)

    return any(
        each.get("protocol", "TCP") == "TCP" and covers(each.get("port", MCP_PORT), each.get("endPort"))
        for each in rule.get("ports") or [{}]
    )


def _admits(peer: Json, agent: Agent, namespace: str) -> bool:
    if block := peer.get("ipBlock"):
        address = ip_address(agent.address) if agent.address else None
        holds = [
            address in ip_network(each, strict=False)
            for each in (block["cidr"], *block.get("except", ()))
            if address
        ]
        return holds[:1] == [True] and not any(holds[1:])
    if "namespaceSelector" in peer:
        in_namespace = _selects(peer["namespaceSelector"], agent.namespace_labels)
    else:
        in_namespace = agent.namespace == namespace
    return in_namespace and _selects(peer.get("podSelector"), agent.labels)
