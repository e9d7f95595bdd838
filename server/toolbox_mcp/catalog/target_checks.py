"""Warns of a rule that names what does not exist: with a misspelt name, a restriction covers nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from toolbox_mcp.access.config import AccessPolicyConfig, Scoped, TargetSelector
from toolbox_mcp.catalog.checking import Checker
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.explanations import suggestion
from toolbox_mcp.catalog.problems import Finding
from toolbox_mcp.catalog.settings import Settings
from toolbox_mcp.screening.config import ScreeningRule

Defined = Mapping[str, Mapping[str, Document]]

_KINDS_BY_FIELD = {
    "tools": ("tool",),
    "prompts": ("prompt",),
    "resources": ("resource", "resourceTemplate"),
    "toolsets": ("group",),
    "sources": ("source",),
}


def warn_of_absent_targets(
    checker: Checker, defined: Defined, settings: Settings, policies: Iterable[AccessPolicyConfig]
) -> None:
    lists: list[tuple[Document, str, Sequence[Scoped | ScreeningRule]]] = [
        (defined["accessPolicy"][policy.name], "rules", policy.rules) for policy in policies
    ]
    for document in defined["settings"].values():
        lists += (document, "rateLimits", settings.rate_limits), (document, "screening", settings.screening)
    for document, key, rules in lists:
        for position, rule in enumerate(rules):
            for absence in _absences(rule.targets or (), defined, checker.sandbox.confined):
                message = f"{key}[{position}] targets {absence}"
                checker.report(document, Finding(message, (key, position, "targets"), severity="warning"))


def _absences(selectors: Sequence[TargetSelector], defined: Defined, rendered: bool) -> Iterator[str]:
    for selector in selectors:
        for field, kinds in _KINDS_BY_FIELD.items():
            names = getattr(selector, field) or ()
            absent = [name for name in names if name != "*" and all(name not in defined[k] for k in kinds)]
            # The operator lists an object under both of its names, and also those of other Toolboxes.
            if rendered and len(absent) < len(names):
                continue
            for name in absent:
                hint = suggestion(name, (known for kind in kinds for known in defined[kind]))
                yield f'the {field.removesuffix("s")} "{name}", which this server does not have{hint}'
