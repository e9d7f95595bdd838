"""How each field of each kind is judged. A field that is in no table is reported as breaking.

A table's key is one or more dotted paths, in which * matches anything; the first match holds. A path that
ends in ? judges a map that comes or goes as a whole.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import compress
from typing import Any, Literal, NamedTuple

from toolbox_operator.api import names
from toolbox_operator.changes.values import Opaque, line_changes, said, same

Severity = Literal["breaking", "widening", "compatible"]
BREAKING: Severity = "breaking"
WIDENING: Severity = "widening"
COMPATIBLE: Severity = "compatible"
SEVERITIES = (BREAKING, WIDENING, COMPATIBLE)
"""The gravest first."""


class Verdict(NamedTuple):
    severity: Severity
    sentence: str
    lines: str = ""
    """Changed text, for the reviewer to read."""


Judge = Callable[[str, Any, Any], Iterable[Verdict]]
"""A way to judge the change of one field, from its name and its two values."""


def transition(name: str, old: Any, new: Any) -> str:
    if isinstance(old, Opaque) and isinstance(new, Opaque):
        return f"{name} changes"
    return f"{name} changes from {said(old)} to {said(new)}"


def _because(sentence: str, consequence: str) -> str:
    return f"{sentence}, so {consequence}" if consequence else sentence


def always(*severities: Severity, so: str = "") -> Judge:
    return lambda name, old, new: [Verdict(e, _because(transition(name, old, new), so)) for e in severities]


def unshown(*severities: Severity, so: str = "") -> Judge:
    """For a field that is long or free in form, and so may hold anything."""
    return lambda name, _old, _new: [Verdict(each, _because(f"{name} changes", so)) for each in severities]


def shown(*severities: Severity) -> Judge:
    return lambda name, old, new: [Verdict(e, f"{name} changes", line_changes(old, new)) for e in severities]


def unrated(name: str, old: Any, new: Any) -> Iterator[Verdict]:
    is_nested = isinstance(old, list | dict) or isinstance(new, list | dict)
    sentence = f"{name} changes" if is_nested else transition(name, old, new)
    yield Verdict(BREAKING, f"{sentence}; its effect cannot be judged, so it counts as breaking")


def switch(on: Severity, off: Severity, *, on_means: str = "", off_means: str = "") -> Judge:
    """For a flag, or for a field that is either set or not."""

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if isinstance(old, Opaque) or isinstance(new, Opaque):
            yield from EITHER(name, old, new)
            return
        if isinstance(new, bool):
            sentence = f"{name} is now {said(new)}"
        else:
            sentence = f"{name} is {'added' if new else 'removed'}"
        yield Verdict(on if new else off, _because(sentence, on_means if new else off_means))

    return judge


def guard(on_means: str = "", off_means: str = "") -> Judge:
    """A switch that restricts callers while it is on."""
    return switch(BREAKING, WIDENING, on_means=on_means, off_means=off_means)


def ranked(*loosest_first: Any) -> Judge:
    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if old not in loosest_first or new not in loosest_first:
            yield from EITHER(name, old, new)
        else:
            is_stricter = loosest_first.index(new) > loosest_first.index(old)
            yield Verdict(BREAKING if is_stricter else WIDENING, transition(name, old, new))

    return judge


def bound(sign: int) -> Judge:
    """1 for the most that is allowed and -1 for the least. Unset is no bound."""

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if new is not None and (old is None or sign * new < sign * old):
            yield Verdict(BREAKING, f"{transition(name, old, new)}, which allows less")
        else:
            yield Verdict(WIDENING, f"{transition(name, old, new)}, which allows more")

    return judge


def listing(
    gain: Severity, loss: Severity, gained: str = "", lost: str = "", *, globs: bool = False
) -> Judge:
    """`gained` and `lost` are sentences with {} for the entries. With `globs`, `a.*` includes `a.b`."""

    def beyond(entries: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        stems = tuple(e[:-1] for e in others if globs and isinstance(e, str) and e.endswith("*"))
        rest = (each for each in entries if not any(same(each, other) for other in others))
        return [each for each in rest if not (isinstance(each, str) and each.startswith(stems))]

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if entries := beyond(new or [], old or []):
            yield Verdict(gain, gained.format(said(entries)) or f"{name} gains {said(entries)}")
        if entries := beyond(old or [], new or []):
            yield Verdict(loss, lost.format(said(entries)) or f"{name} loses {said(entries)}")

    return judge


def only(name: str, old: Any, new: Any) -> Iterable[Verdict]:
    """A list of what is allowed, where an empty one allows anything."""
    if not old:
        return [Verdict(BREAKING, f"{name} now admits only {said(new)}")]
    if not new:
        return [Verdict(WIDENING, f"{name} is removed, so it admits more than {said(old)}")]
    return PERMITS(name, old, new)


def reach(more: Severity, less: Severity, *, unset_is_all: bool = True) -> Judge:
    """For a rule's subjects or targets: a list of selectors, any of which may match."""

    def includes(wide: Any, narrow: Any) -> bool:
        if unset_is_all and not (wide and narrow):
            return not wide
        return all(any(_selects_all_of(a, b) for a in wide or ()) for b in narrow or ())

    def judge(name: str, old: Any, new: Any) -> Iterator[Verdict]:
        if not includes(old, new):
            yield Verdict(more, f"{transition(name, old, new)}, which takes in more")
        if not includes(new, old):
            yield Verdict(less, f"{transition(name, old, new)}, which leaves some out")

    return judge


