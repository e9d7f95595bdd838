"""The SQL of our own that surrounds a query: what a session is set to, and how it gets back there."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from toolbox_mcp.sources.postgres.config import PostgresOptions
from toolbox_mcp.sources.postgres.dialect import DIALECT
from toolbox_mcp.sources.postgres.driver.messages import EXECUTE, FLUSH, UTF8, statement
from toolbox_mcp.sources.sql.plan import Backstops
from toolbox_mcp.sources.sql.row_format import is_utc

_UNLOCK = "pg_catalog.pg_advisory_unlock_all()"
UNLOCK = f"SELECT {_UNLOCK}"

# What a function or a trigger can leave behind. Our prepared statements stay.
_SWEEP = ("RESET ALL", "RESET ROLE", "DISCARD TEMP")
# DISCARD ALL does the same, but cannot share a message with ROLLBACK. Behind a pooler, a message of its own
# would reach another backend.
_AFTER_WRITE = ("SET SESSION AUTHORIZATION DEFAULT", *_SWEEP, "CLOSE ALL", "UNLISTEN *", "DISCARD SEQUENCES")

SERVER_FACTS = """
SELECT pg_catalog.pg_backend_pid(), extract(epoch FROM pg_catalog.pg_postmaster_start_time()),
       pg_catalog.current_setting('DateStyle'), pg_catalog.current_setting('extra_float_digits'),
       pg_catalog.current_setting('server_encoding'), pg_catalog.current_setting('transaction_read_only'),
       pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('TimeZone'),
       pg_catalog.version(), pg_catalog.current_setting('statement_timeout', true),
       pg_catalog.current_setting('idle_in_transaction_session_timeout', true),
       pg_catalog.current_setting('transaction_timeout', true),
       pg_catalog.current_setting('tcp_user_timeout', true),
       pg_catalog.current_setting('client_connection_check_interval', true)
"""

# After a failover the same pid would be someone else's, hence the server's start time.
TERMINATE = """
SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
WHERE pid = $1 AND usename = session_user AND state <> 'idle'
  AND extract(epoch FROM pg_catalog.pg_postmaster_start_time()) = $2
"""

# A transaction takes these when it begins, so setting them within it would be too late.
_MODES = {f"default_transaction_{mode}" for mode in ("isolation", "read_only", "deferrable")}
_STARTUP_OPTION = re.compile(r"(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")
_DURATION = re.compile(r"\s*(\d+\.?\d*)\s*(us|ms|s|min|h|d|)\s*")
_MILLISECONDS = {"us": 0.001, "": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}


class ServerFacts(NamedTuple):
    """The answer to SERVER_FACTS."""

    pid: str
    started: str
    date_style: str
    float_digits: str
    encoding: str
    read_only: str
    in_recovery: str
    time_zone: str
    version: str
    # Each of these is empty on a server that lacks the setting.
    statement_timeout: str
    idle_in_transaction_session_timeout: str
    transaction_timeout: str
    tcp_user_timeout: str
    client_connection_check_interval: str

    def suits(self, target: str) -> bool:
        """Whether the server is what `target_session_attrs` asks for."""
        standby, read_only = self.in_recovery == "t", self.read_only == "on"
        kinds = {
            "primary": not standby,
            "standby": standby,
            "read-write": not read_only,
            "read-only": read_only,
        }
        return kinds.get(target, True)


class SessionSetup(msgspec.Struct, frozen=True):
    pooled: bool
    """Each transaction may run on another backend, so nothing can be kept on one."""
    needs_transaction: bool
    """The source's settings or the caller's claims hold only within a transaction of ours."""
    encoding: str
    in_utc: bool
    timeout: float
    """Of the calls that it is made for."""
    retime: Sequence[bytes]
    """Brings a session here from one that was made for another timeout."""
    setup: str
    """Run once."""
    begin: Sequence[bytes]
    begin_read_only: Sequence[bytes]
    prelude: str
    """Run first in each transaction, with the claims bound."""
    run_prelude: bytes
    """Behind a pooler its first column is the backend's pid, which we need to end the query."""
    after_read: bytes
    """Sent with a fixed read that no rollback follows, since a view or a function may set something."""
    restore: str
    """Follows `after_read`. It is kept apart, since planning it anew costs more than a small query does."""
    after_write: str
    """Sent with the COMMIT of a fixed write."""
    reset: str
    reset_in_batch: bytes
    """The same, to be sent with a caller's read."""


