"""The signed identity with which a managed login's row filters know the caller.

It is the HMAC-SHA256 of a payload, in hex, and then that payload: JSON with a `version`, the time at which it
`expires`, and the `claims`, each as the text of an array. The operator writes the functions that check it.
"""

import hmac
import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from toolbox_mcp import reasons
from toolbox_mcp.plugin import Call, SourceError, ToolError
from toolbox_mcp.plugin.call import find_claim
from toolbox_mcp.sources.postgres.config import RowIdentity
from toolbox_mcp.sources.postgres.driver.connection import PostgresConnection
from toolbox_mcp.sources.postgres.driver.messages import query_error
from toolbox_mcp.sources.postgres.system_catalog import Fetch
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.errors import QueryError
from toolbox_mcp.sources.sql.plan import ExecutionPlan

IDENTITY_SETTING = "toolbox.identity"

_KEY = re.compile("v1:([0-9a-f]{64})")
_CLOCK_SKEW = 150

# A policy does not apply to these. They count or measure every caller's rows, or show other callers' SQL.
_STATISTICS = re.compile(
    r"""
      pg_stat(io)?_\w+ | pg_stats\w* | pg_statistic\w* | pg_locks | pg_lock_status | pg_sequences
    | pg_sequence_last_value | pg_get_sequence_data | pg_\w*(relation|table|indexes|database|tablespace)_size
    | pg_(relpages|freespace|buffercache\w*|show_plans\w*) | pgstat\w+ | \w+_to_xml\w*
    """,
    re.VERBOSE,
)
_SIZES = re.compile(r"\brel(tuples|pages)\b", re.IGNORECASE)


def key_bytes(key: str) -> bytes:
    """Raises ValueError."""
    if not (match := _KEY.fullmatch(key)):
        raise ValueError("is damaged, or of a later version")
    return bytes.fromhex(match[1])


class SignedIdentity:
    def __init__(self, config: RowIdentity) -> None:
        self._names = config.claims
        self._verified: set[str] = set()
        self.expressions = [f"{config.functions_in}.begin_call($1)"]
        try:
            self._keyed = hmac.new(key_bytes(config.key.get_secret_value()), digestmod="sha256")
        except ValueError as error:
            raise SourceError(
                "the source is not available", f"the signing key {error}", reasons.LOGIN_FAILED
            ) from None

    def for_caller(self, call: Call) -> list[bytes]:
        call.audit.claims = claims = {name: find_claim(call.claims, name) for name in self._names}
        arrays = {name: _as_array(name, value) for name, value in claims.items()}
        return [self.sign(arrays, call.limits.timeout)]

    async def for_call(self, connection: PostgresConnection, plan: ExecutionPlan, call: Call) -> list[bytes]:
        if plan.caller_written or plan.sql not in self._verified:
            _check_statement(plan)
        return self.for_caller(call)

    async def admit_step(self, fetch: Fetch, plan: ExecutionPlan) -> None:
        _check_statement(plan)

    def for_check(self, given: Sequence[bytes]) -> Sequence[bytes]:
        return [self.sign({}, 0)]

    async def verify(self, connection: PostgresConnection, plan: ExecutionPlan) -> None:
        _check_statement(plan)
        self._verified.add(plan.sql)

    async def check(self, connection: PostgresConnection) -> None:
        if error := (await connection.dry_run(b"", 0, ())).error:
            raise query_error(error)

    def forget(self) -> None:
        self._verified.clear()

    def sign(self, claims: Mapping[str, str], seconds: float) -> bytes:
        """With no claims it shows no row, which suits a check."""
        expires = int(time.time() + seconds) + _CLOCK_SKEW
        payload = msgspec.json.encode({"version": 1, "expires": expires, "claims": claims})
        signature = self._keyed.copy()
        signature.update(payload)
        return signature.hexdigest().encode() + payload


def _as_array(name: str, claim: Any) -> str:
    if claim in (None, "", []):
        raise ToolError(f"this tool needs a verified token with the claim {name!r}")
    values = claim if isinstance(claim, list) else [claim]
    return "{" + ",".join([_as_element(name, each) for each in values]) + "}"


def _as_element(name: str, value: Any) -> str:
    if isinstance(value, int):
        return f'"{value}"'.lower()
    if isinstance(value, str) and value and "\0" not in value:
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    raise ToolError(f"the claim {name!r} of your token must be a text, a whole number, or a list of them")


def _check_statement(plan: ExecutionPlan) -> None:
    """Raises QueryError for what would tell of other callers' rows without reading one."""
    analysis = plan.analysis
    names = (*analysis.mentions.relations, *analysis.mentions.routines)
    found = next(filter(_is_statistic, names), None)
    if "pg_class" in names and (plan.caller_written or _SIZES.search(plan.sql)):
        found = "pg_class"
    if analysis.kind is Kind.REPORT and not plan.is_estimate:
        found = "EXPLAIN or SHOW"
    if found:
        cause = f"each caller sees only their own rows here, and {found} could tell of the others"
        raise QueryError(f"unable to execute query: {cause}", "42501")


@lru_cache(maxsize=1024)
def _is_statistic(name: str) -> bool:
    return bool(_STATISTICS.fullmatch(name))
