"""Keeps a deny rule, rate limit or screening rule in force when its target names nothing.

A name that has never matched may be a typo for anything, so the rule then covers everything. A name that used
to match was renamed or deleted, so the rule covers what it matched before and whatever has appeared since.
Bodies are read as written, and may be invalid.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp import reasons
from toolbox_mcp.catalog.problems import Finding, Severity, suggestion
from toolbox_mcp.plugin.model import as_text

MEMBER_FIELDS = ("tools", "prompts", "resources")
_BUILT_IN = {("tools", "find_tools"), ("tools", "call_tool"), ("resources", "builtin:table")}
_WORDING = ("name", "title", "description", "labels", "tests")


class Reference(NamedTuple):
    """One name in a target, or its labels as `key=value, key=value`."""

    field: str
    name: str

    @classmethod
    def to_labels(cls, labels: Mapping[str, Any]) -> "Reference":
        return cls("labels", ", ".join(sorted(f"{key}={as_text(value)}" for key, value in labels.items())))

    def __str__(self) -> str:
        if self.field == "labels":
            return f"the labels {self.name}"
        return f'the {self.field.removesuffix("s")} "{self.name}"'


@dataclass(frozen=True)
class Member:
    """A tool, prompt or resource. `aliases` are its other names: its toolsets', or its object's."""

    field: str
    name: str
    body: Mapping[str, Any]
    aliases: Collection[Reference] = ()

    @cached_property
    def id(self) -> str:
        return f"{self.field}/{self.name}"

    @cached_property
    def fingerprint(self) -> str:
        """Stays the same when it is renamed."""
        work = sorted((str(key), repr(value)) for key, value in self.body.items() if key not in _WORDING)
        return hashlib.sha256(repr(work).encode()).hexdigest()[:16]


class TargetHistory(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one check hands to the next, to tell a typo from a deletion."""

    members: list[str] = []
    matched: dict[str, list[str]] = {}
    """By reference, the ids and fingerprints of what it last matched, and the ids of newcomers since."""