_NAMED = ("tools", "prompts", "resources")
"""A target's lists that count as one."""


def _selects_all_of(wide: Mapping[str, Any], narrow: Mapping[str, Any]) -> bool:
    def includes(wanted: Any, given: Any) -> bool:
        if isinstance(wanted, list) and isinstance(given, list):
            return all(each in wanted for each in given)
        if isinstance(wanted, dict) and isinstance(given, dict):
            return all(given.get(key) == each for key, each in wanted.items())
        return wanted is None or same(wanted, given)

    if any(map(wide.get, _NAMED)):
        lists = [(wide.get(key) or [], narrow[key]) for key in _NAMED if narrow.get(key)]
        if not lists or not all("*" in wanted or includes(wanted, given) for wanted, given in lists):
            return False
    return all(includes(wanted, narrow.get(key)) for key, wanted in wide.items() if key not in _NAMED)


def condition(more: Severity, less: Severity) -> Judge:
    """Two expressions cannot be ordered, so a changed one may match both more and less."""
    return lambda name, old, new: shown(*compress((more, less), (old, new)))(name, old, new)


HARMLESS = always(COMPATIBLE)
EITHER = always(BREAKING, WIDENING)
PERMITS = listing(WIDENING, BREAKING)
RESTRICTS = listing(BREAKING, WIDENING)
OPENS = switch(WIDENING, BREAKING)
CLOSES = guard()
AT_MOST = bound(1)
AT_LEAST = bound(-1)

Table = Mapping[str, Judge]

_TO_READ = shown(COMPATIBLE)
_UNSEEN = unshown(COMPATIBLE)
_MOVES = always(BREAKING, so="clients that use the old address fail")
_RESHAPES = always(BREAKING, so="results have another shape")
_REDIRECTS = always(BREAKING, so="calls may reach other data")
_OTHER_RIGHTS = always(BREAKING, WIDENING, so="calls may run with other rights")
_SHOWS = switch(WIDENING, COMPATIBLE)

_MEMBER: Table = {
    "description title": _TO_READ,
    "labels.* annotations.*": HARMLESS,
    "limits.*": AT_MOST,
    "source": _OTHER_RIGHTS,
    "type": always(BREAKING),
}


def _steps(name: str, old: Any, new: Any) -> Iterator[Verdict]:
    yield from _TO_READ(name, old, new)
    before, after = ([step["expect"] for step in steps or () if step.get("expect")] for steps in (old, new))
    if lost := [each for each in before if before.count(each) > after.count(each)]:
        yield Verdict(WIDENING, f"a step no longer expects {said(lost[0])}")


