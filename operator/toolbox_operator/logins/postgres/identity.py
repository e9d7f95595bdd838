"""The database's half of a caller's signed identity: keys and functions, in a schema named after the group.

The server's half is `sources/postgres/identity.py`, which describes what is signed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import asyncpg

from toolbox_mcp.facade.logins import IDENTITY_SETTING, NOT_IN_FORCE, WRONG_CLAIM, key_bytes
from toolbox_mcp.facade.sources import sql_dialect
from toolbox_operator.api.readiness import GRANT_FAILED, LOGIN_FAILED, ROLE_CONFLICT
from toolbox_operator.logins.postgres.schema import RUNS_AS_READER
from toolbox_operator.logins.roles import LoginError
from toolbox_operator.render.managed import QualifiedName, TableName

_SQL = sql_dialect("postgres")
_MARK = "Managed by toolbox-operator. Format: 1"
_SHA256_BLOCK = 64

_SCHEMA = """
SELECT obj_description(oid, 'pg_namespace'), pg_has_role(nspowner, 'USAGE')
FROM pg_namespace WHERE nspname = $1
"""
# With row security and no policy, not even a default privilege or pg_read_all_data shows a key.
_TABLES = """
CREATE SCHEMA {group};
COMMENT ON SCHEMA {group} IS '{mark}';
CREATE TABLE {group}.keys (login name PRIMARY KEY, inner_key bytea NOT NULL, outer_key bytea NOT NULL);
CREATE TABLE {group}.tables (relation regclass PRIMARY KEY, is_ours bool NOT NULL, digest text, version text);
ALTER TABLE {group}.keys ENABLE ROW LEVEL SECURITY;
ALTER TABLE {group}.tables ENABLE ROW LEVEL SECURITY;
"""
_SET_KEY = """
INSERT INTO {group}.keys VALUES ($1, $2, $3) ON CONFLICT (login) DO UPDATE SET inner_key = $2, outer_key = $3
"""
_BODY = "SELECT prosrc FROM pg_proc WHERE pronamespace = $1::text::regnamespace AND proname = $2"
_AS_OWNER = "SECURITY DEFINER SET search_path = pg_catalog, pg_temp"

# Finds the payload, if its HMAC-SHA256 is right. Both signatures are hashed again, so that the time to
# compare them tells nothing. Each function has a copy of this, since a call would cost as much again.
# IS TRUE keeps the planner from opening an index for a table of two rows.
_VERIFY = """
DECLARE
  token bytea := convert_to(current_setting('{setting}', true), 'UTF8');
  message bytea := substr(token, 65);
  inside bytea;
  outside bytea;
  payload jsonb;
  fault text;
  unchanged int;
BEGIN
  SELECT inner_key, outer_key INTO inside, outside FROM {group}.keys WHERE (login = session_user) IS TRUE;
  IF sha256(textsend(encode(sha256(outside || sha256(inside || message)), 'hex')))
     = sha256(substr(token, 1, 64)) THEN
    payload := convert_from(message, 'UTF8');
  END IF;"""
# It returns NULL and raises nothing, since an error would show that some row had got as far as the policy.
_IDENTITY = """{verify}
  RETURN CASE WHEN to_timestamp((payload -> 'expires')::float8) > statement_timestamp() THEN payload END;
END
"""
# It is declared immutable so that the planner runs it. Without a signature there is then not even a plan.
_IS_SIGNED = """
BEGIN
  IF {group}.identity() IS NULL THEN
    RAISE insufficient_privilege USING MESSAGE = 'this table needs the signed identity of a caller';
  END IF;
  RETURN true;
END
"""
# Nobody can change a policy while the call holds these locks. It never waits with some of them in hand,
# which could deadlock a migration. The server's own checks have no claims, read no rows and take no locks.
_CHECK_CALL = """{verify}
  IF (to_timestamp((payload -> 'expires')::float8 - 30) > clock_timestamp()) IS NOT TRUE THEN
    RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'the database does not accept the signed identity; '
      'it lacks the key, or its clock is minutes ahead';
  END IF;
  WHILE payload -> 'claims' <> '{{}}' LOOP
    BEGIN
      {claims}
      {locks}
      EXIT;
    EXCEPTION
      WHEN data_exception THEN RAISE SQLSTATE '{wrong_claim}' USING MESSAGE = fault;
      WHEN lock_not_available THEN PERFORM pg_sleep(0.02);
      WHEN undefined_table OR invalid_schema_name THEN
        RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'a filtered table has been renamed or dropped';
    END;
  END LOOP;
  PERFORM {all_unchanged};
  GET DIAGNOSTICS unchanged = ROW_COUNT;
  IF unchanged = {expected} THEN
    RETURN true;
  END IF;
  IF (SELECT count(*) {policies_unchanged}) <> {policies} THEN
    RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'a row policy has been dropped or changed';
  END IF;
  IF EXISTS (SELECT {views} AND NOT {view_is_safe}) THEN
    RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'a view has been changed so that it gets round them';
  END IF;
  RETURN true;
