"""Decides each object's readiness from what was rendered and what the pods report. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from toolbox_mcp.facade.catalog import DefinitionStatus, estimated_tokens
from toolbox_operator.api.kinds import SOURCE, TOOLBOX, TOOLSET
from toolbox_operator.api.names import TOOLBOX_LABEL
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import (
    INVALID,
    MEMBERS_NOT_READY,
    PENDING,
    SERVING,
    SUSPENDED,
    TOOLBOX_NOT_READY,
    Readiness,
)
from toolbox_operator.controller.pods import ServerPod
from toolbox_operator.render.catalog import blocked_by_source
from toolbox_operator.render.entries import CatalogEntry
from toolbox_operator.render.managed import has_managed_login
from toolbox_operator.render.namespace import RenderedNamespace
from toolbox_operator.render.toolbox import RenderedToolbox

_NAMED_MEMBERS = 5


@dataclass(frozen=True, slots=True)
class DesiredStatus:
    """What an object's status should say."""

    target: Object
    readiness: Readiness
    details: Mapping[str, Any] = field(default_factory=dict)
    """The status fields beside the conditions."""


@dataclass(frozen=True, slots=True)
class _Deployed:
    """A rendered Toolbox beside its pods."""

    toolbox: RenderedToolbox
    pods: Sequence[ServerPod]
    failure: Readiness | None

    def reports(self, id: str) -> list[DefinitionStatus]:
        reports = (pod.report.objects.get(id) for pod in self.pods if pod.ready and pod.report)
        return [report for report in reports if report]

    def unsupported(self, toolset: CatalogEntry) -> dict[str, str]:
        """Why the database rejects each prebuilt tool that it does, unless it rejects every member.

        Nobody chose these one by one, and some need an extension or a privilege that many databases lack.
        """
        members = map(self.toolbox.entries.__getitem__, toolset.members)
        rejected = {
            each.id: f"the prebuilt tool {each.name} is left out, since it cannot run here: {report.message}"
            for each in members
            for report in self.reports(each.id)
            if report.omitted
        }
        return rejected if len(rejected) < len(toolset.members) else {}

    def availability(self) -> Readiness | None:
        name = self.toolbox.name
        ready = [pod for pod in self.pods if pod.ready]
        if self.toolbox.entries[self.toolbox.target.id].broken:
            return Readiness(TOOLBOX_NOT_READY, f"Toolbox {name} refuses every call; its status says why")
        if not ready:
            return Readiness(PENDING, f"Toolbox {name} has no ready pod{_trouble(self.pods)}")
        if any(pod.report is None for pod in ready):
            advice = "if this lasts, check that NetworkPolicies and any service mesh admit the operator"
            return Readiness(PENDING, f"a pod of Toolbox {name} does not answer on its admin port; {advice}")
        return None

    def lag(self) -> Readiness:
        name = self.toolbox.name
        if self.toolbox.suspended:
            return Readiness(SUSPENDED, f"Toolbox {name} is suspended; unset its spec.suspend to ship this")
        if self.failure:
            return Readiness(PENDING, f"Toolbox {name} is not up to date: {self.failure.message}")
        return Readiness(PENDING, f"waiting for the pods of Toolbox {name} to load the change")


def assess(
    rendered: RenderedNamespace,
    pods: Sequence[ServerPod],
    failures: Mapping[str, Readiness],
) -> Iterator[DesiredStatus]:
    """`failures` are what went wrong outside rendering, by object id: an apply, or a managed login."""
    states: list[tuple[_Deployed, dict[str, Readiness]]] = []
    for toolbox in rendered.toolboxes:
        own_pods = [pod for pod in pods if pod.toolbox == toolbox.name]
        deployed = _Deployed(toolbox, own_pods, failures.get(toolbox.target.id))
        states.append((deployed, _entry_readiness(deployed, failures)))
        yield _assess_toolbox(deployed)
    for target in rendered.contents.objects.values():
        if target.kind != TOOLBOX.name:
            homes = [(deployed, each[target.id]) for deployed, each in states if target.id in each]
            readiness = failures.get(target.id) or _overall(homes) or rendered.unserved[target.id]
            login = rendered.contents.sources[target.id].details if target.kind == SOURCE.name else {}
            yield DesiredStatus(
                target, readiness, _details(target, [deployed for deployed, _ in homes], login)
            )


def _entry_readiness(deployed: _Deployed, failures: Mapping[str, Readiness]) -> dict[str, Readiness]:
    entries = deployed.toolbox.entries
    unavailable = deployed.availability()
    ready_pods = sum(pod.ready for pod in deployed.pods)
    serving = Readiness(SERVING, f"served by Toolbox {deployed.toolbox.name}")
    states: dict[str, Readiness] = {}

    def decide(entry: CatalogEntry) -> Readiness:
        if (home := entries.get(entry.source or "")) and not home.shipped and home.id in failures:
            return blocked_by_source(home.id, failures[home.id])
        if obstacle := entry.problem or unavailable:
            return obstacle
        reports = [report for report in deployed.reports(entry.id) if report.digest == entry.digest]
        if len(reports) < ready_pods:
            return deployed.lag()
        if entry.source and not (source := readiness_of(entry.source)).ready:
            return blocked_by_source(entry.source, source)
        members = {id: readiness_of(id) for id in entry.members}
        for id in deployed.unsupported(entry):
            del members[id]
        return _reported(reports) or _members(members) or serving

    def readiness_of(id: str) -> Readiness:
        if id not in states:
            states[id] = _with_last_good(decide(entries[id]), entries[id], deployed)
        return states[id]

    for id in entries:
        readiness_of(id)
    return states