_TOOL: Table = {
    **_MEMBER,
    "statement requestBody confirm.message": _TO_READ,
    "path method bodyFormat": always(BREAKING, so="calls make another request"),
    "headers.* duration timeout": HARMLESS,
    "readOnly": lambda _, _old, new: [
        Verdict(COMPATIBLE, "it can no longer write") if new else Verdict(WIDENING, "it may now write")
    ],
    "authRequired": listing(
        BREAKING, WIDENING, "callers now need a token from {}", "callers no longer need a token from {}"
    ),
    "authMode": ranked("any", "all"),
    "scopesRequired": RESTRICTS,
    "confirm?": guard("a person must accept each call", "it runs with nobody asked"),
    "steps": _steps,
    "confirm.show? approval.show?": guard("only the effect shown is committed", "nobody sees the effect"),
    "confirm.show.* approval.show.*": shown(WIDENING),
    "once?": guard(
        "callers need a token, and a repeated call writes nothing", "a repeated call writes again"
    ),
    "once.within": AT_LEAST,
    "approval?": guard("calls wait for a second person", "nobody approves its calls"),
    "approval.condition": condition(BREAKING, WIDENING),
    "approval.approvers": reach(WIDENING, BREAKING),
    "approval.within": AT_MOST,
    "structuredContent": switch(COMPATIBLE, BREAKING),
    "resultFormat": _RESHAPES,
    "ui.visibility": PERMITS,
    "ui.resource": HARMLESS,
    "tests": _UNSEEN,
}

PARAMETER: Table = {
    "*description": _TO_READ,
    "*items?": CLOSES,
    "*items.name *items.required *items.default": HARMLESS,
    "type": always(BREAKING),
    "*items.type": always(BREAKING),
    "required": switch(BREAKING, COMPATIBLE, on_means="calls without it fail"),
    "default": always(BREAKING, so="calls without it mean something else"),
    "*allowedValues": only,
    "*excludedValues": RESTRICTS,
    "*minValue": AT_LEAST,
    "*maxValue": AT_MOST,
    "*valueType": lambda name, old, new: always(BREAKING if new else WIDENING)(name, old, new),
    "header": lambda name, old, new: always(BREAKING if new else COMPATIBLE)(name, old, new),
    "authServices secure valueFromParam *escape": lambda name, old, new: (
        always(BREAKING, WIDENING) if old else always(BREAKING)
    )(name, old, new),
    "embeddedBy sentAs style nullable": always(BREAKING),
    "place": lambda name, old, new: (EITHER if new == "templateParameters" else always(BREAKING))(
        name, old, new
    ),
}

_RESOURCE: Table = {
    **_MEMBER,
    "text": _TO_READ,
    "uri uriTemplate": _MOVES,
    "path": always(BREAKING, WIDENING, so="it serves another file"),
    "mimeType ui": always(BREAKING),
    "allowedPaths": only,
    "permissions csp.*": PERMITS,
    "maxSize": AT_MOST,
    "domain prefersBorder textFrom.*": HARMLESS,
}


def _row_filters(_name: str, old: Any, new: Any) -> Iterator[Verdict]:
    """Each side has, for each table that callers can read, the conditions on a row."""
    for table in sorted({*old, *new}):
        if table not in old:
            rows = "their own rows" if new[table] else "all rows"
            yield Verdict(WIDENING, f"callers may now read {rows} of {table}")
        elif table not in new:
            yield Verdict(BREAKING, f"{table} is now withheld")
        else:
            for test in sorted(set(old[table]) - set(new[table])):
                yield Verdict(WIDENING, f"{table} loses the filter {test}")
            for test in sorted(set(new[table]) - set(old[table])):
                yield Verdict(BREAKING, f"{table} gains the filter {test}")


