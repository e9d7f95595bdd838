"""Answers an auditor: who can reach which table, through which tool. It connects to no database."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from toolbox_mcp.facade.auditing import CALLERS_SQL, Action, Callers, Reach, ToolEntry, input_of, reach_of
from toolbox_mcp.facade.catalog import (
    Catalog,
    RenderedCatalog,
    RenderedCredentials,
    build_catalog,
    suggestion,
    with_credentials,
)
from toolbox_mcp.facade.sources import SQL_TYPES, sql_dialect
from toolbox_operator.api.kinds import CONFIG_MAP, OWN_KIND_BY_NAME, OWN_KINDS, TOOLBOX
from toolbox_operator.api.names import child_name
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import NotReady
from toolbox_operator.api.source import SourceSpec
from toolbox_operator.manifests import validation
from toolbox_operator.manifests.reading import read_manifests
from toolbox_operator.render.children.catalog import stored_catalog
from toolbox_operator.render.entries import parse_spec
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import Access, QualifiedName, access_of, admin_secret_of
from toolbox_operator.render.namespace import RenderedNamespace
from toolbox_operator.render.toolbox import RenderedToolbox
from toolbox_operator.workbench.kubectl import Kubectl, WorkbenchError

ANY = "*"
_NEITHER_FILTERED_NOR_SHARED = "none, except in a view that keeps to the filters, or a part of a shared table"
_BEHIND_NAMES = "a view, function, trigger or cascade can reach other tables than the one that is named"
_GRANTED_TO_ALL = (
    "what the database grants to every login, as to PUBLIC, which a caller's own SQL reaches too"
)
_SEARCH_PATH_OPTION = re.compile(r"search[_-]path=((?:\\.|\S)+)", re.IGNORECASE)
_SCHEMA_NAME = re.compile(r'"([^"]+)"|([\w$]+)')


@dataclass(frozen=True, slots=True, order=True)
class Line:
    """One way to one table."""

    namespace: str
    source: str
    table: str
    action: Action
    subject: str
    tool: str
    toolbox: str
    rows: str
    withheld: tuple[str, ...]
    masked: tuple[str, ...]
    caveats: tuple[str, ...]


@dataclass(frozen=True, slots=True, order=True)
class UnusedGrant:
    namespace: str
    source: str
    table: str
    action: Action
    used: tuple[str, ...] = ()
    """Of a grant on a whole schema, the tables that tools do use."""


@dataclass(slots=True)
class Review:
    access: list[Line] = field(default_factory=list)
    unused_grants: list[UnusedGrant] | None = None
    """None for files, which may not hold every tool."""
    unknown: list[str] = field(default_factory=list)

    def about(self, table: str) -> "Review":
        """What concerns one table, which is named with or without its schema."""

        def narrowed(line: Line) -> Line:
            withheld = (each for each in line.withheld if _is_named(each.rpartition(".")[0], table))
            return replace(line, withheld=tuple(withheld))

        def is_withheld(line: Line) -> bool:
            # A table as a whole is schema.table, and a column has one more part.
            return any(each.count(".") == 1 and _is_named(each, table) for each in line.withheld)

        def way(line: Line) -> Line:
            return replace(line, table=line.table.rpartition(".")[0], rows="", withheld=(), caveats=())

        # A line about the table itself says more than one about its whole schema.
        named = [each for each in self.access if _is_named(each.table, table)]
        ways = set(map(way, named))
        covering = [
            each
            for each in self.access
            if _may_hold(each.table, table) and not is_withheld(each) and way(each) not in ways
        ]
        lines = sorted(map(narrowed, (*named, *covering)))
        unused = self.unused_grants and [
            each
            for each in self.unused_grants
            if _is_named(each.table, table) or _may_hold(each.table, table)
            if not any(_is_named(name, table) for name in each.used)
        ]
        if lines:
            return Review(lines, unused, self.unknown)
        # A misspelt name must not pass for a table that nobody reaches.
        known = [each.table if "." in table else each.table.rpartition(".")[2] for each in self.access]
        hint = suggestion(table, (each for each in known if not each.endswith(ANY)))
        return Review([], unused, [f'whether a table named "{table}" exists{hint}', *self.unknown])


def _is_named(full_name: str, table: str) -> bool:
    return f".{full_name}".casefold().endswith(f".{table}".casefold())


def _may_hold(pattern: str, table: str) -> bool:
    schema = table.rpartition(".")[0]
    return pattern == ANY or (
        pattern.endswith(f".{ANY}") and (not schema or _is_named(pattern, f"{schema}.{ANY}"))
    )


@dataclass(frozen=True, slots=True)
class _Database:
    """What a Source's object tells of its login."""

    name: str
    search_path: tuple[str, ...] = ("",)
    """The schemas that a name without one may be in."""
    access: Access | None = None
    """None unless the login is managed."""
    withheld: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    """Those that `claimSettings` passes to the database's own policies."""
    shared: tuple[str, ...] = ()

    def granted(self, action: Action) -> list[str]:
        access = self.access
        if access is None:
            return [ANY]
        if action == "write":
            tables = {each.table for each in access.write}
        else:
            tables = {*access.tables, *((schema, ANY) for schema in access.schemas)}
            if rows := access.rows:
                tables.update(each for each in (*rows.filtered, *rows.shared) if each[0] in access.schemas)
        return sorted({".".join(each) for each in tables} - set(self.withheld))

    def write_limits(self, table: str) -> Iterator[str]:
        grants = [
            each for each in (self.access.write if self.access else ()) if ".".join(each.table) == table
        ]
        allowed = [
            f"{privilege} ({', '.join(each.columns)})"
            if each.columns and privilege != "DELETE"
            else privilege
            for each in grants
            for privilege in each.privileges
        ]
        if allowed:
            yield f"the login may only {', '.join(allowed)}"

    def is_granted(self, table: str, action: Action) -> bool:
        granted = self.granted(action)
        return table not in self.withheld and any(e == table or _may_hold(e, table) for e in granted)

    def withheld_from(self, table: str) -> tuple[str, ...]:
        prefix = table.removesuffix(ANY) if table.endswith(ANY) else f"{table}."
        return tuple(each for each in self.withheld if each.casefold().startswith(prefix.casefold()))

    def rows_of(self, table: str) -> str:
        if self.access and (rules := self.access.rows):
            filters = [str(each) for each in rules.filters if ".".join(each.table) == table]
            is_shared = table in map(".".join, rules.shared)
            return " and ".join(filters) or ("all" if is_shared else _NEITHER_FILTERED_NOR_SHARED)
        if self.claims and not any(_is_named(table, each) for each in self.shared):
            return f"as the database's policies allow the claims {', '.join(self.claims)}"
        return "all"


