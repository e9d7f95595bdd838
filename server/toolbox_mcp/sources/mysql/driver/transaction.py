"""How a statement is committed, and how to learn what one that failed has stored.

The server does not say: a table without transactions keeps the rows before the fault, and a procedure
may have committed on its way.
"""

import re
from enum import Enum, auto

from asyncmy.constants import ER
from asyncmy.errors import MySQLError

from toolbox_mcp.plugin import Write
from toolbox_mcp.sources.mysql.driver.errors import code_and_text
from toolbox_mcp.sources.mysql.driver.wire import MysqlWire
from toolbox_mcp.sources.mysql.statements import QUERIES, REPORTS, ROW_WRITES, MysqlStatement, parsed
from toolbox_mcp.sources.sql.database import Query
from toolbox_mcp.sources.sql.rollback import Terms

_ASKS_IF_READ_ONLY = re.compile("(?:tx|transaction)_read_only", re.IGNORECASE)
# A deadlock, a server that has turned read-only, and a conflict in group replication.
_COMMIT_REFUSED = {1213, 1290, 3101}
# Killed, or out of time. Either can be reported of DDL that has taken effect.
_INTERRUPTED = {1317, 1969, 3024}
_STATEMENTS_RUN = "SHOW SESSION STATUS WHERE LEFT(Variable_name, 4) = 'Com_' AND Value <> '0'"
_STORES_NOTHING = re.compile(
    r"Com_(select|do|set_option|change_db|admin_commands|(show|stmt)_\w+|(re)?signal|get_diagnostics"
    r"|call_procedure|begin|rollback|xa_start)"
)
_WRITES_ROWS = re.compile(r"Com_(insert|replace|update|delete)(_select|_multi)?")


class Mode(Enum):
    READ = auto()
    PRESUMED_READ = auto()
    """A query on a writable source. A read-only session refuses it before it starts if a function writes."""
    TRANSACTION = auto()
    """We commit, once the whole result has been read."""
    AUTOCOMMIT = auto()
    """DDL, a procedure or several statements, which commit as they go."""

    @property
    def reads(self) -> bool:
        return self is Mode.READ or self is Mode.PRESUMED_READ


def mode_of(query: Query, terms: Terms | None, *, multi_statements: bool) -> Mode:
    statement = parsed(query)
    if terms:
        return Mode.TRANSACTION if statement.refusal else Mode.PRESUMED_READ
    if query.read_only or (statement.refusal is None and statement.keyword in REPORTS):
        return Mode.READ
    if statement.refusal is None and not _ASKS_IF_READ_ONLY.search(query.sql):
        return Mode.PRESUMED_READ
    if statement.keyword in {*QUERIES, *ROW_WRITES, "DO", "LOAD"}:
        return Mode.AUTOCOMMIT if statement.several and multi_statements else Mode.TRANSACTION
    return Mode.AUTOCOMMIT


async def commit(wire: MysqlWire, write: Write) -> None:
    try:
        await wire.fetch("COMMIT AND NO CHAIN NO RELEASE")  # Whatever completion_type says.
    except MySQLError as error:
        if code_and_text(error)[0] in _COMMIT_REFUSED:
            await roll_back(wire, write)
        raise
    write.committed()


async def roll_back(wire: MysqlWire, write: Write) -> None:
    # After a deadlock the server has rolled back already, and has warned then.
    warned = [code for _, code, _ in await wire.fetch("SHOW WARNINGS")]
    await wire.send("ROLLBACK AND NO CHAIN NO RELEASE")
    await wire.columns()
    if wire.warnings or ER.WARNING_NOT_COMPLETE_ROLLBACK in warned:
        write.committed()  # A table without transactions has kept its part.
    write.rolled_back()


async def settle_autocommit(wire: MysqlWire, write: Write, statement: MysqlStatement, code: int = 0) -> None:
    """Clear the doubt, where that is certain, about SQL that failed or left a transaction open."""
    if statement.atomic:
        if code not in _INTERRUPTED:
            write.rolled_back()
        return
    # The session's counters start anew with each call, and include the statements inside a procedure.
    counts = dict(await wire.fetch(_STATEMENTS_RUN))
    writing = [name for name in counts if not _STORES_NOTHING.fullmatch(name)]
    if "Com_set_option" not in counts:
        return  # The counters are not kept: each call begins with a SET.
    if not writing:
        write.rolled_back()
    elif (
        statement.keyword in ("BEGIN", "START")
        and (counts.get("Com_begin"), counts["Com_set_option"]) == ("1", "1")
        and not counts.keys() & {"Com_rollback", "Com_call_procedure"}
        and all(map(_WRITES_ROWS.fullmatch, writing))
        and code != ER.LOCK_DEADLOCK
    ):
        await roll_back(wire, write)  # All of it ran in the caller's one transaction.
