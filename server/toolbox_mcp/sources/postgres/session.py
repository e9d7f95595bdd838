"""The SQL of our own that surrounds a query: what a session is set to, and how it gets back there."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolbox_mcp.sources.postgres.options import Options

UNLOCK = "SELECT pg_catalog.pg_advisory_unlock_all()"

# DISCARD ALL does the same, but cannot share a message with ROLLBACK. Behind a pooler, a message of its own
# would reach another backend.
_DISCARD = (
    "RESET ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; CLOSE ALL; DEALLOCATE ALL; UNLISTEN *; "
    f"{UNLOCK}; DISCARD TEMP; DISCARD SEQUENCES"
)

INTRODUCTION = """
SELECT pg_catalog.pg_backend_pid(), extract(epoch FROM pg_catalog.pg_postmaster_start_time()),
       pg_catalog.current_setting('DateStyle'), pg_catalog.current_setting('extra_float_digits')
"""

# After a failover the same pid would be someone else's, hence the server's start time.
TERMINATE = """
SELECT pg_catalog.pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
WHERE pid = $1 AND usename = session_user AND state <> 'idle'
  AND extract(epoch FROM pg_catalog.pg_postmaster_start_time()) = $2
"""


@dataclass(frozen=True, slots=True)
class Session:
    pooled: bool
    """Each transaction may run on another backend, so nothing can be kept on one."""
    setup: str
    """Run once."""
    prelude: str
    """Run first in each transaction, with the claims bound. Its first column is the backend's pid."""
    reset: str


def plan_session(
    options: Options, claim_settings: Sequence[str], *, pooled: bool, date_style: str, float_digits: int
) -> Session:
    settings = {} if date_style.startswith("ISO") else {"DateStyle": "ISO"}
    settings |= options.settings
    if float_digits < 1:
        settings["extra_float_digits"] = "3"
    claims = [
        f"pg_catalog.set_config({_literal(name)}, ${number}, true)"
        for number, name in enumerate(claim_settings, 1)
    ]
    if pooled:
        # The pooler takes whatever a reset leaves in these as our wish from then on.
        tracked = {name: value for name, value in options.startup.items() if name != "options"}
        setup, local = "", _assignments(settings, local=True) + claims
        restore = _select(_assignments(tracked, local=False))
    else:
        setup = restore = _select(_assignments(settings, local=False))
        local = claims
    prelude = _select(["pg_catalog.pg_backend_pid()", *local]) if pooled or local else ""
    return Session(pooled, setup, prelude, f"{_DISCARD}; {restore}")


def _assignments(settings: Mapping[str, str], *, local: bool) -> list[str]:
    return [
        f"pg_catalog.set_config({_literal(name)}, {_literal(value)}, {local})"
        for name, value in settings.items()
    ]


def _select(columns: Sequence[str]) -> str:
    return f"SELECT {', '.join(columns)}" if columns else ""


def _literal(text: str) -> str:
    """A string that reads the same whatever a caller has set the encoding and quoting rules to."""
    return "E'" + re.sub(r"[^A-Za-z0-9_., /-]", lambda match: f"\\U{ord(match[0]):08x}", text) + "'"
