"""How each field of each kind is judged. A field that is in no table is reported as breaking.

A key is one or more dotted paths, in which * matches anything; the first match holds. A path that ends in ?
judges a map that comes or goes as a whole.
"""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from toolbox_operator.api import names
from toolbox_operator.changes.values import Opaque, said, same
from toolbox_operator.changes.verdicts import (
    AT_LEAST,
    AT_MOST,
    BREAKING,
    CLOSES,
    COMPATIBLE,
    EITHER,
    HARMLESS,
    OPENS,
    PERMITS,
    RESTRICTS,
    WIDENING,
    Judge,
    Severity,
    Verdict,
    always,
    condition,
    guard,
    listing,
    only,
    ranked,
    reach,
    shown,
    switch,
    unrated,
    unshown,
)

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