def _with_last_good(readiness: Readiness, entry: CatalogEntry, deployed: _Deployed) -> Readiness:
    """A fault also says which generation is served, if every ready pod reports that it is."""
    if not ((good := entry.last_good) and _is_fault(readiness)) or deployed.availability():
        return readiness
    reports = deployed.reports(entry.id)
    serving = sum(e.kept == good.digest or (e.digest == good.digest and e.state != "failed") for e in reports)
    if not entry.shipped or not serving or serving < sum(pod.ready for pod in deployed.pods):
        return readiness
    if good.generation == entry.owner.metadata.generation:
        return readiness
    return replace(readiness, message=f"{readiness.message}; generation {good.generation} is still served")


def _reported(reports: Sequence[DefinitionStatus]) -> Readiness | None:
    for report in reports:
        if report.state == "failed":
            return Readiness(report.reason or INVALID, report.message or "a server pod cannot serve it")
    if any(report.state != "ready" for report in reports):
        return Readiness(PENDING, "the server is checking it against its backend")
    return None


def _members(states: Mapping[str, Readiness]) -> Readiness | None:
    broken = {id: each for id, each in states.items() if each.reason not in (SERVING, PENDING)}
    if not broken:
        return next((each for each in states.values() if not each.ready), None)
    named = [f"{id} ({each.reason})" for id, each in broken.items()][:_NAMED_MEMBERS]
    more = f" and {len(broken) - len(named)} more" if len(broken) > len(named) else ""
    first = next(iter(broken.values())).message
    return Readiness(
        MEMBERS_NOT_READY, f"any other members are served; not Ready: {', '.join(named)}{more}: {first}"
    )


def _overall(homes: Sequence[tuple[_Deployed, Readiness]]) -> Readiness | None:
    """An object is as ready as it is in the worst of the Toolboxes that have it."""
    if len(homes) <= 1:
        return homes[0][1] if homes else None
    deployed, worst = max(homes, key=lambda home: (home[1].stalled, not home[1].ready, _is_fault(home[1])))
    if worst.ready:
        return Readiness(SERVING, f"served by Toolboxes {', '.join(each.toolbox.name for each, _ in homes)}")
    if all(readiness == worst for _, readiness in homes) or not _is_fault(worst):
        return worst
    return Readiness(worst.reason, f"in Toolbox {deployed.toolbox.name}: {worst.message}")


def _is_fault(readiness: Readiness) -> bool:
    return readiness.reason not in (SERVING, PENDING, SUSPENDED)


def _details(target: Object, homes: Sequence[_Deployed], login: Mapping[str, Any]) -> dict[str, Any]:
    entries = [(home, home.toolbox.entries[target.id]) for home in homes]
    reports = [report for home in homes for report in home.reports(target.id)]
    said = [*(entry.warnings for _, entry in entries), *(report.warnings for report in reports)]
    said += (list(home.unsupported(entry).values()) for home, entry in entries)
    warnings = _distinct(text for texts in said for text in texts)
    served_by = [
        {"toolbox": home.toolbox.name, "url": home.toolbox.url_of(entry)}
        for home, entry in entries
        if entry.shipped
    ]
    details: dict[str, Any] = {"servedBy": served_by, "warnings": warnings, **login}
    current = (it for home, entry in entries for it in home.reports(target.id) if it.digest == entry.digest)
    details |= next((msgspec.to_builtins(report.touches) for report in current if report.touches), {})
    if target.kind == TOOLSET.name and served_by:
        home, listed = next((home, entry) for home, entry in entries if entry.shipped)
        left_out = {home.toolbox.entries[id].name for id in home.unsupported(listed)}
        tools = [name for name in listed.body["tools"] if name not in left_out]
        details |= {"url": served_by[0]["url"], "tools": len(tools)}
        details["tokens"] = estimated_tokens(home.toolbox.checked, {**listed.body, "tools": tools})
    if has_managed_login(target):
        details["login"] = ", ".join(_distinct(report.login for report in reports if report.login))
    return {key: value for key, value in details.items() if value not in ([], "")}


def _distinct(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts))


def _assess_toolbox(deployed: _Deployed) -> DesiredStatus:
    toolbox = deployed.toolbox
    ready = [pod for pod in deployed.pods if pod.ready]
    behind = any(pod.report and pod.report.revision != toolbox.revision for pod in ready)
    readiness = (
        toolbox.problem
        or deployed.failure
        or deployed.availability()
        or (deployed.lag() if behind else None)
        or _rollout(toolbox, deployed.pods)
        or Readiness(SERVING, "every pod serves the current catalog")
    )
    details = {
        **toolbox.details,
        "replicas": len(deployed.pods),
        "readyReplicas": len(ready),
        "selector": f"{TOOLBOX_LABEL}={toolbox.name}",
    }
    return DesiredStatus(toolbox.target, readiness, details)


def _rollout(toolbox: RenderedToolbox, pods: Sequence[ServerPod]) -> Readiness | None:
    if toolbox.suspended:
        return Readiness(SUSPENDED, "its pods and catalog are left as they are; unset spec.suspend to resume")
    wanted = toolbox.target.spec.get("replicas", max(len(pods), toolbox.min_replicas))
    current = [pod for pod in pods if pod.ready and pod.template == toolbox.template]
    if len(current) == len(pods) == wanted:
        return None
    return Readiness(PENDING, f"{len(current)} of {wanted} pods are ready and up to date{_trouble(pods)}")


def _trouble(pods: Sequence[ServerPod]) -> str:
    return next((f" ({pod.trouble})" for pod in pods if pod.trouble), "")