_MANAGED = "credentials.managed"
_SOURCE: Table = {
    "type host port database baseUrl queryParams.*": _REDIRECTS,
    "readOnly": guard("writes fail", "its tools may write"),
    f"credentials? {_MANAGED}? credentials.secretRef?": unshown(
        BREAKING, WIDENING, so="calls may run with other rights"
    ),
    f"user credentials.secretRef.* {_MANAGED}.adminSecretRef.* configFrom": _OTHER_RIGHTS,
    f"{_MANAGED}.tables": listing(
        WIDENING, BREAKING, "its login may now read {}", "its login may no longer read all of {}", globs=True
    ),
    f"{_MANAGED}.exclude": listing(
        BREAKING, WIDENING, "its login may no longer read {}", "{} is no longer withheld from its login"
    ),
    f"{_MANAGED}.write": listing(
        WIDENING, BREAKING, "its login is granted {}", "its login loses the grant {}", globs=True
    ),
    f"{_MANAGED}.rotateEvery {_MANAGED}.deletionPolicy password headers.*": HARMLESS,
    f"{_MANAGED}.rows?": guard("callers see only their own rows", "callers see all rows"),
    f"{_MANAGED}.rows.filters": _row_filters,
    f"{_MANAGED}.rows.authService": always(BREAKING, WIDENING, so="other tokens choose the rows"),
    "rowIdentity": unshown(BREAKING, WIDENING, so="callers may see other rows"),
    "claimSettings": RESTRICTS,
    "sharedTables": PERMITS,
    "journal?": guard("no caller's own SQL runs", "its writes leave no entry"),
    "journal.table": always(BREAKING, WIDENING, so="proposals are lost, and a repeated call writes again"),
    "journal.keep": HARMLESS,
    "tls.mode": ranked("disable", "prefer", "require", "verify-ca", "verify-full"),
    "tls.*": _UNSEEN,
    "allowPrivateNetworks disableSslVerification": OPENS,
    "returnFullError": _SHOWS,
    "allowedIpRanges allowedDirectories": PERMITS,
    "customBlockedIpRanges": RESTRICTS,
    "timeout queryTimeout memoryLimit": AT_MOST,
    # What a limit comes to is judged on each tool.
    "limits.* pool.* sqlCommenter queryExecMode connectTimeout checkInterval threads": HARMLESS,
}

_GROUP: Table = {
    "description": _TO_READ,
    "tools prompts resources resourceTemplates": PERMITS,
    # What these select is judged in the lists above.
    "selector prebuilt": _UNSEEN,
    "ttlMs cacheScope": HARMLESS,
    "discovery": always(BREAKING, so="clients are shown other tools"),
    "pinned": listing(COMPATIBLE, BREAKING, "{} is now listed", "{} must now be searched for"),
}

_AUTH_SERVICE: Table = {
    "mcpEnabled": guard("requests need a token", "requests may need no token"),
    "scopesRequired": RESTRICTS,
    "scopesAdvertised": HARMLESS,
    "audiences issuers": PERMITS,
    "refuseIdTokens": CLOSES,
    "type audience audienceClaim clientId authorizationServer issuer groupsClaim introspectionEndpoint": (
        always(BREAKING, WIDENING, so="other tokens pass")
    ),
    "keys configFrom": unshown(BREAKING, WIDENING, so="other tokens may pass"),
    "ca introspection*": _UNSEEN,
}

_SETTINGS: Table = {
    "closed": lambda _, _old, new: [
        Verdict(BREAKING, "whatever no policy allows is now refused")
        if new
        else Verdict(WIDENING, "whatever no policy denies is now allowed")
    ],
    "resultFormat": _RESHAPES,
    "searchEmbeddings": always(WIDENING, so="queries and descriptions go to another model, or to none"),
    "unknownArguments": ranked("ignore", "refuse"),
    "publicUrl ingress.host httpRoute.host": _MOVES,
    "tls?": unshown(BREAKING, so="the scheme of its address changes"),
    "ingress? httpRoute? allowUnauthenticated": OPENS,
    "ui audit.arguments audit.statements": _SHOWS,
    "audit.enabled": switch(COMPATIBLE, WIDENING, off_means="calls leave no record"),
    "audit.required networkPolicy.enabled": CLOSES,
    "sharedState?": guard("rate limits count across replicas", "rate limits count for each replica"),
    "allowedOrigins delegatedTypes networkPolicy.*From dataVolumes": PERMITS,
    "service.type": ranked("LoadBalancer", "NodePort", "ClusterIP"),
    "service.loadBalancerSourceRanges": only,
    "replicas": lambda name, old, new: always(BREAKING if new == 0 else COMPATIBLE)(name, old, new),
    # What these come to is judged under `closed`, and on each tool.
    "access limits.* selector.*": HARMLESS,
    "suspend image imagePullPolicy autoscaling.* keepLastGood": HARMLESS,
    "telemetry stateKey podTemplate resources imagePullSecrets configFrom": _UNSEEN,
    "sharedState.* tls.* service.* ingress.* httpRoute.*": _UNSEEN,
}