def session_setup(
    options: PostgresOptions,
    claims: Sequence[str],
    server: ServerFacts,
    timeout: float,
    *,
    pooled: bool,
) -> SessionSetup:
    wanted = {name.lower(): value for name, value in options.settings.items()}
    if pooled:
        # A pooler can be told to ignore this key.
        given = _STARTUP_OPTION.findall(options.startup.get("options", ""))
        wanted = {
            name.lower().replace("-", "_"): re.sub(r"\\(.)", r"\1", text) for name, text in given
        } | wanted
        wanted = {name: value for name, value in wanted.items() if name not in options.startup}
    settings = ({} if server.date_style.startswith("ISO") else {"datestyle": "ISO"}) | wanted
    if int(server.float_digits) < 1:
        settings["extra_float_digits"] = "3"
    backstops = _backstops(timeout, server, wanted)
    settings |= backstops
    encoding, client = UTF8, {}
    if server.encoding == "SQL_ASCII" and options.stored_encoding:
        client["client_encoding"], encoding = options.stored_encoding
    modes, retime = {}, []
    if pooled:
        # The pooler takes whatever a reset leaves in these as our wish from then on.
        tracked = {name: value for name, value in options.startup.items() if name != "options"}
        setup = _select(_assignments(client, local=False))
        local = _assignments(settings, local=True) + list(claims)
        kept = tracked | client
        modes = {name.removeprefix("default_"): value for name, value in settings.items() if name in _MODES}
    else:
        kept = settings | client
        setup = _select(_assignments(kept, local=False))
        local = list(claims)
        # In a transaction of its own, or a rollback of the call's would undo it.
        retime = list(map(statement, ("BEGIN", _select(_assignments(backstops, local=False)), "COMMIT")))
    restore = _select([_UNLOCK, *_assignments(kept, local=False)])
    reset = ("DEALLOCATE ALL", *_AFTER_WRITE, restore)
    return SessionSetup(
        pooled=pooled,
        needs_transaction=bool(claims or (pooled and wanted)),
        encoding=encoding,
        in_utc=is_utc(wanted.get("timezone", server.time_zone)),
        timeout=timeout,
        retime=retime if backstops else (),
        setup=setup,
        begin=_begin("BEGIN", modes),
        begin_read_only=_begin("BEGIN READ ONLY", {k: v for k, v in modes.items() if "read_only" not in k}),
        prelude=_select(["pg_catalog.pg_backend_pid()", *local]) if pooled else _without_row(local),
        run_prelude=EXECUTE + FLUSH if pooled else EXECUTE,
        after_read=b"".join(map(statement, _SWEEP)),
        restore=restore,
        after_write="; ".join((*_AFTER_WRITE, restore)),
        reset="; ".join(reset),
        reset_in_batch=b"".join(map(statement, reset)),
    )


def _backstops(timeout: float, server: ServerFacts, wanted: Mapping[str, str]) -> dict[str, str]:
    """The settings by which the server ends a call's work itself. A stricter one of its own is kept."""
    limits = Backstops.after(timeout)
    seconds = {
        "statement_timeout": limits.statement,
        "idle_in_transaction_session_timeout": limits.idle,
        # Code can catch a statement's timeout, but not this.
        "transaction_timeout": limits.statement + 1,
    }
    if "linux" in server.version:
        # No other timeout stops a backend that waits for us to read its rows.
        seconds |= {"tcp_user_timeout": limits.statement, "client_connection_check_interval": 1}
    settings, facts = {}, server._asdict()
    for name, ours in seconds.items():
        if theirs := facts[name] and _DURATION.fullmatch(wanted.get(name, facts[name])):
            milliseconds = float(theirs[1]) * _MILLISECONDS[theirs[2]]
            settings[name] = f"{min(ours * 1000, milliseconds or math.inf):.0f}"
    return settings


def _begin(command: str, modes: Mapping[str, str]) -> list[bytes]:
    commands = [command, *(f"SET LOCAL {name} = {DIALECT.literal(value)}" for name, value in modes.items())]
    return list(map(statement, commands))


def _assignments(settings: Mapping[str, str], *, local: bool) -> list[str]:
    return [
        f"pg_catalog.set_config({DIALECT.literal(name)}, {DIALECT.literal(value)}, {local})"
        for name, value in settings.items()
    ]


def _select(columns: Sequence[str]) -> str:
    return f"SELECT {', '.join(columns)}" if columns else ""


def _without_row(expressions: Sequence[str]) -> str:
    """Evaluates each of them, and returns nothing."""
    return f"SELECT WHERE pg_catalog.num_nulls({', '.join(expressions)}) < 0" if expressions else ""
