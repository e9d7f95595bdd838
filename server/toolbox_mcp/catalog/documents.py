"""One definition of any kind, and how Toolbox's flat and nested file forms both come to that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from toolbox_mcp.catalog.explanations import suggestion
from toolbox_mcp.catalog.problems import Finding, Problem
from toolbox_mcp.catalog.yaml_text import Lines, Parsed
from toolbox_mcp.plugin.model import as_text

KIND_BY_SECTION = {
    "sources": "source",
    "authServices": "authService",
    "authSources": "authService",
    "embeddingModels": "embeddingModel",
    "tools": "tool",
    "toolsets": "toolset",
    "groups": "group",
    "prompts": "prompt",
    "resources": "resource",
    "resourceTemplates": "resourceTemplate",
    "accessPolicies": "accessPolicy",
}
KINDS = (*dict.fromkeys(KIND_BY_SECTION.values()), "settings")
UNREADABLE = "unreadable"
"""The kind of an entry whose own kind is unknown. It might have been meant to restrict access, so it
makes its whole file unreadable."""


@dataclass(frozen=True, slots=True)
class Document:
    """`body` is a flat tools.yaml document without its `kind`. `id` and `digest` come from the operator."""

    kind: str
    name: str
    body: Mapping[str, Any]
    file: str = ""
    line: int = 0
    id: str = ""
    digest: str = ""
    lines: Lines | None = None
    findings: tuple[Finding, ...] = ()
    """What reading it already showed."""
    refused: bool = False
    """Its reader refused it. It is there only so that its findings are reported."""

    def problem(self, finding: Finding) -> Problem:
        line = self.lines.at(finding.path) if self.lines else self.line
        return Problem(
            finding.severity,
            self.kind,
            self.name,
            finding.message,
            finding.reason,
            finding.path,
            self.file,
            line,
            self.id,
        )


def documents_in(parsed: Parsed, file: str) -> Iterator[Document]:
    value, lines = parsed
    if not isinstance(value, dict):
        yield _unreadable("expected a map with kind and name, or with sections such as tools", file, lines)
    elif "apiVersion" in value:
        advice = "apply it with kubectl, or serve it with `toolbox-operator preview`"
        yield _unreadable(f"this is a Kubernetes manifest; {advice}", file, lines)
    elif "kind" in value:
        yield _flat(value, file, lines)
    elif "name" in value:
        yield _unreadable(f"kind is required; it is one of {', '.join(KINDS)}", file, lines)
    else:
        for section, entries in value.items():
            yield from _section(section, entries, file, lines.under(section))


def _flat(value: dict[str, Any], file: str, lines: Lines) -> Document:
    body = dict(value)
    kind = str(body.pop("kind"))
    findings = []
    if kind in KIND_BY_SECTION:
        findings.append(_old_spelling(kind, KIND_BY_SECTION[kind], "kind"))
        kind = KIND_BY_SECTION[kind]
    if kind not in KINDS:
        return _unreadable(f'unknown kind "{kind}"{suggestion(kind, KINDS)}', file, lines.under("kind"))
    return _document(kind, body, file, lines, findings)


def _section(section: str, entries: Any, file: str, lines: Lines) -> Iterator[Document]:
    if entries is None or section.startswith("x-"):
        return
    if section not in KIND_BY_SECTION and section != "settings":
        hint = suggestion(section, [*KIND_BY_SECTION, "settings"])
        yield _unreadable(f'unknown section "{section}"{hint}', file, lines)
    elif not isinstance(entries, dict):
        yield _unreadable(f"{section} must be a map from names to definitions", file, lines)
    elif section == "settings":
        yield _document(section, entries, file, lines, [])
    else:
        for name, entry in entries.items():
            findings = [_old_spelling(section, "authServices")] if section == "authSources" else []
            yield _nested(KIND_BY_SECTION[section], name, entry, file, lines.under(name), findings)


def _nested(kind: str, name: str, entry: Any, file: str, lines: Lines, findings: list[Finding]) -> Document:
    if kind == "toolset" and not isinstance(entry, dict):
        entry, lines = {"tools": entry}, Lines(lines.line, {"tools": lines})
    if not isinstance(entry, dict):
        entry = {}
        findings.append(Finding("must be a map of fields; check the indentation of the lines under it"))
    body = {"name": name} | {key: value for key, value in entry.items() if key != "name"}
    if "kind" in body and "type" not in body:
        body = {"type" if key == "kind" else key: value for key, value in body.items()}
        lines = Lines(lines.line, lines.children | {"type": lines.under("kind")})
    return _document(kind, body, file, lines, findings)


def _document(kind: str, body: dict[str, Any], file: str, lines: Lines, findings: list[Finding]) -> Document:
    if kind == "tool" and isinstance(body.get("parameters"), list):
        body["parameters"] = [
            _current_parameter(parameter, index, findings)
            for index, parameter in enumerate(body["parameters"])
        ]
    name = as_text(body.get("name"))
    name = name if isinstance(name, str) else ""
    return Document(kind, name, body, file, lines.line, lines=lines, findings=tuple(findings))


def _current_parameter(parameter: Any, index: int, findings: list[Finding]) -> Any:
    if not isinstance(parameter, dict) or "authSources" not in parameter or "authServices" in parameter:
        return parameter
    findings.append(_old_spelling("authSources", "authServices", "parameters", index, "authSources"))
    return {"authServices" if key == "authSources" else key: value for key, value in parameter.items()}


def _old_spelling(old: str, new: str, *path: str | int) -> Finding:
    return Finding(f"{old} is an old spelling; write {new}", path, severity="warning")


def _unreadable(message: str, file: str, lines: Lines) -> Document:
    return Document(UNREADABLE, "", {}, file, lines.line, findings=(Finding(message),))