_SECRET: Table = {
    f"{names.DATABASES_ANNOTATION} {names.SCHEMAS_ANNOTATION}": listing(WIDENING, BREAKING, globs=True),
    f"{names.WRITABLE_ANNOTATION} {names.NAMESPACES_ANNOTATION}": listing(WIDENING, BREAKING, globs=True),
    names.EXCLUDE_ANNOTATION: listing(
        BREAKING, WIDENING, "no managed login may read {} now", "managed logins may now be granted {}"
    ),
    names.ROW_SECURITY_ANNOTATION: listing(WIDENING, BREAKING, globs=True),
    names.HOSTS_ANNOTATION: listing(WIDENING, BREAKING),
    names.PASSWORD_FORMAT_ANNOTATION: HARMLESS,
    "label": EITHER,
    "data.*": lambda name, old, new: unshown(BREAKING if new is None else COMPATIBLE)(name, old, new),
}

TABLES: Mapping[str, Table] = {
    "tool": _TOOL,
    "prompt": {**_MEMBER, "messages": _TO_READ},
    "resource": _RESOURCE,
    "resourceTemplate": _RESOURCE,
    "source": _SOURCE,
    "group": _GROUP,
    "authService": _AUTH_SERVICE,
    "accessPolicy": {"description": _TO_READ, "dryRun": HARMLESS, "toolboxes": EITHER},
    "settings": _SETTINGS,
    "secret": _SECRET,
    "configMap": _SECRET,
    "unserved": {"*": unshown(COMPATIBLE, so="nothing changes until a Toolbox serves it")},
}


def _scope(more: Severity, less: Severity) -> Table:
    return {"name": HARMLESS, "subjects targets": reach(more, less), "condition": condition(more, less)}


ALLOW = _scope(WIDENING, BREAKING)
DENY = _scope(BREAKING, WIDENING)
RATE_LIMIT: Table = {**DENY, "requests": AT_MOST, "period": AT_LEAST, "per": PERMITS}
SCREENING: Table = {
    **DENY,
    "exempt": reach(WIDENING, BREAKING, unset_is_all=False),
    "maskColumns": listing(BREAKING, WIDENING, "{} is now masked", "{} is no longer masked"),
    "applyTo detect patterns": RESTRICTS,
    "action": ranked("redact", "block"),
    "webhook? modelArmor?": CLOSES,
    "*.failOpen": OPENS,
    "*.url *.template *.endpoint": EITHER,
    "*.timeout *.headers *.ca *.serviceAccountKey": _UNSEEN,
}


def judge_fields(
    table: Table, old: Mapping[str, Any], new: Mapping[str, Any], under: str = ""
) -> Iterator[Verdict]:
    """At least one verdict for each field that differs."""
    for key in {**old, **new}:
        name, before, after = under + key, old.get(key), new.get(key)
        if same(before, after) or (before in (None, [], {}) and after in (None, [], {}) and key != "default"):
            continue
        are_maps = all(isinstance(each, dict | None) for each in (before, after))
        comes_or_goes = are_maps and None in (before, after)
        judge = (_find(table, f"{name}?") if comes_or_goes else None) or _find(table, name)
        if judge is None and are_maps:
            verdicts = list(judge_fields(table, before or {}, after or {}, f"{name}."))
        else:
            verdicts = _judged(judge or unrated, name, before, after)
        yield from verdicts or _UNSEEN(name, before, after)


def _judged(judge: Judge, name: str, old: Any, new: Any) -> list[Verdict]:
    is_opaque = isinstance(old, Opaque) or isinstance(new, Opaque)
    try:
        # A flag or a list that a variable sets could be anything.
        if not (is_opaque and any(isinstance(each, bool | list) for each in (old, new))):
            return list(judge(name, old, new))
    except (TypeError, AttributeError):
        # So could a value in an invalid definition.
        pass
    return list(unrated(name, old, new))


def _find(table: Table, name: str) -> Judge | None:
    for patterns, judge in table.items():
        for pattern in patterns.split():
            if pattern.endswith("?") == name.endswith("?") and fnmatchcase(name, pattern):
                return judge
    return None
