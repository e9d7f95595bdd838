"""Decides each object's readiness from what was rendered and what the pods report. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolbox_operator.api.kinds import SOURCE, TOOLBOX, TOOLSET
from toolbox_operator.api.names import TOOLBOX_LABEL
from toolbox_operator.api.objects import Object
from toolbox_operator.controller.pods import ObjectReport, ServerPod
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.judgement import source_verdict
from toolbox_operator.render.namespace import RenderedNamespace
from toolbox_operator.render.toolbox import RenderedToolbox
from toolbox_operator.render.verdicts import PENDING, SERVING, Verdict

_NAMED_MEMBERS = 5


@dataclass(frozen=True, slots=True)
class Assessment:
    target: Object
    verdict: Verdict
    details: Mapping[str, Any] = field(default_factory=dict)
    """The status fields beside the conditions."""


@dataclass(frozen=True, slots=True)
class _Deployed:
    """A rendered Toolbox beside its pods."""

    toolbox: RenderedToolbox
    pods: Sequence[ServerPod]
    failure: Verdict | None

    def reports(self, id: str) -> list[ObjectReport]:
        reports = (pod.report.objects.get(id) for pod in self.pods if pod.ready and pod.report)
        return [report for report in reports if report]

    def availability(self) -> Verdict | None:
        name = self.toolbox.name
        ready = [pod for pod in self.pods if pod.ready]
        if self.toolbox.entries[self.toolbox.target.id].broken:
            return Verdict("ToolboxNotReady", f"Toolbox {name} refuses every call; its status says why")
        if not ready:
            return Verdict(PENDING, f"Toolbox {name} has no ready pod{_trouble(self.pods)}")
        if any(pod.report is None for pod in ready):
            advice = "if this lasts, check that NetworkPolicies admit the operator"
            return Verdict(PENDING, f"a pod of Toolbox {name} does not answer on its admin port; {advice}")
        return None

    def lag(self) -> Verdict:
        name = self.toolbox.name
        if self.toolbox.suspended:
            return Verdict("Suspended", f"Toolbox {name} is suspended; unset its spec.suspend to ship this")
        if self.failure:
            return Verdict(PENDING, f"Toolbox {name} is not up to date: {self.failure.message}")
        return Verdict(PENDING, f"waiting for the pods of Toolbox {name} to load the change")


def assess(
    rendered: RenderedNamespace,
    pods: Sequence[ServerPod],
    failures: Mapping[str, Verdict],
) -> Iterator[Assessment]:
    """`failures` are what went wrong outside rendering, by object id: an apply, or a managed login."""
    verdicts: list[tuple[_Deployed, dict[str, Verdict]]] = []
    for toolbox in rendered.toolboxes:
        own_pods = [pod for pod in pods if pod.toolbox == toolbox.name]
        deployed = _Deployed(toolbox, own_pods, failures.get(toolbox.target.id))
        verdicts.append((deployed, _entry_verdicts(deployed, failures)))
        yield _assess_toolbox(deployed)
    for target in rendered.contents.objects.values():
        if target.kind != TOOLBOX.name:
            homes = [(deployed, each[target.id]) for deployed, each in verdicts if target.id in each]
            verdict = failures.get(target.id) or _overall(homes) or rendered.unserved[target.id]
            yield Assessment(target, verdict, _details(target, [deployed for deployed, _ in homes]))


def _entry_verdicts(deployed: _Deployed, failures: Mapping[str, Verdict]) -> dict[str, Verdict]:
    entries = deployed.toolbox.entries
    unavailable = deployed.availability()
    ready_pods = sum(pod.ready for pod in deployed.pods)
    serving = Verdict(SERVING, f"served by Toolbox {deployed.toolbox.name}")
    verdicts: dict[str, Verdict] = {}

    def judge(entry: Entry) -> Verdict:
        if (home := entries.get(entry.source or "")) and not home.shipped and home.id in failures:
            return source_verdict(home.id, failures[home.id])
        if obstacle := entry.problem or unavailable:
            return obstacle
        reports = [report for report in deployed.reports(entry.id) if report.digest == entry.digest]
        if len(reports) < ready_pods:
            return deployed.lag()
        if entry.source and not (source := verdict_of(entry.source)).ready:
            return source_verdict(entry.source, source)
        return _reported(reports) or _members({id: verdict_of(id) for id in entry.members}) or serving

    def verdict_of(id: str) -> Verdict:
        if id not in verdicts:
            verdicts[id] = judge(entries[id])
        return verdicts[id]

    for id in entries:
        verdict_of(id)
    return verdicts


def _reported(reports: Sequence[ObjectReport]) -> Verdict | None:
    for report in reports:
        if report.state == "failed":
            return Verdict(report.reason or "Invalid", report.message or "a server pod cannot serve it")
    if any(report.state != "ready" for report in reports):
        return Verdict(PENDING, "the server is checking it against its backend")
    return None


def _members(verdicts: Mapping[str, Verdict]) -> Verdict | None:
    broken = {id: each for id, each in verdicts.items() if each.reason not in (SERVING, PENDING)}
    if not broken:
        return next((each for each in verdicts.values() if not each.ready), None)
    named = [f"{id} ({each.reason})" for id, each in broken.items()][:_NAMED_MEMBERS]
    more = f" and {len(broken) - len(named)} more" if len(broken) > len(named) else ""
    first = next(iter(broken.values())).message
    return Verdict(
        "MembersNotReady", f"the other members are served, but not {', '.join(named)}{more}: {first}"
    )


def _overall(homes: Sequence[tuple[_Deployed, Verdict]]) -> Verdict | None:
    """An object is as ready as it is in the worst of the Toolboxes that have it."""
    if len(homes) <= 1:
        return homes[0][1] if homes else None
    deployed, worst = max(homes, key=lambda home: (home[1].stalled, not home[1].ready, _is_fault(home[1])))
    if worst.ready:
        return Verdict(SERVING, f"served by Toolboxes {', '.join(each.toolbox.name for each, _ in homes)}")
    if all(verdict == worst for _, verdict in homes) or not _is_fault(worst):
        return worst
    return Verdict(worst.reason, f"in Toolbox {deployed.toolbox.name}: {worst.message}")


def _is_fault(verdict: Verdict) -> bool:
    return verdict.reason not in (SERVING, PENDING, "Suspended")


def _details(target: Object, homes: Sequence[_Deployed]) -> dict[str, Any]:
    entries = [(home, home.toolbox.entries[target.id]) for home in homes]
    reports = [report for home in homes for report in home.reports(target.id)]
    said = [*(entry.warnings for _, entry in entries), *(report.warnings for report in reports)]
    warnings = _distinct(text for texts in said for text in texts)
    served_by = [
        {"toolbox": home.toolbox.name, "url": home.toolbox.url_of(entry)}
        for home, entry in entries
        if entry.shipped
    ]
    details: dict[str, Any] = {"servedBy": served_by, "warnings": warnings}
    if target.kind == TOOLSET.name and served_by:
        listed = next(entry for _, entry in entries if entry.shipped)
        details |= {"url": served_by[0]["url"], "tools": len(listed.body["tools"])}
    if target.kind == SOURCE.name and "managed" in target.spec.get("credentials", {}):
        details["login"] = ", ".join(_distinct(report.login for report in reports if report.login))
    return {key: value for key, value in details.items() if value not in ([], "")}


def _distinct(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts))


def _assess_toolbox(deployed: _Deployed) -> Assessment:
    toolbox = deployed.toolbox
    ready = [pod for pod in deployed.pods if pod.ready]
    behind = any(pod.report and pod.report.revision != toolbox.revision for pod in ready)
    verdict = (
        toolbox.problem
        or deployed.failure
        or deployed.availability()
        or (deployed.lag() if behind else None)
        or _rollout(toolbox, deployed.pods)
        or Verdict(SERVING, "every pod serves the current catalog")
    )
    details = {
        **toolbox.details,
        "replicas": len(deployed.pods),
        "readyReplicas": len(ready),
        "selector": f"{TOOLBOX_LABEL}={toolbox.name}",
    }
    return Assessment(toolbox.target, verdict, details)


def _rollout(toolbox: RenderedToolbox, pods: Sequence[ServerPod]) -> Verdict | None:
    if toolbox.suspended:
        return Verdict("Suspended", "its pods and catalog are left as they are; unset spec.suspend to resume")
    wanted = toolbox.target.spec.get("replicas", len(pods))
    current = [pod for pod in pods if pod.ready and pod.template == toolbox.template]
    if len(current) == len(pods) == wanted:
        return None
    return Verdict(PENDING, f"{len(current)} of {wanted} pods are ready and up to date{_trouble(pods)}")


def _trouble(pods: Sequence[ServerPod]) -> str:
    return next((f" ({pod.trouble})" for pod in pods if pod.trouble), "")