END
"""
# Only the cast matters. As a condition it costs less than as a query.
_CLAIM = "fault := {fault}; IF coalesce(payload -> 'claims' ->> {name}, '')::{type}[] IS NULL THEN END IF;"
# A row's xmin changes with the row. In a stricter isolation level, one with an xmax may be out of date.
_UNCHANGED = """FROM {catalog} WHERE oid = ANY ('{oids}'::oid[]) AND xmin = ANY ('{versions}'::xid[])
    AND (xmax = 0 OR current_setting('transaction_isolation') = 'read committed')"""
# Replacing a view keeps its grants, and takes security_invoker off it.
_VIEWS = """FROM pg_class c JOIN pg_rewrite r ON ev_class = c.oid AND ev_type = '1'
    WHERE c.oid = ANY ('{oids}'::oid[])"""
_VIEW_IS_SAFE = """({runs_as_reader} OR NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid) AND refobjid <> c.oid
    AND refclassid = c.tableoid AND refobjid <> ALL ('{shared}'::oid[])))"""
_VIEW_VERSIONS = """
SELECT {runs_as_reader}, c.oid, c.xmin::text, r.oid, r.xmin::text {views} AND {view_is_safe}
"""
_IS_ACTIVE = "pg_catalog.row_security_active({}::pg_catalog.oid)"
_REFUSE = """IF NOT {is_active} THEN
    RAISE SQLSTATE '{code}' USING MESSAGE = {message};
  END IF;"""
# This one runs as the login, for which it asks whether row security applies. CASE keeps the steps in order,
# and costs less than a statement for each.
_BEGIN_CALL = """
BEGIN
  IF (CASE WHEN pg_catalog.set_config('{setting}', $1, true) IS NULL THEN false
      WHEN {group}.check_call() THEN {all_active} END) THEN
    RETURN true;
  END IF;
  {refusals}
  RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'row security was off a moment ago';