class TargetResolver:
    """`listed` holds the references that each toolset's definition makes, by the toolset's name."""

    def __init__(
        self,
        members: Iterable[Member],
        sources: Collection[str],
        listed: Mapping[str, Sequence[Reference]],
        history: TargetHistory,
    ) -> None:
        self._members = list(members)
        self._sources = sources
        self._listed = listed
        self._earlier = history
        self._newcomers = {each.id for each in self._members}.difference(history.members)
        self._matched: dict[str, list[str]] = {}
        # Many rules make the same reference.
        self._exists = cache(self._find)
        self._named: dict[Reference, list[Member]] = defaultdict(list)
        for each in self._members:
            source = Reference("sources", str(as_text(each.body.get("source"))))
            for reference in {Reference(each.field, each.name), source, *each.aliases}:
                self._named[reference].append(each)

    @property
    def history(self) -> TargetHistory:
        members = sorted({each.id for each in self._members}) if self._matched else []
        return TargetHistory(members, dict(sorted(self._matched.items())))

    def resolve(self, body: Mapping[str, Any], *keys: str) -> tuple[Mapping[str, Any], list[Finding]]:
        """The body with further targets in the rules under `keys` that need them, and what is absent.

        That is only a warning in an allow rule or a dry run, where it is harmless.
        """
        absent: list[Finding] = []
        for key in keys:
            if isinstance(rules := body.get(key), list):
                enforced = body.get("dryRun") is not True
                resolved = [self._rule(rule, (key, at), enforced, absent) for at, rule in enumerate(rules)]
                body = body if resolved == rules else {**body, key: resolved}
        return body, absent

    def _rule(self, rule: Any, path: tuple[str, int], enforced: bool, absent: list[Finding]) -> Any:
        if not (isinstance(rule, dict) and isinstance(targets := rule.get("targets"), list)):
            return rule
        restricts = enforced and rule.get("effect") != "allow"
        added: list[dict[str, Any]] = []
        for selector in (each for each in targets if isinstance(each, dict)):
            lost = [
                each for each in self._references(selector, restricts) if not self._exists(each, restricts)
            ]
            doubted = {each.field if _is_written(each, selector) else "toolsets" for each in lost}
            # Where nothing is served, nothing can slip past. The tools may be declared elsewhere.
            for reference in lost if self._members else ():
                message = f"{path[0]}[{path[1]}] targets {self._describe(reference, selector)}"
                if restricts:
                    added += [e for e in self._stand_in(selector, reference, doubted) if e not in added]
                    message += self._consequence(reference)
                severity: Severity = "error" if restricts else "warning"
                absent.append(Finding(message, (*path, "targets"), reasons.MISSING_REFERENCE, severity))
        return {**rule, "targets": [*targets, *added]} if added else rule

    def _references(self, selector: Mapping[str, Any], restricts: bool) -> Iterator[Reference]:
        for field in (*MEMBER_FIELDS, "toolsets", "sources"):
            names = selector.get(field)
            for name in (str(as_text(each)) for each in names) if isinstance(names, list) else ():
                if name != "*" and (field, name) not in _BUILT_IN:
                    yield Reference(field, name)
                if field == "toolsets" and restricts:
                    yield from self._listed.get(name, ())
        if isinstance(labels := selector.get("labels"), dict) and labels:
            yield Reference.to_labels(labels)

    def _find(self, reference: Reference, remember: bool) -> bool:
        """Whether it names something."""
        found = self._labelled(reference) if reference.field == "labels" else self._named.get(reference, [])
        exists = reference.name in self._sources if reference.field == "sources" else bool(found)
        key = "/".join(reference)
        if remember and exists:
            fingerprints = {each.fingerprint for each in found if reference.field in MEMBER_FIELDS}
            self._matched[key] = sorted({each.id for each in found} | fingerprints)
        elif remember and key in self._earlier.matched:
            self._matched[key] = sorted(self._newcomers.union(self._earlier.matched[key]))
        return exists

    def _labelled(self, reference: Reference) -> list[Member]:
        wanted = set(reference.name.split(", "))
        return [
            each
            for each in self._members
            if isinstance(labels := each.body.get("labels"), Mapping)
            and wanted <= set(Reference.to_labels(labels).name.split(", "))
        ]

    def _suspects(self, reference: Reference) -> list[Member] | None:
        """What a reference that names nothing may mean. None is anything."""
        if (key := "/".join(reference)) not in self._matched:
            return None
        marks = set(self._matched[key])
        return [each for each in self._members if each.id in marks or each.fingerprint in marks]

    def _stand_in(
        self, selector: Mapping[str, Any], reference: Reference, doubted: Collection[str]
    ) -> list[dict[str, Any]]:
        """A selector for what the reference may mean, without the `doubted` fields; or none."""
        is_name = reference.field in MEMBER_FIELDS
        fields = [reference.field] if is_name else MEMBER_FIELDS
        names: dict[str, list[str]] = {field: ["*"] for field in fields}
        if (suspects := self._suspects(reference)) is not None:
            names = {field: sorted({e.name for e in suspects if e.field == field}) for field in fields}
        kept = {key: value for key, value in selector.items() if key not in (*doubted, *MEMBER_FIELDS)}
        names = {field: listed for field, listed in names.items() if listed}
        return [kept | names] if names else []

    def _describe(self, reference: Reference, selector: Mapping[str, Any]) -> str:
        through = "" if _is_written(reference, selector) else "a toolset that lists "
        if reference.field == "labels":
            return f"{through}{reference}, which nothing has"
        if reference.field == "toolsets" and reference.name in self._listed:
            return f"{reference}, which is empty"
        known = (each.name for each in self._named if each.field == reference.field)
        hint = suggestion(reference.name, self._sources if reference.field == "sources" else known)
        return f"{through}{reference}, which does not exist{hint}"

    def _consequence(self, reference: Reference) -> str:
        covered = f"all {reference.field}" if reference.field in MEMBER_FIELDS else "everything"
        if "/".join(reference) in self._matched:
            covered = "what that used to match, and whatever has been added or renamed since"
        return f" (correct or remove it; until then the rule covers {covered})"


def _is_written(reference: Reference, selector: Mapping[str, Any]) -> bool:
    """Otherwise one of the selector's toolsets makes the reference."""
    written = selector.get(reference.field)
    if isinstance(written, dict):
        return reference == Reference.to_labels(written)
    return isinstance(written, list) and reference.name in (str(as_text(each)) for each in written)