def review_files(paths: Sequence[str], namespace: str) -> Review:
    """Raises WorkbenchError."""
    manifests, problems = read_manifests(paths, namespace)
    if problems:
        raise WorkbenchError("\n".join(map(str, problems)))
    if all(each.target.kind not in OWN_KIND_BY_NAME for each in manifests):
        advice = "for a tools.yaml, pipe in the output of `toolbox-operator import`"
        raise WorkbenchError(f"{', '.join(paths)} holds no object of toolbox-operator.dev; {advice}")
    secrets = validation.secrets_in(manifests)
    environment = Environment(stand_ins=True, shared_secrets=secrets)
    review = Review()
    for problem in validation.validate(manifests, environment):
        if problem.severity == "error":
            review.unknown.append(f"what changes once this is mended: {problem}")
    for group in validation.by_namespace(manifests).values():
        rendered = validation.render_offline([each.target for each in group], environment)
        databases = _databases(rendered, secrets, review.unknown, in_cluster=False)
        for toolbox in rendered.toolboxes:
            catalog = _as_served(toolbox, toolbox.package.catalog, review.unknown)
            review.access += _lines(toolbox, catalog, databases)
    review.unknown.append("what the cluster has besides these files, such as policies or Toolbox defaults")
    return _finished(review)


def review_cluster(kubectl: Kubectl) -> Review:
    """Judges the catalogs that the pods were given, and reads no Secret. Raises WorkbenchError."""
    objects = kubectl.get(*OWN_KINDS)
    if all(each.kind != TOOLBOX.name for each in objects):
        raise WorkbenchError(f"the namespace {kubectl.current_namespace()} has no Toolbox")
    config_maps = {each.name: each for each in kubectl.get(CONFIG_MAP)}
    rendered = validation.render_offline([*objects, *config_maps.values()], Environment(stand_ins=True))
    review = Review()
    databases = _databases(rendered, {}, review.unknown, in_cluster=True)
    used: dict[str, list[tuple[str, Action]]] = defaultdict(list)
    for toolbox in rendered.toolboxes:
        stored = stored_catalog(config_maps.get(child_name(toolbox.name)), toolbox.target)
        if stored is None:
            review.unknown.append(f"what {toolbox.target.id} serves, since its catalog cannot be read")
            continue
        catalog = _as_served(toolbox, stored, review.unknown)
        review.access += _lines(toolbox, catalog, databases)
        for _, database, reached in _tools(toolbox, catalog, databases):
            used[database.name] += ((table, reach.action) for table, reach in reached)
    namespace = objects[0].metadata.namespace
    review.unused_grants = sorted(
        grant for each in databases.values() for grant in _unused(namespace, each, used[each.name])
    )
    return _finished(review)


