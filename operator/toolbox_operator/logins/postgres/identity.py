"""The database's half of a caller's signed identity: keys and functions, in a schema named after the group.

The server's half is `sources/postgres/identity.py`, which describes what is signed.
"""

from collections.abc import Iterable, Iterator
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

# HMAC-SHA256. Both signatures are hashed again, so that the time to compare them tells nothing.
# It returns NULL and raises nothing, since an error would show that some row had got as far as the policy.
_IDENTITY = """
DECLARE
  token bytea := convert_to(current_setting('{setting}', true), 'UTF8');
  signature bytea;
  payload jsonb;
  inside bytea;
  outside bytea;
BEGIN
  SELECT inner_key, outer_key INTO inside, outside FROM {group}.keys WHERE login = session_user;
  signature := convert_to(encode(sha256(outside || sha256(inside || substr(token, 65))), 'hex'), 'UTF8');
  IF sha256(signature) = sha256(substr(token, 1, 64)) THEN
    payload := convert_from(substr(token, 65), 'UTF8')::jsonb;
    IF to_timestamp((payload -> 'expires')::float8) > statement_timestamp() THEN
      RETURN payload;
    END IF;
  END IF;
  RETURN NULL;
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
_CHECK_CALL = """
DECLARE
  payload jsonb := {group}.identity();
  claims jsonb := payload -> 'claims';
  fault text;
  counted int;
BEGIN
  IF payload IS NULL OR to_timestamp((payload -> 'expires')::float8 - 30) < clock_timestamp() THEN
    RAISE SQLSTATE '{not_in_force}' USING MESSAGE = 'the database does not accept the signed identity; '
      'it lacks the key, or its clock is minutes ahead';
  END IF;
  WHILE claims <> '{{}}' LOOP
    BEGIN
      {claims}
      {locks}
      EXIT;
    EXCEPTION
      WHEN data_exception THEN RAISE SQLSTATE '{wrong_claim}' USING MESSAGE = fault;
      WHEN lock_not_available THEN PERFORM pg_sleep(0.02);
      WHEN undefined_table OR invalid_schema_name THEN EXIT;
    END;
  END LOOP;
  {checks}
  RETURN true;
END
"""
_CLAIM = "fault := {fault}; counted := cardinality(coalesce(claims ->> {name}, '')::{type}[]);"
_REFUSE = "IF {condition} THEN RAISE SQLSTATE '{code}' USING MESSAGE = {message}; END IF;"
# In a stricter isolation level, this may see a row that has since been dropped or changed.
_POLICY_CHANGED = """(SELECT count(*) FROM pg_policy
    WHERE oid = ANY ('{oids}'::oid[]) AND xmin = ANY ('{versions}'::xid[])
      AND (xmax = 0 OR current_setting('transaction_isolation') = 'read committed')) <> {count}"""
# Replacing a view keeps its grants, and takes security_invoker off it.
_VIEW_CHANGED = """EXISTS (SELECT FROM pg_rewrite r WHERE ev_class = ANY ('{views}'::oid[]) AND CASE
    WHEN ev_class <> ALL ('{invokers}'::oid[]) AND xmin = ANY ('{versions}'::xid[]) THEN false
    WHEN (SELECT {runs_as_reader} FROM pg_class WHERE oid = ev_class) THEN false
    ELSE EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid) AND refobjid <> ev_class
                 AND refclassid = 'pg_class'::regclass AND refobjid <> ALL ('{shared}'::oid[])) END)"""
# This one runs as the login, for which it asks whether row security applies.
_BEGIN_CALL = """
DECLARE
  token text := pg_catalog.set_config('{setting}', $1, true);
  is_checked bool := {group}.check_call();
BEGIN
  {checks}
  RETURN is_checked;
END
"""
_VIEW_VERSIONS = "SELECT DISTINCT xmin::text FROM pg_rewrite WHERE ev_class = ANY ($1::oid[]) ORDER BY 1"


@dataclass(slots=True)
class Checks:
    """What must hold when a call begins. Tables, views and policies go by their oids."""

    tables: dict[int, TableName] = field(default_factory=dict)
    policies: dict[int, str] = field(default_factory=dict)
    """Each with the transaction that last wrote it."""
    claims: set[tuple[str, str]] = field(default_factory=set)
    """Each with the type of a column that it is compared with."""
    views: set[int] = field(default_factory=set)
    invokers: set[int] = field(default_factory=set)
    """Those of the views that run as their reader."""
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
    body = _IDENTITY.format(group=group, setting=IDENTITY_SETTING)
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
    versions = [version for (version,) in await connection.fetch(_VIEW_VERSIONS, list(checks.views))]
    body = _CHECK_CALL.format(
        group=group,
        not_in_force=NOT_IN_FORCE,
        wrong_claim=WRONG_CLAIM,
        claims="\n      ".join(claims),
        locks=tables and f"LOCK {tables} IN ACCESS SHARE MODE NOWAIT;",
        checks="\n  ".join(_catalog_checks(checks, versions)),
    )
    await _define(connection, group, "check_call()", f"bool {_AS_OWNER}", body)
    refusals = (
        _refuse(
            f"NOT pg_catalog.row_security_active({oid}::pg_catalog.oid)",
            f"row security is not in force on {QualifiedName(*name)}",
        )
        for oid, name in checks.tables.items()
    )
    body = _BEGIN_CALL.format(group=group, setting=IDENTITY_SETTING, checks="\n  ".join(refusals))
    await _define(connection, group, "begin_call(text)", "bool", body)


def _catalog_checks(checks: Checks, view_versions: list[str]) -> Iterator[str]:
    for oid, name in checks.tables.items():
        yield _refuse(
            f"to_regclass({_SQL.literal(_SQL.quote(*name))}) IS DISTINCT FROM {oid}::oid",
            f"the filtered table {QualifiedName(*name)} has been renamed, replaced or dropped",
        )
    policies = checks.policies
    yield _refuse(
        _POLICY_CHANGED.format(
            oids=_array(policies), versions=_array(policies.values()), count=len(policies)
        ),
        "a row policy has been dropped or changed",
    )
    if checks.views:
        condition = _VIEW_CHANGED.format(
            views=_array(checks.views),
            invokers=_array(checks.invokers),
            versions=_array(view_versions),
            shared=_array(checks.shared),
            runs_as_reader=RUNS_AS_READER,
        )
        yield _refuse(condition, "a view has been changed so that it gets round the row filters")


def _refuse(condition: str, cause: str) -> str:
    return _REFUSE.format(condition=f"({condition})", code=NOT_IN_FORCE, message=_SQL.literal(cause))


def _array(numbers: Iterable[int | str]) -> str:
    return "{" + ",".join(map(str, sorted({int(each) for each in numbers}))) + "}"


async def _define(connection: Any, group: str, signature: str, returns: str, body: str) -> None:
    if await connection.fetchval(_BODY, group, signature.partition("(")[0]) != body:
        function = f"FUNCTION {group}.{signature}"
        await connection.execute(
            f"CREATE OR REPLACE {function} RETURNS {returns} LANGUAGE plpgsql AS {_SQL.literal(body)};"
            f"REVOKE ALL ON {function} FROM PUBLIC; GRANT EXECUTE ON {function} TO {group}"
        )
