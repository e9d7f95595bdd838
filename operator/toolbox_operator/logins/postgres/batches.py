"""Runs GRANT and REVOKE in batches, each in one round trip, and commits between them.

PostgreSQL 18 locks each table that is granted, so one transaction over thousands would fill the lock table
and fail other applications. Committing also keeps the progress of a run that is cut short.
"""

import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any

# Whoever can create a function in another schema must not have the operator run it.
# Compiling a query on the catalogs would take far longer than running it.
SAFE_SETTINGS = "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off"
# Two GRANTs on one object at once fail with "tuple concurrently updated", so Sources take turns.
TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('toolbox-operator grants'))"
# Below a session's usual share of the lock table, and the 64 subtransactions that slow no other session.
BATCH_SIZE = 50


async def in_batches(connection: Any, changes: Sequence[str]) -> AsyncIterator[Sequence[str]]:
    """Inside a transaction. The first batch joins what came before it, and the last what follows."""
    for start in range(0, len(changes), BATCH_SIZE):
        if start:
            await connection.execute(f"COMMIT AND CHAIN; {SAFE_SETTINGS}; {TAKE_TURN}")
        yield changes[start : start + BATCH_SIZE]


async def attempt(connection: Any, changes: Sequence[str]) -> None:
    """Look at the outcome afterwards: the admin may lack the right, or a table may have gone meanwhile."""
    block = f"""
    DECLARE change text;
    BEGIN
      FOREACH change IN ARRAY ARRAY[{", ".join(map(_literal, changes))}] LOOP
        BEGIN
          EXECUTE change;
        EXCEPTION WHEN insufficient_privilege OR undefined_table OR undefined_column THEN NULL;
        END;
      END LOOP;
    END
    """
    await connection.execute(f"DO {_literal(block)}")


def _literal(text: str) -> str:
    """Nobody who names a table can guess the tag, and the server's log shows the statement as it is."""
    tag = f"$_{secrets.token_hex(8)}$"
    return f"{tag}{text}{tag}"