def _finished(review: Review) -> Review:
    unknown = [*dict.fromkeys(review.unknown), _GRANTED_TO_ALL, f"what lies behind a name: {_BEHIND_NAMES}"]
    return replace(review, access=sorted(set(review.access)), unknown=unknown)


def _as_served(toolbox: RenderedToolbox, stored: RenderedCatalog, unknown: list[str]) -> Catalog:
    """The catalog as a pod builds it, with stand-ins for the values from Secrets."""
    for id, version in (stored.last_good or {}).items():
        if version.body:
            unknown.append(
                f"whether {toolbox.target.id} serves {id} as it is listed, or its last good version"
            )
    stand_ins = RenderedCredentials("", {id: each.credentials for id, each in toolbox.entries.items()})
    try:
        documents = input_of(msgspec.structs.replace(stored, last_good=msgspec.UNSET), stand_ins).documents
    except (LookupError, TypeError):
        raise WorkbenchError(f"the catalog of {toolbox.target.id} is behind its objects; try again") from None
    catalog = build_catalog(documents, validation.ANY_DATA_VOLUME, None)
    for problem in catalog.problems:
        entry = toolbox.entries.get(problem.id)
        if problem.severity == "error" and not (entry and entry.broken):
            unknown.append(f"what {problem.id} adds, since it cannot be judged here: {problem.message}")
    return catalog


def _databases(
    rendered: RenderedNamespace, secrets: Mapping[str, Object], unknown: list[str], *, in_cluster: bool
) -> dict[str, _Database]:
    """By the Source's id."""
    databases = {}
    for id, each in rendered.contents.sources.items():
        source, body = each.entry.owner, with_credentials(each.entry.body, each.entry.credentials)
        if each.entry.problem:
            continue
        access = None
        credentials = parse_spec(SourceSpec, source.spec).credentials
        if managed := credentials and credentials.managed:
            reference = admin_secret_of(source)
            secret = secrets.get(
                reference if "/" in reference else f"{source.metadata.namespace}/{reference}"
            )
            try:
                access = access_of(source, managed, body, secret)
            except NotReady as fault:
                unknown.append(f"what the login of {id} is granted: {fault}")
            if not (secret or in_cluster):
                unknown.append(f"what the admin Secret {reference} excludes, since it is not among the files")
        else:
            unknown.append(f"what the login of {id} is granted, since the operator does not manage it")
        withheld = {str(name) for name in access.exclude} if access else set()
        withheld |= {each["name"] for each in source.status.get("withheld", ())}
        databases[id] = _Database(
            name=str(body["name"]),
            search_path=_search_path(body),
            access=access,
            withheld=tuple(sorted(withheld)),
            claims=tuple(sorted({each["claim"] for each in body.get("claimSettings", ())})),
            shared=tuple(body.get("sharedTables", ())),
        )
    return databases