END
"""


@dataclass(slots=True)
class Checks:
    """What must hold when a call begins. Tables, views and policies go by their oids."""

    tables: dict[int, TableName] = field(default_factory=dict)
    policies: dict[int, str] = field(default_factory=dict)
    """Each with the transaction that last wrote it."""
    claims: set[tuple[str, str]] = field(default_factory=set)
    """Each with the type of a column that it is compared with."""
    views: set[int] = field(default_factory=set)
    shared: set[int] = field(default_factory=set)
    """What a view may read as its owner."""


def is_signed(group: str) -> str:
    return f"{group}.is_signed()"


def claim_values(group: str, claim: str, type_name: str) -> str:
    """As a subquery, it is worked out once for a statement, and an index can be searched for it."""
    text = f"{group}.identity() -> 'claims' ->> {_SQL.literal(claim)}"
    return f"(SELECT ({text})::{type_name}[])::{type_name}[]"


async def is_installed(connection: Any, group: str) -> bool:
    row = await connection.fetchrow(_SCHEMA, group)
    if row and tuple(row) != (_MARK, True):
        raise LoginError(
            ROLE_CONFLICT,
            f"the schema {group} is not the admin's, or was not made by this version of the operator; "
            f"drop it with DROP SCHEMA {group} CASCADE",
        )
    return row is not None


async def install(connection: Any, group: str) -> None:
    if not await is_installed(connection, group):
        try:
            await connection.execute(_TABLES.format(group=group, mark=_MARK))
        except asyncpg.InsufficientPrivilegeError:
            problem = "rows needs a schema for its functions; grant the admin CREATE on the database"
            raise LoginError(GRANT_FAILED, problem) from None
    body = _IDENTITY.format(verify=_VERIFY.format(group=group, setting=IDENTITY_SETTING))
    await _define(connection, group, "identity()", f"jsonb STABLE PARALLEL SAFE {_AS_OWNER}", body)
    body = _IS_SIGNED.format(group=group)
    await _define(connection, group, "is_signed()", "bool IMMUTABLE PARALLEL SAFE", body)


async def remove(connection: Any, group: str) -> None:
    await connection.execute(f"DROP SCHEMA {group} CASCADE")


async def set_key(connection: Any, group: str, login: str, key: str) -> None:
    try:
        block = key_bytes(key).ljust(_SHA256_BLOCK, b"\0")
    except ValueError as error:
        raise LoginError(LOGIN_FAILED, f"signing_key in the login's Secret {error}; remove it") from None
    padded = [bytes(byte ^ pad for byte in block) for pad in (0x36, 0x5C)]
    # Compared here, so that a key reaches the server's log of statements at most once.
    stored = await connection.fetchrow(
        f"SELECT inner_key, outer_key FROM {group}.keys WHERE login = $1", login
    )
    if list(stored or ()) != padded:
        await connection.execute(_SET_KEY.format(group=group), login, *padded)


async def check_each_call(connection: Any, group: str, checks: Checks) -> None:
    """Write `begin_call`, which the server runs first in each transaction."""
    claims = (
        _CLAIM.format(
            name=_SQL.literal(claim),
            type=type_name,
            fault=_SQL.literal(f"the claim {claim!r} of your token must be of the type {type_name}"),
        )
        for claim, type_name in sorted(checks.claims)
    )
    tables = ", ".join(f"ONLY {_SQL.quote(*name)}" for name in checks.tables.values())
    views = {
        "views": _VIEWS.format(oids=_array(checks.views)),
        "view_is_safe": _VIEW_IS_SAFE.format(runs_as_reader=RUNS_AS_READER, shared=_array(checks.shared)),
    }
    rows = await connection.fetch(_VIEW_VERSIONS.format(runs_as_reader=RUNS_AS_READER, **views))
    policies = _unchanged("pg_policy", checks.policies)
    body = _CHECK_CALL.format(
        verify=_VERIFY.format(group=group, setting=IDENTITY_SETTING),
        not_in_force=NOT_IN_FORCE,
        wrong_claim=WRONG_CLAIM,
        claims="\n      ".join(claims),
        locks=tables and f"LOCK {tables} IN ACCESS SHARE MODE NOWAIT;",
        policies=len(checks.policies),
        policies_unchanged=policies,
        all_unchanged=" UNION ALL SELECT ".join([policies, *_views_unchanged(rows)]),
        expected=len(checks.policies) + len(checks.views),
        **views,
    )
    await _define(connection, group, "check_call()", f"bool {_AS_OWNER}", body)
    refusals = (
        _REFUSE.format(
            is_active=_IS_ACTIVE.format(oid),
            code=NOT_IN_FORCE,
            message=_SQL.literal(f"row security is off for {QualifiedName(*name)}"),
        )
        for oid, name in checks.tables.items()
    )
    body = _BEGIN_CALL.format(
        group=group,
        setting=IDENTITY_SETTING,
        not_in_force=NOT_IN_FORCE,
        all_active=" AND ".join(map(_IS_ACTIVE.format, checks.tables)) or "true",
        refusals="\n  ".join(refusals),
    )
    await _define(connection, group, "begin_call(text)", "bool", body)


def _views_unchanged(safe_views: Sequence[Any]) -> list[str]:
    """Spares a call the full test. What makes a view safe is its option, or else its query."""
    options = {view: version for as_reader, view, version, _, _ in safe_views if as_reader}
    queries = {rule: version for as_reader, _, _, rule, version in safe_views if not as_reader}
    by_catalog = {"pg_class": options, "pg_rewrite": queries}
    return [_unchanged(catalog, versions) for catalog, versions in by_catalog.items() if versions]


def _unchanged(catalog: str, versions: Mapping[int, str]) -> str:
    return _UNCHANGED.format(catalog=catalog, oids=_array(versions), versions=_array(versions.values()))


def _array(numbers: Iterable[int | str]) -> str:
    return "{" + ",".join(map(str, sorted({int(each) for each in numbers}))) + "}"


async def _define(connection: Any, group: str, signature: str, returns: str, body: str) -> None:
    if await connection.fetchval(_BODY, group, signature.partition("(")[0]) != body:
        function = f"FUNCTION {group}.{signature}"
        await connection.execute(
            f"CREATE OR REPLACE {function} RETURNS {returns} LANGUAGE plpgsql AS {_SQL.literal(body)};"
            f"REVOKE ALL ON {function} FROM PUBLIC; GRANT EXECUTE ON {function} TO {group}"
        )
