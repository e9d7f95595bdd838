"""Checks manifests by the API server's rules and then by the operator's, with no cluster and no database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from toolbox_mcp.catalog.problems import Finding, Problem, Severity
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.definitions import DEFINITIONS
from toolbox_operator.api.kinds import TOOLBOX
from toolbox_operator.manifests.admission import refusals
from toolbox_operator.manifests.reading import Manifest
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import RenderedNamespace
from toolbox_operator.render.standalone import render_standalone
from toolbox_operator.render.verdicts import Verdict

_ANY_DATA_VOLUME = Sandbox(Path("/data"), confined=True, data_roots=(Path("/data"),))


def by_namespace(manifests: Iterable[Manifest]) -> Mapping[str, list[Manifest]]:
    grouped = defaultdict(list)
    for manifest in manifests:
        grouped[manifest.target.metadata.namespace].append(manifest)
    return grouped


def validate(manifests: Sequence[Manifest], environment: Environment) -> list[Problem]:
    """Every problem, in file order."""
    found = (
        problem for group in by_namespace(manifests).values() for problem in _problems(group, environment)
    )
    return sorted(dict.fromkeys(found), key=lambda problem: (problem.file, problem.line))


def _problems(manifests: Sequence[Manifest], environment: Environment) -> Iterator[Problem]:
    admitted = {}
    for manifest in manifests:
        findings = list(refusals(manifest.target)) if manifest.target.kind in DEFINITIONS else []
        yield from (manifest.problem(each.message, each.path) for each in findings)
        if not findings:
            admitted[manifest.target.id] = manifest
    objects = [manifest.target for manifest in manifests]
    if all(each.kind != TOOLBOX.name for each in objects):
        environment = replace(environment, sandbox=_ANY_DATA_VOLUME)
    for id, finding in _findings(render_standalone(objects, environment)):
        if id in admitted:
            yield admitted[id].problem(finding.message, ("spec", *finding.path), finding.severity)


def _findings(rendered: RenderedNamespace) -> Iterator[tuple[str, Finding]]:
    """By object id. A Source's fault is reported once, and not again for each of its Tools."""
    for toolbox in rendered.toolboxes:
        if toolbox.problem:
            yield toolbox.target.id, _finding(toolbox.problem)
        for text in toolbox.details.get("warnings", ()):
            yield toolbox.target.id, Finding(text, severity="warning")
        for entry in toolbox.entries.values():
            if entry.problem and entry.problem.reason != "SourceNotReady":
                yield entry.owner.id, _finding(entry.problem)
            if entry.id == entry.owner.id:
                yield from ((entry.id, Finding(text, severity="warning")) for text in entry.warnings)
    for id, verdict in rendered.unserved.items():
        yield id, _finding(verdict, "warning" if verdict.reason == "NotSelected" else "error")


def _finding(verdict: Verdict, severity: Severity = "error") -> Finding:
    return Finding(verdict.message, verdict.path, severity=severity)
