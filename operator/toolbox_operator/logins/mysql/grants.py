"""Makes the privileges of MySQL accounts those that they should have."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.facade.logins import Grants, MysqlWire, code_and_text, parse_grants
from toolbox_mcp.facade.sources import create_journal_sql
from toolbox_operator.logins.mysql.schema import DIALECT, SYSTEM_SCHEMAS, read_schema
from toolbox_operator.logins.plan import GrantPlan, Marks, plan_grants
from toolbox_operator.logins.roles import Grant, Granted, statements
from toolbox_operator.render.managed import Access, QualifiedName

# EXPLAIN of a query on a view needs it.
_SHOW_VIEW = "SHOW VIEW"
_STATISTICS = QualifiedName("mysql", "column_stats")


async def grant_only(wire: MysqlWire, accounts: Sequence[str], access: Access, marks: Marks) -> Granted:
    wanted_settings = "'lower_case_table_names', 'partial_revokes', 'mandatory_roles'"
    rows = await wire.fetch(f"SHOW VARIABLES WHERE variable_name IN ({wanted_settings})")
    settings: dict[str, str] = dict(rows)
    folds_case = settings["lower_case_table_names"] != "0"
    access = _as_stored(access, folds_case)
    schema = await read_schema(wire, access, folds_case=folds_case)
    if access.journal and access.journal not in schema.tables:
        await _run(wire, [create_journal_sql(DIALECT, ".".join(access.journal))])
        schema = await read_schema(wire, access, folds_case=folds_case)
    plan = plan_grants(access, schema, marks)
    databases = {name.lower() if folds_case else name for (name,) in await wire.fetch("SHOW DATABASES")}
    missing = set(access.schemas) - (databases - SYSTEM_SCHEMAS)
    granted = Granted(plan, list(plan.problems))
    granted.problems += [
        f"database {name} does not exist, is hidden from the admin, or belongs to the system"
        for name in sorted(missing)
    ]

    # A grant on a database would cover a new view before anyone had looked at what it reads.
    whole = set() if access.exclude else set(access.schemas) - missing
    whole -= {name.schema for name in plan.hidden}
    # In such a grant _ and % are wildcards, unless MySQL's partial_revokes is on.
    literal = settings.get("partial_revokes") == "ON"
    patterns = [name if literal else re.sub(r"[\\_%]", r"\\\g<0>", name) for name in whole]
    scopes = [f"{DIALECT.quote(pattern)}.*" for pattern in patterns]
    wanted = {Grant(action, scope) for scope in scopes for action in ("SELECT", _SHOW_VIEW)}
    for action, on in plan.privileges:
        if action != "SELECT" or on.schema not in whole:
            wanted.add(Grant(action, DIALECT.quote(*on[:2]), on.name and DIALECT.quote(on.name)))
            if action == "SELECT" and schema.tables[on[:2]].is_view:
                wanted.add(Grant(_SHOW_VIEW, DIALECT.quote(*on[:2])))
    for account in accounts:
        await _align(wire, account, wanted, granted)
    if access.exclude:
        granted.exposures = await _exposures(wire, accounts, settings.get("mandatory_roles", ""), plan)
    return granted


def _as_stored(access: Access, folds_case: bool) -> Access:
    fold = str.lower if folds_case else str
    return Access(
        tuple(map(fold, access.schemas)),
        tuple((fold(schema), fold(table)) for schema, table in access.tables),
        tuple(
            QualifiedName(fold(schema), fold(table), name.lower()) for schema, table, name in access.exclude
        ),
        tuple(
            replace(
                each,
                table=(fold(each.table[0]), fold(each.table[1])),
                columns=tuple(map(str.lower, each.columns)),
            )
            for each in access.write
        ),
        journal=(fold(access.journal[0]), access.journal[1]) if access.journal else None,
    )


async def _align(wire: MysqlWire, account: str, wanted: set[Grant], granted: Granted) -> None:
    shown = await _shown(wire, account)
    # The operator revokes no role, since whoever granted it may count on it.
    granted.excess += [f"REVOKE {role} FROM {account}" for role in shown.roles]
    held = _grants_in(shown)
    if extra := held - wanted:
        await _run(wire, statements("REVOKE", extra, account))
        # Revoking on a table revokes on its columns too.
        held = _grants_in(await _shown(wire, account))
        granted.excess += statements("REVOKE", held - wanted, account)
        # A session keeps the rights on its database, and the global ones, that it began with.
        granted.outdates_sessions |= any(grant.on.endswith("*") for grant in extra - held)
    optional = {grant for grant in wanted - held if grant.action == _SHOW_VIEW}
    granted.problems += await _run(wire, statements("GRANT", wanted - held - optional, account))
    if optional:
        own = parse_grants(line for (line,) in await wire.fetch("SHOW GRANTS"))
        if any(each.action in (_SHOW_VIEW, "ALL PRIVILEGES") for each in own.privileges):
            await _run(wire, statements("GRANT", optional, account))


async def _run(wire: MysqlWire, changes: Iterable[str]) -> list[str]:
    problems = []
    for statement in changes:
        try:
            await wire.fetch(statement)
        except MySQLError as error:
            if not wire.alive:
                raise
            problems.append(f"the admin could not {statement}: {code_and_text(error)[1]}")
    return problems


async def _shown(wire: MysqlWire, grantee: str) -> Grants:
    try:
        return parse_grants(line for (line,) in await wire.fetch(f"SHOW GRANTS FOR {grantee}"))
    except MySQLError as error:
        if code_and_text(error)[0] != ER.NONEXISTING_GRANT:
            raise
        return Grants()


def _grants_in(shown: Grants) -> set[Grant]:
    return {
        Grant(action, on, column and DIALECT.quote(column.lower())) for action, on, column in shown.privileges
    }


async def _exposures(
    wire: MysqlWire, accounts: Sequence[str], mandatory_roles: str, plan: GrantPlan
) -> list[str]:
    """Looks through the accounts, their roles at any depth, and what every account has."""
    held = {}
    waiting = [*accounts, *filter(None, map(str.strip, mandatory_roles.split(",")))]
    if await wire.fetch("SELECT 1 FROM mysql.user WHERE user = 'PUBLIC' AND host = ''"):
        waiting.append("PUBLIC")
    while waiting:
        if (grantee := waiting.pop()) not in held:
            shown = await _shown(wire, grantee)
            held[grantee] = _grants_in(shown)
            waiting += shown.roles
    # The anonymous user's rights on a database apply to everyone.
    anonymous = await wire.fetch("SELECT db FROM mysql.db WHERE user = '' AND select_priv = 'Y'")
    held["the anonymous user"] = {Grant("SELECT", f"{DIALECT.quote(name)}.*") for (name,) in anonymous}
    found = []
    for grantee, grants in sorted(held.items()):
        if any(grant.action == "FILE" or grant.action.startswith("REPLICATION SLAVE") for grant in grants):
            found.append(f"the rights of {grantee} reach past any grant")
        reads = [grant for grant in grants if grant.action in ("SELECT", "ALL PRIVILEGES")]
        found += [
            f"{grantee} may read {column}"
            for column in (*sorted(plan.hidden), _STATISTICS)
            if any(_covers(grant, column) for grant in reads)
        ]
    return found


def _covers(grant: Grant, column: QualifiedName) -> bool:
    if grant.on == "*.*":
        return True
    if grant.on.endswith("*"):
        parts = re.findall(r"\\.|.", grant.on.removesuffix(".*"), re.DOTALL)
        pattern = "".join({"%": ".*", "_": "."}.get(part) or re.escape(part[-1]) for part in parts)
        return re.fullmatch(pattern, DIALECT.quote(column.schema), re.DOTALL) is not None
    if grant.on != DIALECT.quote(*column[:2]):
        return False
    return not grant.column or not column.name or grant.column == DIALECT.quote(column.name)
