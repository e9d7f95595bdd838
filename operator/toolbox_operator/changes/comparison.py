"""Pairs the definitions of two sides, and judges what takes more than one field to judge."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolbox_mcp.facade.catalog import KINDS, RESTRICTING_KINDS, Catalog
from toolbox_mcp.facade.models import AccessRule
from toolbox_operator.changes import rules
from toolbox_operator.changes.definitions import Definition, Server, Side
from toolbox_operator.changes.rules import BREAKING, COMPATIBLE, SEVERITIES, WIDENING, Severity, Verdict
from toolbox_operator.changes.values import line_changes, said, same

_NOWHERE = Server({})
_WRITING_WORD = re.compile(
    r"\b(?:INSERT|UPDATE|DELETE|MERGE|REPLACE(?!\s*\()|TRUNCATE|COPY|CALL|CREATE|ALTER|DROP|GRANT)\b"
)

_RULE_KINDS: Mapping[str, tuple[rules.Table, Severity, Severity]] = {
    "allow rule": (rules.ALLOW, WIDENING, BREAKING),
    "deny rule": (rules.DENY, BREAKING, WIDENING),
    "rate limit": (rules.RATE_LIMIT, BREAKING, WIDENING),
    "screening rule": (rules.SCREENING, BREAKING, WIDENING),
}
"""With what it means to add one, and to remove one."""
_RULE_LISTS = {"accessPolicy": ("rules",), "settings": ("rateLimits", "screening")}


@dataclass(frozen=True, slots=True)
class Change:
    object: str
    severity: Severity
    sentence: str
    lines: str = ""


def compare(old: Side, new: Side) -> list[Change]:
    """The gravest first. What is the same in several Toolboxes is told once."""
    places = list({**old, **new})
    found: dict[tuple[str, str, Verdict], list[str]] = defaultdict(list)
    for namespace, toolbox in places:
        servers = old.get((namespace, toolbox), _NOWHERE), new.get((namespace, toolbox), _NOWHERE)
        for id, verdict in dict.fromkeys(_server_changes(*servers)):
            found[namespace, id, verdict].append(toolbox)
    has_namespaces = len({namespace for namespace, _ in places}) > 1
    changes = []
    for (namespace, id, verdict), toolboxes in found.items():
        has_others = sum(place[0] == namespace and place[1] != "" for place in places) > 1
        is_placed = has_others and toolboxes[0] and not id.startswith("Toolbox/")
        where = f" (in Toolbox {', '.join(toolboxes)})" if is_placed else ""
        name = f"{namespace}/{id}" if has_namespaces else id
        changes.append(Change(name, verdict.severity, verdict.sentence + where, verdict.lines))
    return sorted(changes, key=lambda each: (SEVERITIES.index(each.severity), each.object))


def _server_changes(old: Server, new: Server) -> Iterator[tuple[str, Verdict]]:
    for key in {**old.definitions, **new.definitions}:
        before, after = old.definitions.get(key), new.definitions.get(key)
        if before and after:
            verdicts = [*_edited(before, after), *_coverage(before, after, new.catalog)]
            yield from ((after.id, each) for each in verdicts)
        elif after:
            yield from ((after.id, each) for each in _added(after, key[1]))
        elif before:
            yield from ((before.id, each) for each in _removed(before, key[1], new is _NOWHERE))


def _added(new: Definition, name: str) -> Iterator[Verdict]:
    if new.fault:
        severity = BREAKING if new.kind in RESTRICTING_KINDS else COMPATIBLE
        yield Verdict(severity, f"it is added, but is invalid: {new.fault}")
    elif new.kind == "group":
        yield Verdict(
            WIDENING, f"{said(f'/mcp/{name}')} is added, with the tools {said(new.fields['tools'])}"
        )
    elif _is_member(new):
        keys = "description", "statement", "steps", "path", "messages", "text"
        text = {key: new.fields.get(key) for key in keys}
        writes = ", and may write" if new.fields.get("readOnly") is False else ""
        yield Verdict(WIDENING, f"{said(name)} is now served{writes}", line_changes(None, text))
    elif new.kind == "authService":
        yield Verdict(WIDENING, "it is added, so its tokens now identify callers")
        if new.fields["mcpEnabled"]:
            yield Verdict(BREAKING, "it is added with mcpEnabled, so requests need a token")
    elif new.kind == "source" and (managed := (new.fields.get("credentials") or {}).get("managed")):
        grants = {key: managed[key] for key in ("tables", "exclude", "write")}
        yield Verdict(WIDENING, f"it is added, with a managed login {said(grants)}")
    elif new.kind == "secret" and new.fields["label"] == "admin":
        limits = {key: value for key, value in new.fields.items() if isinstance(value, list)}
        yield Verdict(WIDENING, f"it is added, and lets Sources ask for logins {said(limits)}")
    else:
        caveat = ", but no Toolbox serves it" if new.kind == "unserved" else ""
        yield Verdict(COMPATIBLE, f"it is added{caveat}")
        if new.kind == "accessPolicy":
            yield from _rule_changes({}, new.fields)


def _removed(old: Definition, name: str, with_its_server: bool) -> Iterator[Verdict]:
    if old.kind == "settings":
        yield Verdict(BREAKING, "it is removed, so its address no longer answers")
    elif old.kind == "unserved":
        yield Verdict(COMPATIBLE, "it is no longer among the objects that no Toolbox serves")
    elif old.kind in ("secret", "configMap"):
        yield Verdict(BREAKING if old.fields["label"] else COMPATIBLE, "it is removed")
    elif old.fault:
        is_freed = old.kind in RESTRICTING_KINDS and not with_its_server
        yield Verdict(WIDENING if is_freed else COMPATIBLE, "it was invalid, and is removed")
    elif old.kind == "group" or _is_member(old):
        yield Verdict(
            BREAKING, f"{said(f'/mcp/{name}' if old.kind == 'group' else name)} is no longer served"
        )
    elif old.kind == "authService" and not with_its_server:
        yield Verdict(BREAKING, "it is removed, so its tokens identify nobody")
        if old.fields["mcpEnabled"]:
            yield Verdict(WIDENING, "it is removed with its mcpEnabled, so requests may need no token")
    else:
        yield Verdict(COMPATIBLE, "it is removed")
        if old.kind == "accessPolicy" and not with_its_server:
            yield from _rule_changes(old.fields, {})


def _is_member(definition: Definition) -> bool:
    return definition.kind in KINDS and KINDS[definition.kind].in_groups


def _edited(old: Definition, new: Definition) -> Iterator[Verdict]:
    table = rules.TABLES.get(new.kind, {})
    if old.fault or new.fault:
        if not old.fault:
            yield Verdict(BREAKING, f"it is now invalid: {new.fault}")
        elif not new.fault:
            yield Verdict(WIDENING, "it was invalid, and now takes effect")
        yield from rules.judge_fields(table, old.written, new.written)
        return
    apart = {*_RULE_LISTS.get(new.kind, ())}
    if apart:
        yield from _rule_changes(old.fields, new.fields)
    if old.parameters is not None and new.parameters is not None:
        apart |= {*old.parameter_lists, *new.parameter_lists}
        yield from _parameter_changes(old.parameters, new.parameters)
        yield from _placeholder_changes(old.fields, new.fields)
    if new.fields.get("readOnly") is False and (words := _writing_words(new) - _writing_words(old)):
        yield Verdict(WIDENING, f"its statement now has {', '.join(sorted(words))}, and its source can write")
    if all(e.fields.get("authMode") == "any" and e.fields["authRequired"] for e in (old, new)):
        table = {**table, "authRequired": rules.PERMITS}
    yield from rules.judge_fields(table, _without(old.fields, apart), _without(new.fields, apart))


def _writing_words(tool: Definition) -> set[str]:
    """A hint for the reviewer. Only the database knows what a statement does."""
    steps = tool.fields.get("steps")
    parts = [tool.fields, *(steps if isinstance(steps, list) else ())]
    sql = " ".join(str(each.get("statement")) for each in parts if isinstance(each, Mapping))
    return set(_WRITING_WORD.findall(sql.upper()))


def _without(fields: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}


def _about(subject: str, verdicts: Iterable[Verdict]) -> Iterator[Verdict]:
    return (each._replace(sentence=f"{subject}: {each.sentence}") for each in verdicts)


def _parameter_changes(
    old: Mapping[str, dict[str, Any]], new: Mapping[str, dict[str, Any]]
) -> Iterator[Verdict]:
    for name in {**old, **new}:
        subject, before, after = f"parameter {said(name)}", old.get(name), new.get(name)
        if before and after:
            yield from _about(subject, _edited_parameter(before, after))
        elif before:
            if before["authServices"] or before["secure"]:
                yield Verdict(WIDENING, f"{subject} is removed, which the model could not choose")
            if before["secure"] or not before["authServices"]:
                yield Verdict(BREAKING, f"{subject} is removed, so a value for it is not applied")
        elif after:
            text = line_changes(None, after["description"])
            if after["authServices"] or after["valueFromParam"]:
                yield Verdict(BREAKING, f"{subject} is added, and calls fail that cannot fill it", text)
            elif after["required"]:
                yield Verdict(BREAKING, f"{subject} is added and required, so calls without it fail", text)
            else:
                yield Verdict(COMPATIBLE, f"{subject} is added, and is optional", text)
            if after["place"] == "templateParameters":
                yield Verdict(WIDENING, f"{subject} is added, and is written into the statement")


def _edited_parameter(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Verdict]:
    harmless = []
    if old["required"] or new["required"]:
        harmless.append("default")
    # Patterns match a number's text, and 1.0 is 1 only to an integer.
    has_lists = any(each["allowedValues"] or each["excludedValues"] for each in (old, new))
    if (old["type"], new["type"]) == ("integer", "float") and not has_lists:
        harmless.append("type")
    yield from rules.judge_fields({**rules.PARAMETER, **dict.fromkeys(harmless, rules.HARMLESS)}, old, new)


def _placeholder_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Verdict]:
    before, after = ([each["name"] for each in fields.get("parameters") or ()] for fields in (old, new))
    if any(name in after and after.index(name) != place for place, name in enumerate(before)):
        sentence = f"the order of its parameters changes from {said(before)} to {said(after)}"
        if new.get("statement") and old.get("statement") == new["statement"]:
            yield Verdict(BREAKING, f"{sentence}, so values reach other placeholders")
        else:
            yield Verdict(COMPATIBLE, sentence)


def _rule_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Verdict]:
    """For a policy or the settings. Rules are paired by content, then by name, then in order."""
    for kind, (table, when_added, when_removed) in _RULE_KINDS.items():
        before, after = _rules(old, kind), _rules(new, kind)
        for is_pair in (same, _are_namesakes, lambda a, b: not (a.get("name") and b.get("name"))):
            for label, rule in list(after.items()):
                earlier = next((key for key, each in before.items() if is_pair(each, rule)), None)
                if earlier is not None:
                    yield from _about(label, rules.judge_fields(table, before.pop(earlier), after.pop(label)))
        for severity, verb, rest in ((when_added, "now applies", after), (when_removed, "is gone", before)):
            for label, rule in rest.items():
                yield Verdict(severity, f"{label} {verb} {said(_without(rule, ['name', 'effect']))}")
    if old.get("dryRun") and new.get("dryRun") and not same(old["rules"], new["rules"]):
        yield Verdict(COMPATIBLE, "its rules change, and decide nothing while dryRun is set")


def _are_namesakes(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return bool(old.get("name")) and old["name"] == new.get("name")


def _rules(fields: Mapping[str, Any], kind: str) -> dict[str, Mapping[str, Any]]:
    """Those in force, by what a report calls them."""
    key = {"rate limit": "rateLimits", "screening rule": "screening"}.get(kind, "rules")
    found: dict[str, Mapping[str, Any]] = {}
    for position, rule in enumerate(() if fields.get("dryRun") is True else fields.get(key) or ()):
        if key != "rules" or kind.startswith(rule["effect"]):
            label = f"{kind} {said(rule['name'] or position)}"
            found[f"{label} at {position}" if label in found else label] = rule
    return found


def _coverage(old: Definition, new: Definition, catalog: Catalog | None) -> Iterator[Verdict]:
    """A new label, toolset or source moves a tool in or out of rules that did not change themselves."""
    if not (catalog and old.target and new.target) or _selectable(old.target) == _selectable(new.target):
        return
    for kind, label, rule in _rules_in_force(catalog):
        _, when_added, when_removed = _RULE_KINDS[kind]
        was, is_now = old.target.is_among(rule.targets), new.target.is_among(rule.targets)
        if was != is_now:
            verb = "now covers" if is_now else "no longer covers"
            yield Verdict(when_added if is_now else when_removed, f"{label} {verb} it")
        elif is_now and isinstance(rule, AccessRule) and "target" in (rule.condition or ""):
            for severity in (BREAKING, WIDENING):
                yield Verdict(severity, f"the condition of {label} reads its target, which changes")


def _selectable(target: Any) -> tuple[Any, ...]:
    return target.toolsets, target.source, target.labels, target.read_only


def _rules_in_force(catalog: Catalog) -> Iterator[tuple[str, str, Any]]:
    lists: list[tuple[str, str, Sequence[Any]]] = [
        ("rate limit", "", catalog.settings.rate_limits),
        ("screening rule", "", catalog.settings.screening),
        *(("", f" of policy {said(e.name)}", e.rules) for e in catalog.access.policies if not e.dry_run),
    ]
    for listed_kind, owner, listed in lists:
        for position, rule in enumerate(listed):
            kind = listed_kind or f"{rule.effect} rule"
            yield kind, f"{kind} {said(rule.name or position)}{owner}", rule