def _search_path(source: Mapping[str, Any]) -> tuple[str, ...]:
    if source["type"] not in SQL_TYPES:
        return ("",)
    settings = {name.lower(): str(value) for name, value in (source.get("queryParams") or {}).items()}
    path = settings.get("search_path") or ",".join(_SEARCH_PATH_OPTION.findall(settings.get("options", "")))
    names = (quoted or bare.lower() for quoted, bare in _SCHEMA_NAME.findall(path))
    default = sql_dialect(source["type"]).default_schema or str(source.get("database", ""))
    return tuple(name for name in names if not name.startswith(("$", "pg_"))) or (default,)


def _tools(
    toolbox: RenderedToolbox, catalog: Catalog, databases: Mapping[str, _Database]
) -> Iterator[tuple[ToolEntry, _Database, list[tuple[str, Reach]]]]:
    """Each tool that has a source, with the full name of each table that it reaches."""
    ids = {(each.kind, each.name): each.id for each in catalog.documents}
    for tool in catalog.tools.values():
        if not tool.source:
            continue
        source = catalog.sources[tool.source].config
        database = databases.get(ids["source", source.name]) or _Database(source.name)
        entry = toolbox.entries.get(ids["tool", tool.name])
        status = entry.owner.status if entry else {}
        resolved = [*status.get("reads", ()), *status.get("writes", ())]
        reached = reach_of(tool, sql_dialect(source.type) if source.type in SQL_TYPES else None)
        yield tool, database, [(name, each) for each in reached for name in _names(each, database, resolved)]


def _names(reach: Reach, database: _Database, resolved: Iterable[str]) -> list[str]:
    """`resolved` are the names in the Tool's status, to which the database has given their schemas."""
    if reach.table is None:
        return database.granted(reach.action)
    schema, name = reach.table
    found = [] if schema else [each for each in resolved if "." in each and _is_named(each, name)]
    return found or [
        str(QualifiedName(each, name)) for each in ([schema] if schema else database.search_path)
    ]


def _lines(toolbox: RenderedToolbox, catalog: Catalog, databases: Mapping[str, _Database]) -> Iterator[Line]:
    callers = Callers(catalog)
    for tool, database, reached in _tools(toolbox, catalog, databases):
        for permit in callers.permits(tool):
            for table, reach in reached:
                caveats = [*permit.caveats, *filter(None, [reach.why])]
                if reach.action == "write":
                    caveats += database.write_limits(table)
                if reach.why == CALLERS_SQL and permit.masked:
                    caveats.append("refused while the login can read a masked column")
                if reach.table and not database.is_granted(table, reach.action):
                    caveats.append("the Source does not grant this, so the database may refuse the call")
                yield Line(
                    namespace=toolbox.target.metadata.namespace,
                    source=database.name,
                    table=table,
                    action=reach.action,
                    subject=permit.subject,
                    tool=tool.name,
                    toolbox=toolbox.name,
                    rows=database.rows_of(table),
                    withheld=database.withheld_from(table),
                    masked=permit.masked,
                    caveats=tuple(caveats),
                )


def _unused(namespace: str, database: _Database, used: Sequence[tuple[str, Action]]) -> Iterator[UnusedGrant]:
    actions: tuple[Action, ...] = ("read", "write") if database.access else ()
    for action in actions:
        # A write needs to read the columns that its WHERE names.
        tables = {table for table, done in used if action in ("read", done)}
        for grant in set(database.granted(action)) - tables:
            within = sorted(table for table in tables if _may_hold(grant, table))
            yield UnusedGrant(namespace, database.name, grant, action, tuple(within))
